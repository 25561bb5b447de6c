"""How wrong the taps and the scene are, given that both are known only up to a shift."""

import math

import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from ...blur.canvas import gradient
from ...blur.distance import phase

_FAINT = 0.02  # of the strongest tap
_BRIGHTEST = 1.5  # no more is asked of a saturated light


def taps_error(signed: Tensor, truth: Tensor, shift: tuple[float, float]) -> Tensor:
    """The light that is in the wrong place. Negative taps count as zeros where the truth has none."""
    offset = [(side - own) // 2 - move for side, own, move in zip(truth.shape, signed.shape, shift, strict=True)]
    moved = ndimage.affine_transform(truth, [1, 1], offset, signed.shape, order=1, mode="grid-constant")
    target = torch.from_numpy(moved)
    return (torch.where(target > _FAINT * target.max(), signed, signed.relu()) - target).abs().sum()


def scene_error(scene: Tensor, truth: Tensor, shift: tuple[float, float]) -> Tensor:
    """The mean absolute error of a canvas's scene and of its gradients, where the kernel is shifted by ``shift``."""
    height, width = truth.shape
    padding = (0, scene.shape[1] - width, 0, len(scene) - height)
    padded = F.pad(truth.clamp_max(_BRIGHTEST)[None], padding, "replicate")[0]
    moved = torch.fft.irfft2(torch.fft.rfft2(padded) * phase(shift, scene.shape).conj(), scene.shape)
    rim = min(math.ceil(max(map(abs, shift))) + 2, height // 4)
    error, inside = scene.clamp_max(_BRIGHTEST) - moved, (..., slice(rim, height - rim), slice(rim, width - rim))
    return error[inside].abs().mean() / 2 + gradient(error)[inside].abs().mean()
