"""Total-variation deconvolution with unknown borders."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..physics.convolution import Convolution, crop, extend, filtered

_THRESHOLD = 0.3  # of the gradient's shrinkage, which sets ADMM's penalties
_DATA_PENALTY = 1.5  # relative to the gradient's
_RELAXATION = 1.7


@torch.no_grad()
def tv_deconvolve(
    operator: Convolution, y: Tensor, weight: Tensor, steps: int, clipped: Tensor | None = None
) -> Tensor:
    """Minimise ``|A x - y|^2 / 2 + weight TV(x)`` for a blur with valid padding, by ADMM on its periodic grid.

    :param clipped: the samples of ``y`` that only bound ``A x`` from below.
    """
    grid, transfer = operator.grid, operator.spectra.transfer
    rows, columns = torch.fft.fftfreq(grid[0]).to(y)[:, None], torch.fft.rfftfreq(grid[1]).to(y)
    laplacian = 4 * ((torch.pi * rows).sin().square() + (torch.pi * columns).sin().square())
    inverse = 1 / (_DATA_PENALTY * operator.spectra.eigenvalues + laplacian)
    from_blurred = _DATA_PENALTY * transfer.conj() * inverse
    pull = extend(torch.ones_like(y[:1, :1]), grid) / (1 + _DATA_PENALTY * weight / _THRESHOLD)
    data, bounded = extend(y, grid), None if clipped is None else extend(clipped, grid)

    x = F.pad(
        operator.interpolate(y), (0, grid[1] - operator.shape[1], 0, grid[0] - operator.shape[0]), mode="replicate"
    )
    blurred, slope = filtered(x, transfer), _gradient(x)
    for _ in range(steps):
        fitted = blurred.lerp(data, pull)
        if bounded is not None:
            fitted = torch.where(bounded, fitted.maximum(blurred), fitted)
        shrunk = _shrink(slope)
        down, across = slope.lerp(shrunk, 2)
        divergence = down.roll(1, -2) - down + across.roll(1, -1) - across
        spectrum = from_blurred * torch.fft.rfft2(blurred.lerp(fitted, 2)) + inverse * torch.fft.rfft2(divergence)
        x = torch.fft.irfft2(spectrum, grid)
        blurred.add_(torch.fft.irfft2(spectrum * transfer, grid) - fitted, alpha=_RELAXATION)
        slope.add_(_gradient(x) - shrunk, alpha=_RELAXATION)
    return crop(x, operator.shape)


def _shrink(slope: Tensor) -> Tensor:
    """The channels of a colour image share their edges, and differences in colour cost twice those in brightness."""
    colour = slope.shape[2] == 3
    cut = slope.square().sum((0, 2) if colour else 0, keepdim=True).add_(1e-12).rsqrt_().mul_(_THRESHOLD)
    kept = (1 - cut).relu_()
    if not colour:
        return kept * slope
    kept_of_colour = (1 - 2 * cut).relu_()
    return (kept_of_colour * slope).addcmul_(kept - kept_of_colour, slope.mean(2, keepdim=True))


def _gradient(x: Tensor) -> Tensor:
    return torch.stack([x.roll(-1, -2), x.roll(-1, -1)]).sub_(x)
