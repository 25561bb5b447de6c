"""A block's two pointwise layers and their gradients. The hidden layer never leaves the chip."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .tiles import Tile, cover, own_pixels, padded, precision, processors, read, write

#: A wider block's sums do not fit in registers, and plain matrix products fill the GPU anyway.
WIDEST_BACKWARD = 128
_WIDEST_WHOLE = 128  # a width such as 192 is taken as 128 and 64, since a tile's sides are powers of 2
_RESIDENT = 2  # programs on each multiprocessor, for the weights' gradient


def widest(dtype: torch.dtype) -> int:
    """The most channels whose operands fit in shared memory."""
    return 512 // dtype.itemsize


def _tile(x: Tensor) -> Tile:
    """The most hidden units at a time that fit in the 99 KB of shared memory that every supported GPU has."""
    return Tile(64, 64 if x.shape[1] <= widest(x.dtype) // 2 else 32, 4, 2)


def mlp(mixed: Tensor, residual: Tensor, expand: Tensor, project: Tensor) -> Tensor:
    """``residual + project(relu(expand(mixed)))``."""
    channels, out, tile = mixed.shape[1], torch.empty_like(mixed), _tile(mixed)
    count, first = mixed.numel() // channels, min(padded(channels), _WIDEST_WHOLE)
    rest = padded(channels - first) if channels > first else 0
    sizes = count, channels, first, rest, tile.pixels, tile.terms, precision(mixed.dtype)
    _forward[cover(count, tile.pixels),](mixed, residual, expand, project, out, *sizes, **tile.options)
    return out


def mixed_gradient(mixed: Tensor, gradient: Tensor, expand: Tensor, project: Tensor) -> Tensor:
    """The gradient of ``mixed``, given that of :func:`mlp`."""
    channels, out, tile = mixed.shape[1], torch.empty_like(mixed), _tile(mixed)
    count = mixed.numel() // channels
    sizes = count, channels, padded(channels), tile.pixels, tile.terms
    _to_input[cover(count, tile.pixels),](mixed, gradient, expand, project, out, *sizes, **tile.options)
    return out


def weights_gradient(mixed: Tensor, gradient: Tensor, expand: Tensor, project: Tensor) -> Tensor:
    """The gradients of ``expand`` and of ``project``, each flat, given that of :func:`mlp`."""
    channels, tile = mixed.shape[1], _tile(mixed)
    count, groups = mixed.numel() // channels, cover(4 * channels, tile.terms)
    shares = min(max(1, _RESIDENT * processors(mixed.device) // groups), cover(count, tile.pixels))
    sums = mixed.new_empty(shares, 2, expand.numel(), dtype=torch.float32)
    sizes = count, channels, padded(channels), tile.pixels, tile.terms
    _to_weights[groups, shares](mixed, gradient, expand, project, sums, *sizes, **tile.options)
    return sums.sum(0)


@triton.jit(do_not_specialize=["count"])
def _forward(
    mixed: tl.tensor,
    residual: tl.tensor,
    expand: tl.tensor,
    project: tl.tensor,
    out: tl.tensor,
    count: int,
    CHANNELS: tl.constexpr,
    FIRST: tl.constexpr,
    REST: tl.constexpr,
    PIXELS: tl.constexpr,
    UNITS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    pixels, first = own_pixels(PIXELS), tl.arange(0, FIRST)
    source, total = read(mixed, pixels, first, count, CHANNELS), tl.zeros((PIXELS, FIRST), tl.float32)
    if REST:
        rest = FIRST + tl.arange(0, REST)
        rest_source, rest_total = read(mixed, pixels, rest, count, CHANNELS), tl.zeros((PIXELS, REST), tl.float32)
    for start in range(0, 4 * CHANNELS, UNITS):
        units = start + tl.arange(0, UNITS)
        hidden = tl.dot(source, read(expand, units, first, 4 * CHANNELS, CHANNELS).T, input_precision=PRECISION)
        if REST:
            hidden = tl.dot(rest_source, read(expand, units, rest, 4 * CHANNELS, CHANNELS).T, hidden, PRECISION)
        active = tl.maximum(hidden, 0.0).to(source.dtype)
        total = tl.dot(active, read(project, first, units, CHANNELS, 4 * CHANNELS).T, total, PRECISION)
        if REST:
            rest_total = tl.dot(active, read(project, rest, units, CHANNELS, 4 * CHANNELS).T, rest_total, PRECISION)
    _add_to(out, residual, pixels, first, count, CHANNELS, total)
    if REST:
        _add_to(out, residual, pixels, rest, count, CHANNELS, rest_total)


@triton.jit
def _add_to(
    out: tl.tensor, residual: tl.tensor, pixels: tl.tensor, channels: tl.tensor, count: int, width: int, tile: tl.tensor
) -> None:
    write(out, pixels, channels, count, width, tile + read(residual, pixels, channels, count, width))


@triton.jit(do_not_specialize=["count"])
def _to_input(
    mixed: tl.tensor,
    gradient: tl.tensor,
    expand: tl.tensor,
    project: tl.tensor,
    out: tl.tensor,
    count: int,
    CHANNELS: tl.constexpr,
    PADDED: tl.constexpr,
    PIXELS: tl.constexpr,
    UNITS: tl.constexpr,
) -> None:
    pixels, channels = own_pixels(PIXELS), tl.arange(0, PADDED)
    source, of_output = (
        read(mixed, pixels, channels, count, CHANNELS),
        read(gradient, pixels, channels, count, CHANNELS),
    )
    total = tl.zeros((PIXELS, PADDED), tl.float32)
    for start in range(0, 4 * CHANNELS, UNITS):
        units = start + tl.arange(0, UNITS)
        up, down = (
            read(expand, units, channels, 4 * CHANNELS, CHANNELS),
            read(project, channels, units, CHANNELS, 4 * CHANNELS),
        )
        of_hidden = tl.where(tl.dot(source, up.T) > 0, tl.dot(of_output, down), 0.0)
        total = tl.dot(of_hidden.to(source.dtype), up, total)
    write(out, pixels, channels, count, CHANNELS, total)


@triton.jit(do_not_specialize=["count"])
def _to_weights(
    mixed: tl.tensor,
    gradient: tl.tensor,
    expand: tl.tensor,
    project: tl.tensor,
    out: tl.tensor,
    count: int,
    CHANNELS: tl.constexpr,
    PADDED: tl.constexpr,
    PIXELS: tl.constexpr,
    UNITS: tl.constexpr,
) -> None:
    """A program sums the gradients of some hidden units' weights over its share of the pixels."""
    units, channels, share = tl.program_id(0) * UNITS + tl.arange(0, UNITS), tl.arange(0, PADDED), tl.program_id(1)
    up, down = (
        read(expand, units, channels, 4 * CHANNELS, CHANNELS),
        read(project, channels, units, CHANNELS, 4 * CHANNELS).T,
    )
    of_up, of_down = tl.zeros((UNITS, PADDED), tl.float32), tl.zeros((UNITS, PADDED), tl.float32)
    for start in range(share * PIXELS, count, tl.num_programs(1) * PIXELS):
        pixels = (start + tl.arange(0, PIXELS)).to(tl.int64)
        source = read(mixed, pixels, channels, count, CHANNELS)
        of_output = read(gradient, pixels, channels, count, CHANNELS)
        hidden = tl.dot(up, source.T)
        of_hidden = tl.where(hidden > 0, tl.dot(down, of_output.T), 0.0)
        of_up = tl.dot(of_hidden.to(source.dtype), source, of_up)
        of_down = tl.dot(tl.maximum(hidden, 0.0).to(source.dtype), of_output, of_down)
    out += share * 8 * CHANNELS * CHANNELS
    write(out, units, channels, 4 * CHANNELS, CHANNELS, of_up)
    write(out + 4 * CHANNELS * CHANNELS, channels, units, CHANNELS, 4 * CHANNELS, of_down.T)
