"""A free-form kernel, from coarse to fine. Its frame follows it from scale to scale, so its size need not be known."""

import math
from collections.abc import Callable
from itertools import cycle, islice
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
_STARTS = (None, "gaussian:1.2")  # where the drafts begin, in turn; from no blur, a wide shake is often lost
_WIDER_STARTS = ("gaussian:2", "gaussian:1.2", "gaussian:2", None)  # likewise, in a second search
_UNSURE = -1.1  # the estimated log error above which that search is made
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


def searched(finder: KernelFinder, views: Views, most: int, count: int, advance: Callable[[int], object]) -> Draft:
    """As :func:`coarse_to_fine`, but again with more patience if the networks are unsure of its result."""
    first = coarse_to_fine(finder, views, most, count, advance)
    if first.log_error < _UNSURE:
        return first
    second = coarse_to_fine(finder, views, most, count, lambda _: advance(0), patient=True)
    return _ranked([first, second], views, 1.0, max(reach_of(draft.kernel, most) for draft in (first, second)))[0]


def coarse_to_fine(
    finder: KernelFinder, views: Views, most: int, count: int, advance: Callable[[int], object], patient: bool = False
) -> Draft:
    """The best draft at full scale. Small scales cost little and decide much, so several drafts go through them.

    :param most: the longest side that a kernel may have.
    :param count: the drafts that begin.
    :param advance: is told each step of the work, in percent.
    :param patient: begin wider, and take twice the rounds at the small scales.
    """
    scales, none = scales_of(views, most), views.reduced(1.0)[0].new_ones(1, 1)
    starts = islice(cycle(_WIDER_STARTS if patient else _STARTS), count)
    drafts = [Draft(n, kernel_of(start).to(none) if start else none) for n, start in enumerate(starts)]
    for scale in scales:
        limit = max(3, int(most * scale) | 1)
        drafts = [_advanced(finder, views, scale, limit, draft, patient) for draft in drafts]
        reach = max(reach_of(draft.kernel, limit) for draft in drafts)
        room = 1 if scale == 1 else max(1, _PIXELS // views.view(min(1, scale / RATIO), reach)[0].numel())
        drafts = _ranked(drafts, views, scale, reach)[:room] if len(drafts) > room else drafts
        if scale < 1:
            drafts = [draft._replace(kernel=framed(resized(draft.kernel, 1 / RATIO), most)) for draft in drafts]
        advance(int(100 * scale / sum(scales)))
    return drafts[0]


def _ranked(drafts: list[Draft], views: Views, scale: float, reach: int) -> list[Draft]:
    """The best first."""
    spectrum = Spectrum(views.canvas(scale, reach))
    return sorted(drafts, key=lambda draft: _SELF_DOUBT * draft.log_error - spectrum.support(draft.kernel))


def _advanced(finder: KernelFinder, views: Views, scale: float, most: int, draft: Draft, patient: bool) -> Draft:
    """After the rounds of one scale."""
    canvas = views.canvas(scale, reach_of(draft.kernel, most), draft.symmetry)
    guess = Guess.of(turn(draft.kernel, draft.symmetry))
    rounds = _SMALL_ROUNDS * (1 + patient) if canvas.size.numel() < _SMALL else _ROUNDS
    for _ in range(_LAST_ROUNDS if scale == 1 else rounds):
        guess = improved(finder, canvas, guess.with_room(most))
    assert guess.log_error is not None
    return Draft(draft.symmetry, framed(turn_back(guess.kernel, draft.symmetry), most), float(guess.log_error))
