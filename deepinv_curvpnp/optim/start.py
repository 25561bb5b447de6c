"""The loop's first estimate of a scene that goes on past the borders of its picture."""

import torch
from deepinv.physics.functional import conv2d
from torch import Tensor

from ..physics.convolution import Convolution
from .total_variation import tv_deconvolve

_STEPS, _STEPS_CLIPPED = 40, 100
_SOFTENING, _SOFTEST = 80.0, 2.5  # a Gaussian's standard deviation in pixels: by noise level, and at most


@torch.no_grad()
def open_start(operator: Convolution, y: Tensor, sigma: Tensor, clipped: Tensor | None) -> Tensor:
    """A softened total-variation deconvolution, for a blur with valid padding.

    A wrong guess of the margin sends smooth waves inwards, which no denoiser takes for noise; total variation keeps
    them out. But the denoiser would also keep the hard edges that it draws, so only its coarse part is used.
    """
    steps = _STEPS if clipped is None else _STEPS_CLIPPED
    x = tv_deconvolve(operator, y, 9 * sigma.square() + 1e-4, steps, clipped, sparse=True)
    glare = 0 if clipped is None else (x - 1).relu_()  # stays in its lamp
    offsets = torch.arange(-7, 8).to(x)
    taps = (-0.5 * (offsets / (_SOFTENING * sigma).clamp_max(_SOFTEST)).square()).softmax(-1)
    return conv2d(conv2d(x - glare, taps, "replicate"), taps.mT, "replicate") + glare
