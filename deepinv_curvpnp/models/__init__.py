"""C-UNet and its parts."""

from .cunet import CUNet, Parts
from .curvature import gaussian_curvature
from .unet import Layout

__all__ = ["CUNet", "Layout", "Parts", "gaussian_curvature"]
