"""Parts of a picture that are not a view of the scene: bars, transparent pixels and blown highlights."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..tiling import Index, windows

_BAR_TOLERANCE = 3 / 255  # JPEG rings into a bar
_FILL_REACH = 32
_CLIP_TOLERANCE = 2.5 / 255


def inside_bars(y: Tensor, least: tuple[int, ...]) -> Index:
    """Where one picture lies within any plain bars or frame, whose sharp edge no blur can explain.

    :param least: if less than this height or width would be left, the picture is kept whole along that axis.
    """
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
        if distance.mean() > _BAR_TOLERANCE:  # a bar ends at once, where a plain sky fades into the scene
            further = (lines[order[width + 3]] - colour).abs().mean()
            return width if distance.median() > _BAR_TOLERANCE and distance.mean() > 0.7 * further else 0
    return 0


def fill_hidden(y: Tensor, visible: Tensor) -> Tensor:
    """One picture with the visible pixels mirrored over the transparent ones, whose colour would bleed into them.

    Mirroring keeps the noise as it is. Far from anything visible the fill is flat, so it is not read for noise.
    """
    if visible.all() or not visible.any():
        return y
    filled = y * visible
    for outer, inner, core in windows(y.shape, 1024, 2 * _FILL_REACH):
        shown = visible[outer][0, 0].cpu().numpy()
        if shown.all() or not shown.any():
            continue
        distance, nearest = ndimage.distance_transform_edt(~shown, return_indices=True)
        mirrored = np.clip(2 * nearest - np.indices(shown.shape), 0, np.reshape(shown.shape, (2, 1, 1)) - 1)
        rows, columns = torch.from_numpy(np.where(shown[tuple(mirrored)], mirrored, nearest)).to(y.device)
        filled[core] = (y[outer][..., rows, columns] * torch.from_numpy(distance <= _FILL_REACH).to(y.device))[inner]
    return filled


def blown_highlights(y: Tensor) -> Tensor | None:
    """The samples of one picture that were clipped at its white, if there are any."""
    white = y.max()
    if white < 0.9 or (y == white).count_nonzero() < 8 or y.min() >= white - _CLIP_TOLERANCE:
        return None
    return y >= white - _CLIP_TOLERANCE
