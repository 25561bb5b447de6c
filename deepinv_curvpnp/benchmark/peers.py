"""The methods that this package is measured against, run from deepinv."""

import math
from collections.abc import Callable
from copy import deepcopy
from importlib import import_module
from importlib.util import find_spec

import deepinv as dinv
import torch
from torch import Tensor

from ..hardware import Precision, reduced_dtype
from ..optim.data_steps.total_variation import tv_deconvolve
from ..physics.convolution import Convolution

_RICHARDSON_LUCY_STEPS = 500  # at most; on stars it goes on improving for ever
_BLIND_RL_STEPS = 30  # more lets the periodic borders ring
_TV_WEIGHTS = (2.0, 3.0, 4.0, 5.0, 6.5, 8.0, 11.0)  # times the noise variance


class Tuned(torch.nn.Module):
    """A copy of a peer's network as a careful user would run it: in channels-last, and at our precision."""

    def __init__(self, network: torch.nn.Module, precision: Precision) -> None:
        super().__init__()
        self.dtype = reduced_dtype(precision, next(network.parameters()).device)
        self.network = deepcopy(network).to(memory_format=torch.channels_last)

    def forward(self, x: Tensor, sigma: float | Tensor) -> Tensor:
        """Denoise ``x``."""
        with torch.autocast(x.device.type, self.dtype, enabled=self.dtype is not None):
            return self.network(x.contiguous(memory_format=torch.channels_last), sigma).to(x.dtype)


def dpir(denoiser: torch.nn.Module, y: Tensor, physics: dinv.physics.Physics, sigma: float | None = None) -> Tensor:
    """deepinv's DPIR. Without ``sigma`` it is the paper's DPIR+, which reads the level from patch covariances."""
    if sigma is None:
        sigma = dinv.models.PatchCovarianceNoiseEstimator()(y).item()
    return dinv.optim.DPIR(max(sigma, 1 / 255), denoiser, y.device)(y, physics)


def tv_candidates(y: Tensor, operator: Convolution, sigma: float) -> list[Tensor]:
    """Total-variation deconvolutions over a range of weights, from which the truth picks the best."""
    return [tv_deconvolve(operator, y, y.new_tensor(weight * sigma**2), steps=300) for weight in _TV_WEIGHTS]


def best_richardson_lucy(y: Tensor, operator: Convolution, truth: Tensor) -> Tensor:
    """Richardson-Lucy with open borders, at the iteration that comes closest to the truth."""
    x, weight = (
        y.new_ones(*y.shape[:2], *operator.shape) * y.mean(),
        operator.adjoint(torch.ones_like(y)).clamp_min(1e-6),
    )
    best, least = operator.frame(x), math.inf
    for _ in range(_RICHARDSON_LUCY_STEPS):
        x = x * operator.adjoint(y / operator.forward(x).clamp_min(1e-6)).relu() / weight
        if (error := (operator.frame(x) - truth).square().mean().item()) < least:
            best, least = operator.frame(x), error
        elif error > 1.1 * least:
            break
    return best


def blind_methods(y: Tensor, side: int) -> dict[str, Callable[[], Tensor]]:
    """deepinv's blind Richardson-Lucy, told the kernel's size; and Polyblur, if its package is installed."""
    blind = dinv.optim.BlindRL(kernel_size=(side, side), max_iter=_BLIND_RL_STEPS, use_fft=True)
    methods = {"BlindRL, told the size": lambda: blind(y)[0]}
    if find_spec("polyblur"):
        methods["polyblur"] = lambda: import_module("polyblur").polyblur_deblurring(y, n_iter=3, alpha=6, beta=1)
    return methods
