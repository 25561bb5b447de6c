"""Where in a picture, and at what scale, its blur is read."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ..optim.symmetry import turn
from .canvas import Canvas

_SIDES, _REACHES_A_SIDE = (384, 704), 14  # a view is this many margins across, within these sides
_CELL = 16


class Views:
    """A grey picture on [0, 1], reduced and cut to its most telling part.

    :param usable: the pixels that are neither saturated nor missing.
    """

    def __init__(self, picture: Tensor, usable: Tensor) -> None:
        self.shape, self._scales = picture.shape, {1.0: (picture, usable)}
        self._windows: dict[tuple[float, int], tuple[slice, slice]] = {}

    def canvas(self, scale: float, reach: int, symmetry: int = 0) -> Canvas:
        """The part with the most edges in every direction, with a margin of ``reach`` pixels, and turned."""
        picture, usable = (turn(part, symmetry) for part in self.view(scale, reach))
        return Canvas(picture, usable, reach)

    def view(self, scale: float, reach: int) -> tuple[Tensor, Tensor]:
        """What :meth:`canvas` shows, and its usable pixels."""
        picture, usable = self.reduced(scale)
        side = min(max(_REACHES_A_SIDE * reach // 64 * 64, _SIDES[0]), _SIDES[1])
        if (scale, side) not in self._windows:
            self._windows[scale, side] = _busiest(picture, usable, side)
        return picture[self._windows[scale, side]], usable[self._windows[scale, side]]

    def sharpest(self, side: int, reach: int) -> Canvas:
        """The part with the most of the finest detail, away from saturation."""
        picture, usable = self._scales[1.0]
        detail = (picture.diff(2, 0)[:, 1:-1] + picture.diff(2, 1)[1:-1]).square()
        clear = F.avg_pool2d(usable[None, 1:-1, 1:-1].float(), _CELL, ceil_mode=True)
        cells = F.avg_pool2d(detail[None], _CELL, ceil_mode=True) * (F.max_pool2d(-clear, 3, 1, 1) == -1)
        window = _best_window(
            picture.shape, (min(side, len(picture)), min(side, picture.shape[1])), cells, lambda mean: mean[0]
        )
        return Canvas(picture[window], usable[window], reach)

    def part(self, scale: float, side: int) -> "Views":
        """The views of the busiest square of this side, in a reduced copy."""
        picture, usable = self.reduced(scale)
        window = _busiest(picture, usable, side)
        return Views(picture[window], usable[window])

    def reduced(self, scale: float) -> tuple[Tensor, Tensor]:
        """The picture and its usable pixels at a scale."""
        scale = round(scale, 6)
        if scale not in self._scales:
            size = [max(1, round(side * scale)) for side in self.shape]
            source = self._scales[min(known for known in self._scales if known >= min(1, 2 * scale))]
            picture, usable = (
                F.interpolate(t[None, None].float(), size, mode="bilinear", antialias=True)[0, 0] for t in source
            )
            self._scales[scale] = picture, usable > 0.9
        return self._scales[scale]


def _busiest(picture: Tensor, usable: Tensor, side: int) -> tuple[slice, slice]:
    """The window whose edges are strongest in their weakest direction."""
    if picture.numel() <= 1.2 * side**2:
        return slice(None), slice(None)
    height = min(max(side, side**2 // picture.shape[1]), len(picture))
    width = min(side**2 // height, picture.shape[1])
    half = F.avg_pool2d(picture[None], 2)[0]  # which also halves the noise
    kept = F.max_pool2d((~usable)[None].float(), 2)[0, 1:, 1:] == 0
    down, across = kept * half.diff(dim=0)[:, 1:], kept * half.diff(dim=1)[1:]
    cells = F.avg_pool2d(torch.stack([down * down, across * across, down * across]), _CELL // 2, ceil_mode=True)
    cells = cells / (cells[0] + cells[1] + 1e-12) ** 0.25  # so that one bright lamp does not decide
    return _best_window(picture.shape, (height, width), cells, lambda m: m[0] + m[1] - (m[0] - m[1]).hypot(2 * m[2]))


def _best_window(
    shape: Sequence[int], size: Sequence[int], cells: Tensor, merit: Callable[[Tensor], Tensor]
) -> tuple[slice, slice]:
    """The window of this size in which the mean of the cells' values has the most merit."""
    span = [max(1, min(length // _CELL, count)) for length, count in zip(size, cells.shape[1:], strict=True)]
    merits = merit(F.avg_pool2d(cells, span, 1))
    corner = divmod(int(merits.argmax()), merits.shape[1])
    top, left = (min(index * _CELL, whole - part) for index, whole, part in zip(corner, shape, size, strict=True))
    return slice(top, top + size[0]), slice(left, left + size[1])
