"""From the estimator's map to a noise level, for the whole image or around each pixel.

Black bars, blown highlights and drawn areas have no noise and say nothing about the rest of the image. They are found
as constant blocks, hidden from the estimator, and left out of the mean.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from .engines import is_traced

_BLOCK = 8
_LEAST = 1e-4
_FLAT_WEIGHT = 1e-6  # not 0, so that an image that is flat all over still has a level


class FlatRegions:
    """The constant blocks of a batch of images."""

    def __init__(self, x: Tensor) -> None:
        self.shape = x.shape[-2:]
        blocks = _blocks(x.detach())
        self.flat = (blocks.amax(3).amax(4) == blocks.amin(3).amin(4)).all(1, keepdim=True)
        # Looking costs a CPU nothing, but would make any other device wait.
        self.absent = not self.flat.numel() or (x.is_cpu and not is_traced() and not self.flat.any())
        partial = (0, int(x.shape[-1] % _BLOCK > 0), 0, int(x.shape[-2] % _BLOCK > 0))
        self.touched = F.max_pool2d(F.pad(self.flat.float(), partial), 3, 1, 1)

    def hide(self, x: Tensor) -> Tensor:
        """``x`` with other blocks in place of the flat ones, which would lower the estimate far around them."""
        if self.absent:
            return x
        rows, columns = self.flat.shape[-2:]
        flat, touched = self.flat.flatten(1), self.touched[..., :rows, :columns].flatten(1)
        usable = (touched == 0).sum(1, keepdim=True)
        donors = touched.argsort(dim=1, stable=True).gather(1, flat.cumsum(1) % usable.clamp_min(1))
        source = torch.where(flat & (usable > 0), donors, torch.arange(rows * columns, device=x.device))
        images = torch.arange(len(x), device=x.device)[:, None]
        moved = _blocks(x).permute(0, 2, 4, 1, 3, 5)[images, source // columns, source % columns]
        hidden = x.clone()
        _blocks(hidden).copy_(moved.unflatten(1, (rows, columns)).permute(0, 3, 1, 4, 2, 5))
        return hidden

    def show(self, image: Tensor, x: Tensor) -> Tensor:
        """``image`` with the flat blocks of ``x``, which has its shape, put back."""
        if self.absent:
            return image
        flat = self.flat.repeat_interleave(_BLOCK, 2).repeat_interleave(_BLOCK, 3)
        return torch.where(F.pad(flat, (0, x.shape[-1] - flat.shape[-1], 0, x.shape[-2] - flat.shape[-2])), x, image)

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
        return smooth[..., : self.shape[0], : self.shape[1]]

    def _weighted_blocks(self, level_map: Tensor) -> tuple[Tensor, Tensor]:
        def block_sums(t: Tensor) -> Tensor:
            return F.avg_pool2d(t, _BLOCK, ceil_mode=True, divisor_override=1)

        weights = (1 - self.touched).clamp_min(_FLAT_WEIGHT)
        return weights * block_sums(level_map), weights * block_sums(torch.ones_like(level_map[:1]))


def _blocks(x: Tensor) -> Tensor:
    """A view of the whole blocks, as (B, C, rows, 8, columns, 8)."""
    rows, columns = (side // _BLOCK for side in x.shape[-2:])
    return x[..., : rows * _BLOCK, : columns * _BLOCK].unflatten(3, (columns, _BLOCK)).unflatten(2, (rows, _BLOCK))
