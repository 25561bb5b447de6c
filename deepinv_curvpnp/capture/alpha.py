"""Transparency."""

from dataclasses import replace

import torch

from ..checks import check_finite
from ..physics.convolution import Convolution
from .problem import Problem, Result, Undo
from .units import from_unit


def without_alpha(problem: Problem) -> tuple[Problem, Undo]:
    """Set the last channel aside, and mark transparent pixels as missing. Alpha is kept, or enlarged."""
    colours, alpha = problem.y[:, :-1], problem.y[:, -1:]
    check_finite(alpha.float(), "The alpha channel")
    hidden = alpha.float() <= 0

    def undo(result: Result) -> Result:
        if problem.kernel is None or problem.factor == 1:
            return replace(result, x=torch.cat([torch.where(hidden, colours, result.x), alpha], 1))
        opacity = alpha.float().flatten(1, -3)
        operator = Convolution.seeing(opacity, problem.kernel.mean(1, keepdim=True).to(opacity), problem.factor)
        enlarged = operator.frame(operator.interpolate(opacity)).clamp_(opacity.min(), opacity.max())
        enlarged = enlarged.reshape_as(result.x[:, :1])
        return replace(result, x=torch.cat([result.x, from_unit(enlarged, (0, 1), alpha.dtype)], 1))

    return replace(problem, y=colours, missing=hidden if hidden.any() else None), undo
