"""Fitting a kernel's taps to a sharp and a blurred image, and keeping it tidy."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from scipy.fft import next_fast_len
from torch import Tensor

from ..physics.convolution import crop
from .canvas import laplacian, transfer

_ISLAND = 0.03  # a patch of taps with less of the light is noise


class Evidence:
    """The normal equations for a kernel of this shape, from the gradients of a sharp and of a blurred image.

    The matrix is a small autocorrelation, so using them costs nothing like an image.

    :param spread: the power spectrum of the uncertainty in ``sharp``. Without it, a fit drifts towards no blur.
    """

    def __init__(self, sharp: Tensor, blurred: Tensor, shape: Sequence[int], spread: Tensor | float = 0.0) -> None:
        spectrum, (height, width) = torch.fft.rfft2(sharp), shape

        def lags(power: Tensor, rows: int, columns: int) -> Tensor:
            return (
                torch.fft.irfft2(power, sharp.shape[1:]).roll((rows // 2, columns // 2), (0, 1))[:rows, :columns].cpu()
            )

        auto = lags((spectrum.real.square() + spectrum.imag.square()).sum(0) + spread, 2 * height - 1, 2 * width - 1)
        self.cross = lags((spectrum.conj() * torch.fft.rfft2(blurred)).sum(0), height, width)
        self.energy, self.grid = float(auto.max()), tuple(next_fast_len(max(3, side), real=True) for side in auto.shape)
        self.normal = transfer(auto, self.grid).real

    def fit(self, kernel: Tensor, steps: int, ridge: float = 0.0, smoothness: float = 0.0) -> Tensor:
        """Non-negative least squares, by accelerated projection from ``kernel``.

        :param ridge: with ``smoothness``, penalties on the taps and their differences, as shares of the edges' energy.
        """
        if not self.energy > 0:
            return kernel
        normal = self.normal + self.energy * (ridge + smoothness * laplacian(self.grid, self.normal))
        rate = 1 / float(normal.max())
        taps = ahead = kernel.cpu()
        for step in range(steps):
            taps, last = ahead.sub(self._apply(normal, ahead) - self.cross, alpha=rate).relu_(), taps
            ahead = torch.lerp(last, taps, 1 + step / (step + 3))
        return (taps / taps.sum()).to(kernel) if taps.sum() > 0 else kernel

    def _apply(self, normal: Tensor, taps: Tensor) -> Tensor:
        return crop(torch.fft.irfft2(torch.fft.rfft2(taps, self.grid) * normal, self.grid), taps.shape)


def reframed(kernel: Tensor, shape: Sequence[int]) -> Tensor:
    """Padded or cut to these odd sides, around its centre."""
    rows, columns = ((new - old) // 2 for new, old in zip(shape, kernel.shape[-2:], strict=True))
    return F.pad(kernel, (columns, columns, rows, rows))


def pruned(kernel: Tensor, floor: float) -> Tensor:
    """Without the taps below this share of the largest, and without small islands."""
    taps = kernel.cpu().numpy()
    taps = taps * (taps > floor * taps.max())
    labels, count = ndimage.label(taps > 0, np.ones((3, 3)))
    light = np.bincount(labels.ravel(), taps.ravel(), count + 1)
    taps = taps * (light >= min(_ISLAND * taps.sum(), light.max()))[labels]
    return torch.from_numpy(taps / taps.sum()).to(kernel)


def framed(kernel: Tensor, margin: int, most: int, lost: float = 0.002) -> Tensor:
    """Centred on its centroid to the nearest pixel, with ``margin`` around all but ``lost`` of its light.

    :param most: the longest side to return.
    """
    for _ in range(2):
        profile, positions = kernel.sum(1), torch.arange(len(kernel), device=kernel.device)
        centre, light = round(float(profile @ positions.to(profile) / profile.sum())), profile.cumsum(0) / profile.sum()
        first, last = int((light <= lost / 2).sum()), int((light < 1 - lost / 2).sum())
        radius = min(max(centre - first, last - centre) + margin, most // 2)
        kernel = F.pad(kernel.T, (radius - centre, centre + radius + 1 - len(kernel)))
    return kernel / kernel.sum()


def enlarged(kernel: Tensor, ratio: float) -> Tensor:
    """The same blur on a grid that is finer by ``ratio``."""
    for _ in range(2):
        radius = int((len(kernel) // 2 + 1) * ratio)
        fine = torch.arange(-radius, radius + 1, device=kernel.device)[:, None] / ratio
        weights = (1 - (fine - torch.arange(len(kernel), device=kernel.device) + len(kernel) // 2).abs()).relu()
        kernel = (weights @ kernel).T
    return kernel / kernel.sum()
