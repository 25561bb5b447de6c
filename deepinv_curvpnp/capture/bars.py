"""Plain bars and frames around a picture, whose sharp edge no blur can explain."""

from dataclasses import replace

import torch.nn.functional as F
from torch import Tensor

from ..tiling import Index
from .problem import Problem, Result, Undo, unchanged

_TOLERANCE = 3 / 255  # JPEG rings into a bar
_RINGING = 16  # as far as its blocks reach


def without_bars(problem: Problem) -> tuple[Problem, Undo]:
    """Cut the bars off. They come back as they were."""
    y, factor = problem.y, problem.factor
    inside = _inside(y, (1, 1) if problem.kernel is None else problem.kernel.shape)
    if y[inside].shape == y.shape:
        return problem, unchanged

    def undo(result: Result) -> Result:
        rows, columns = (slice(span.start * factor, span.stop * factor) for span in inside[-2:])
        whole = F.interpolate(y, scale_factor=factor)
        whole[..., rows, columns] = result.x
        margins = (columns.start, whole.shape[-1] - columns.stop, rows.start, whole.shape[-2] - rows.stop)
        return result.mapped(lambda _: whole, lambda spread: F.pad(spread, margins))

    def cut(t: Tensor | None) -> Tensor | None:
        return t if t is None or t.numel() == 1 else t[inside]

    return replace(problem, y=y[inside], sigma=cut(problem.sigma), missing=cut(problem.missing)), undo


def _inside(y: Tensor, least: tuple[int, ...]) -> Index:
    """Where the scene lies. Along an axis on which less than ``least`` would be left, that is everywhere."""
    spans = []
    for axis in (-2, -1):
        lines = y[0].movedim(axis, 0)
        start, stop = _bar_width(lines, range(len(lines))), len(lines) - _bar_width(lines, range(len(lines))[::-1])
        spans.append(slice(start, stop) if stop - start >= max(least[axis], 8) else slice(0, len(lines)))
        y = y.narrow(axis, spans[-1].start, spans[-1].stop - spans[-1].start)
    return slice(None), slice(None), spans[0], spans[1]


def _bar_width(lines: Tensor, order: range) -> int:
    colour = lines[order[0], :, :1]
    if not (lines[order[0]] == colour).all():
        return 0
    for width, line in enumerate(order[:-3]):
        distance = (lines[line] - colour).abs()
        if distance.mean() > _TOLERANCE:  # a bar ends at once, where a plain sky fades into the scene
            further = (lines[order[width + 3]] - colour).abs().mean()
            if distance.median() <= _TOLERANCE or distance.mean() <= 0.7 * further:
                return 0
            starry = any((lines[n] - colour).abs().max() > _TOLERANCE for n in order[: max(0, width - _RINGING)])
            return 0 if starry else width
    return 0
