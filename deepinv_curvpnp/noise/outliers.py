"""Hot and dead pixels: samples that stand out more sharply than any light through the lens could."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

_RADIUS = 3
_RARITY, _TIMES = 0.98, 3.0  # a suspect stands out from its neighbours this many times more than that share of pixels
_SIGNIFICANCE = 8.0  # the least height, in spreads of the surroundings
_LONE = 0.05  # with no kernel, the most light in the neighbours, as a share of the peak; a star of 0.5 px has 0.08
_WIDEST = 0.3  # likewise with a kernel: enough for clusters of three, and half of what any wide blur gives
_SAMPLES = 1 << 15


def find_outliers(y: Tensor, kernel: Tensor | None = None) -> Tensor | None:
    """The mask of the outliers in one picture, or ``None``. It does not depend on the scale or offset of ``y``.

    :param kernel: the blur, on the grid of ``y``. Whatever is half as wide as its image of a point is an outlier.
        Of a volume's kernel, the sharpest plane counts.
    """
    if y.ndim == 5:
        mask = find_outliers(y.flatten(1, 2), kernel)
        return None if mask is None else mask.view_as(y)
    if kernel is not None and kernel.ndim == 5:
        kernel = kernel.take_along_dim(kernel.amax((3, 4), keepdim=True).argmax(2, keepdim=True), 2)[:, :, 0]
    if min(y.shape[-2:]) <= 2 * _RADIUS:
        return None
    found, y = torch.zeros_like(y[0], dtype=torch.bool), y.detach()
    for channel, plane in enumerate(y[0]):
        rows, columns = _suspects(plane)
        if not len(rows):
            continue
        limit = (
            _LONE
            if kernel is None
            else _limit(kernel[0, channel * kernel.shape[1] // y.shape[1]].detach().cpu().numpy())
        )
        peak, wings, spread = _profile(neighbourhoods(plane[None], 0, rows, columns).cpu().numpy().astype(float))
        # Photons are counted one by one, so a step between two stored values is never a defect.
        spread = np.maximum(spread, smallest_step(plane))
        narrow = np.sign(peak) * wings + spread / 2 < limit * abs(peak)
        found[channel, rows, columns] = torch.from_numpy(narrow & (abs(peak) > _SIGNIFICANCE * spread)).to(y.device)
    return found[None] if found.any() else None


def neighbourhoods(
    image: Tensor, channels: Tensor | int, rows: Tensor, columns: Tensor, radius: int = _RADIUS
) -> Tensor:
    """The square around each of these pixels of a (C, H, W) image, mirrored at its borders."""
    offsets = torch.arange(-radius, radius + 1, device=image.device)
    rows, columns = (
        last - (last - (index[:, None] + offsets).abs()).abs()
        for index, last in ((rows, image.shape[1] - 1), (columns, image.shape[2] - 1))
    )
    return image[torch.as_tensor(channels, device=image.device).view(-1, 1, 1), rows[:, :, None], columns[:, None]]


def smallest_step(values: Tensor) -> float:
    """The least difference between two of the values, on a sample, if they are quantised; or else nearly 0."""
    distinct = np.unique(_sample(values))
    return float(np.diff(distinct).min()) if len(distinct) > 2 else float(np.ptp(distinct))


def _suspects(plane: Tensor) -> tuple[Tensor, ...]:
    rim = F.pad(plane[None], (1, 1, 1, 1), mode="reflect")[0]
    rows = rim[:-2] + rim[1:-1] + rim[2:]
    height = (9 * plane).sub_(rows[:, :-2]).sub_(rows[:, 1:-1]).sub_(rows[:, 2:]).abs_()
    return torch.where(height > _TIMES * float(np.quantile(_sample(height), _RARITY)))


def _sample(values: Tensor) -> np.ndarray:
    return values.flatten()[:: values.numel() // _SAMPLES | 1].cpu().numpy()


def _profile(patches: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of 7x7 patches: the centre and the mean of its neighbours, above the pixels further out; and their spread."""
    distance = np.maximum(*abs(np.indices((7, 7)) - _RADIUS))
    ground = np.median(patches[:, distance > 1], 1)
    spread = np.quantile(abs(patches[:, distance > 1] - ground[:, None]), 0.68, 1)
    return patches[:, _RADIUS, _RADIUS] - ground, patches[:, distance == 1].mean(1) - ground, spread


def _limit(kernel: np.ndarray) -> float:
    row, column = np.unravel_index(kernel.argmax(), kernel.shape)
    peak, wings, _ = _profile(np.pad(kernel, _RADIUS)[None, row : row + 7, column : column + 7])
    return _WIDEST if peak[0] <= 0 else min(_WIDEST, float(wings[0] / peak[0]) / 2)
