"""Takes a batch apart into plain pictures on [0, 1], and puts the results back in its form."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..checks import check_finite, check_image, check_level, check_shape
from .inversion import enlarge, open_physics
from .options import Options, Report
from .regions import fill_hidden, inside_bars
from .units import Span, find_range, from_unit, to_unit

#: Restores one picture, which it may overwrite, given its level (or ``None``) and its kernel (or ``None``).
Task = Callable[[Tensor, Tensor | None, Any], tuple[Tensor, Report]]


@torch.no_grad()
def restore_each(y: Tensor, task: Task, options: Options, kernel: Tensor | None = None, factor: int = 1) -> Tensor:
    """Run ``task`` on one image at a time, so that memory does not grow with the batch."""
    check_shape(y, integers=True)
    if options.alpha and y.shape[1] < 2:
        raise ValueError("alpha=True needs a channel of opacity after the picture's own.")
    colours, device = slice(0, y.shape[1] - options.alpha), options.device_for(y)
    span = _span(y[:, colours], options)
    scale = span[1] - span[0]
    levels = _levels(options.sigma, y, scale, maps=kernel is None)
    if kernel is not None and (len(kernel) not in (1, len(y)) or kernel.shape[1] not in (1, colours.stop)):
        raise ValueError(f"A kernel of shape {tuple(kernel.shape)} does not fit images of shape {tuple(y.shape)}.")

    out = y.new_empty(*y.shape[:2], y.shape[2] * factor, y.shape[3] * factor)
    for index, (source, target) in enumerate(zip(y.split(1), out.split(1), strict=True)):
        sigma, blur = (None if t is None else t[index % len(t)][None].to(device) for t in (levels, kernel))
        image = to_unit(source[:, colours], span).to(device)
        if options.alpha:
            opacity = source[:, -1:].float()
            check_finite(opacity, "The alpha channel")
            image = fill_hidden(image, opacity.to(device) > 0)
        check_image(image)
        # Grey saved as colour has one noise in every channel, and must not come back tinted.
        if (blur is None or blur.shape[1] == 1) and (image == image[:, :1]).all():
            image = image[:, :1]

        x, report = _within_bars(task, image, sigma, blur, factor)
        del image
        check_finite(x, "The result")
        target[:, colours] = from_unit(x.to(y.device), span, y.dtype)
        if options.alpha and blur is not None and factor > 1:
            enlarged = enlarge(opacity, open_physics(blur.mean(1, keepdim=True), factor))
            target[:, -1:] = from_unit(enlarged.clamp_(opacity.min(), opacity.max()), (0, 1), y.dtype)
        elif options.alpha:
            target[:, -1:] = source[:, -1:]
            target.copy_(torch.where(opacity > 0, target, source))
        if options.report:
            spread = report.uncertainty
            spread = None if spread is None else (scale * spread).to(y.device).expand_as(target[:, colours])
            options.report(Report(report.sigma * scale, report.iterations, spread))
    return out


def _within_bars(
    task: Task, y: Tensor, sigma: Tensor | None, kernel: Tensor | None, factor: int
) -> tuple[Tensor, Report]:
    """Run ``task`` on the scene alone, and leave any bars around it as they are."""
    inside = inside_bars(y, (1, 1) if kernel is None else kernel.shape)
    if y[inside].shape == y.shape:
        return task(y, sigma, kernel)
    x, report = task(y[inside], sigma[inside] if sigma is not None and sigma.numel() > 1 else sigma, kernel)
    rows, columns = (slice(span.start * factor, span.stop * factor) for span in inside[-2:])
    whole = F.interpolate(y, scale_factor=factor)
    whole[..., rows, columns] = x
    margins = (columns.start, whole.shape[-1] - columns.stop, rows.start, whole.shape[-2] - rows.stop)
    return whole, report._replace(
        uncertainty=None if report.uncertainty is None else F.pad(report.uncertainty, margins)
    )


def _span(y: Tensor, options: Options) -> Span:
    if options.value_range is None and y.is_floating_point():
        return 0.0, 1.0
    if options.value_range is None or options.value_range == "auto":
        return find_range(y)
    low, high = map(float, options.value_range)
    if not -math.inf < low < high < math.inf:
        raise ValueError(f"The range must run from a lower value to a higher, not from {low:g} to {high:g}.")
    return low, high


def _levels(sigma: float | Tensor | None, y: Tensor, scale: float, maps: bool) -> Tensor | None:
    if sigma is None:
        return None
    levels = torch.as_tensor(sigma, dtype=torch.float32) / scale
    if not (maps and levels.shape[1:] == (1, *y.shape[-2:])):
        levels = levels.reshape(-1, 1, 1, 1)
    if len(levels) not in (1, len(y)):
        raise ValueError(f"sigma must be a number, one value an image{' or a (B, 1, H, W) map' * maps}.")
    check_level(levels)
    return levels
