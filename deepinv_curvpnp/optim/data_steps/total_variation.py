"""Total-variation deconvolution with unknown borders."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...physics.convolution import Convolution, crop, extend, filtered

_THRESHOLD = 0.3  # of the gradient's shrinkage, which sets ADMM's penalties
_DATA_PENALTY = 1.5  # relative to the gradient's
_RELAXATION = 1.7
_EDGE = 0.06  # the slope that halves a pixel's cost
_REWEIGHT_EVERY = 10  # steps
_UNSEEN_COST = 0.35


@torch.no_grad()
def tv_deconvolve(
    operator: Convolution,
    y: Tensor,
    weight: Tensor,
    steps: int,
    saturated: Tensor | None = None,
    sparse: bool = False,
    effort: float = 1.0,
) -> Tensor:
    """Minimise ``|A x - y|^2 / 2 + weight TV(x)`` for a blur with valid padding, by ADMM on its periodic grid.

    :param saturated: the samples of ``y`` that only bound ``A x`` from below.
    :param sparse: make edges cheaper where they are already strong, and in the margin. Plain TV dims an edge that
        is only partly seen, and makes up for its light with waves in the flat areas further in.
    :param effort: take only this share of the steps, at penalties that settle the inside sooner and the borders later.
    """
    shrinkage, reweight_every = effort * _THRESHOLD, round(effort * _REWEIGHT_EVERY)
    grid, transfer = operator.grid, operator.spectra.transfer
    rows, columns = torch.fft.fftfreq(grid[0]).to(y)[:, None], torch.fft.rfftfreq(grid[1]).to(y)
    laplacian = 4 * ((torch.pi * rows).sin().square() + (torch.pi * columns).sin().square())
    inverse = 1 / (_DATA_PENALTY * operator.spectra.eigenvalues + laplacian)
    from_blurred = _DATA_PENALTY * transfer.conj() * inverse
    pull = extend(torch.ones_like(y[:1, :1]), grid) / (1 + _DATA_PENALTY * weight / shrinkage)
    data, bounded = extend(y, grid), None if saturated is None else extend(saturated, grid)

    x = F.pad(
        operator.interpolate(y), (0, grid[1] - operator.shape[1], 0, grid[0] - operator.shape[0]), mode="replicate"
    )
    blurred, slope = filtered(x, transfer), _gradient(x)
    cost = shrinkage * _neighbours(operator, y)
    if sparse:
        seen = extend(operator.adjoint(torch.ones_like(y[:1, :1])).mean(1, keepdim=True).clamp(0, 1), grid)
        cost = cost * (_UNSEEN_COST + (1 - _UNSEEN_COST) * seen)
    threshold = cost
    for step in range(round(effort * steps)):
        if sparse and step and step % reweight_every == 0:
            threshold = cost / (1 + _size(_gradient(x)) / _EDGE)
        fitted = blurred.lerp(data, pull)
        if bounded is not None:
            fitted = torch.where(bounded, fitted.maximum(blurred), fitted)
        shrunk = _shrink(slope, threshold)
        down, across = slope.lerp(shrunk, 2)
        divergence = down.roll(1, -2) - down + across.roll(1, -1) - across
        spectrum = from_blurred * torch.fft.rfft2(blurred.lerp(fitted, 2)) + inverse * torch.fft.rfft2(divergence)
        x = torch.fft.irfft2(spectrum, grid)
        blurred.add_(torch.fft.irfft2(spectrum * transfer, grid) - fitted, alpha=_RELAXATION)
        slope.add_(_gradient(x) - shrunk, alpha=_RELAXATION)
    return crop(x, operator.shape)


def _neighbours(operator: Convolution, like: Tensor) -> Tensor:
    """Which differences on the periodic grid join two pixels of ``x``. The others would tie opposite borders."""
    height, width = operator.shape
    spans = ((height - 1, width), (height, width - 1))
    return torch.stack([extend(like.new_ones(1, 1, *span), operator.grid) for span in spans])


def _size(slope: Tensor) -> Tensor:
    """The channels of a colour image share their edges."""
    return slope.square().sum((0, 2) if slope.shape[2] == 3 else 0, keepdim=True).add_(1e-12).sqrt_()


def _shrink(slope: Tensor, threshold: Tensor) -> Tensor:
    """Differences in colour cost twice those in brightness."""
    cut = threshold / _size(slope)
    kept = (1 - cut).relu_()
    if slope.shape[2] != 3:
        return kept * slope
    kept_of_colour = (1 - 2 * cut).relu_()
    return (kept_of_colour * slope).addcmul_(kept - kept_of_colour, slope.mean(2, keepdim=True))


def _gradient(x: Tensor) -> Tensor:
    return torch.stack([x.roll(-1, -2), x.roll(-1, -1)]).sub_(x)
