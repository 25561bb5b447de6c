"""The measurements behind the documentation's tables."""

from .quality import TABLES, quality_table
from .setup import Setup
from .speed import speed_table
from .table import Table

__all__ = ["TABLES", "Setup", "Table", "quality_table", "speed_table"]
