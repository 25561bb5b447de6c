"""Denoising a volume with a network for pictures."""

from collections.abc import Callable

import torch
from torch import Tensor

_THINNEST = 16  # voxels: the networks need about this much of a slice to tell noise from scene
_PIXELS = 1 << 18  # in one call of the denoiser


def slicing_axis(volume: Tensor, k: int) -> int:
    """The axis to slice along at iteration ``k``: each in turn, so that no direction is left noisy."""
    sides = volume.shape[2:]
    axes = [2 + axis for axis in range(3) if min(sides[:axis] + sides[axis + 1 :]) >= _THINNEST] or [2]
    return axes[k % len(axes)]


def by_slices(function: Callable[[Tensor], tuple[Tensor, Tensor]], volume: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Apply a function that gives pictures and their levels to one volume, a few slices at a time.

    :param volume: of shape (C, D, H, W).
    :param axis: 2, 3 or 4, as in a batch of volumes.
    :return: the volume of its pictures, and the root mean square of its levels.
    """
    result, levels = torch.empty_like(volume), []
    slices, out = volume.movedim(axis - 1, 0), result.movedim(axis - 1, 0)
    count = max(1, _PIXELS // slices.shape[-2:].numel())
    for first in range(0, len(slices), count):
        out[first : first + count], level = function(slices[first : first + count].contiguous())
        levels.append(level.flatten())
    return result, torch.cat(levels).square().mean().sqrt()
