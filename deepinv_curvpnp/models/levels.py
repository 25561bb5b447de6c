"""From the estimator's map to a noise level, for the whole image or around each pixel.

Black bars, blown highlights and drawn areas have no noise and say nothing about the rest of the image. They are found
as constant blocks, hidden from the estimator, and left out of the mean.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from .engines import is_traced
from .padding import cut_to, pad_to_multiple

_BLOCK = 8
_LEAST = 1e-4
_FLAT_WEIGHT = 1e-6  # not 0, so that an image that is flat all over still has a level


class FlatRegions:
    """The constant blocks of a batch of images."""

    def __init__(self, x: Tensor) -> None:
        self.shape = x.shape[-2:]
        strips = pad_to_multiple(x.detach(), _BLOCK).unflatten(2, (-1, _BLOCK))
        high, low = (extreme(extreme(strips, 3).unflatten(3, (-1, _BLOCK)), 4) for extreme in (torch.amax, torch.amin))
        rows, columns = (torch.arange(high.shape[axis], device=x.device) for axis in (-2, -1))
        self.whole = (rows < self.shape[0] // _BLOCK)[:, None] & (columns < self.shape[1] // _BLOCK)
        self.flat = (high == low).all(1, keepdim=True) & self.whole
        # Looking costs a CPU nothing, but would make any other device wait.
        self.absent = x.is_cpu and not is_traced() and not self.flat.any()
        self.touched = F.max_pool2d(self.flat.float(), 3, 1, 1)

    def hide(self, x: Tensor) -> Tensor:
        """``x`` with other blocks in place of the flat ones, which would lower the estimate far around them."""
        if self.absent:
            return x
        rows, columns = self.flat.shape[-2:]
        flat, usable = self.flat.flatten(1), ((self.touched == 0) & self.whole).flatten(1).long()
        places, count = torch.arange(rows * columns, device=x.device), usable.sum(1, keepdim=True)
        donors = (places - rows * columns * usable).argsort(1).gather(1, flat.long().cumsum(1) % count.clamp_min(1))
        source = torch.where(flat & (count > 0), donors, places)
        blocks = _blocks(x).flatten(1, 2)
        moved = blocks.flatten(2).gather(2, source[:, None].expand(-1, blocks.shape[1], -1))
        return cut_to(F.pixel_shuffle(moved.view(blocks.shape), _BLOCK), self.shape)

    def show(self, image: Tensor, x: Tensor) -> Tensor:
        """``image`` with the flat blocks of ``x`` put back. Both are padded to whole blocks."""
        if self.absent:
            return image
        return torch.where(F.interpolate(self.flat.float(), scale_factor=_BLOCK) > 0, x, image)

    def overall_level(self, level_map: Tensor) -> Tensor:
        """The mean of the map, as (B, 1, 1, 1)."""
        sums, weights = self._weighted_blocks(level_map)
        return (sums.sum((2, 3), keepdim=True) / weights.sum((2, 3), keepdim=True)).clamp_min(_LEAST)

    def local_level(self, level_map: Tensor, reach: int = 3) -> Tensor:
        """The same mean around each pixel, with weights that fall to zero over ``2 * reach + 1`` blocks."""
        sums, weights = self._weighted_blocks(level_map)
        for _ in range(2):
            sums, weights = (F.avg_pool2d(F.pad(t, [reach] * 4), 2 * reach + 1, 1) for t in (sums, weights))
        smooth = F.interpolate((sums / weights).clamp_min(_LEAST), scale_factor=_BLOCK, mode="bilinear")
        return cut_to(smooth, self.shape)

    def _weighted_blocks(self, level_map: Tensor) -> tuple[Tensor, Tensor]:
        padded, weights = pad_to_multiple(level_map, _BLOCK), (1 - self.touched).clamp_min(_FLAT_WEIGHT)
        rows, columns = (torch.arange(side, device=padded.device) for side in padded.shape[-2:])
        inside = ((rows < self.shape[0])[:, None] & (columns < self.shape[1])).to(padded)[None, None]
        return weights * F.avg_pool2d(padded * inside, _BLOCK), weights * F.avg_pool2d(inside, _BLOCK)


def _blocks(x: Tensor) -> Tensor:
    """Padded, as (B, C, 64, rows, columns)."""
    return F.pixel_unshuffle(pad_to_multiple(x, _BLOCK), _BLOCK).unflatten(1, (-1, _BLOCK**2))
