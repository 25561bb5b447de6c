"""What every image file is described by, whatever its format."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .errors import Refusal
from .exif import Exif
from .formats import FORMATS, MAX_PIXELS, Format

#: Micrometres in each unit of length, under the names that files give it.
_MICROMETRES = {
    **dict.fromkeys(("\N{MICRO SIGN}m", "\N{GREEK SMALL LETTER MU}m", "\\u00b5m", "um", "micron", "microns"), 1.0),
    **{"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6, "meter": 1e6, "inch": 25400.0},
}


class Step(NamedTuple):
    """The distance between neighbours along an axis."""

    size: float
    unit: str  #: ``"um"`` for every length whose unit is known, and otherwise the file's own word.

    @classmethod
    def of(cls, size: float, unit: str) -> "Step":
        """A step in any unit, turned into micrometres if it is a length."""
        scale = _MICROMETRES.get(unit.lower())
        return cls(size * scale, "um") if scale else cls(size, unit)


class Zoom(NamedTuple):
    """How a result's pixels lie on its source's: source pixel ``i`` is centred on pixel ``factor * i + origin``."""

    factor: int
    origin: tuple[float, float]  #: Along the rows and along the columns.

    def centre(self, position: float, across: bool) -> float:
        """Where a position comes to lie, if 0 is the first pixel's centre. ``across`` is for x, and else it is y."""
        return self.factor * position + self.origin[across]

    def edge(self, position: float, across: bool) -> float:
        """Likewise, if 0 is the first pixel's outer edge."""
        return self.centre(position - 0.5, across) + 0.5


@dataclass(frozen=True)
class Header:
    """What a file says of itself before it is decoded."""

    shape: tuple[int, int, int, int]  #: Pages, channels, height and width, the right way up.
    dtype: np.dtype
    alpha: bool = False  #: Whether the last channel is opacity.
    colour: bool = True  #: Whether the other channels make one picture, as grey, RGB and CMYK do, and bands do not.
    nodata: float | None = None  #: The value that the file declares for pixels without a measurement.
    #: The axes folded into pages, outermost first, as (letter, length): ``T`` is time, ``Z`` depth, ``C`` channels
    #: beside colour samples, ``I`` and ``Q`` of unknown meaning. Other letters are tifffile's. None has length 1.
    page_axes: tuple[tuple[str, int], ...] = ()
    spacing: dict[str, Step] = field(default_factory=dict)  #: Along ``X``, ``Y``, ``Z`` and ``T``, where declared.

    cmyk: bool = False
    turned: bool = False  #: Whether the pixels have been turned or mirrored to be upright.
    inverted: bool = False  #: Whether 0 is displayed as white.
    white: int | None = None  #: The greatest value allowed, where that is less than the type holds.
    planes: int = 1  #: How many pages of the file the channels of one page take.
    fixed_size: str = ""  #: What in the file forbids enlarging it, if anything does.
    notes: tuple[str, ...] = ()  #: What a copy leaves out, in sentences for the user.

    icc: bytes | None = None
    exif: Exif | None = None
    xmp: bytes | None = None
    iptc: bytes | None = None  #: Photoshop's resource block, as a JPEG holds it.
    delays: tuple[int, ...] = ()  #: Milliseconds for each frame of an animation.
    loops: int = 0  #: How often an animation plays; 0 is for ever.
    native: Any = None  #: What only the source's own family can write back.

    @classmethod
    def of(cls, pixels: np.ndarray) -> "Header":
        """The header of (pages, channels, height, width) pixels that come from no file."""
        pages, channels, height, width = pixels.shape
        return cls((pages, channels, height, width), pixels.dtype, colour=channels in (1, 3), page_axes=run(pages))

    def check_size(self, factor: int = 1) -> None:
        """Refuse an image that, enlarged by ``factor``, is past the limit."""
        pages, _, height, width = self.shape
        if (pixels := pages * self.planes * height * width * factor**2) > MAX_PIXELS:
            raise Refusal(f"{pixels / 1e6:.0f} megapixels are past the limit of {MAX_PIXELS // 10**6}.")
        if factor > 1 and self.fixed_size:
            raise Refusal(f"Its {self.fixed_size} would not be true of an enlarged image.")

    def check_fits(self, suffix: str, factor: int = 1) -> None:
        """Refuse an output format that would lose part of the image, enlarged by ``factor``."""
        if lost := self.lost_in(FORMATS[suffix.lower()], factor):
            fitting = dict.fromkeys(kind.suffixes[0] for kind in FORMATS.values() if not self.lost_in(kind, factor))
            raise Refusal(f"A {suffix} file cannot keep this image's {lost}: write one of {', '.join(fitting)}.")

    def lost_in(self, kind: Format, factor: int = 1) -> str | None:
        """What of the image, enlarged by ``factor``, a file of this format would lose."""
        pages, channels, height, width = self.shape
        if not kind.written:
            return "detail"
        if kind.dtypes and self.dtype.name not in kind.dtypes:
            return f"{self.dtype.name} values"
        if pages > 1 and not (kind.pages or (kind.frames and self.delays)):
            return f"{pages} pages or frames"
        if self.alpha and not kind.alpha:
            return "transparency"
        if kind.colours and channels - self.alpha not in kind.colours and not (self.cmyk and kind.cmyk):
            return f"{channels} channels"
        if kind.side and factor * max(height, width) > kind.side:
            return f"{factor * max(height, width):,} pixels a side, since its limit is {kind.side:,}"
        return None

    def displayed(self, pixels: np.ndarray) -> np.ndarray:
        """The pixels with black at 0 and white at the top of their type, which most formats take for granted."""
        if pixels.dtype.kind != "u" or not (self.inverted or self.white):
            return pixels
        top = np.iinfo(pixels.dtype).max
        if self.white:
            pixels = np.rint(np.minimum(pixels, self.white) * (top / self.white)).astype(pixels.dtype)
        if self.inverted:
            colours = self.shape[1] - self.alpha
            pixels = np.concatenate([top - pixels[:, :colours], pixels[:, colours:]], 1)
        return pixels

    def density(self, unit: str, factor: int = 1) -> tuple[float, float] | None:
        """Pixels to the ``unit`` of length across and down, after enlarging by ``factor``, if the file says."""
        steps = [self.spacing.get(axis) for axis in "XY"]
        found = [factor * _MICROMETRES[unit] / step.size for step in steps if step and step.unit == "um"]
        return (found[0], found[1]) if len(found) == 2 else None


