"""Samples that show nothing of the scene: no-data, and hot and dead pixels."""

from dataclasses import replace

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..noise.outliers import find_outliers, neighbourhoods
from ..tiling import windows
from .problem import Problem, Result, Undo, unchanged
from .units import exact_type

_REACH = 32  # pixels; the networks see little beyond


def without_nodata(fill: float | None, problem: Problem) -> tuple[Problem, Undo]:
    """Mark NaN, infinities and the declared ``fill`` as missing. They come back as they were."""
    y = problem.y
    if fill is None and not y.is_floating_point():
        return problem, unchanged
    values = y.to(exact_type(y.dtype))
    absent = ~values.isfinite()
    if fill is not None:
        absent |= values == torch.tensor(fill, dtype=y.dtype if y.is_floating_point() else values.dtype).item()
    if not absent.any():
        return problem, unchanged

    def undo(result: Result) -> Result:
        mask = problem.enlarged(absent)
        return result.mapped(lambda x: torch.where(mask, problem.enlarged(y), x), lambda spread: spread * ~mask)

    return problem.without(absent), undo


def filled_in(problem: Problem) -> tuple[Problem, Undo]:
    """Mirror the known pixels over the missing ones, whose values would bleed into them.

    Mirroring keeps the noise as it is. Far from anything known the fill is flat, so it is not read for noise.
    """
    if problem.missing is None:
        return problem, unchanged
    y, known = problem.y.to("cpu", exact_type(problem.y.dtype)), ~problem.missing.expand(problem.y.shape).cpu()
    planes = [_mirrored(plane, shown) for plane, shown in zip(y.split(1, 1), known.split(1, 1), strict=True)]
    return replace(problem, y=torch.cat(planes, 1).to(problem.y)), unchanged


def without_outliers(problem: Problem) -> tuple[Problem, Undo]:
    """Give hot and dead pixels the median of their surroundings, and mark them as missing."""
    y = problem.y.to(exact_type(problem.y.dtype))
    outliers = find_outliers(y, problem.kernel if problem.factor == 1 else None)
    if outliers is None:
        return problem, unchanged
    channels, rows, columns = torch.where(outliers[0])
    medians = neighbourhoods(y[0], channels, rows, columns, radius=1).flatten(1).median(1).values
    mended = y.masked_scatter(outliers, medians).to(problem.y.dtype)
    real = outliers if problem.missing is None else outliers & ~problem.missing  # not their mirror images
    count = int(real.any(1).sum())
    return replace(problem.without(outliers), y=mended), lambda result: replace(result, outliers=count)


def _mirrored(y: Tensor, known: Tensor) -> Tensor:
    filled = torch.where(known, y, y[known].median() if known.any() else 0)
    for outer, inner, core in windows(y.shape, 1024, 2 * _REACH):
        shown = known[outer][0, 0].numpy()
        if shown.all() or not shown.any():
            continue
        distance, nearest = ndimage.distance_transform_edt(~shown, return_indices=True)
        mirrored = np.clip(2 * nearest - np.indices(shown.shape), 0, np.reshape(shown.shape, (2, 1, 1)) - 1)
        rows, columns = torch.from_numpy(np.where(shown[tuple(mirrored)], mirrored, nearest))
        near = torch.from_numpy(distance <= _REACH)
        filled[core] = torch.where(near, y[outer][..., rows, columns], filled[outer])[inner]
    return filled
