"""Gaussian curvature in one pass."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .tiles import cover

_VALUES = 256  # of a row, for each program: two a thread


def curvature(u: Tensor) -> Tensor:
    """:func:`gaussian_curvature`."""
    (batch, channels, height, width), out = u.shape, torch.empty_like(u)
    _curvature[batch * height, cover(width * channels, _VALUES)](u, out, height, width * channels, channels, _VALUES)
    return out


@triton.jit
def _along_axis(tip: tl.tensor, a: tl.tensor, b: tl.tensor) -> tl.tensor:
    slope = 2 * tip - a - b
    return 4 * (a + b) / (tl.sqrt(slope * slope + (a - b) * (a - b) + 4) * (tip * tip + 4))


@triton.jit
def _along_diagonal(tip: tl.tensor, a: tl.tensor, b: tl.tensor, edge: tl.tensor) -> tl.tensor:
    plane = tl.sqrt((a - tip) * (a - tip) + (b - tip) * (b - tip) + 4)
    return 16 * (edge - tip - a - b) / (plane * ((tip + edge) * (tip + edge) + 32))


@triton.jit
def _extremes(weakest: tl.tensor, strongest: tl.tensor, k: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    return tl.where(tl.abs(k) < tl.abs(weakest), k, weakest), tl.where(tl.abs(k) > tl.abs(strongest), k, strongest)


@triton.jit(do_not_specialize=["height", "length", "channels"])
def _curvature(u: tl.tensor, out: tl.tensor, height: int, length: int, channels: int, VALUES: tl.constexpr) -> None:
    """``length`` is the number of values in a row. Neighbours wrap around."""
    row, here = tl.program_id(0) % height, tl.program_id(0).to(tl.int64) * length
    above = u + here + tl.where(row > 0, -1, height - 1).to(tl.int64) * length
    below = u + here + tl.where(row < height - 1, 1, 1 - height).to(tl.int64) * length
    centre = tl.program_id(1) * VALUES + tl.arange(0, VALUES)
    left, right, inside = (centre + length - channels) % length, (centre + channels) % length, centre < length
    level = tl.load(u + here + centre, inside)
    north, south = tl.load(above + centre, inside) - level, tl.load(below + centre, inside) - level
    west, east = tl.load(u + here + left) - level, tl.load(u + here + right) - level
    north_west, north_east = tl.load(above + left) - level, tl.load(above + right) - level
    south_west, south_east = tl.load(below + left) - level, tl.load(below + right) - level

    first = -_along_axis(north, west, east)
    weakest, strongest = _extremes(first, first, _along_axis(south, west, east))
    weakest, strongest = _extremes(weakest, strongest, -_along_axis(east, north, south))
    weakest, strongest = _extremes(weakest, strongest, _along_axis(west, north, south))
    weakest, strongest = _extremes(
        weakest, strongest, -_along_diagonal(north_west, north_east, south_west, north + west)
    )
    weakest, strongest = _extremes(
        weakest, strongest, _along_diagonal(south_east, south_west, north_east, south + east)
    )
    weakest, strongest = _extremes(
        weakest, strongest, _along_diagonal(north_east, north_west, south_east, north + east)
    )
    weakest, strongest = _extremes(
        weakest, strongest, -_along_diagonal(south_west, south_east, north_west, south + west)
    )
    tl.store(out + here + centre, weakest * strongest, inside)
