"""Smoothing."""

import torch
import torch.nn.functional as F
from torch import Tensor


def gaussian_filter(x: Tensor, std: float | Tensor, radius: int) -> Tensor:
    """A Gaussian blur of pictures or volumes that repeats the border.

    :param std: in pixels: a number, or one value an image.
    :param radius: where the Gaussian is cut off.
    """
    offsets = torch.arange(-radius, radius + 1).to(x)
    taps = (-0.5 * (offsets / torch.as_tensor(std).to(x).reshape(-1, 1, 1)).square()).softmax(-1)

    def along(planes: Tensor, across: bool) -> Tensor:
        row = taps.expand(*planes.shape[:2], -1).reshape(-1, 1, 1, len(offsets))
        margins = (radius, radius, 0, 0) if across else (0, 0, radius, radius)
        padded = F.pad(planes, margins, mode="replicate").flatten(0, 1)[None]
        return F.conv2d(padded, row if across else row.mT, groups=len(row)).reshape(x.shape)

    smooth = along(along(x.flatten(1, -3), True).flatten(1, -3), False)
    return smooth if x.ndim == 4 else along(smooth.flatten(3), False)
