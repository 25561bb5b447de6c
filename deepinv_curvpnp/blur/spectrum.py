"""How well a kernel explains a picture's power spectrum (Whittle's likelihood).

A scene's power falls as a power of the frequency, with a strength that depends on the direction. A blur multiplies that
by its own spectrum, whose zeros and decay no scene has; and noise adds a floor.
"""

import math

import numpy as np
import torch
from scipy import ndimage
from scipy.signal.windows import tukey
from torch import Tensor

from ..physics.convolution import crop
from ..physics.filters import gaussian_filter
from .canvas import Canvas, transfer

_BAND = (0.02, 0.36)  # cycles a pixel; JPEG removes what is above, noise and all
_FREQUENCIES = 6000  # about as many are read, more densely at the low end where a wide blur shows
_DIRECTIONS, _DIRECTION_SPREAD = 12, 0.4  # and how far the logarithm of a scene's power varies between them
_SLOPE, _SLOPE_SPREAD = -2.75, 0.35  # of a sharp photograph's spectrum, on logarithmic axes
_SOFTNESS = 0.3  # pixels: the blur that such a photograph has of its own
_WORTH = 20  # independent frequencies that the fit is worth: scenes follow the model only so far
#: Power is cut at this many times its neighbours', on a square of this side: blinds and fences have spikes, like a
#: comb.
_SPIKE, _NEIGHBOURS = 4.0, 11
_STEPS = 7


class Spectrum:
    """The periodogram of a canvas.

    :param loudest: the highest level that the noise may have, by default any.
    """

    def __init__(self, canvas: Canvas, loudest: float = math.inf) -> None:
        self.shape, window = canvas.shape, np.outer(*(tukey(side, 0.3) for side in canvas.size)).astype("float32")
        slopes = crop(canvas.slopes, canvas.size).cpu() * torch.from_numpy(window)
        slopes *= (
            gaussian_filter(crop(canvas.seen, canvas.size)[None, None], 2.0, 5)[0].cpu() ** 8
        )  # clipping adds edges
        power = torch.fft.rfft2(slopes, self.shape).abs().square().sum(0) / canvas.laplacian.cpu().clamp_min(1e-9)
        typical = ndimage.uniform_filter(power.clamp_min(1e-20).log().numpy(), _NEIGHBOURS, mode=("wrap", "mirror"))
        power = power.minimum(_SPIKE * torch.from_numpy(typical).exp())
        rows, columns = np.meshgrid(np.fft.fftfreq(self.shape[0]), np.fft.rfftfreq(self.shape[1]), indexing="ij")
        radius = np.hypot(rows, columns)
        density = ((radius > _BAND[0]) & (radius < _BAND[1])) / radius.clip(_BAND[0])
        density[[0, 1, -1]] = density[:, :2] = 0  # frames, horizons and buildings put spikes on the axes
        self._chosen = np.random.default_rng(0).random(radius.shape) < density * _FREQUENCIES / density.sum()
        radius, angle = radius[self._chosen], np.arctan2(rows, columns)[self._chosen] / np.pi * _DIRECTIONS
        self._power = power.numpy()[self._chosen].astype(float)
        unit = self._power.mean().clip(1e-30)
        self._power, self._highest_floor = self._power / unit + 1e-12, np.log(loudest**2 * (window**2).sum() / unit)
        lags = torch.fft.irfft2(torch.fft.rfft2(torch.from_numpy(window), self.shape).abs().square(), self.shape)
        self._lags = lags / lags[0, 0]  # the window's, which fill a kernel's zeros in a periodogram
        self._scene = (radius / radius.mean()) ** _SLOPE * np.exp(-((2 * np.pi * _SOFTNESS * radius) ** 2))
        apart = abs((angle[:, None] - np.arange(_DIRECTIONS) + _DIRECTIONS / 2) % _DIRECTIONS - _DIRECTIONS / 2)
        self._design = np.column_stack([(1 - apart).clip(0), np.log(radius / radius.mean())])
        self._floor = np.median(self._power[radius > np.quantile(radius, 0.9)]) / 2
        self._unblurred = self._misfit(torch.ones(1, 1))

    def support(self, kernel: Tensor) -> float:
        """By how much the log-likelihood a frequency is higher with this kernel than with no blur."""
        return self._unblurred - self._misfit(kernel)

    def _misfit(self, kernel: Tensor) -> float:
        """The negative log-likelihood a frequency, under the best scene and noise."""
        lags = torch.fft.irfft2(transfer(kernel.cpu(), self.shape).abs().square(), self.shape)
        shaped = self._scene * torch.fft.rfft2(lags * self._lags).real.relu().numpy()[self._chosen]
        weights, floor = np.zeros(_DIRECTIONS + 1), min(np.log(self._floor), self._highest_floor)
        weights[:-1] = np.log(self._power.sum() / shaped.sum())
        prior = np.zeros((_DIRECTIONS + 2,) * 2)
        prior[:-2, :-2] = (np.eye(_DIRECTIONS) - 1 / _DIRECTIONS) / (_DIRECTIONS * _DIRECTION_SPREAD**2 * _WORTH)
        prior[-2, -2] = 1 / (_SLOPE_SPREAD**2 * _WORTH)
        for _ in range(_STEPS + 1):  # Fisher scoring
            signal = shaped * np.exp(self._design @ weights)
            expected = signal + np.exp(floor)
            ratio, pull = self._power / expected, prior[:, :-1] @ weights
            cost = weights @ pull[:-1] / 2
            slopes = np.column_stack([self._design * (signal / expected)[:, None], np.exp(floor) / expected])
            slopes[:, -1] *= floor < self._highest_floor
            fisher = slopes.T @ slopes / len(ratio) + prior + 1e-4 * np.eye(len(prior))
            step = np.linalg.solve(fisher, slopes.T @ (ratio - 1) / len(ratio) - pull).clip(-1.5, 1.5)
            weights, floor = weights + step[:-1], min(floor + step[-1], self._highest_floor)
        return float((ratio + np.log(expected)).mean() + cost)
