"""TIFF, by tifffile: plain, ImageJ, OME, GeoTIFF, and microscopes' own flavours."""

from .reading import open_image
from .writing import write_image

__all__ = ["open_image", "write_image"]
