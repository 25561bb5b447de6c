""":meth:`Range.of` in two launches, where torch takes some fifty."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .... import ranges
from .tiles import cover

_SIDE = 8  # of a square of 2x2 areas
_SQUARES = 32  # for each program of the first launch: 16 values a thread
_PARTS = 512  # of the first launch's results at a time, in the second
_AREA_SLACK, _PEAK_SLACK = tl.constexpr(ranges._AREA_SLACK), tl.constexpr(ranges._PEAK_SLACK)
_MARGIN, _AREA_SHARE = tl.constexpr(ranges._MARGIN), tl.constexpr(ranges._AREA_SHARE)


def find_range(x: Tensor) -> ranges.Range:
    """Of float32 images in any layout, whose sides are multiples of 8."""
    batch, channels, height, width = x.shape
    squares = x[0].numel() // _SIDE**2
    parts = cover(squares, _SQUARES)
    found, out = x.new_empty(batch, parts, 5), x.new_empty(2, batch, 1, 1, 1)
    _survey[batch * parts,](x, found, squares, channels, width // _SIDE, *x.stride(), _SQUARES)
    to_noise = ranges._NOISE_REACH * (torch.pi / 8) ** 0.5 / (channels * height * width / 4)
    _decide[batch,](found, out, parts, to_noise, _PARTS)
    return ranges.Range(*out)


@triton.jit(do_not_specialize=["squares", "channels", "across", "per_image", "per_channel", "per_row", "per_column"])
def _survey(
    x: tl.tensor,
    found: tl.tensor,
    squares: int,
    channels: int,
    across: int,
    per_image: int,
    per_channel: int,
    per_row: int,
    per_column: int,
    SQUARES: tl.constexpr,
) -> None:
    """Over some squares: the summed finest detail, and the extremes that whole blocks and whole areas reach."""
    program, parts = tl.program_id(0), tl.cdiv(squares, SQUARES)
    wanted = program % parts * SQUARES + tl.arange(0, SQUARES)
    square = tl.minimum(wanted, squares - 1).to(tl.int64)
    place = square // channels
    first = x + (program // parts).to(tl.int64) * per_image + square % channels * per_channel
    first += 8 * (place // across * per_row + place % across * per_column)
    # A square holds 2x2 areas, an area 2x2 blocks, and a block 2x2 pixels.
    corner = tl.arange(0, 4)
    step = corner // 2 * per_row + corner % 2 * per_column
    within = 4 * step[:, None, None] + 2 * step[None, :, None] + step[None, None, :]
    values = tl.load(first[:, None, None, None] + within[None, :, :, :])
    detail = tl.abs(tl.sum(values * tl.where(corner % 3 == 0, 1.0, -1.0)[None, None, None, :], 3))
    areas = tl.sum(tl.sum(values, 3), 2) / 16
    found += 5 * program
    tl.store(found, tl.sum(tl.where((wanted < squares)[:, None, None], detail, 0.0)))
    tl.store(found + 1, tl.min(tl.max(values, 3)))
    tl.store(found + 2, tl.max(tl.min(values, 3)))
    tl.store(found + 3, tl.min(tl.max(areas, 1)))
    tl.store(found + 4, tl.max(tl.min(areas, 1)))


@triton.jit(do_not_specialize=["parts"])
def _decide(found: tl.tensor, out: tl.tensor, parts: int, to_noise: float, PARTS: tl.constexpr) -> None:
    found += 5 * parts * tl.program_id(0)
    noise, darkest, brightest = 0.0, tl.load(found + 1), tl.load(found + 2)
    low, high = tl.load(found + 3), tl.load(found + 4)
    for start in range(0, parts, PARTS):
        wanted = start + tl.arange(0, PARTS)
        part = found + 5 * tl.minimum(wanted, parts - 1)
        noise += to_noise * tl.sum(tl.load(part, wanted < parts, 0.0))
        darkest, low = tl.minimum(darkest, tl.min(tl.load(part + 1))), tl.minimum(low, tl.min(tl.load(part + 3)))
        brightest, high = tl.maximum(brightest, tl.max(tl.load(part + 2))), tl.maximum(high, tl.max(tl.load(part + 4)))
    darkest, brightest = darkest + noise, brightest - noise
    areas, peaks = tl.maximum(-low, high - 1) - noise * _AREA_SHARE, tl.maximum(-darkest, brightest - 1)
    share = tl.clamp(tl.maximum(areas / _AREA_SLACK, peaks / _PEAK_SLACK) - 1, 0.0, 1.0)
    low, high = tl.minimum(low, darkest), tl.maximum(high, brightest)
    scale = tl.maximum((high - low) / (1 - 2 * _MARGIN), 1.0)
    tl.store(out + tl.program_id(0), share * (low + high - scale) / 2)
    tl.store(out + tl.num_programs(0) + tl.program_id(0), 1 + share * (scale - 1))
