"""WebP. Its container is put together here, since libwebp's own writer merges frames that are equal."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import imagecodecs
import numpy as np

from ..header import Header, Opened, Zoom, as_frames
from . import vips

_DELAY = 100  # milliseconds a frame, for pages that were no animation
_RIFF_HEADER = 12
_NO_BLENDING = b"\x02"


@contextmanager
def open_image(path: Path) -> Iterator[Opened]:
    yield vips.open_frames("webp", path)


def write_image(path: Path, pixels: np.ndarray, header: Header, zoom: Zoom) -> None:
    pixels, (pages, channels, height, width) = header.displayed(pixels), pixels.shape
    grey = channels < 3
    if grey:
        pixels = pixels[:, [0, 0, 0, 1][: channels + 2]]
    size = _three(width - 1) + _three(height - 1)
    frames = [bytes(imagecodecs.webp_encode(frame, lossless=True))[_RIFF_HEADER:] for frame in as_frames(pixels)]
    if pages > 1:
        timed = zip(frames, header.delays or [_DELAY] * pages, strict=True)
        frames = [_chunk(b"ANMF", bytes(6) + size + _three(delay) + _NO_BLENDING + frame) for frame, delay in timed]
        frames.insert(0, _chunk(b"ANIM", struct.pack("<IH", 0, min(header.loops, 2**16 - 1))))
    icc = None if grey else header.icc  # a grey profile does not fit RGB
    exif = header.exif.block() if header.exif else None
    flags = sum(2 << bit for bit, has in enumerate((pages > 1, header.xmp, exif, header.alpha, icc)) if has)
    chunks = [_chunk(b"VP8X", struct.pack("<I", flags) + size), _chunk(b"ICCP", icc), *frames]
    path.write_bytes(_chunk(b"RIFF", b"".join([b"WEBP", *chunks, _chunk(b"EXIF", exif), _chunk(b"XMP ", header.xmp)])))


def _chunk(name: bytes, data: bytes | None) -> bytes:
    return name + struct.pack("<I", len(data)) + data + bytes(len(data) % 2) if data else b""


def _three(number: int) -> bytes:
    return number.to_bytes(3, "little")
