"""How a TIFF lays out its pixels and tags, so that a copy can do the same."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...alpha import multiplied, unmultiplied
from ...directories import Encoding, Tags
from ...exif import Exif
from ...header import upright

XMP, IPTC, ICC, NODATA, COLOUR_MAP = 700, 33723, 34675, 42113, 320


class Part(NamedTuple):
    """A series, or a run of pages whose tags are equal."""

    length: int  #: Along the layout's first axis.
    tags: Tags
    exif: Exif | None = None
    shape: tuple[int, ...] = ()  #: The series' shape and axes, with those of length 1, as its description has them.
    axes: str = ""


@dataclass
class Layout:
    """The file as one array, whose first axis runs through its parts."""

    axes: str  #: tifffile's letters, as stored. ``Y`` and ``X`` are there once each.
    shape: tuple[int, ...]
    parts: list[Part]
    encoding: Encoding
    options: dict[str, Any]  #: For tifffile's writer.
    flavour: str = ""  #: ``shaped``, ``imagej`` or ``ome``, if the first page's description governs the others.
    orientation: int = 1
    alpha: int | None = None  #: Which sample is opacity.
    associated: bool = False  #: Whether the colours are stored multiplied by it.
    once: frozenset[int] = frozenset()  #: The tags that only the first page of a part has.
    details: Any = None  #: What the flavour's module needs besides the tags.
    masks: list[np.ndarray] = field(default_factory=list)  #: GDAL's, of the valid pixels. Filled by decoding.

    @property
    def channel_axis(self) -> int | None:
        """The samples of a pixel if it has several, and otherwise the channels."""
        return next((self.axes.rindex(letter) for letter in "SC" if letter in self.axes), None)

    @property
    def order(self) -> list[int]:
        """The stored axes in the order pages, channels, height, width."""
        last = [axis for axis in (self.channel_axis, self.axes.index("Y"), self.axes.index("X")) if axis is not None]
        return [axis for axis in range(len(self.axes)) if axis not in last] + last

    @property
    def channels(self) -> int:
        return 1 if self.channel_axis is None else self.shape[self.channel_axis]

    def to_pages(self, stored: np.ndarray) -> np.ndarray:
        """Upright (pages, channels, height, width) pixels, with alpha last and not multiplied in."""
        ordered = stored.reshape(self.shape).transpose(self.order)
        pixels = upright(ordered.reshape(-1, self.channels, *ordered.shape[-2:]), self.orientation)
        if self._alpha_last:
            pixels = pixels[:, self._alpha_last]
        return unmultiplied(pixels, 1) if self.associated else pixels

    def to_stored(self, pixels: np.ndarray) -> np.ndarray:
        """Undo :meth:`to_pages`, but for the orientation, at any height and width."""
        pixels = multiplied(pixels, 1) if self.associated else pixels
        if self._alpha_last:
            pixels = pixels[:, np.argsort(self._alpha_last)]
        ordered = pixels.reshape(*(self.shape[axis] for axis in self.order[:-2]), *pixels.shape[-2:])
        return ordered.transpose(np.argsort(self.order))

    @property
    def _alpha_last(self) -> list[int]:
        """The order of the channels that puts alpha last, if it is not."""
        if self.alpha in (None, self.channels - 1):
            return []
        return sorted(range(self.channels), key=lambda channel: channel == self.alpha)
