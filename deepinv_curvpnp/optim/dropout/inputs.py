"""From a measurement and a mask to the network's input."""

from typing import Literal

import torch
import torch.nn.functional as F
from deepinv.physics.functional import conv2d_fft
from torch import Tensor

from ...physics.convolution import Convolution

Fill = Literal["strict", "released"]
_INVERSE_STEPS = 2


def network_input(y: Tensor, visible: Tensor, operator: Convolution, alphas: Tensor, fill: Fill) -> Tensor:
    """Hide and fill the pixels where ``visible`` is 0, then invert with each of ``alphas`` or, with none, extend.

    With the strict fill the result does not depend on any hidden pixel, which makes the loss on those pixels unbiased.
    The authors' released code fills from the unmasked image.
    """
    if fill == "released" and not len(alphas):
        u = taper(y, operator)
        hidden = torch.zeros_like(u)
        operator.frame(hidden).copy_(1 - visible)
        return torch.lerp(u, _neighbours(u) / 8, hidden)
    guess = _neighbours(y) / 8 if fill == "released" else _neighbours(visible * y) / _neighbours(visible).clamp_min(1)
    filled = torch.where(visible > 0, y, guess)
    if not len(alphas):
        return taper(filled, operator)
    inverses = operator.solve(
        operator.interpolate(filled), filled.expand(len(alphas), -1, -1, -1), alphas, steps=_INVERSE_STEPS, tol=0
    )
    return inverses.flatten(0, 1)[None]


def taper(y: Tensor, operator: Convolution) -> Tensor:
    """``y`` at the size of ``x``: its edge repeated, then tapered towards its own periodic blur."""
    if operator.periodic:
        return y
    u, weights = operator.interpolate(y), []
    for axis, other in ((-2, -1), (-1, -2)):
        period = max(1, u.shape[axis] - 1)
        correlation = torch.fft.irfft(torch.fft.rfft(operator.kernel.sum(other), period).abs().square(), period)
        correlation = torch.cat([correlation, correlation[..., :1]], -1) / correlation.amax(-1, keepdim=True)
        weights.append((1 - correlation[..., : u.shape[axis]]).unsqueeze(other))
    for _ in range(3):
        u = torch.lerp(conv2d_fft(u, operator.kernel, padding="circular"), u, weights[0] * weights[1])
    return u


def _neighbours(x: Tensor) -> Tensor:
    """The sum of each pixel's eight neighbours."""
    padded = F.pad(x, (1, 1, 1, 1))
    rows = padded[..., :-2] + padded[..., 1:-1] + padded[..., 2:]
    return rows[..., :-2, :] + rows[..., 1:-1, :] + rows[..., 2:, :] - x
