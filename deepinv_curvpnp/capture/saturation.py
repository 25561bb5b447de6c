"""Highlights that the sensor or the file clipped."""

from dataclasses import replace

import torch

from .problem import Problem, Undo, unchanged

_TOLERANCE = 2.5 / 255  # JPEG roughens a clipped area
_DIMMEST_WHITE, _FEWEST = 0.9, 8


def with_saturation(problem: Problem) -> tuple[Problem, Undo]:
    """Mark the samples at the picture's white, if enough of them share it."""
    y, white = problem.y, problem.y.max()
    if white < _DIMMEST_WHITE or (y == white).count_nonzero() < _FEWEST or y.min() >= white - _TOLERANCE:
        return problem, unchanged
    if (y == white).count_nonzero() <= (y == torch.where(y < white, y, y.min()).max()).count_nonzero():
        return problem, unchanged  # as with a few photons: clipping would have piled samples up at white
    return replace(problem, saturated=y >= white - _TOLERANCE), unchanged
