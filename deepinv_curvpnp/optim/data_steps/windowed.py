"""Solving a large open-bordered problem piece by piece."""

import math
from collections.abc import Callable

from torch import Tensor

from ...physics.convolution import Convolution
from ...tiling import ALL, LARGE, Index

_LARGEST_WHOLE = LARGE  # pixels of x
_WINDOW, _CONTEXT = 512, 48  # at least: small enough for a window's spectra to stay in cache
_LARGEST_VOLUME, _BLOCK, _BLOCK_CONTEXT = 256**3, 256, 12  # the same in voxels, where context costs far more
_RIM = 1.5  # times the context


class Windowed:
    """The overlapping windows of an operator. A small one, or one with padding, has a single window.

    :param narrow_rim: keep a picture's windows narrow along its borders, for a solver that works harder there.
    """

    def __init__(self, whole: Convolution, narrow_rim: bool = False) -> None:
        self.whole, self._narrow_rim, self._parts = whole, narrow_rim, dict[tuple[int, ...], Convolution]()

    def is_inner(self, window: Index) -> bool:
        """Whether all of a window's own borders are dropped, so that a solver need not settle them."""
        return all(span.start and span.stop < side for span, side in zip(window[2:], self.whole.shape, strict=False))

    def solve(self, function: Callable[[Convolution, Index, Index], Tensor]) -> Tensor:
        """Join ``function(operator, index into y, index into x)`` over the windows."""
        whole, x = self.whole, None
        size = whole.kernel.shape[2:]
        largest, tile, halos = (
            (_LARGEST_WHOLE, max(_WINDOW, 6 * max(size)), [_CONTEXT + max(size)] * 2)
            if len(size) == 2
            else (_LARGEST_VOLUME, _BLOCK, [_BLOCK_CONTEXT + taps // 4 for taps in size])
        )
        if whole.padding != "valid" or math.prod(whole.shape) <= largest:
            return function(whole, ALL, ALL)
        rim = int(_RIM * halos[0]) if self._narrow_rim and len(size) == 2 else 0
        for seen_by, (outer, inner, core) in whole.windows(tile, halos, rim):
            shape = tuple(span.stop - span.start for span in outer[2:])
            if shape not in self._parts:
                self._parts[shape] = Convolution(whole.kernel, shape, whole.factor, "valid")
            part = function(self._parts[shape], seen_by, outer)
            x = part.new_empty(*part.shape[:2], *whole.shape) if x is None else x
            x[core] = part[inner]
        assert x is not None
        return x
