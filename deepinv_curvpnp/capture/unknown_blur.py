"""Deblurring a picture whose kernel has to be found."""

from collections.abc import Callable
from dataclasses import replace

import torch

from ..blur import Estimate, find_blur
from ..models import Networks
from .denoising import by_denoiser
from .inversion import by_curvpnp
from .problem import Problem, Result
from .units import luma


class UnknownBlur:
    """A solver that estimates the kernel first. The channels of an image share the one found in its first.

    :param family: fit only this family.
    """

    def __init__(self, networks: Networks, strength: float, family: str | None) -> None:
        self.networks, self.strength, self.family = networks, strength, family
        self._shared: Estimate | None = None

    def __call__(self, problem: Problem) -> Result:
        estimate = self._estimate(problem)
        if estimate.kernel.numel() == 1:
            return replace(by_denoiser(self.networks, self.strength, False, problem), blur=estimate)
        known = replace(problem, kernel=estimate.kernel[None, None], doubt=estimate.doubt)
        return replace(by_curvpnp(self.networks, self.strength, known), blur=estimate)

    def only_estimating(self) -> Callable[[Problem], Result]:
        """A solver that leaves the picture as it is."""
        return lambda problem: Result(problem.y, 0.0, 0, blur=self._estimate(problem))

    def _estimate(self, problem: Problem) -> Estimate:
        if problem.first_channel or self._shared is None:
            y = problem.within_range()
            unusable = torch.zeros_like(y[0, 0], dtype=torch.bool)
            for mask in (problem.saturated, problem.missing):
                unusable = unusable if mask is None else unusable | mask[0].any(0)
            self._shared = find_blur(luma(y)[0].mean(0), ~unusable, self.networks, self.family)
        return self._shared
