"""Image files, with everything about them that a restored copy must keep. Nothing here imports torch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyvips

from .atomic import atomic
from .formats import FORMATS, MAX_PIXELS, Format, format_of

_KEPT = ("icc-profile-data", "exif-", "xmp-data", "iptc-data", "image-description", "resolution-unit", "delay", "loop")

pyvips.cache_set_max(0)  # each file is decoded once


@dataclass(frozen=True)
class Header:
    """What a file says of itself before it is decoded."""

    shape: tuple[int, int, int, int]  #: Pages, channels, height and width, the right way up.
    dtype: np.dtype
    alpha: bool = False  #: Whether the last channel is opacity.
    interpretation: str | None = None  #: libvips' name for the colour space.
    resolution: tuple[float, float] = (1.0, 1.0)
    tags: dict[str, tuple[int, Any]] = field(default_factory=dict)
    axes: str = ""  #: The order in which an array file stores N, C, H and W.

    def check_size(self, factor: int = 1) -> None:
        """Refuse an image that, enlarged by ``factor``, is past the limit."""
        pages, _, height, width = self.shape
        if (pixels := pages * height * width * factor**2) > MAX_PIXELS:
            raise ValueError(f"{pixels / 1e6:.0f} megapixels are past the limit of {MAX_PIXELS // 10**6}.")

    def check_fits(self, path: Path) -> None:
        """Refuse an output format that would lose part of the image."""
        if lost := self._lost_in(format_of(path)):
            suffixes = ", ".join(suffix for suffix, kind in FORMATS.items() if not self._lost_in(kind))
            raise ValueError(f"A {path.suffix} file cannot keep this image's {lost}: write one of {suffixes}.")

    def _lost_in(self, kind: Format) -> str | None:
        pages, channels = self.shape[:2]
        if kind.dtypes and self.dtype.name not in kind.dtypes:
            return f"{self.dtype.name} values"
        if pages > 1 and not kind.pages:
            return f"{pages} pages"
        if self.alpha and not kind.alpha:
            return "transparency"
        if kind.colours and channels - self.alpha not in kind.colours and self.interpretation not in kind.spaces:
            return f"{channels} channels"
        return None


def read_header(path: Path) -> Header:
    """Read no more of a file than its description."""
    return _open(path)[0]


def read_image(path: Path) -> tuple[np.ndarray, Header]:
    """The pixels as (pages, channels, height, width), upright and in the file's own type, and the header."""
    header, source = _open(path)
    header.check_size()
    if isinstance(source, np.ndarray):
        missing = "".join(axis for axis in "NC" if axis not in header.axes)
        pixels = np.einsum(f"{missing}{header.axes}->NCHW", source[(None,) * len(missing)])
        return np.array(pixels, header.dtype), header
    pages, channels, height, width = header.shape
    with _vips_errors("read"):
        pixels = np.stack([page.numpy() for page in source])
    return pixels.reshape(pages, height, width, channels).transpose(0, 3, 1, 2), header


def write_image(path: Path, pixels: np.ndarray, header: Header | None = None) -> None:
    """Write (pages, channels, height, width) pixels atomically, with the metadata of ``header``."""
    pages, channels, height, width = pixels.shape
    header = header or Header((pages, channels, height, width), pixels.dtype)
    header.check_fits(path)
    with atomic(path) as draft, draft.open("wb") as file:
        if path.suffix.lower() == ".npy":
            axes = header.axes or "N" * (pages > 1) + "HW" + "C" * (channels > 1)
            np.save(file, np.einsum(f"NCHW->{axes}", pixels).astype(pixels.dtype, copy=False))
            return
        options = format_of(path).options
        if "bigtiff" in options:
            options = options | {"bigtiff": pixels.nbytes > 2**31}
        with _vips_errors("written"):
            file.write(_to_vips(pixels, header).write_to_buffer(path.suffix.lower(), **options))


