"""Padding to a multiple and cutting back. Compiled or exported, both are gathers, which hold for every size."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


def pad_to_multiple(x: Tensor, unit: int, reflect: bool = False) -> Tensor:
    """``x`` with its last row and column repeated or, if asked and there is enough of it, mirrored."""
    height, width = x.shape[-2:]
    if not torch.compiler.is_compiling():
        bottom, right = -height % unit, -width % unit
        mode = "reflect" if reflect and bottom < height and right < width else "replicate"
        return F.pad(x, (0, right, 0, bottom), mode=mode) if bottom or right else x
    mirrors = torch.full((), torch.sym_min(height, width), device=x.device) > unit // 2
    for axis, side in ((-2, height), (-1, width)):
        index = torch.arange((side + unit - 1) // unit * unit, device=x.device)
        beyond = (index - (side - 1)).clamp_min(0)
        x = x.index_select(axis, index - beyond * (1 + mirrors.long() if reflect else 1))
    return x


def cut_to(x: Tensor, shape: Sequence[int]) -> Tensor:
    """The top left of ``x``, with the height and width of ``shape``."""
    if not torch.compiler.is_compiling():
        return x[..., : shape[-2], : shape[-1]]
    for axis in (-2, -1):
        x = x.index_select(axis, torch.arange(shape[axis], device=x.device))
    return x
