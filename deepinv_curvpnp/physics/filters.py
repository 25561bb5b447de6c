"""Smoothing."""

import torch
import torch.nn.functional as F
from torch import Tensor


def gaussian_filter(x: Tensor, std: float | Tensor, radius: int) -> Tensor:
    """A Gaussian blur that repeats the border.

    :param std: in pixels: a number, or one value an image.
    :param radius: where the Gaussian is cut off.
    """
    offsets = torch.arange(-radius, radius + 1).to(x)
    taps = (-0.5 * (offsets / torch.as_tensor(std).to(x).reshape(-1, 1, 1)).square()).softmax(-1)
    taps = taps.expand(*x.shape[:2], -1).reshape(-1, 1, 1, len(offsets))
    planes = F.pad(x, [radius] * 4, mode="replicate").flatten(0, 1)[None]
    return F.conv2d(F.conv2d(planes, taps, groups=len(taps)), taps.mT, groups=len(taps)).reshape(x.shape)
