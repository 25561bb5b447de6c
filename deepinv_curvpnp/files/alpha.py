"""Colours that are stored already multiplied by their opacity, which is the last channel along ``axis``."""

import numpy as np


def unmultiplied(pixels: np.ndarray, axis: int) -> np.ndarray:
    """The colours themselves. Integers come back exactly from :func:`multiplied`."""
    return _scaled(pixels, axis, -1)


def multiplied(pixels: np.ndarray, axis: int) -> np.ndarray:
    """The colours times their opacity."""
    return _scaled(pixels, axis, 1)


def _scaled(pixels: np.ndarray, axis: int, power: int) -> np.ndarray:
    top, result = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max, pixels.copy()
    *colours, opacity = np.moveaxis(result, axis, 0)
    scale = np.power(opacity / top, power, out=np.zeros(opacity.shape), where=opacity > 0)
    for colour in colours:
        colour[...] = colour * scale if top == 1 else np.minimum(np.rint(colour * scale), top)
    return result
