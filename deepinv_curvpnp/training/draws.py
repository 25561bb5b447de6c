"""Random choices made for each image of a batch, on its device."""

import math

import torch
from torch import Tensor

from ..physics.convolution import filtered


def uniform(like: Tensor, low: float = 0.0, high: float = 1.0) -> Tensor:
    """One number an image, as (B, 1, 1, 1)."""
    return torch.empty(len(like), 1, 1, 1, device=like.device).uniform_(low, high)


def log_uniform(like: Tensor, low: float, high: float) -> Tensor:
    """Likewise, with a uniform logarithm."""
    return uniform(like, math.log(low), math.log(high)).exp()


def sometimes(probability: float, this: Tensor, otherwise: Tensor) -> Tensor:
    """For each image, ``this`` with the given probability."""
    return torch.where(uniform(otherwise) < probability, this, otherwise)


def is_grey(x: Tensor) -> Tensor:
    """Which images have the same values in every channel, as (B, 1, 1, 1)."""
    return (x - x[:, :1]).abs().amax((1, 2, 3), keepdim=True) < 1e-5


def white_like(x: Tensor) -> Tensor:
    """Unit white noise, shared by the channels of a grey image."""
    noise = torch.randn_like(x)
    return torch.where(is_grey(x), noise[:, :1], noise)


def smooth(x: Tensor, std: Tensor) -> Tensor:
    """A periodic Gaussian blur."""
    rows, columns = torch.fft.fftfreq(x.shape[-2], device=x.device), torch.fft.rfftfreq(x.shape[-1], device=x.device)
    return filtered(x, (-2 * (math.pi * std * rows[:, None].hypot(columns)).square()).exp())


def rms(x: Tensor) -> Tensor:
    """Of each image, as (B, 1, 1, 1)."""
    return x.square().mean((1, 2, 3), keepdim=True).sqrt()


def rounded(x: Tensor) -> Tensor:
    """To the steps of an 8-bit file."""
    return (255 * x).round() / 255
