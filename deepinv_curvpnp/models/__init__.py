"""C-UNet and its parts."""

from .cunet import CUNet, Parts
from .curvature import gaussian_curvature
from .finder import KernelFinder
from .networks import Networks
from .unet import Layout

__all__ = ["CUNet", "KernelFinder", "Layout", "Networks", "Parts", "gaussian_curvature"]
