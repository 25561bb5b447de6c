"""The 7x7 depthwise convolution and its gradients.

Each lane of a program walks down one channel of a strip, a few columns wide. Tuples keep the taps and the seven
unfinished rows in registers, so a value that is loaded once serves every output that it reaches.
"""

# ruff: noqa: RUF005 (Triton cannot unpack into a tuple)

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from .tiles import cover, processors

_SIDE, _REACH = tl.constexpr(7), tl.constexpr(3)
_SIZES = ("batch", "height", "width", "rows")


class Walk(NamedTuple):
    """How the lanes share an image."""

    columns: int  #: Of a strip.
    lanes: int  #: Of a program.
    resident: int  #: The lanes whose registers fit on a multiprocessor at once.


#: A thread takes two channels where it sums in float16, and one in float32. Eight columns just fit in its registers.
_WALKS = {torch.float16: Walk(8, 256, 768), torch.float32: Walk(8, 128, 256)}
_OPTIONS = {"num_warps": 4, "num_stages": 1}  # the kernels load a row ahead by themselves


def sum_dtype(dtype: torch.dtype) -> torch.dtype:
    """The type for the taps and the sums. float16 sums two channels an instruction; bfloat16 has too few digits."""
    return dtype if dtype == torch.float16 else torch.float32


def depthwise(x: Tensor, taps: Tensor, residual: Tensor | None = None) -> Tensor:
    """Convolve with ``taps``, of shape (49, C). With ``residual``, apply the transpose and add that."""
    out, walk = torch.empty_like(x), _WALKS[taps.dtype]
    strips, sizes = _strips(x, walk)
    _convolve[cover(strips * x.shape[1], walk.lanes),](x, taps, residual, out, *sizes, **_OPTIONS)
    return out


def taps_gradient(x: Tensor, gradient: Tensor) -> Tensor:
    """The gradient of the (49, C) taps, given that of the convolution of ``x``."""
    walk = _WALKS[torch.float32]
    strips, sizes = _strips(x, walk)
    sums = x.new_empty(strips, _SIDE.value**2, x.shape[1], dtype=torch.float32)
    _correlate[cover(strips * x.shape[1], walk.lanes),](x, gradient, sums, *sizes, **_OPTIONS)
    return sums.sum(0)


