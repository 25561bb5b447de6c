"""How far one kernel is from another, for a deconvolution and up to a shift."""

import math

import torch
from torch import Tensor

from .canvas import laplacian, transfer

_NOISE = 0.01  # its variance over that of a scene's gradients


def kernel_error(kernel: Tensor, truth: Tensor) -> tuple[Tensor, tuple[float, float]]:
    """What the kernel adds to a Wiener filter's squared error, as a share of it, under the best shift of the truth.

    Both are on the CPU. The share is symmetric in its weights, so that too wide a kernel counts as much as too narrow.

    :return: that share, and the shift.
    """
    grid = tuple(16 * (max(sides) * 3 // 32 + 1) for sides in zip(kernel.shape, truth.shape, strict=True))
    found, true, slopes = transfer(kernel, grid), transfer(truth, grid), laplacian(grid, truth).clamp_min(1e-3)
    strengths = [torch.view_as_real(blur).square().sum(-1) + _NOISE * slopes for blur in (found, true)]
    counts = 1 + (torch.arange(true.shape[1]) > 0)  # the other columns stand for their mirror images too
    weight = (strengths[0] * strengths[1]).rsqrt() / slopes
    shift = _peak((found * true.conj() * weight * counts).detach(), grid)
    error = torch.view_as_real(found - true * phase(shift, grid)).square().sum(-1)
    return (error * weight * counts).sum() / (_NOISE * counts / strengths[1]).sum(), shift


def phase(shift: tuple[float, float], grid: tuple[int, ...]) -> Tensor:
    """The half spectrum of a shift."""
    turns = shift[0] * torch.fft.fftfreq(grid[0])[:, None] + shift[1] * torch.fft.rfftfreq(grid[1])
    return torch.polar(torch.ones(()), -2 * math.pi * turns)


def _peak(spectrum: Tensor, grid: tuple[int, ...]) -> tuple[float, float]:
    """Where the correlation with this half spectrum is highest, to a sixteenth of a pixel."""
    nearest = divmod(int(torch.fft.irfft2(spectrum, grid).argmax()), grid[1])
    rows, columns = (
        (index + side // 2) % side - side // 2 + torch.linspace(-1, 1, 33)
        for index, side in zip(nearest, grid, strict=True)
    )
    down = (2j * math.pi * torch.outer(rows, torch.fft.fftfreq(grid[0]))).exp()
    across = (2j * math.pi * torch.outer(torch.fft.rfftfreq(grid[1]), columns)).exp()
    row, column = divmod(int((down @ spectrum @ across).real.argmax()), len(columns))
    return float(rows[row]), float(columns[column])
