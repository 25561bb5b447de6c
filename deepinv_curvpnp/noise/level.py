"""Noise levels that users give."""

import torch
from torch import Tensor

from ..checks import check_level

#: No measurement is trusted beyond this level, the least that the networks have learned.
LEAST_SIGMA = 0.5 / 255
#: Where a range can be chosen, it keeps the noise between these, as in the training of ``photo`` and ``restoration``.
WEAKEST_SIGMA, STRONGEST_SIGMA = 1 / 255, 0.075


def per_image(sigma: float | Tensor, y: Tensor, maps: bool = False, any_units: bool = False) -> Tensor:
    """A checked noise level as (B, 1, 1, 1).

    :param maps: also accept a level for each pixel, (B, 1, H, W).
    :param any_units: leave the check of its size to the caller.
    """
    dtype = y.real.dtype if y.is_floating_point() or y.is_complex() else torch.float32
    level = torch.as_tensor(sigma, dtype=torch.promote_types(dtype, torch.float32), device=y.device)
    if not (maps and level.shape[1:] == (1, *y.shape[-2:])):
        level = level.reshape(-1, 1, 1, 1)
    if len(level) not in (1, len(y)):
        forms = "a number, one value an image" + " or a (B, 1, H, W) map" * maps
        raise ValueError(f"sigma must be {forms}, but has {len(level)} values for {len(y)} images.")
    if not any_units:
        check_level(level)
    return level.expand(len(y), -1, -1, -1)
