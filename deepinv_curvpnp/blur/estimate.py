"""The choice between free-form kernels, fitted ones, and no blur at all."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor
from tqdm.auto import tqdm

from ..models import Networks
from ..models.fast import FastDenoiser
from ..physics.convolution import crop
from .families import FAMILIES, _softened, fit_family, kernel_of, moments
from .pyramid import CARTOONS, coarse_to_fine, edge_evidence
from .scene import busyness, refined, sharp_scene
from .taps import enlarged, framed, reframed
from .views import Views

T = TypeVar("T")
_PART, _PREVIEW = 1536, 800_000
_CAREFUL_COST = 8
_ANNEALING = (3, 2.5, 2, 1.6, 1.3, 1, 1, 1)
_LARGEST = 101  # pixels a side, on the grid that is searched
_SMALLEST_PICTURE = 48
_SOFTNESS = 0.55
_LEAST_SIGMA, _JUDGING_SIGMA = 1.5 / 255, 3 / 255


class Estimate(NamedTuple):
    """A picture's blur."""

    kernel: Tensor  #: Of shape (h, w), centred on its centroid.
    name: str  #: ``free-form``, a named kernel, ``sharp`` or ``unexplained``.
    doubt: float = 0.0  #: The error that it may leave in the blurred picture, as a noise level.


def stacked(kernels: Sequence[Tensor | None]) -> Tensor:
    """Kernels of shape (1, 1, h, w) as one batch. ``None`` stands for no blur."""
    given = [torch.ones(1, 1, 1, 1) if kernel is None else kernel for kernel in kernels]
    shape = [max(kernel.shape[axis] for kernel in given) for axis in (-2, -1)]
    return torch.cat([reframed(kernel, shape) for kernel in given])


def find_blur(picture: Tensor, usable: Tensor, networks: Networks, family: str | None = None) -> Estimate:
    """The blur of a grey picture.

    :param usable: the pixels that are neither saturated nor missing.
    :param family: fit only this family.
    """
    none = Estimate(picture.new_ones(1, 1), "sharp")
    sample = picture.flatten()[:: picture.numel() // 2**16 | 1].cpu()
    low, high = sample.quantile(torch.tensor([0.002, 0.998])).tolist()
    if min(picture.shape) < _SMALLEST_PICTURE or high <= low or not usable.any():
        return none
    gain = 0.85 / (high - low)
    views, scale = _bounded(Views((picture - low).mul_(gain).add_(0.05), usable))
    total = len(CARTOONS) + len(FAMILIES) + 2 + _CAREFUL_COST
    with tqdm(total=total, desc="kernel", leave=False, disable=not networks.show_progress_bar) as bar:
        found = _Search(views, networks, gain, bar).run(family)
    if scale == 1 or found.kernel.numel() == 1:
        return found
    return Estimate(framed(enlarged(found.kernel, 1 / scale), 0, max(picture.shape)), "free-form", found.doubt)


def _bounded(views: Views) -> tuple[Views, float]:
    """A part of a large picture, reduced until its blur fits the search; and that reduction."""
    if views.shape.numel() <= _PART**2:
        return views, 1.0
    preview = (_PREVIEW / views.shape.numel()) ** 0.5
    extent = max(coarse_to_fine(views.part(preview, _PART), _LARGEST, CARTOONS[0]).shape) / preview
    scale = min(1.0, 0.8 * _LARGEST / extent)
    return views.part(scale, _PART), scale


class _Search:
    """:param gain: the factor by which the picture was stretched."""

    def __init__(self, views: Views, networks: Networks, gain: float, bar: tqdm) -> None:
        self.views, self.networks, self.gain, self.bar = views, networks, gain, bar
        self.most, first = min(_LARGEST, min(views.shape) // 4 | 1), views.canvas(1.0, 1)
        self.fast = FastDenoiser(networks.get("restoration", first.y.device))
        level = networks.get("photo", first.y.device).estimate_noise(crop(first.y, first.size)[None, None]).item()
        self.sigma = max(level, _LEAST_SIGMA * gain)

    def run(self, family: str | None) -> Estimate:
        drafts = [self._tick(coarse_to_fine(self.views, self.most, cartoon)) for cartoon in CARTOONS]
        self.canvas = self.views.canvas(1.0, max(max(draft.shape) for draft in drafts) + 8)
        unchanged = self._busyness(self.canvas.y.new_ones(1, 1))
        scores = [self._busyness(draft) / unchanged for draft in drafts]
        draft = self._tick(drafts[scores.index(min(scores))])
        names = [
            self._tick(fit_family(one, self.canvas, draft, _SOFTNESS)) for one in ([family] if family else FAMILIES)
        ]
        fitted = {name: self._busyness(kernel_of(name, draft)) / unchanged for name in names}
        free = refined(self.fast, self.canvas, draft, [self.sigma * factor for factor in _ANNEALING], self.most, 3)
        ev = edge_evidence(self.canvas, draft, framed(draft, 4, 201).shape, 2e-3, 1.0)
        DEBUG.update(
            drafts=drafts,
            scores=scores,
            fitted=fitted,
            free=free,
            free_score=self._busyness(free) / unchanged,
            moments=moments(draft),
            search=self,
            explained=[
                ev.explained(
                    _softened(
                        n.split(":")[0], *(list(map(float, n.split(":")[1].split(","))) + [0])[:2], _SOFTNESS, draft
                    )
                )
                / ev.explained(ev.fit(reframed(draft, ev.cross.shape), 50))
                for n in names
            ],
        )
        return Estimate(free, "free-form")

    def _busyness(self, kernel: Tensor) -> float:
        return busyness(
            self.canvas, sharp_scene(self.fast, self.canvas, kernel, max(self.sigma, _JUDGING_SIGMA * self.gain))
        )

    def _tick(self, value: T) -> T:
        self.bar.update()
        return value


DEBUG = {}