def find_images(folder: Path) -> list[Path]:
    """Every file under ``folder`` with an image's suffix, hidden ones apart, in a fixed order."""
    found = (path for path in folder.rglob("*") if path.suffix.lower() in FORMATS and not path.is_dir())
    return sorted(path for path in found if not any(part.startswith(".") for part in path.relative_to(folder).parts))


def _open(path: Path) -> tuple[Header, np.ndarray | list[pyvips.Image]]:
    if not path.is_file():
        raise FileNotFoundError("There is no such file.")
    if path.suffix.lower() == ".npy":
        return _open_array(path)

    def load(**options: int) -> pyvips.Image:
        return pyvips.Image.new_from_source(
            pyvips.Source.new_from_file(os.fsencode(path)), "", fail_on="error", **options
        )

    with _vips_errors("read"):
        image = load()
        count = image.get("n-pages") if image.get_typeof("n-pages") else 1
        stack = load(n=-1) if count > 1 else image
        pages = [stack.crop(0, n * image.height, image.width, image.height).autorot() for n in range(count)]
    first = pages[0]
    if first.coding != "none" or "complex" in first.format:
        raise ValueError(f"Its {first.interpretation} pixels are not supported: convert it to RGB or grey.")
    tags = {name: (first.get_typeof(name), first.get(name)) for name in first.get_fields() if name.startswith(_KEPT)}
    shape, dtype = (
        (count, first.bands, first.height, first.width),
        np.dtype(pyvips.vimage.FORMAT_TO_TYPESTR[first.format]),
    )
    return Header(shape, dtype, bool(first.hasalpha()), first.interpretation, (first.xres, first.yres), tags), pages


def _open_array(path: Path) -> tuple[Header, np.ndarray]:
    try:
        array = np.lib.format.open_memmap(path, "r")
    except (ValueError, EOFError) as error:
        raise ValueError(f"It cannot be read as an array: {error}") from error
    if array.dtype.kind not in "uif" or not 2 <= array.ndim <= 4 or not array.size:
        raise ValueError(f"An image needs real numbers on 2 to 4 axes, not {array.dtype} of shape {array.shape}.")
    if array.ndim == 2:
        axes = "HW"
    elif array.shape[-1] <= 4:
        axes = "NHWC"[-array.ndim :]
    else:
        axes = "NCHW" if array.ndim == 4 else "CHW" if len(array) == 3 else "NHW"
    pages, channels, height, width = (array.shape[axes.index(axis)] if axis in axes else 1 for axis in "NCHW")
    return Header((pages, channels, height, width), array.dtype.newbyteorder("="), axes=axes), array


def _to_vips(pixels: np.ndarray, header: Header) -> pyvips.Image:
    pages, channels, height, width = pixels.shape
    spaces = {1: ("b-w", "grey16"), 3: ("srgb", "rgb16")}.get(channels, ("multiband", "multiband"))
    interpretation = header.interpretation or spaces[pixels.dtype == np.uint16]
    rows = np.ascontiguousarray(pixels.transpose(0, 2, 3, 1)).reshape(pages * height, width, channels)
    xres, yres = (value * width / header.shape[3] for value in header.resolution)
    image = pyvips.Image.new_from_array(rows).copy(interpretation=interpretation, xres=xres, yres=yres)
    for name, (kind, value) in header.tags.items():
        image.set_type(kind, name, value)
    if "exif-data" in header.tags:  # which still says how the original was to be turned
        image.set_type(pyvips.GValue.gint_type, "orientation", 1)
    if pages > 1:
        image.set_type(pyvips.GValue.gint_type, "page-height", height)
    return image


@contextmanager
def _vips_errors(verb: str) -> Iterator[None]:
    try:
        yield
    except pyvips.Error as error:
        cause = " ".join((error.detail or error.message).split())
        cause = cause.replace("samples out of range", "its samples are not supported; save 64-bit data as .npy")
        raise ValueError(f"It cannot be {verb} as an image: {cause}") from error