#: What a family's ``open_image`` gives: the header, and a function that decodes (pages, channels, height, width).
Opened = tuple[Header, Callable[[], np.ndarray]]


def run(pages: int, letter: str = "I") -> tuple[tuple[str, int], ...]:
    """The ``page_axes`` of a plain run of pages."""
    return ((letter, pages),) if pages > 1 else ()


def spacing_of(across: float, down: float, unit: str) -> dict[str, Step]:
    """The ``spacing`` of so many pixels to the ``unit``."""
    return {"X": Step.of(1 / across, unit), "Y": Step.of(1 / down, unit)} if across > 0 and down > 0 else {}


def is_turned(orientation: int) -> bool:
    """Whether an EXIF orientation exchanges rows and columns."""
    return 5 <= orientation <= 8


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """A view of (..., height, width) pixels as their EXIF orientation displays them."""
    pixels = pixels.swapaxes(-2, -1) if is_turned(orientation) else pixels
    return pixels[..., :: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def as_pages(frames: np.ndarray, header: Header) -> np.ndarray:
    """A view of pixels that are stored with their channels last, as (pages, channels, height, width)."""
    pages, channels, height, width = header.shape
    return frames.reshape(pages, height, width, channels).transpose(0, 3, 1, 2)


def as_frames(pixels: np.ndarray) -> np.ndarray:
    """Each page as encoders take it: (height, width) if it is grey, and otherwise with its channels last."""
    frames = pixels[:, 0] if pixels.shape[1] == 1 else pixels.transpose(0, 2, 3, 1)
    return frames.ravel().reshape(frames.shape)  # contiguous, with the usual strides even along axes of length 1
