"""Takes a batch apart into single pictures, so that memory does not grow with it."""

import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from ..checks import check_shape
from ..hardware import choose_device
from ..noise.level import per_image
from .alpha import without_alpha
from .bars import without_bars
from .colour import as_grey
from .missing import filled_in
from .options import Options, Report
from .problem import Problem, Solver, Stage, solve_through
from .units import Span, find_range, on_unit_scale


@torch.no_grad()
def restore_each(
    y: Tensor,
    solver: Solver,
    options: Options,
    last: Sequence[Stage] = (),
    kernel: Tensor | None = None,
    factor: int = 1,
) -> Tensor:
    """Take each image through the stages that every task has, then through ``last``, to the solver and back."""
    check_shape(y, integers=True)
    if options.alpha and y.shape[1] < 2:
        raise ValueError("alpha=True needs a channel of opacity after the picture's own.")
    channels = y.shape[1] - options.alpha
    if kernel is not None and (len(kernel) not in (1, len(y)) or kernel.shape[1] not in (1, channels)):
        raise ValueError(f"A kernel of shape {tuple(kernel.shape)} does not fit images of shape {tuple(y.shape)}.")
    device = y.device if options.device is None and y.device.type != "cpu" else choose_device(options.device)
    span = _span(y[:, :channels], options)
    levels = None if options.sigma is None else per_image(options.sigma, y, span[1] - span[0], maps=kernel is None)
    stages: list[Stage] = [partial(on_unit_scale, span, device), filled_in, as_grey, without_bars, *last]

    out = y.new_empty(*y.shape[:2], y.shape[2] * factor, y.shape[3] * factor)
    for index, source in enumerate(y.split(1)):
        sigma, blur = (None if t is None else t[index % len(t)][None] for t in (levels, kernel))
        result = solve_through([without_alpha] * options.alpha + stages, solver, Problem(source, blur, factor, sigma))
        out[index] = result.x[0]
        if options.report:
            options.report(Report(result.sigma, result.iterations, result.uncertainty))
    return out


def _span(y: Tensor, options: Options) -> Span:
    if options.value_range is None and y.is_floating_point():
        return 0.0, 1.0
    if options.value_range is None or options.value_range == "auto":
        return find_range(y)
    low, high = map(float, options.value_range)
    if not -math.inf < low < high < math.inf:
        raise ValueError(f"The range must run from a lower value to a higher, not from {low:g} to {high:g}.")
    return low, high
