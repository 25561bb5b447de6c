"""Estimating a blur kernel from the picture alone. Inside, pictures and kernels are grey and have two axes."""

from .estimate import Estimate, find_blur, stacked
from .families import FAMILIES

__all__ = ["FAMILIES", "Estimate", "find_blur", "stacked"]
