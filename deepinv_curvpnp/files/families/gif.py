"""GIF. It is not written, since 256 colours cannot hold a restored picture."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..header import Opened
from . import vips


@contextmanager
def open_image(path: Path) -> Iterator[Opened]:
    yield vips.open_frames("gif", path)
