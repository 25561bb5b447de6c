"""Fitting a kernel's taps to a sharp and a blurred image, and keeping it tidy."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..physics.convolution import crop, extend, fast_length

_RIDGE, _PENALTY = 0.03, 0.3  # on a kernel's change and on the splitting's gap, as shares of the edges' energy
_SPLITS = 5  # steps of ADMM


def correlated(edges: Tensor, others: Tensor) -> Tensor:
    """The half spectrum of the correlation of two gradients, from theirs."""
    return (edges.conj() * others).sum(0)


class Fit:
    """Least squares for the change of a kernel, on a grid little larger than it.

    The edges' autocorrelation is tapered to fit that grid, which alters a step's length but not where the steps end.

    :param edges: the scene's gradient, times the root of each pixel's weight.
    :param variance: the power spectrum of their uncertainty.
    """

    def __init__(self, kernel: Tensor, edges: Tensor, variance: Tensor | float = 0.0) -> None:
        self.kernel, self._shape = kernel, edges.shape[1:]
        self._grid = [fast_length(3 * side // 4 * 2 + 4, 2) for side in kernel.shape]
        self._lags = [torch.fft.fftfreq(side, 1 / side, device=kernel.device).round().long() for side in self._grid]
        taper = torch.outer(*(1 - lags.abs() * 2 / len(lags) for lags in self._lags))
        self.edges = torch.fft.rfft2(edges)  #: Their half spectra.
        auto = self._near(correlated(self.edges, self.edges) + variance) * taper
        self._energy = auto[0, 0] + 1e-12
        self._gain = 1 / (torch.fft.rfft2(auto).real / self._energy + _RIDGE + _PENALTY)

    def step(self, cross: Tensor) -> Tensor:
        """The unconstrained change, given the spectrum of the edges' correlation with what they do not explain."""
        pull = self._near(cross).roll([side // 2 for side in self.kernel.shape], (0, 1)) / self._energy
        return self._solved(pull)

    def taps(self, step: Tensor) -> Tensor:
        """The non-negative kernel after that step, by ADMM."""
        start, inside = extend(self.kernel, self._grid), extend(torch.ones_like(self.kernel), self._grid)
        free = moved = start + step
        for _ in range(_SPLITS):
            taps = moved.relu() * inside
            dual = moved - taps
            moved = free + dual + _PENALTY * self._solved(taps - dual - start)
        return crop(moved.relu(), self.kernel.shape)

    def _near(self, spectrum: Tensor) -> Tensor:
        rows, columns = (lags % side for lags, side in zip(self._lags, self._shape, strict=True))
        return torch.fft.irfft2(spectrum, self._shape)[rows][:, columns]

    def _solved(self, pull: Tensor) -> Tensor:
        return torch.fft.irfft2(torch.fft.rfft2(pull) * self._gain, self._grid)


def reframed(kernel: Tensor, shape: Sequence[int]) -> Tensor:
    """Padded or cut to these odd sides, around its centre."""
    rows, columns = ((new - old) // 2 for new, old in zip(shape, kernel.shape[-2:], strict=True))
    return F.pad(kernel, (columns, columns, rows, rows))


def frame(kernel: Tensor, margin: int, most: int, lost: float = 0.002) -> list[int]:
    """The padding that centres a kernel on its centroid, with ``margin`` around all but ``lost`` of its light.

    :param most: the longest side that it may then have.
    """
    padding = []
    for profile in (kernel.detach().sum(axis).cpu().numpy() for axis in (0, 1)):
        centre, light = round(profile @ np.arange(len(profile)) / profile.sum()), profile.cumsum() / profile.sum()
        first, last = int((light <= lost / 2).sum()), int((light < 1 - lost / 2).sum())
        radius = min(max(centre - first, last - centre) + margin, most // 2)
        padding += [radius - centre, centre + radius + 1 - len(profile)]
    return padding


def framed(kernel: Tensor, most: int, lost: float = 0.002, margin: int = 0) -> Tensor:
    """In its :func:`frame`."""
    kernel = F.pad(kernel, frame(kernel, margin, most, lost))
    return kernel / kernel.sum()


def resized(kernel: Tensor, ratio: float) -> Tensor:
    """The same blur on a grid that is finer by ``ratio``, or below 1 coarser."""
    for _ in range(2):
        radius = int(len(kernel) // 2 * ratio + max(1, ratio))
        fine = torch.arange(-radius, radius + 1, device=kernel.device)[:, None] / ratio
        apart = fine - torch.arange(len(kernel), device=kernel.device) + len(kernel) // 2
        kernel = ((1 - apart.abs() * min(1, ratio)).relu() @ kernel).T
    return kernel / kernel.sum()
