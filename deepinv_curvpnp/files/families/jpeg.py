"""JPEG, and the files of several pictures that cameras make of it (MPO)."""

import io
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, JpegImagePlugin

from ..exif import PREFIX
from ..header import Header, Opened, Zoom, as_frames, run
from . import vips

_QUALITY = 97  # with full chroma, its error is far below any noise that was removed
#: libjpeg's warnings that lose no pixel. It decodes past the others too, such as a file's early end, in grey.
_HARMLESS = "extraneous bytes before marker 0x(?!d[0-7])|JFIF revision|Invalid SOS parameters|Adobe color transform"
_PHOTOSHOP_THUMBNAIL = re.compile(rb"8BIM\x04[\x09\x0c]\0\0(.{4})", re.DOTALL)
_SEGMENT = 65504  # the most bytes in one, after its length and the longest of the names that follow it


class Comment(bytes):
    """A JPEG's comment."""


@contextmanager
def open_image(path: Path) -> Iterator[Opened]:
    header = vips.describe(vips.load("jpeg", path))
    with path.open("rb") as file:
        image = JpegImagePlugin.jpeg_factory(file)
        comment, starts, extras = image.info.get("comment"), *_pictures(image)
    header = replace(
        header,
        shape=(len(starts), *header.shape[1:]),
        page_axes=run(len(starts)),
        notes=("The gain map, depth map or film that it carries is not kept.",) if extras else (),
        native=comment and Comment(comment),
    )

    def decode() -> np.ndarray:
        data = path.read_bytes()
        pages = [_decode(data[start:], header) for start in starts]
        return pages[0] if len(pages) == 1 else np.concatenate(pages)

    yield header, decode


def write_image(path: Path, pixels: np.ndarray, header: Header, zoom: Zoom) -> None:
    mode = {1: "L", 3: "RGB", 4: "CMYK"}[pixels.shape[1]]
    image = Image.frombytes(mode, (pixels.shape[3], pixels.shape[2]), as_frames(header.displayed(pixels)).data)
    iptc = _if_it_fits("IPTC", _without_thumbnail(header.iptc or b""))
    dpi = header.density("inch", zoom.factor)
    with io.BytesIO() as file:
        image.save(
            file,
            "JPEG",
            quality=_QUALITY,
            subsampling=0,
            dpi=dpi if dpi and max(dpi) < 2**16 - 1 else (0, 0),
            icc_profile=header.icc,
            exif=_if_it_fits("EXIF", PREFIX + header.exif.block()) if header.exif else b"",
            xmp=_if_it_fits("XMP", header.xmp or b""),
            comment=bytes(header.native) if isinstance(header.native, Comment) else None,
            extra=b"\xff\xed" + struct.pack(">H", len(iptc) + 2) + iptc if iptc else b"",
        )
        path.write_bytes(file.getbuffer())


def _if_it_fits(name: str, block: bytes) -> bytes:
    if len(block) <= _SEGMENT:
        return block
    warnings.warn(f"The {name} is too long for a JPEG, and is not kept: write a PNG or TIFF.", stacklevel=2)
    return b""


def _pictures(image: JpegImagePlugin.JpegImageFile) -> tuple[list[int], bool]:
    """Where each frame starts, and whether the file carries anything else but previews."""
    starts, extras = [0], bool(re.search(rb"hdrgm:|MotionPhoto|MicroVideo", image.info.get("xmp", b"")))
    first, entries = (image.size, image.mode), getattr(image, "mpinfo", {}).get(0xB002, [])
    for number, entry in enumerate(entries[1:], 1):
        if "Thumbnail" in entry["Attribute"]["MPType"]:
            continue
        try:
            image.seek(number)
        except (OSError, SyntaxError, ValueError):  # editors cut the pictures off, and leave their index
            continue
        if (image.size, image.mode) == first and b"gainmap" not in image.info.get("xmp", b"").lower():
            starts.append(image.offset)  # type: ignore[attr-defined]
        else:
            extras = True
    return starts, extras


def _decode(data: bytes, header: Header) -> np.ndarray:
    try:
        return vips.decode(vips.load("jpeg", data, "warning"), header)
    except OSError as error:
        if not re.search(_HARMLESS, str(error)):
            raise
    return vips.decode(vips.load("jpeg", data), header)


def _without_thumbnail(block: bytes) -> bytes:
    while found := _PHOTOSHOP_THUMBNAIL.search(block):
        size = int.from_bytes(found[1])
        block = block[: found.start()] + block[found.end() + size + size % 2 :]
    return block
