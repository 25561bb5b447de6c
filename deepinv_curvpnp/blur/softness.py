"""The softness that any lens leaves in a scene.

A fit takes the scene for crisp, and so counts that softness as blur. Too wide a kernel does more harm than too narrow a
one.
"""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

_VARIANCE = 0.22  # square pixels; the best for shaken training photographs that are softened by 0 to 0.7 px
_STEPS = 10


def thinned(kernel: Tensor) -> Tensor:
    """Without that softness, by Richardson-Lucy: a trace that is already thin stays as it is."""
    profile = kernel.new_tensor([_VARIANCE / 2, 1 - _VARIANCE, _VARIANCE / 2])
    softened = partial(F.conv2d, weight=torch.outer(profile, profile)[None, None], padding=1)
    thin = kernel[None]
    for _ in range(_STEPS):
        thin = thin * softened(kernel / softened(thin).clamp_min(1e-9))
    return thin[0]
