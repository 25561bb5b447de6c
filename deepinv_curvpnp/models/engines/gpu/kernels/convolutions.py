"""The layers between the blocks that cuDNN is slow on: the thin head and tail, and the way up with its skip."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .tiles import Tile, cover, own_pixels, padded, precision, read, write

# The head's few channels cannot be fetched ahead in whole words. The tail's sums are so thin that more pixels fit.
_HEAD, _TAIL, _UP = Tile(64, 32, 4, 1), Tile(128, 64, 4, 2), Tile(64, 32, 4, 3)
_THIN_GROUP, _UP_GROUP = 64, 128  # the most outputs for each program


def convolve_3x3(x: Tensor, weight: Tensor, dtype: torch.dtype) -> Tensor:
    """It multiplies in the type of ``x``, and stores ``dtype``."""
    (batch, inputs, height, width), outputs = x.shape, len(weight)
    out = x.new_empty(batch, height, width, outputs, dtype=dtype).permute(0, 3, 1, 2)
    tile, count, group = _HEAD if inputs < outputs else _TAIL, batch * height * width, min(_THIN_GROUP, padded(outputs))
    sizes = count, height, width, inputs, outputs, tile.pixels, group, tile.terms, precision(x.dtype)
    _convolve[cover(count, tile.pixels), cover(outputs, group)](x, weight, out, *sizes, **tile.options)
    return out


def merge(coarse: Tensor, weight: Tensor, skip: Tensor) -> Tensor:
    """The 2x2 transposed convolution of ``coarse``, plus ``skip``."""
    (batch, inputs, height, width), outputs, out = coarse.shape, skip.shape[1], torch.empty_like(skip)
    count = batch * height * width
    sizes = count, width, inputs, outputs, _UP.pixels, _UP_GROUP, _UP.terms, precision(coarse.dtype)
    programs = cover(count, _UP.pixels) * cover(4 * outputs, _UP_GROUP)
    _merge[programs,](coarse, weight, skip, out, *sizes, **_UP.options)
    return out


@triton.jit(do_not_specialize=["count", "height", "width"])
def _convolve(
    x: tl.tensor,
    weight: tl.tensor,
    out: tl.tensor,
    count: int,
    height: int,
    width: int,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    PIXELS: tl.constexpr,
    GROUP: tl.constexpr,
    TERMS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    pixels, outputs = own_pixels(PIXELS), tl.program_id(1) * GROUP + tl.arange(0, GROUP)
    index = pixels.to(tl.int32)[:, None]
    row, column = tl.where(index < count, index // width % height, -2), index % width
    total = tl.zeros((PIXELS, GROUP), tl.float32)
    for start in range(0, 9 * INPUTS, TERMS):
        terms = start + tl.arange(0, TERMS)
        i, j = (terms // (3 * INPUTS) - 1)[None, :], (terms // INPUTS % 3 - 1)[None, :]
        inside = (i < 2) & ((row + i).to(tl.uint32) < height) & ((column + j).to(tl.uint32) < width)
        values = tl.load(
            x + pixels[:, None] * INPUTS + ((i * width + j) * INPUTS + terms[None, :] % INPUTS), inside, 0.0
        )
        total = tl.dot(values, read(weight, outputs, terms, OUTPUTS, 9 * INPUTS).T, total, PRECISION)
    write(out, pixels, outputs, count, OUTPUTS, total)


@triton.jit(do_not_specialize=["count", "width"])
def _merge(
    coarse: tl.tensor,
    weight: tl.tensor,
    skip: tl.tensor,
    out: tl.tensor,
    count: int,
    width: int,
    inputs: int,
    outputs: int,
    PIXELS: tl.constexpr,
    GROUP: tl.constexpr,
    TERMS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """A coarse pixel gives ``4 * outputs`` values: two neighbours in each of two fine rows."""
    groups = tl.cdiv(4 * outputs, GROUP)
    pixels = tl.program_id(0) // groups * PIXELS + tl.arange(0, PIXELS)
    values = tl.program_id(0) % groups * GROUP + tl.arange(0, GROUP)
    total = tl.zeros((PIXELS, GROUP), tl.float32)
    for start in range(0, inputs, TERMS):
        terms = start + tl.arange(0, TERMS)
        source = read(coarse, pixels.to(tl.int64), terms, count, inputs)
        total = tl.dot(source, read(weight, terms, values, inputs, 4 * outputs), total, PRECISION)
    pair = 2 * outputs
    upper = (pixels + pixels // width * width).to(tl.int64) * pair
    offsets = upper[:, None] + (values // pair * width * pair + values % pair)[None, :]
    inside = (pixels[:, None] < count) & (values[None, :] < 4 * outputs)
    tl.store(out + offsets, (total + tl.load(skip + offsets, inside, 0.0)).to(out.dtype.element_ty), inside)
