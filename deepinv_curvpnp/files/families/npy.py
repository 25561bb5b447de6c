"""NumPy arrays, whose shape must tell what their axes mean."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ..errors import Refusal
from ..header import Header, Opened, Zoom, run


class Axes(str):
    """The order in which an array stores N, C, H and W."""


@contextmanager
def open_image(path: Path) -> Iterator[Opened]:
    array = np.lib.format.open_memmap(path, "r")
    if array.dtype.kind not in "uif" or array.itemsize > 8 or not 2 <= array.ndim <= 4 or not array.size:
        raise Refusal(
            f"An image needs real numbers of up to 64 bits on 2 to 4 axes, not {array.dtype} of shape {array.shape}."
        )
    if array.ndim == 2:
        axes = "HW"
    elif array.shape[-1] <= 4:
        axes = "NHWC"[-array.ndim :]
    else:
        axes = "NCHW" if array.ndim == 4 else "CHW" if len(array) == 3 else "NHW"
    pixels = np.einsum(f"{_all(axes)}->NCHW", array[(None,) * (4 - len(axes))])
    pages, channels, height, width = pixels.shape
    header = Header(
        (pages, channels, height, width),
        array.dtype.newbyteorder("="),
        colour=channels in (1, 3),
        page_axes=run(pages),
        native=Axes(axes),
    )
    yield header, lambda: pixels


def write_image(path: Path, pixels: np.ndarray, header: Header, zoom: Zoom) -> None:
    pages, channels = pixels.shape[:2]
    plain = "N" * (pages > 1) + "HW" + "C" * (channels > 1)
    axes = header.native if isinstance(header.native, Axes) else plain
    with path.open("wb") as file:
        np.save(file, np.einsum(f"NCHW->{_all(axes)}", pixels)[(0,) * (4 - len(axes))])


def _all(axes: str) -> str:
    """The axes, after those that they lack."""
    return "".join(axis for axis in "NC" if axis not in axes) + axes
