"""Operators with a stable data step, and kernels by name."""

from .kernels import as_kernel, bicubic_kernel, named_kernel
from .microscope import microscope_kernel
from .operators import Blur, Downsampling

__all__ = ["Blur", "Downsampling", "as_kernel", "bicubic_kernel", "microscope_kernel", "named_kernel"]
