"""GeoTIFF's tags, which tie pixels to the ground, and GDAL's."""

import math
import re

import numpy as np

from ...directories import Encoding, Kind, Tags
from ...header import Step, Zoom

_SCALE, _TIEPOINTS, _TRANSFORMATION, _KEYS, _RPC, _GDAL = 33550, 33922, 34264, 34735, 50844, 42112
_RASTER_TYPE, _PIXEL_IS_POINT = 1025, 2
TAGS = frozenset({_SCALE, _TIEPOINTS, _TRANSFORMATION, _KEYS, _RPC, _GDAL, 34736, 34737})


def spacing(tags: Tags, encoding: Encoding) -> dict[str, Step]:
    """The steps, in the unit of the file's coordinate system."""
    sizes, matrix = (encoding.numbers(tags.get(code)) for code in (_SCALE, _TRANSFORMATION))
    if len(matrix) == 16:
        sizes = [math.hypot(matrix[column], matrix[4 + column]) for column in (0, 1)]
    return {axis: Step(abs(size), "map unit") for axis, size in zip("XY", sizes, strict=False)}


def without_statistics(tags: Tags) -> Tags:
    """The tags without the means and extremes that GDAL has stored, which restoring changes."""
    if _GDAL not in tags:
        return tags
    data = re.sub(rb'[ \t]*<Item name="STATISTICS_[^<]*</Item>\n?', b"", tags[_GDAL].data)
    return tags | {_GDAL: tags[_GDAL]._replace(data=data)}


def zoomed(tags: Tags, zoom: Zoom, encoding: Encoding) -> Tags:
    """The tags of an enlarged image that covers the same ground."""
    keys, scale, points, matrix, rpc = (
        np.array(encoding.numbers(tags.get(code)), float) for code in (_KEYS, _SCALE, _TIEPOINTS, _TRANSFORMATION, _RPC)
    )
    by_centres = any(keys[at] == _RASTER_TYPE and keys[at + 3] == _PIXEL_IS_POINT for at in range(4, len(keys) - 3, 4))
    shift = np.array([(zoom.centre if by_centres else zoom.edge)(0, across) for across in (True, False)])
    scale[:2] /= zoom.factor
    points = points.reshape(-1, 6)
    points[:, :2] *= zoom.factor
    if len(scale) and len(points) == 1:  # move the ground's end, since many readers expect the tie at pixel (0, 0)
        points[0, 3:5] -= shift * scale[:2] * (1, -1)
    else:
        points[:, :2] += shift
    if len(matrix):
        rows = matrix.reshape(4, 4)
        rows[:, :2] /= zoom.factor
        rows[:, 3] -= rows[:, :2] @ shift
    if len(rpc):  # the line's and the sample's offsets, and then their scales
        rpc[2:4] = zoom.centre(rpc[2], False), zoom.centre(rpc[3], True)
        rpc[7:9] *= zoom.factor
    changed = {_SCALE: scale, _TIEPOINTS: points, _TRANSFORMATION: matrix, _RPC: rpc}
    return tags | {code: encoding.tag(Kind.DOUBLE, *values.flat) for code, values in changed.items() if values.size}
