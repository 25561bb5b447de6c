"""The loop's first estimate of a scene that goes on past the borders of its picture."""

import torch
from torch import Tensor

from ...physics.convolution import Convolution
from ...physics.filters import gaussian_filter
from .total_variation import tv_deconvolve

_STEPS, _STEPS_SATURATED = 40, 100
_INNER, _INNER_SATURATED = 0.175, 0.35  # the share of them that settles all but the borders
_SOFTENING, _SOFTEST = 80.0, 2.5  # a Gaussian's standard deviation in pixels: by noise level, and at most


@torch.no_grad()
def open_start(
    operator: Convolution, y: Tensor, sigma: Tensor, saturated: Tensor | None, inner: bool = False
) -> Tensor:
    """A softened total-variation deconvolution, for a blur with valid padding.

    A wrong guess of the margin sends smooth waves inwards, which no denoiser takes for noise; total variation keeps
    them out. But the denoiser would also keep the hard edges that it draws, so only its coarse part is used.
    A volume, for which that would take several times the memory, starts from the measurement.

    :param inner: the borders will be dropped.
    """
    if y.ndim == 5:
        return gaussian_filter(operator.interpolate(y), 1.0, radius=3)
    steps, share = (_STEPS, _INNER) if saturated is None else (_STEPS_SATURATED, _INNER_SATURATED)
    x = tv_deconvolve(
        operator, y, 9 * sigma.square() + 1e-4, steps, saturated, sparse=True, effort=share if inner else 1.0
    )
    highlights = 0 if saturated is None else (x - 1).relu_()  # they stay in their lamps
    return gaussian_filter(x - highlights, (_SOFTENING * sigma).clamp_max(_SOFTEST), radius=7) + highlights
