"""Volumes, which have one range and one noise model however they are solved."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from ..models import Networks
from ..tiling import overview
from .problem import Problem, Result, Solver, Stage, Undo


def on_planes(stages: Sequence[Stage], depth: int) -> list[Stage]:
    """Stages for pictures, applied to a volume as if each of its planes were a channel."""
    flat, deep = partial(Tensor.flatten, start_dim=1, end_dim=2), partial(Tensor.unflatten, dim=1, sizes=(-1, depth))
    return [partial(_reshaped, flat, deep), *stages, partial(_reshaped, deep, flat)]


def _reshaped(
    there: Callable[[Tensor], Tensor], back: Callable[[Tensor], Tensor], problem: Problem
) -> tuple[Problem, Undo]:
    missing = None if problem.missing is None else there(problem.missing.expand(problem.y.shape))
    return replace(problem, y=there(problem.y), missing=missing), lambda result: result.mapped(back, back)


def slice_by_slice(networks: Networks | None, solver: Solver, problem: Problem) -> Result:
    """Solve each plane of a volume as a picture, under the noise that is found in the whole.

    :param networks: these read the noise. Without them, the solver reads the level of even noise in each plane.
    """
    if problem.y.ndim == 4 or (problem.kernel is not None and problem.kernel.ndim == 5):
        return solver(problem)
    photons, sigma = problem.photons(networks), problem.sigma
    if photons is None and sigma is None and networks is not None:
        sigma = networks.get("photo", problem.y.device).estimate_noise(overview(problem.within_range()))
    shared = replace(problem, found=photons, sigma=None if sigma is None else sigma.view(1, 1, 1, 1))
    results = [solver(shared.plane(z)) for z in range(problem.y.shape[2])]
    spreads = [result.uncertainty for result in results if result.uncertainty is not None]
    return replace(
        results[0],
        x=torch.stack([result.x for result in results], 2),
        sigma=(sum(result.sigma**2 for result in results) / len(results)) ** 0.5,
        iterations=max(result.iterations for result in results),
        uncertainty=torch.stack(spreads, 2) if spreads else None,
    )
