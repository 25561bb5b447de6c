"""C-UNet and its parts."""

from .cunet import CUNet, Parts
from .curvature import gaussian_curvature
from .networks import Networks
from .unet import Layout

__all__ = ["CUNet", "Layout", "Networks", "Parts", "gaussian_curvature"]
