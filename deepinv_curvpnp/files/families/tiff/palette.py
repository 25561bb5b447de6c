"""Colour tables: a microscope's is a way to show measurements, and a picture's holds its colours."""

import numpy as np
from tifffile import TiffPage

from ...formats import MAX_PIXELS

_ROUGH = 8  # the mean step, of 255, between the entries of a table that is no ramp. ImageJ's Fire has 2
_SAMPLE = 512  # pixels a side that are enough to tell


def palette_of(page: TiffPage) -> np.ndarray | None:
    """The 8-bit colours, as (entries, channels), that a page's values stand for; or None if they are measurements."""
    assert page.colormap is not None
    table = page.colormap.T
    colours = (table >> 8 if table.max() > 255 else table).astype(np.uint8)  # some writers forget the 16 bits
    if page.bitspersample > 8 or ((page.parent.is_imagej or page.parent.is_ome) and not _is_quantised(page, colours)):
        return None
    return colours[:, :1] if (colours == colours[:, :1]).all() else colours


def _is_quantised(page: TiffPage, colours: np.ndarray) -> bool:
    """ImageJ stores its "8-bit Color" as it does a lookup table. There the colours are smoother than the values."""
    if np.abs(np.diff(colours.astype(int), axis=0)).mean() < _ROUGH or page.size > MAX_PIXELS:
        return False
    values = page.asarray()[:_SAMPLE, :_SAMPLE].astype(int)
    return _roughness(colours[values].sum(-1, dtype=int)) < _roughness(values)


def _roughness(image: np.ndarray) -> float:
    return float(np.square(np.diff(image)).sum() / max(image.var(), 1e-9))
