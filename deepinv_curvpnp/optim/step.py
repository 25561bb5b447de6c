"""One step of blind half-quadratic splitting, for inference and for training."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol, runtime_checkable

import torch
from torch import Tensor

from ..physics.linear import each_image
from .data_steps import DataStep
from .schedules import Schedule
from .slices import by_slices, slicing_axis
from .symmetry import turn, turn_back

Rule = Callable[[Tensor], Tensor]


@runtime_checkable
class AdaptiveDenoiser(Protocol):
    """A denoiser that can estimate its input's error, as :class:`~deepinv_curvpnp.CUNet` does.

    It asks for the ``learned`` schedule by having ``loop_constants``, a dict of ``lambda`` and ``sigma_0``.
    """

    def denoise_adaptively(self, x: Tensor, rule: Rule) -> tuple[Tensor, Tensor]:
        """Denoise at ``rule(estimate)``, and return the result and the estimate, of shape (B, 1, 1, 1)."""
        ...


class Iterate(NamedTuple):
    """The loop's variables."""

    v: Tensor  #: The denoised image.
    x: Tensor  #: The data step's result.
    sigma: Tensor  #: The estimated error of ``x``, of shape (B, 1, 1, 1).


def hqs_step(
    data_step: DataStep,
    denoiser: AdaptiveDenoiser,
    schedule: Schedule,
    k: int,
    v: Tensor,
    sigma: Tensor,
    weight: float | Tensor = 1.0,
    chosen: Tensor | None = None,
) -> Iterate:
    """Equations 6, 8 and 9 of the paper.

    :param sigma: the last estimate of the error, of shape (B, 1, 1, 1).
    :param weight: a factor on the schedule's lambda.
    :param chosen: the indices of the images to denoise, by default all. The others stay as they are.
    """
    prior_std = schedule.prior_std(k, data_step.sigma, sigma)
    with torch.autocast(v.device.type, enabled=False):
        x = data_step(v, weight * schedule.lam * (data_step.sigma / prior_std).square(), k)
    some, symmetry = slice(None) if chosen is None else chosen, k if schedule.flips else 0

    def denoise(images: slice | Tensor, pictures: Tensor) -> tuple[Tensor, Tensor]:
        levels = torch.broadcast_tensors(prior_std, data_step.unfamiliarity)
        std, unfamiliarity = (level[images].reshape(-1, 1, 1, 1) for level in levels)
        pictures = turn(pictures, symmetry)  # one name, so that each copy of a large photograph is freed
        pictures, level = denoiser.denoise_adaptively(
            pictures, lambda estimate: schedule.strength(std, estimate, unfamiliarity)
        )
        return turn_back(pictures, symmetry).contiguous().to(x.dtype), level.to(x.dtype)

    def denoise_volumes(within: Tensor) -> tuple[Tensor, Tensor]:
        indices = range(len(within)) if chosen is None else chosen.tolist()
        found = [by_slices(partial(denoise, slice(n, n + 1)), within[n], slicing_axis(within, k)) for n in indices]
        volumes, levels = map(torch.stack, zip(*found, strict=True))
        return volumes, each_image(levels, within)

    within = partial(_add_highlights, data_step, x, x, v, -1)
    new, level = denoise(some, within()[some]) if x.ndim == 4 else denoise_volumes(within())
    new = _add_highlights(data_step, new, x, v, 1, some)
    if chosen is not None:
        new, level = v.index_copy(0, chosen, new), sigma.index_copy(0, chosen, level)
    return Iterate(new, x, level)


def _add_highlights(
    data_step: DataStep, image: Tensor, x: Tensor, v: Tensor, sign: int, some: slice | Tensor = slice(None)
) -> Tensor:
    """They are found anew each time, so that a large photograph's memory need not hold them while it is denoised."""
    highlights = data_step.highlights(x, v)
    return image if highlights is None else image.add(highlights[some], alpha=sign)
