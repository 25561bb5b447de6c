"""The noise level of a blurred image, without trained weights."""

import torch
from torch import Tensor

from ..tiling import windows

_SHARE = 0.2  # of the frequencies
_WINDOW = 512


def level_in_stopband(y: Tensor, kernel: Tensor) -> Tensor:
    """The rms noise of each image, of shape (B,), read at the frequencies where the blur leaves least of the scene."""
    total = y.new_zeros(len(y))
    for window in windows(y.shape, max(_WINDOW, 2 * max(kernel.shape[-2:])), 0):
        part = y[window.core]
        height, width = part.shape[-2:]
        rows, columns = (torch.hann_window(n + 2, periodic=False).to(y)[1:-1].sqrt() for n in (height, width))
        taper = rows[:, None] * columns
        power = torch.fft.fft2(taper * (part - part.mean((2, 3), keepdim=True))).abs().square() / taper.square().sum()
        frequency = torch.fft.fftfreq(height).to(y)[:, None].hypot(torch.fft.fftfreq(width).to(y))
        # The floor stands for what the window leaks from other frequencies; scenes fall off as about 1 / f^3.
        scene = (torch.fft.fft2(kernel, (height, width)).abs().square() + 1e-4) / frequency**3
        quiet = scene.expand_as(power).flatten(2).topk(max(1, int(_SHARE * height * width)), largest=False).indices
        total += power.flatten(2).gather(2, quiet).mean((1, 2)) * height * width
    return (total / y.shape[-2:].numel()).sqrt()
