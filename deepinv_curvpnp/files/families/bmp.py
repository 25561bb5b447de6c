"""Windows bitmaps."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.BmpImagePlugin import BmpImageFile

from ..header import Header, Opened, Zoom, as_frames, as_pages, spacing_of


@contextmanager
def open_image(path: Path) -> Iterator[Opened]:
    with BmpImageFile(path) as image:
        mode, (across, down) = {"1": "L", "P": "RGB"}.get(image.mode, image.mode), image.info.get("dpi", (0, 0))
        shape = (1, len(mode), image.height, image.width)
        header = Header(shape, np.dtype("uint8"), alpha=mode == "RGBA", spacing=spacing_of(across, down, "inch"))
        yield header, lambda: as_pages(np.array(image.convert(mode)), header)


def write_image(path: Path, pixels: np.ndarray, header: Header, zoom: Zoom) -> None:
    dpi = header.density("inch", zoom.factor) or (0, 0)
    Image.fromarray(as_frames(header.displayed(pixels))[0]).save(path, "BMP", dpi=dpi)
