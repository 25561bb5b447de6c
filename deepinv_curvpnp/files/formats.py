"""The image formats, and what each can hold."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

#: The most pixels in one file, read or written, over all its pages.
MAX_PIXELS = 250_000_000


@dataclass(frozen=True)
class Format:
    """An empty tuple means no limit."""

    dtypes: tuple[str, ...] = ()
    colours: tuple[int, ...] = ()  #: Channel counts, without alpha.
    spaces: tuple[str, ...] = ()  #: Colour spaces that it holds whatever their channel count.
    alpha: bool = True
    pages: bool = True
    options: dict[str, Any] = field(default_factory=dict)  #: For libvips' writer.


_JPEG = Format(("uint8",), (1, 3), ("cmyk",), alpha=False, pages=False, options={"Q": 97, "subsample_mode": "off"})
_TIFF = Format(
    ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float32"),
    options={"compression": "deflate", "predictor": "none", "bigtiff": False},
)
FORMATS = {
    ".png": Format(("uint8", "uint16"), (1, 3), pages=False),
    ".tif": _TIFF,
    ".tiff": _TIFF,
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
    ".webp": Format(("uint8",), (1, 3), options={"lossless": True}),
    ".npy": Format(),
}


def format_of(path: Path) -> Format:
    """The format that a file's suffix names."""
    if path.suffix.lower() not in FORMATS:
        raise ValueError(f"The suffix {path.suffix!r} is not one of {', '.join(FORMATS)}.")
    return FORMATS[path.suffix.lower()]
