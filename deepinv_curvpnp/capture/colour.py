"""Grey saved as colour, and the sRGB tone curve."""

from dataclasses import replace

import torch
from torch import Tensor

from .problem import Problem, Result, Undo, unchanged


def as_grey(problem: Problem) -> tuple[Problem, Undo]:
    """Grey saved as colour has one noise in every channel, and must not come back tinted."""
    y, kernel, channels = problem.y, problem.kernel, problem.y.shape[1]
    if channels == 1 or (kernel is not None and kernel.shape[1] > 1) or not (y == y[:, :1]).all():
        return problem, unchanged

    def repeated(x: Tensor) -> Tensor:
        return x.repeat_interleave(channels, 1)

    missing = None if problem.missing is None else problem.missing.any(1, keepdim=True)
    return replace(problem, y=y[:, :1], missing=missing), lambda result: result.mapped(repeated, repeated)


def in_linear_light(problem: Problem) -> tuple[Problem, Undo]:
    """Lenses blur light, not code values."""

    def undo(result: Result) -> Result:
        x = result.x
        return result.mapped(linear_to_srgb, lambda s: (linear_to_srgb(x + s) - linear_to_srgb(x - s)) / 2)

    return replace(problem, y=srgb_to_linear(problem.y)), undo


def srgb_to_linear(x: Tensor) -> Tensor:
    """Undo the sRGB tone curve."""
    return torch.where(x > 0.04045, ((x + 0.055) / 1.055) ** 2.4, x / 12.92)


def linear_to_srgb(x: Tensor) -> Tensor:
    """Apply the sRGB tone curve."""
    return torch.where(x > 0.0031308, 1.055 * x ** (1 / 2.4) - 0.055, 12.92 * x)
