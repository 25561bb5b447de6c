"""Between an image's own units and the scale [0, 1] that the networks work on."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..checks import check_finite, check_image, check_level
from ..noise.level import STRONGEST_SIGMA, WEAKEST_SIGMA
from .problem import Problem, Result, Undo

Span = tuple[float, float]
_SAMPLES = 1 << 20
_EXTREMES = 0.001  # the share of the pixels, at each end, that does not count towards the range
_MARGIN = 0.04  # of the range, kept free at each end: the networks take noise near 0 and 1 for clipped
_FAINT = 1 / 8  # a picture whose median is in this lowest part of its range has a faint half


def on_unit_scale(span: Span | None, device: torch.device, problem: Problem) -> tuple[Problem, Undo]:
    """Go to float32 on ``device``, with ``span`` mapped to [0, 1]. With ``None`` the picture's own is found."""
    home, dtype, own = problem.y.device, problem.y.dtype, span is None
    if span is None:
        span, median, noise = _own_range(problem.y, problem.missing)
        ceiling, contrast = max(1.0, noise / WEAKEST_SIGMA), min(1.0, 2 * max(median, 0.0))
        problem = replace(problem, ceiling=ceiling, contrast=contrast)
    y, scale = to_unit(problem.y, span).to(device), span[1] - span[0]
    (check_finite if own else check_image)(y)
    sigma = None if problem.sigma is None else problem.sigma.cpu().div(scale).float().to(device)
    if sigma is not None:
        check_level(sigma)

    def undo(result: Result) -> Result:
        check_finite(result.x, "The result")
        result = result.mapped(lambda x: from_unit(x.to(home), span, dtype), lambda spread: scale * spread.to(home))
        camera = result.camera and result.camera.scaled(scale, span[0])
        return replace(result, sigma=scale * result.sigma, camera=camera, value_range=span)

    return replace(
        problem,
        y=y,
        kernel=None if problem.kernel is None else problem.kernel.float().to(device),
        sigma=sigma,
        camera=problem.camera and problem.camera.scaled(1 / scale, -span[0] / scale),
        missing=None if problem.missing is None else problem.missing.to(device),
    ), undo


def find_range(y: Tensor) -> Span:
    """The values that stand for black and white in a clean picture, to learn from or to score against.

    That is 0..255 for 8 bits; 0..1, 0..255 or 0..65535 for data that fills a fair part of one of them; and otherwise
    the least and the greatest value.

    >>> find_range(torch.linspace(3, 200, 100).view(1, 1, 10, 10))
    (0.0, 255.0)
    """
    if y.dtype == torch.uint8:
        return 0.0, 255.0
    least, most = check_finite(y.to(exact_type(y.dtype)))
    for white in (1.0, 255.0, 65535.0):
        if least > -white and most < 2 * white and most - least > white / 4:
            return 0.0, white
    return least, most if most > least else least + max(1.0, abs(least))


def to_unit(y: Tensor, span: Span) -> Tensor:
    """A float32 copy of ``y``, with ``span`` mapped to [0, 1]."""
    return y.to(exact_type(y.dtype), copy=True).sub_(span[0]).div_(span[1] - span[0]).float()


def from_unit(x: Tensor, span: Span, dtype: torch.dtype) -> Tensor:
    """Undo :func:`to_unit`, overwriting ``x``. Values are clipped only to what their type holds."""
    x = x.to(exact_type(dtype)).mul_(span[1] - span[0]).add_(span[0])
    if dtype.is_floating_point:
        return x.clamp_(torch.finfo(dtype).min, torch.finfo(dtype).max).to(dtype)
    limits = torch.iinfo(dtype)
    highest = limits.max if dtype.itemsize < 8 else math.nextafter(limits.max, 0)
    return x.round_().clamp_(limits.min, highest).to(dtype)


def luma(x: Tensor, weights: tuple[float, ...] = (0.299, 0.587, 0.114)) -> Tensor:
    """The weighted sum of a colour batch's channels. Any other batch is returned as it is."""
    return (x * x.new_tensor(weights).view(-1, 1, 1)).sum(1, keepdim=True) if x.shape[1] == 3 else x


def exact_type(dtype: torch.dtype) -> torch.dtype:
    """The smallest floating type, from float32, that holds the values of ``dtype``."""
    return torch.float32 if dtype.itemsize <= 2 or dtype == torch.float32 else torch.float64


def _own_range(y: Tensor, missing: Tensor | None) -> tuple[Span, float, float]:
    """A range that moves and stretches with the values; and on it, their median and a first guess of the noise."""
    values = _sample(y)
    known = np.ones(values.shape, bool) if missing is None else _sample(missing.expand(y.shape)) == 0
    (low, high), median = _between_extremes(values[known]), float(np.median(values[known])) if known.any() else 0.0
    corner = np.diff(values, 2, -1)[known[..., 1:-1]] if values.shape[-1] > 2 else np.zeros(0)
    noise = float(np.median(abs(corner))) / (0.6745 * 6**0.5) if corner.size else 0.0
    if noise:  # in a high-range picture, the faint half comes first, and the brightest parts need no denoising
        high = min(high, low + max(noise / WEAKEST_SIGMA, (median - low) / _FAINT))
    scale = max((high - low) / (1 - 2 * _MARGIN), noise / STRONGEST_SIGMA)
    black = (low + high - scale) / 2
    return (black, black + scale), (median - low) / scale, noise / scale


def _sample(y: Tensor) -> np.ndarray:
    """Whole rows, in float64."""
    rows = y[..., :: y.numel() // _SAMPLES | 1, :].cpu()
    return rows.to(exact_type(y.dtype)).numpy().astype(float)


def _between_extremes(values: np.ndarray) -> Span:
    if not values.size:
        return 0.0, 1.0
    for share in (_EXTREMES, 0.0):
        low, high = map(float, np.quantile(values, [share, 1 - share]))
        if high > low:
            return low, high
    return low, low + max(1.0, abs(low))
