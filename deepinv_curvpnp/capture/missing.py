"""Samples that show nothing of the scene."""

from dataclasses import replace

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..tiling import windows
from .problem import Problem, Undo, unchanged

_REACH = 32  # pixels; the networks see little beyond


def filled_in(problem: Problem) -> tuple[Problem, Undo]:
    """Mirror the known pixels over the missing ones, whose values would bleed into them.

    Mirroring keeps the noise as it is. Far from anything known the fill is flat, so it is not read for noise.
    """
    if problem.missing is None or problem.missing.all():
        return replace(problem, missing=None), unchanged
    return replace(problem, y=_mirrored(problem.y, ~problem.missing), missing=None), unchanged


def _mirrored(y: Tensor, known: Tensor) -> Tensor:
    filled = y * known
    for outer, inner, core in windows(y.shape, 1024, 2 * _REACH):
        shown = known[outer][0, 0].cpu().numpy()
        if shown.all() or not shown.any():
            continue
        distance, nearest = ndimage.distance_transform_edt(~shown, return_indices=True)
        mirrored = np.clip(2 * nearest - np.indices(shown.shape), 0, np.reshape(shown.shape, (2, 1, 1)) - 1)
        rows, columns = torch.from_numpy(np.where(shown[tuple(mirrored)], mirrored, nearest)).to(y.device)
        filled[core] = (y[outer][..., rows, columns] * torch.from_numpy(distance <= _REACH).to(y.device))[inner]
    return filled
