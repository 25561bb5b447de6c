"""Bringing signed and bright images into the range that the networks learned.

Nothing here reads a value on the host, and an image that is near [0, 1] passes through exactly as it is.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .padding import pad_to_multiple

_AREA_SLACK = 0.015  # how far whole areas may lie outside [0, 1]; at 0.1 below it, the networks lose up to 10 dB
_PEAK_SLACK = 0.2  # how far small features may, as the ripples of a solver's iterate do
_MARGIN = 0.06  # kept free at each end, for the detail that the extremes of blocks leave out
_NOISE_REACH = 2.0  # noise levels by which noise alone can move all four pixels of some 2x2 block
_AREA, _AREA_SHARE = 4, 1 / 6  # the side of an area, and how much of that reach is left in 2x2 areas


class Range(NamedTuple):
    """``x = offset + scale * (what the network sees)``, each of shape (B, 1, 1, 1)."""

    offset: Tensor
    scale: Tensor

    @classmethod
    def of(cls, x: Tensor) -> "Range":
        """The shift and the least shrinking that centre each image in [0, 1], faded in beyond the slack."""
        x = x.detach().to(torch.promote_types(x.dtype, torch.float32))
        a, b, c, d = _corners(x)
        noise = _NOISE_REACH * (torch.pi / 8) ** 0.5 * (a - b - c + d).abs().mean((1, 2, 3), keepdim=True)
        darkest, brightest = _extremes(a, b, c, d)
        darkest, brightest = darkest + noise, brightest - noise
        low, high = _extremes(*_corners(F.avg_pool2d(pad_to_multiple(x, _AREA), _AREA)))
        areas, peaks = (-low).maximum(high - 1) - noise * _AREA_SHARE, (-darkest).maximum(brightest - 1)
        share = ((areas / _AREA_SLACK).maximum(peaks / _PEAK_SLACK) - 1).clamp(0, 1)
        low, high = low.minimum(darkest), high.maximum(brightest)
        scale = ((high - low) / (1 - 2 * _MARGIN)).clamp_min(1)
        return cls(share * (low + high - scale) / 2, 1 + share * (scale - 1))

    def enter(self, x: Tensor) -> Tensor:
        """What the network sees."""
        return (x - self.offset).div_(self.scale)

    def leave(self, x: Tensor) -> Tensor:
        """Undo :meth:`enter`."""
        return (x * self.scale).add_(self.offset)


def _corners(x: Tensor) -> tuple[Tensor, ...]:
    """The four pixels of each 2x2 block."""
    x = pad_to_multiple(x, 2)
    return x[..., ::2, ::2], x[..., ::2, 1::2], x[..., 1::2, ::2], x[..., 1::2, 1::2]


def _extremes(a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> tuple[Tensor, Tensor]:
    """The lowest and the highest value that a whole block reaches."""
    low = a.maximum(b).maximum(c.maximum(d)).amin((1, 2, 3), keepdim=True)
    return low, a.minimum(b).minimum(c.minimum(d)).amax((1, 2, 3), keepdim=True)
