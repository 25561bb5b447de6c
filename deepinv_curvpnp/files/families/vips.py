"""Decoding by libvips, which the families of photographs share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyvips

from ..exif import Exif
from ..header import Header, Opened, is_turned, run, spacing_of, upright

pyvips.cache_set_max(0)  # each file is decoded once


def load(loader: str, source: Path | bytes, fail_on: str = "error", **options: int) -> pyvips.Image:
    """An image that is not yet decoded, from libvips' loader of this name."""
    with _errors():
        if isinstance(source, bytes):
            return getattr(pyvips.Image, f"{loader}load_buffer")(source, fail_on=fail_on, **options)
        stream = pyvips.Source.new_from_file(os.fsencode(source))
        return getattr(pyvips.Image, f"{loader}load_source")(stream, fail_on=fail_on, **options)


def field(image: pyvips.Image, name: str, default: Any = None) -> Any:
    """An item of the image's metadata."""
    return image.get(name) if image.get_typeof(name) else default


def describe(image: pyvips.Image, pages: int = 1) -> Header:
    """The header of an image that holds its pages one beneath the other."""
    exif = Exif.parse(field(image, "exif-data"))
    order = -1 if exif and is_turned(exif.orientation) else 1
    height, width = (image.height // pages, image.width)[::order]
    across, down = (image.xres, image.yres)[::order]
    return Header(
        (pages, image.bands, height, width),
        np.dtype(pyvips.vimage.FORMAT_TO_TYPESTR[image.format]),
        alpha=bool(image.hasalpha()),
        page_axes=run(pages, "T"),
        spacing=spacing_of(across, down, "mm") if field(image, "resolution-unit") else {},
        cmyk=image.interpretation == "cmyk",
        turned=bool(exif and exif.orientation != 1),
        icc=field(image, "icc-profile-data"),
        exif=exif,
        xmp=field(image, "xmp-data"),
        iptc=field(image, "iptc-data"),
        delays=tuple(field(image, "delay", ())) if pages > 1 else (),
        loops=field(image, "loop", 0),
    )


def decode(image: pyvips.Image, header: Header) -> np.ndarray:
    """The image's pages, upright, as (pages, channels, height, width)."""
    with _errors():
        rows = image.numpy()
    pixels = rows.reshape(-1, header.shape[2] * header.shape[3] // image.width, image.width, image.bands)
    return upright(pixels.transpose(0, 3, 1, 2), header.exif.orientation if header.exif else 1)


def open_frames(loader: str, path: Path) -> Opened:
    """Open a file that may be an animation."""
    image = load(loader, path, n=-1)
    header = describe(image, field(image, "n-pages", 1))
    return header, lambda: decode(image, header)


@contextmanager
def _errors() -> Iterator[None]:
    pyvips.vips_lib.vips_error_clear()  # or it tells of earlier files too
    try:
        yield
    except pyvips.Error as error:
        raise OSError("; ".join(dict.fromkeys((error.detail or error.message).strip().splitlines()))) from error
