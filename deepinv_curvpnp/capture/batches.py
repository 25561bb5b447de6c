"""Takes a batch apart into single pictures, so that memory does not grow with it and none affects another."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from ..checks import check_shape
from ..hardware import choose_device
from ..noise.level import per_image
from ..noise.model import Camera, described_by
from .alpha import without_alpha
from .bars import without_bars
from .colour import as_grey
from .missing import filled_in, without_nodata, without_outliers
from .options import Options
from .problem import Problem, Result, Solver, Stage, solve_through
from .report import Report, report_on
from .units import Span, exact_type, on_unit_scale
from .volumes import on_planes


@torch.no_grad()
def restore_each(
    y: Tensor,
    solver: Solver,
    options: Options,
    last: Sequence[Stage] = (),
    kernel: Tensor | None = None,
    factor: int = 1,
    maps: bool = False,
) -> Tensor:
    """Take each picture through the stages that every task has, then through ``last``, to the solver and back.

    :param maps: accept a noise level for each pixel.
    """
    check_shape(y, integers=True, volumes=True)
    if options.alpha and y.shape[1] < 2:
        raise ValueError("alpha=True needs a channel of opacity after the picture's own.")
    if y.is_floating_point() and not any(image.isfinite().any() for image in y):
        raise ValueError("The image holds only NaN or infinite values.")
    channels = y.shape[1] - options.alpha
    if y.shape[-1] in (3, 4) and channels > 16:
        raise ValueError(f"The image has the shape {tuple(y.shape)}, which looks like (B, H, W, C): use (B, C, H, W).")
    if kernel is not None and (len(kernel) not in (1, len(y)) or kernel.shape[1] not in (1, channels)):
        raise ValueError(f"A kernel of shape {tuple(kernel.shape)} does not fit images of shape {tuple(y.shape)}.")
    device = y.device if options.device is None and y.device.type != "cpu" else choose_device(options.device)
    stages: list[Stage] = [partial(without_nodata, options.nodata), filled_in]
    stages += [] if options.keep_outliers else [without_outliers]
    stages += [partial(on_unit_scale, _span(y, options), device)]
    stages = (
        [*stages, as_grey, without_bars, *last] if y.ndim == 4 else [*on_planes(stages, y.shape[2]), as_grey, *last]
    )
    together = channels == 3 if options.colour is None else options.colour

    reports: list[Report] = []

    def solve_pictures(problem: Problem) -> Result:
        pictures = [problem] if together else map(problem.channel, range(channels))
        results = [solve_through(stages, partial(_unless_empty, solver), picture) for picture in pictures]
        reports.append(report_on(results))
        return replace(results[0], x=results[0].x if len(results) == 1 else torch.cat([r.x for r in results], 1))

    out = y.new_empty(*y.shape[:-2], y.shape[-2] * factor, y.shape[-1] * factor)
    if not y.is_floating_point() and exact_type(y.dtype) == torch.float64:
        y = y.cpu()  # only float64 holds such integers, and not every device has it
    for index, (sigma, camera) in enumerate(_given_noise(y, options, maps and y.ndim == 4)):
        blur = None if kernel is None else kernel[index % len(kernel)][None]
        problem = Problem(y[index : index + 1], blur, factor, sigma, camera)
        out[index] = solve_through([without_alpha] * options.alpha, solve_pictures, problem).x[0]
        report = reports.pop()
        if options.report:
            options.report(report)
    return out


def _unless_empty(solver: Solver, problem: Problem) -> Result:
    """A blank page or tile has nothing to restore."""
    if problem.missing is None or not problem.missing.all():
        return solver(problem)
    return Result(problem.enlarged(problem.y), 0.0, 0)


def _span(y: Tensor, options: Options) -> Span | None:
    if options.value_range is None and y.is_floating_point():
        return 0.0, 1.0
    if options.value_range is None or options.value_range == "auto":
        return (0.0, 255.0) if y.dtype == torch.uint8 else None
    low, high = map(float, options.value_range)
    if not -math.inf < low < high < math.inf:
        raise ValueError(f"The range must run from a lower value to a higher, not from {low:g} to {high:g}.")
    return low, high


def _given_noise(y: Tensor, options: Options, maps: bool) -> list[tuple[Tensor | None, Camera | None]]:
    """For each image, the level or the camera that the caller gave."""
    given = options.sigma if options.noise is None else described_by(options.noise, len(y))
    if isinstance(given, list):
        return [
            (None, camera) if camera.gain else (torch.tensor(camera.read_noise).view(1, 1, 1, 1), None)
            for camera in given
        ]
    if given is not None:
        return [(level, None) for level in per_image(given, y, maps, any_units=True).split(1)]
    return [(None, None if options.gain is options.offset is None else Camera(options.gain, options.offset))] * len(y)
