"""Image files, with everything about them that a restored copy must keep. Nothing here imports torch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from . import xmp
from .atomic import atomic
from .errors import Refusal, check_file, reading_as
from .formats import FORMATS, RAW_REFUSAL, RAW_SUFFIXES, format_of
from .header import Header, Opened, Zoom

__all__ = ["Header", "find_images", "list_folder", "read_header", "read_image", "write_image"]

_SIGNATURE = 16  # the bytes by which Pillow recognises a format


def read_header(path: Path) -> Header:
    """Read no more of a file than its description."""
    with _open(path) as (header, _):
        return header


def read_image(path: Path) -> tuple[np.ndarray, Header]:
    """The pixels as (pages, channels, height, width), upright and in the file's own type, and the header."""
    with _open(path) as (header, decode):
        header.check_size()
        pixels = decode()
        # torch takes no read-only memory, no flipped view, and only one of NumPy's two names for 64 bits.
        borrowed = not pixels.flags.writeable or min(pixels.strides) < 0
        return np.array(pixels, header.dtype, copy=borrowed or None).view(header.dtype.name), header


def write_image(
    path: Path, pixels: np.ndarray, header: Header | None = None, origin: tuple[float, float] | None = None
) -> None:
    """Write (pages, channels, height, width) pixels atomically, with the metadata of ``header``.

    If the pixels are a whole factor larger than the header's, its sizes and coordinates follow.

    :param origin: the row and column on which the source's first pixel is centred. By default the middle of its block.
    """
    header, (height, width) = header or Header.of(pixels), pixels.shape[2:]
    factor, family = width // header.shape[3], _family(format_of(path).family)
    header.check_fits(path.suffix, factor)
    header = replace(
        header,
        exif=header.exif and header.exif.fitted(height, width, factor),
        xmp=header.xmp and xmp.fitted(header.xmp, height, width, header.turned),
    )
    with atomic(path) as draft:
        family.write_image(draft, pixels, header, Zoom(factor, origin or ((factor - 1) / 2, (factor - 1) / 2)))


def find_images(folder: Path) -> list[Path]:
    """Every file under ``folder`` with an image's suffix, hidden ones apart, in a fixed order."""
    return list_folder(folder)[0]


def list_folder(folder: Path) -> tuple[list[Path], list[Path]]:
    """What :func:`find_images` finds, and what it passes over: other files, and linked or unreadable folders."""
    images: list[Path] = []
    others: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=lambda error: others.append(Path(error.filename))):
        folders[:] = [name for name in folders if not name.startswith(".")]
        others.extend(path for name in folders if (path := Path(parent, name)).is_symlink())
        for path in (Path(parent, name) for name in names if not name.startswith(".")):
            (images if path.suffix.lower() in FORMATS else others).append(path)
    return sorted(images), sorted(others)


@contextmanager
def _open(path: Path) -> Iterator[Opened]:
    check_file(path)
    if path.suffix.lower() in RAW_SUFFIXES:
        raise Refusal(RAW_REFUSAL)
    family = _family("npy" if path.suffix.lower() == ".npy" else _recognise(path))
    with reading_as("an image"), family.open_image(path) as opened:
        yield opened


def _recognise(path: Path) -> str:
    """The family of a file, by Pillow's and pi-heif's tests of its first bytes, since suffixes lie."""
    import pi_heif
    from PIL import Image

    Image.init()
    tests = {name: test for name, (_, test) in Image.OPEN.items() if test} | {"HEIF": pi_heif.is_supported}
    with path.open("rb") as file:
        start = file.read(_SIGNATURE)
    for kind in FORMATS.values():
        if any(tests[name](start) for name in kind.signatures if name in tests):
            return kind.family
    raise Refusal(f"It cannot be read as an image: {'its format is unknown' if start else 'it is empty'}.")


def _family(name: str) -> ModuleType:
    return import_module(f".families.{name}", __package__)
