"""JPEG's grid of 8x8 blocks, which a crop or a turn moves. The ``photo`` network knows its artefacts only in place."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..tiling import sample_patches

_BLOCK, _FINEST = 8, (5, 6, 7)  # the cosines along a row that compression removes first
_ROUNDING = 0.3 / 255
#: The dip in their mean log power that shows a grid. Below it, noise has survived the compression and hides it.
_EVIDENT, _CHANCE = 0.15, 8.0  # and the most that chance gives, times the root of the number of blocks


def on_grid(y: Tensor) -> Tensor:
    """A picture with mirrored margins at the top and on the left that put its blocks, if it shows any, on the grid."""
    if y.ndim != 4 or min(y.shape[-2:]) < 4 * _BLOCK:
        return y
    grey = sample_patches(y)[0].mean(0).float()
    margins = _margin(grey), 0, _margin(grey.T), 0
    return F.pad(y, margins, "reflect") if any(margins) else y


def off_grid(x: Tensor, like: Tensor) -> Tensor:
    """Without the margins that :func:`on_grid` gave ``like``."""
    return x[..., -like.shape[-2] :, -like.shape[-1] :]


def _margin(rows: Tensor) -> int:
    cosines = (torch.pi / _BLOCK * torch.outer(torch.arange(_BLOCK) + 0.5, torch.tensor(_FINEST))).cos().to(rows) / 2
    power = ((rows.unfold(1, _BLOCK, 1) @ cosines).square().mean(2) + _ROUNDING**2).log().mean(0)
    by_phase = power.unfold(0, _BLOCK, _BLOCK).mean(0)
    least, next_least = by_phase.topk(2, largest=False).values.tolist()
    evident = next_least - least > max(_EVIDENT, _CHANCE * (_BLOCK / rows.numel()) ** 0.5)
    return -int(by_phase.argmin()) % _BLOCK if evident else 0
