"""A free-form kernel, from coarse to fine. Its frame follows it from scale to scale, so its size need not be known."""

import math
from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from ..models.finder import KernelFinder
from ..optim.symmetry import turn, turn_back
from .families import kernel_of
from .rounds import Guess, improved
from .spectrum import Spectrum
from .taps import framed, resized
from .views import Views

RATIO = 0.71  #: Between scales.
_COARSEST, _NARROWEST = 40, 4  # pixels, at the coarsest scale: of the picture, and of the largest kernel
_ROUNDS, _SMALL_ROUNDS, _LAST_ROUNDS = 6, 10, 10  # at each scale, at one with few pixels, and at the last
_SMALL = 160**2
_PIXELS = 560**2  # that the drafts which go on to a scale may take together in a round
_BLOB = "gaussian:1.2"  # where every other draft begins; from no blur, a wide shake is often lost
_SELF_DOUBT = 0.05  # the weight of a draft's estimate of its log error, against its support


class Draft(NamedTuple):
    """One search. The networks are not symmetric, so each sees the picture turned another way, and errs elsewhere."""

    symmetry: int
    kernel: Tensor
    log_error: float = 0.0  #: As the networks estimate it.


def scales_of(views: Views, most: int) -> list[float]:
    """From the coarsest, where a kernel of ``most`` pixels is a few, up to 1."""
    least = max(_COARSEST / min(views.shape), _NARROWEST / most)
    return [RATIO**n for n in range(max(0, int(math.log(least, RATIO))), -1, -1)]


def reach_of(kernel: Tensor, most: int) -> int:
    """The margin that a canvas needs for a kernel that may yet grow."""
    return min(most, max(framed(kernel, most, 0.05).shape)) * 3 // 4 + 4


def coarse_to_fine(
    finder: KernelFinder, views: Views, most: int, count: int, advance: Callable[[int], object]
) -> Draft:
    """The best draft at full scale. Small scales cost little and decide much, so several drafts go through them.

    :param most: the longest side that a kernel may have.
    :param count: the drafts that begin.
    :param advance: is told each step of the work, in percent.
    """
    scales, none = scales_of(views, most), views.reduced(1.0)[0].new_ones(1, 1)
    drafts = [Draft(n, kernel_of(_BLOB).to(none) if n % 2 else none) for n in range(count)]
    for scale in scales:
        limit = max(3, int(most * scale) | 1)
        drafts = [_advanced(finder, views, scale, limit, draft) for draft in drafts]
        reach = max(reach_of(draft.kernel, limit) for draft in drafts)
        room = 1 if scale == 1 else max(1, _PIXELS // views.view(min(1, scale / RATIO), reach)[0].numel())
        if len(drafts) > room:
            spectrum = Spectrum(views.canvas(scale, reach))
            drafts = sorted(drafts, key=lambda d: _SELF_DOUBT * d.log_error - spectrum.support(d.kernel))[:room]
        if scale < 1:
            drafts = [draft._replace(kernel=framed(resized(draft.kernel, 1 / RATIO), most)) for draft in drafts]
        advance(int(100 * scale / sum(scales)))
    return drafts[0]


def _advanced(finder: KernelFinder, views: Views, scale: float, most: int, draft: Draft) -> Draft:
    """After the rounds of one scale."""
    canvas = views.canvas(scale, reach_of(draft.kernel, most), draft.symmetry)
    guess = Guess.of(turn(draft.kernel, draft.symmetry))
    for _ in range(_LAST_ROUNDS if scale == 1 else _SMALL_ROUNDS if canvas.size.numel() < _SMALL else _ROUNDS):
        guess = improved(finder, canvas, guess.with_room(most))
    assert guess.log_error is not None
    return Draft(draft.symmetry, framed(turn_back(guess.kernel, draft.symmetry), most), float(guess.log_error))
