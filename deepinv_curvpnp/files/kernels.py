"""Kernel files: pictures, NumPy and MATLAB arrays, and text."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .beads import check_not_plotted, is_light, without_background
from .errors import Refusal, check_file, reading_as
from .formats import FORMATS, RAW_SUFFIXES
from .images import read_header, read_image
from .tables import parse_table

#: The most rows or columns of a kernel. The largest named one, ``gaussian:250``, has 2001.
MAX_SIDE = 2048
#: The most values in a stack.
MAX_VOXELS = 70_000_000
#: The most bytes of text, which is slow to parse: about 800x800 numbers as NumPy saves them.
MAX_TEXT = 16_000_000


def read_kernel(path: Path) -> np.ndarray:
    """The numbers in a kernel file, as (h, w); (C, h, w) with one for each channel; or (pages, C, h, w) for a stack.

    An even background, such as a camera's offset, is removed with a warning.
    """
    check_file(path)
    suffix = path.suffix.lower()
    reader = _read_picture if suffix in {*FORMATS, *RAW_SUFFIXES} else _read_matlab if suffix == ".mat" else _read_text
    kernel = reader(path).astype(np.float64)
    _check_finite(kernel)
    if kernel.ndim == 2:
        return without_background(kernel)
    return np.stack([without_background(one) for one in np.moveaxis(kernel, -3, 0)], -3)


def _check_shape(shape: Sequence[int]) -> None:
    if max(shape) > MAX_SIDE:
        raise Refusal(f"A kernel of {shape[0]}x{shape[1]} is past the limit of {MAX_SIDE} pixels a side.")


def _check_finite(values: np.ndarray) -> None:
    for *channel, row, column in np.argwhere(~np.isfinite(values))[:1]:
        found = "NaN" if np.isnan(values[(*channel, row, column)]) else "an infinite value"
        raise Refusal(f"It has {found} in row {row + 1}, column {column + 1}, where a number belongs.")


def _read_picture(path: Path) -> np.ndarray:
    header = read_header(path)
    pages, channels, *size = header.shape
    _check_shape(size)
    if channels > 4 and pages == 1:
        raise Refusal(f"It holds {channels} kernels, not one.")
    if len(header.page_axes) > 1 or header.delays:
        raise Refusal(f"It holds {pages} kernels, which are not one stack.")
    if pages * channels * size[0] * size[1] > MAX_VOXELS:
        raise Refusal(
            f"A stack of {pages}x{size[0]}x{size[1]} is past the limit of {MAX_VOXELS // 10**6} million voxels."
        )
    pixels, header = read_image(path)
    if pages > 1:
        planes = pixels[:, : channels - header.alpha]
        return planes.mean(1, keepdims=True) if header.colour else planes
    _check_finite(pixels[0])
    if path.suffix.lower() == ".npy":
        return pixels[0]
    if header.cmyk:
        raise Refusal("It is in CMYK, whose colours are not its values: save it in grey.")
    if header.inverted and is_light(pixels[0, 0]):  # otherwise it is a bead, shown through an inverted table
        pixels = header.displayed(pixels)
    values = pixels[0].astype(np.float64)
    if header.alpha:
        values = values[:-1] * (values[-1] / (values[-1].max() or 1))
    if not header.colour:  # a fluorescence channel's blur is its own
        return values
    check_not_plotted(values)
    return values.mean(0)


def _read_matlab(path: Path) -> np.ndarray:
    import h5py

    with reading_as("a MATLAB file"):
        if h5py.is_hdf5(path):  # MATLAB 7.3, which stores columns first
            with h5py.File(path) as file:
                items = {name: item for name, item in file.items() if isinstance(item, h5py.Dataset)}
                words = [name for name, item in items.items() if item.attrs.get("MATLAB_class") == b"char"]
                numeric = {name: item for name, item in items.items() if item.dtype.kind in "uif" and name not in words}
                return numeric[_only_matrix({name: item.shape[::-1] for name, item in numeric.items()})][()].T

        from scipy.io import loadmat, whosmat

        numbers = ("double", "single", "int", "uint", "logical")
        name = _only_matrix({name: shape for name, shape, kind in whosmat(path) if kind.startswith(numbers)})
        matrix = loadmat(path, variable_names=[name])[name]
    if matrix.dtype.kind == "c":
        raise Refusal("Its numbers are complex, as a transfer function's are: save the kernel itself.")
    return matrix


def _only_matrix(shapes: dict[str, tuple[int, ...]]) -> str:
    names = [name for name, shape in shapes.items() if len(shape) == 2 and shape[0] * shape[1] > 1]
    if len(names) != 1:
        raise Refusal(f"It must hold exactly one numeric matrix, but holds {', '.join(names) or 'none'}.")
    _check_shape(shapes[names[0]])
    return names[0]


def _read_text(path: Path) -> np.ndarray:
    if (size := path.stat().st_size) > MAX_TEXT:
        raise Refusal(f"{size / 1e6:.0f} MB of text are past the limit of {MAX_TEXT // 10**6}: save it as .npy.")
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Refusal("It is not UTF-8 text, nor a picture, .npy or .mat file.") from error
    return parse_table(text, _check_shape)
