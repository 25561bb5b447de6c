"""Netpbm's PBM, PGM and PPM, by netpbmfile: Pillow would cut 16-bit colour to 8 bits."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import netpbmfile
import numpy as np

from ..errors import Refusal
from ..header import Header, Opened, Zoom, as_frames, as_pages


@contextmanager
def open_image(path: Path) -> Iterator[Opened]:
    with netpbmfile.NetpbmFile(path) as file:
        if file.dtype.kind == "f":
            raise Refusal("PFM is not supported: save it as TIFF.")
        if file.frames > 1:  # netpbmfile would take the later frames' headers for pixels
            raise Refusal(f"It holds {file.frames} frames: split them with pamsplit, or save them as a TIFF stack.")
        bilevel = file.dtype.kind == "b"
        dtype = np.dtype("uint8") if bilevel else file.dtype.newbyteorder("=")
        white = None if bilevel or file.maxval == np.iinfo(dtype).max else file.maxval
        header = Header((1, file.depth, file.height, file.width), dtype, white=white)
        yield header, lambda: as_pages(~file.asarray() * np.uint8(255) if bilevel else file.asarray(), header)


def write_image(path: Path, pixels: np.ndarray, header: Header, zoom: Zoom) -> None:
    white = header.white or np.iinfo(pixels.dtype).max
    pixels = np.minimum(pixels, white) if header.white else header.displayed(pixels)
    netpbmfile.imwrite(path, as_frames(pixels)[0], magicnumber="P5" if pixels.shape[1] == 1 else "P6", maxval=white)
