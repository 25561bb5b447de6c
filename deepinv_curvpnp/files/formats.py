"""The image formats, and what each can hold. This module imports no library, since ``--help`` reads it."""

from dataclasses import dataclass
from pathlib import Path

#: The most pixels in one file, read or written, over all its pages.
MAX_PIXELS = 250_000_000


@dataclass(frozen=True)
class Format:
    """An empty tuple, or 0, means no limit."""

    family: str  #: Its module in ``families``.
    suffixes: tuple[str, ...]
    signatures: tuple[str, ...] = ()  #: The names under which Pillow, or pi-heif, recognises its first bytes.
    written: bool = True
    dtypes: tuple[str, ...] = ()
    colours: tuple[int, ...] = ()  #: Channel counts, without alpha.
    cmyk: bool = False  #: Whether it holds CMYK besides those.
    alpha: bool = False
    pages: bool = False
    frames: bool = False  #: Whether it holds the pages of an animation, if no others.
    side: int = 0  #: The most pixels along a side.


_BYTES, _WORDS, _PICTURES = ("uint8",), ("uint8", "uint16"), (1, 3)
_FITS_TYPES = (*(f"{sign}int{bits}" for sign in ("u", "") for bits in (8, 16, 32, 64)), "float32", "float64")
_ALL = (
    # The limits on a side are those of libpng's readers, libjpeg and libwebp.
    Format("png", (".png", ".apng"), ("PNG",), dtypes=_WORDS, colours=_PICTURES, alpha=True, frames=True, side=10**6),
    Format("tiff", (".tif", ".tiff", ".btf", ".tf8"), ("TIFF",), alpha=True, pages=True),
    Format("tiff", (".lsm", ".stk"), written=False),
    Format(
        "jpeg", (".jpg", ".jpeg", ".jpe", ".jfif"), ("JPEG",), dtypes=_BYTES, colours=_PICTURES, cmyk=True, side=65500
    ),
    Format("webp", (".webp",), ("WEBP",), dtypes=_BYTES, colours=_PICTURES, alpha=True, pages=True, side=16383),
    Format("heif", (".heic", ".heif", ".hif", ".avif"), ("HEIF", "AVIF"), written=False),
    Format("gif", (".gif",), ("GIF",), written=False),
    Format("bmp", (".bmp",), ("BMP",), dtypes=_BYTES, colours=_PICTURES),
    Format("pnm", (".pnm", ".ppm", ".pgm"), ("PPM",), dtypes=_WORDS, colours=_PICTURES),
    Format("pnm", (".pbm",), written=False),
    Format("fits", (".fits", ".fit", ".fts", ".fz"), ("FITS",), dtypes=_FITS_TYPES, colours=(1,), pages=True),
    Format("npy", (".npy",), alpha=True, pages=True),
)
FORMATS = {suffix: kind for kind in _ALL for suffix in kind.suffixes}
WRITTEN = tuple(suffix for suffix, kind in FORMATS.items() if kind.written)

#: Cameras' RAW files. Many are TIFFs whose first picture is a preview, so they must not reach a reader.
RAW_SUFFIXES = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".iiq", ".kdc", ".mef", ".mos", ".mrw", ".nef"}
    | {".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f"}
)
RAW_ADVICE = "develop it to a 16-bit TIFF first, with darktable, RawTherapee or `dcraw -6 -T`"
RAW_REFUSAL = f"It is a camera's RAW file: {RAW_ADVICE}."


def format_of(path: Path) -> Format:
    """The format in which a file of this name is written."""
    if path.suffix.lower() not in WRITTEN:
        raise ValueError(f"The suffix {path.suffix!r} is not one that can be written: {', '.join(WRITTEN)}.")
    return FORMATS[path.suffix.lower()]
