"""The measurements behind the documentation's tables."""

from .quality import TABLES, Setup, quality_table
from .speed import speed_table
from .table import Table

__all__ = ["TABLES", "Setup", "Table", "quality_table", "speed_table"]