def _strips(x: Tensor, walk: Walk) -> tuple[int, tuple[int, ...]]:
    """The number of strips, as tall as still fills the GPU, and the sizes that the kernels take."""
    batch, channels, height, width = x.shape
    across = batch * cover(width, walk.columns)
    rows = cover(height, max(1, processors(x.device) * walk.resident // (across * channels)))
    return across * cover(height, rows), (batch, height, width, rows, channels, walk.columns, walk.lanes)


@triton.jit
def _locate(
    batch: int, height: int, width: int, rows: int, CHANNELS: tl.constexpr, COLUMNS: tl.constexpr, LANES: tl.constexpr
) -> tl.tuple:
    """Each lane's strip, channel, first row and column, first value, and the width, which is 0 beyond the batch."""
    lane = tl.program_id(0) * LANES + tl.arange(0, LANES)
    strip, channel, across, down = lane // CHANNELS, lane % CHANNELS, tl.cdiv(width, COLUMNS), tl.cdiv(height, rows)
    image, top, left = strip // (across * down), strip // across % down * rows, strip % across * COLUMNS
    corner = ((image.to(tl.int64) * height + top) * width + left) * CHANNELS + channel
    return strip, channel, top, left, corner, tl.where(image < batch, width, 0)


@triton.jit
def _read(
    first: tl.tensor,
    row: tl.tensor,
    left: tl.tensor,
    height: int,
    end: tl.tensor,
    CHANNELS: tl.constexpr,
    COUNT: tl.constexpr,
) -> tl.tuple:
    """``COUNT`` values along a row, with zeros outside the image."""
    limit = tl.where((row >= 0) & (row < height), end, 0).to(tl.uint32)
    values: tl.tuple = ()
    for j in tl.static_range(COUNT):
        values += (tl.load(first + j * CHANNELS, (left + j).to(tl.uint32) < limit, 0.0),)
    return values


@triton.jit
def _slide(sums: tl.tuple, values: tl.tuple, weights: tl.tuple) -> tl.tuple:
    """Add to ``sums`` the correlation of ``values`` with ``weights``."""
    slid: tl.tuple = ()
    for j in tl.static_range(len(sums)):
        total = sums[j]
        for k in tl.static_range(len(weights)):
            total = tl.fma(values[j + k], weights[k], total)
        slid += (total,)
    return slid


@triton.jit
def _cast(values: tl.tuple, TYPE: tl.constexpr) -> tl.tuple:
    cast: tl.tuple = ()
    for j in tl.static_range(len(values)):
        cast += (values[j].to(TYPE),)
    return cast


@triton.jit
def _copies(item: tl.tensor, COUNT: tl.constexpr) -> tl.tuple:
    copies: tl.tuple = ()
    for _ in tl.static_range(COUNT):
        copies += (item,)
    return copies


@triton.jit(do_not_specialize=_SIZES)
def _convolve(
    x: tl.tensor,
    taps: tl.tensor,
    residual: tl.tensor,
    out: tl.tensor,
    batch: int,
    height: int,
    width: int,
    rows: int,
    CHANNELS: tl.constexpr,
    COLUMNS: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    SUM: tl.constexpr = taps.dtype.element_ty
    _, channel, top, left, corner, end = _locate(batch, height, width, rows, CHANNELS, COLUMNS, LANES)
    weights: tl.tuple = ()
    for i in tl.static_range(_SIDE):
        line: tl.tuple = ()
        for j in tl.static_range(_SIDE):
            tap = i * _SIDE + j if residual is None else _SIDE * _SIDE - 1 - i * _SIDE - j
            line += (tl.load(taps + channel + tap * CHANNELS),)
        weights += (line,)
    zeros, step = _copies(tl.zeros((LANES,), SUM), COLUMNS), width * CHANNELS
    unfinished, source = _copies(zeros, _SIDE - 1), x + corner - _REACH * (step + CHANNELS)
    ahead = _read(source, top - _REACH, left - _REACH, height, end, CHANNELS, COLUMNS + _SIDE - 1)
    corner -= (_SIDE - 1) * step
    for row in range(1 - _SIDE, rows):  # the row of the strip that this turn finishes
        values, source = _cast(ahead, SUM), source + step
        ahead = _read(source, top + row + _REACH + 1, left - _REACH, height, end, CHANNELS, COLUMNS + _SIDE - 1)
        limit = tl.where((row >= 0) & (top + row < height), end, 0)
        if residual is not None:
            added = _read(residual + corner, top + row, left, height, limit, CHANNELS, COLUMNS)
        sums, unfinished = unfinished + (zeros,), ()
        for i in tl.static_range(_SIDE):
            total = sums[i]
            if (row + i >= 0) & (row + i < rows):
                total = _slide(total, values, weights[_SIDE - 1 - i])
            if i == 0:
                finished = total
            else:
                unfinished += (total,)
        for j in tl.static_range(COLUMNS):
            value = finished[j] if residual is None else finished[j] + added[j]
            tl.store(out + corner + j * CHANNELS, value.to(out.dtype.element_ty), left + j < limit)
        corner += step


@triton.jit(do_not_specialize=_SIZES)
def _correlate(
    x: tl.tensor,
    gradient: tl.tensor,
    out: tl.tensor,
    batch: int,
    height: int,
    width: int,
    rows: int,
    CHANNELS: tl.constexpr,
    COLUMNS: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Each strip of ``x`` gives its share of the taps' gradient."""
    strip, channel, top, left, corner, end = _locate(batch, height, width, rows, CHANNELS, COLUMNS, LANES)
    zero, step = tl.zeros((LANES,), tl.float32), width * CHANNELS
    sums, window = _copies(_copies(zero, _SIDE), _SIDE), _copies(_copies(zero, COLUMNS), _SIDE - 1)
    source, below = x + corner - _REACH * CHANNELS - (_SIDE - 1) * step, gradient + corner - _REACH * step
    ahead = _copies(zero.to(x.dtype.element_ty), COLUMNS + _SIDE - 1)
    newest = _read(below, top - _REACH, left, height, end, CHANNELS, COLUMNS)
    for row in range(1 - _SIDE, rows):  # the first turns only fill the window of the gradient's rows
        values, lines = _cast(ahead, tl.float32), (_cast(newest, tl.float32),) + window
        source, below = source + step, below + step
        ahead = _read(
            source, top + row + 1, left - _REACH, height, tl.where(row >= -1, end, 0), CHANNELS, COLUMNS + _SIDE - 1
        )
        newest = _read(below, top + row + _REACH + 1, left, height, end, CHANNELS, COLUMNS)
        if row >= 0:
            grown: tl.tuple = ()
            for i in tl.static_range(_SIDE):
                grown += (_slide(sums[i], values, lines[i]),)
            sums = grown
        window = lines[: _SIDE - 1]
    for i in tl.static_range(_SIDE):
        for j in tl.static_range(_SIDE):
            tl.store(out + ((strip * _SIDE + i) * _SIDE + j) * CHANNELS + channel, sums[i][j], end > 0)
