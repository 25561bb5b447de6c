"""The measurements behind the documentation's tables."""

from .gpu import gpu_table
from .quality import TABLES, quality_table
from .setup import Setup
from .speed import speed_table
from .table import Table

__all__ = ["TABLES", "Setup", "Table", "gpu_table", "quality_table", "speed_table"]
