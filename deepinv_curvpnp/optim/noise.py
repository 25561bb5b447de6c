"""Where the loop's noise levels come from."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from ..checks import check_level
from ..models import CUNet

#: No measurement is trusted beyond this level.
LEAST_SIGMA = 0.5 / 255

NoiseEstimator = Callable[[Tensor], Tensor]


def shipped_estimate(name: str, x: Tensor) -> Tensor:
    """The level that a shipped estimator reads in ``x``, of shape (B,)."""
    return shipped(name, x.device).estimate_noise(x)


def per_image(sigma: float | Tensor, y: Tensor) -> Tensor:
    """A checked noise level as (B, 1, 1, 1)."""
    level = torch.as_tensor(sigma, dtype=y.real.dtype, device=y.device).reshape(-1, 1, 1, 1)
    if len(level) not in (1, len(y)):
        raise ValueError(f"sigma must be one number or one an image, but has {len(level)} values for {len(y)} images.")
    check_level(level)
    return level.expand(len(y), 1, 1, 1)


@cache
def shipped(name: str, device: torch.device) -> CUNet:
    """One frozen copy of each shipped network for each device."""
    with torch.inference_mode(False):
        return CUNet(name, tile=1024, device=device).requires_grad_(False)
