"""Between an image's own units and the scale [0, 1] that the networks work on."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from ..checks import check_finite, check_image
from .problem import Problem, Result, Undo

Span = tuple[float, float]
_SAMPLES = 1 << 20
_HEADROOM = 4  # how far above 1 the brightest pixel may land


def on_unit_scale(span: Span, device: torch.device, problem: Problem) -> tuple[Problem, Undo]:
    """Go to float32 on ``device``, with ``span`` mapped to [0, 1]."""
    home, dtype, scale = problem.y.device, problem.y.dtype, span[1] - span[0]
    y = to_unit(problem.y, span).to(device)
    check_image(y)
    kernel, sigma = (
        None if t is None else t.to("cpu", torch.float32).to(device) for t in (problem.kernel, problem.sigma)
    )
    missing = None if problem.missing is None else problem.missing.to(device)

    def undo(result: Result) -> Result:
        check_finite(result.x, "The result")
        result = result.mapped(lambda x: from_unit(x.to(home), span, dtype), lambda spread: scale * spread.to(home))
        return replace(result, sigma=scale * result.sigma)

    return replace(problem, y=y, kernel=kernel, sigma=sigma, missing=missing), undo


def find_range(y: Tensor) -> Span:
    """The values that stand for black and white.

    That is 0..255 for 8 bits; 0..1, 0..255 or 0..65535 for data that fills a fair part of one of them; and otherwise
    the data's own range, without its few most extreme pixels.

    >>> find_range(torch.linspace(3, 200, 100).view(1, 1, 10, 10))
    (0.0, 255.0)
    """
    if y.dtype == torch.uint8:
        return 0.0, 255.0
    least, most = check_finite(y if y.is_floating_point() else y.float())
    step = math.ceil(math.sqrt(y.numel() / _SAMPLES)) | 1
    sample = y[..., ::step, ::step].cpu().double().flatten()
    low, dark, bright, high = sample.quantile(sample.new_tensor([0.001, 0.02, 0.98, 0.999])).tolist()
    for white in (1.0, 255.0, 65535.0):
        inside = dark > -0.4 * white and bright < 1.4 * white and max(-least, most) < _HEADROOM * white
        if inside and high - low > white / 4:
            return 0.0, white
    low = min(low, high - (high - least) / _HEADROOM)
    high = max(high, low + (most - low) / _HEADROOM)
    return (low, high) if high > low else (low, low + max(1.0, abs(low)))


def to_unit(y: Tensor, span: Span) -> Tensor:
    """A float32 copy of ``y``, with ``span`` mapped to [0, 1]."""
    return y.to(_exact_type(y.dtype), copy=True).sub_(span[0]).div_(span[1] - span[0]).float()


def from_unit(x: Tensor, span: Span, dtype: torch.dtype) -> Tensor:
    """Undo :func:`to_unit`, overwriting ``x``. Only integers are clipped, to what their type holds."""
    x = x.to(_exact_type(dtype)).mul_(span[1] - span[0]).add_(span[0])
    if not dtype.is_floating_point:
        x.round_().clamp_(torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    return x.to(dtype)


def luma(x: Tensor, weights: tuple[float, ...] = (0.299, 0.587, 0.114)) -> Tensor:
    """The weighted sum of a colour batch's channels. Any other batch is returned as it is."""
    return (x * x.new_tensor(weights).view(-1, 1, 1)).sum(1, keepdim=True) if x.shape[1] == 3 else x


def _exact_type(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype.itemsize <= 2 or dtype == torch.float32 else torch.float64
