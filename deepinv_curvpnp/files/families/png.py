"""PNG and its animations. Chunks of colour and text are copied, since no library writes them all back."""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

import imagecodecs
import numpy as np
from PIL.PngImagePlugin import ChunkStream, PngImageFile, putchunk

from ..errors import Refusal
from ..exif import Exif
from ..header import Header, Opened, Zoom, as_frames, is_turned, run, spacing_of, upright
from . import vips

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOUR, _TEXT = (b"gAMA", b"cHRM", b"sRGB", b"cICP", b"mDCV", b"cLLI"), (b"tEXt", b"zTXt", b"iTXt")
_XMP = b"XML:com.adobe.xmp"
_OLD_EXIF = (b"Raw profile type exif", b"Raw profile type APP1")  # ImageMagick's and GIMP's, in hexadecimal text
_STALE = (b"exif:Orientation", b"exif:thumbnail", b"tiff:Orientation")  # ImageMagick's copies
_MOST_TEXT = 1 << 26  # bytes that one compressed text may swell to


class Chunks(list[tuple[bytes, bytes]]):
    """Chunks to write as they are, by name and contents."""


@contextmanager
def open_image(path: Path) -> Iterator[Opened]:
    image = vips.load("png", path)
    with path.open("rb") as file:
        chunks = list(_chunks(file, (*_COLOUR, *_TEXT, b"eXIf", b"pHYs", b"acTL", b"fcTL")))
    named = dict(chunks)
    texts = {data.partition(b"\0")[0]: (name, data) for name, data in chunks if name in _TEXT}
    old = [bytes.fromhex("".join(_text(*texts[key]).decode().split()[2:])) for key in _OLD_EXIF if key in texts]
    exif = Exif.parse(named.get(b"eXIf") or next(iter(old), None))
    orientation = exif.orientation if exif else 1
    order = -1 if is_turned(orientation) else 1
    *density, metric = struct.unpack(">IIB", named.get(b"pHYs", bytes(9)))
    across, down = density[::order]
    height, width = (image.height, image.width)[::order]
    moved = [chunk for key, chunk in texts.items() if key in (_XMP, *_OLD_EXIF) or key.startswith(_STALE)]
    kept = Chunks(chunk for chunk in chunks if chunk[0] in _COLOUR + _TEXT and chunk not in moved)
    if not metric and across != down:  # the pixels' aspect ratio
        kept.append((b"pHYs", struct.pack(">IIB", across, down, 0)))
    header = replace(
        vips.describe(image),
        shape=(1, image.bands, height, width),
        spacing=spacing_of(across, down, "m") if metric else {},
        turned=orientation != 1,
        exif=exif,
        xmp=_text(*texts[_XMP]) if _XMP in texts else None,
        native=kept,
    )
    frames, loops = struct.unpack(">II", named.get(b"acTL", bytes(8)))
    if frames < 2:
        yield header, lambda: vips.decode(image, header)
        return

    if header.dtype != np.uint8:
        raise Refusal(f"Its {frames} frames have 16 bits, which cannot be read: save them as a TIFF stack.")
    times = (struct.unpack_from(">HH", data, 20) for name, data in chunks if name == b"fcTL")
    with PngImageFile(path) as film:
        cover = int(film.n_frames > frames)  # a still for viewers that play no animation
        header = replace(
            header,
            shape=(frames, *header.shape[1:]),
            page_axes=run(frames, "T"),
            delays=tuple(round(1000 * count / (rate or 100)) for count, rate in times),
            loops=loops,
            notes=("The still that it shows in place of its animation is not kept.",) * cover,
        )

        def frame(number: int) -> np.ndarray:
            film.seek(cover + number)
            return np.atleast_3d(np.array(film.convert(("L", "LA", "RGB", "RGBA")[image.bands - 1]))).transpose(2, 0, 1)

        yield header, lambda: upright(np.stack([frame(number) for number in range(frames)]), orientation)


def write_image(path: Path, pixels: np.ndarray, header: Header, zoom: Zoom) -> None:
    pages, _, height, width = pixels.shape
    sequence = iter(range(2**31))
    with path.open("wb") as file:
        file.write(_SIGNATURE)
        for number, frame in enumerate(as_frames(header.displayed(pixels))):
            encoded = list(_chunks(io.BytesIO(imagecodecs.png_encode(frame)), (b"IHDR", b"IDAT")))
            if number == 0:
                for name, data in (encoded[0], *_metadata(header, zoom)):
                    putchunk(file, name, data)
            if pages > 1:
                delay = header.delays[number]
                time = (delay, 1000) if delay < 2**16 else (min(delay // 1000, 2**16 - 1), 1)
                putchunk(file, b"fcTL", struct.pack(">5I2H2B", next(sequence), width, height, 0, 0, *time, 0, 0))
            for _, data in encoded[1:]:
                if number == 0:
                    putchunk(file, b"IDAT", data)
                else:
                    putchunk(file, b"fdAT", struct.pack(">I", next(sequence)), data)
        putchunk(file, b"IEND")


def _metadata(header: Header, zoom: Zoom) -> Iterator[tuple[bytes, bytes]]:
    if header.icc:
        yield b"iCCP", b"ICC profile\0\0" + zlib.compress(header.icc)
    if isinstance(header.native, Chunks):
        yield from header.native
    if (density := header.density("m", zoom.factor)) and max(density) < 2**31:
        yield b"pHYs", struct.pack(">IIB", *map(round, density), 1)
    if header.exif:
        yield b"eXIf", header.exif.block()
    if header.xmp:
        yield b"iTXt", _XMP + bytes(5) + header.xmp
    if header.shape[0] > 1:
        yield b"acTL", struct.pack(">II", header.shape[0], header.loops)


def _chunks(file: IO[bytes], wanted: tuple[bytes, ...]) -> Iterator[tuple[bytes, bytes]]:
    end, stream = file.seek(0, 2), ChunkStream(file)
    file.seek(len(_SIGNATURE))
    while file.tell() < end:
        name, position, length = stream.read()
        if name == b"IEND" or position + length > end:
            return
        if name in wanted:
            yield name, file.read(length)
        file.seek(position + length + 4)  # past the checksum


def _text(name: bytes, data: bytes) -> bytes:
    """What a chunk of text says, after its keyword."""
    text = data.partition(b"\0")[2]
    packed = name == b"zTXt" or (name == b"iTXt" and text[0])
    text = text[2:].split(b"\0", 2)[2] if name == b"iTXt" else text[1:] if packed else text
    return zlib.decompressobj().decompress(text, _MOST_TEXT) if packed else text
