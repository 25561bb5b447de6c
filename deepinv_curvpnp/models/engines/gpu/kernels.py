"""Triton kernels. Features are contiguous (B, H, W, C), and a program owns a square of pixels."""

import triton
import triton.language as tl

SIDE = tl.constexpr(8)
_SIZES = ("height", "width")  # or another size of image could wait for another compilation


@triton.jit
def _square(height: int, width: int) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """The row, the column and the index in the batch of each of this program's pixels, as columns."""
    across, down = tl.cdiv(width, SIDE), tl.cdiv(height, SIDE)
    program, within = tl.program_id(0), tl.arange(0, SIDE * SIDE)[:, None]
    row = program // across % down * SIDE + within // SIDE
    column = program % across * SIDE + within % SIDE
    return row, column, ((program // (across * down)).to(tl.int64) * height + row) * width + column


@triton.jit
def _depthwise(
    x: tl.tensor, taps: tl.tensor, channel: tl.tensor, height: int, width: int, CHANNELS: tl.constexpr
) -> tl.tensor:
    """The 7x7 convolution of this program's pixels, in float32. ``taps`` is (49, C)."""
    row, column, pixel = _square(height, width)
    centre, real = x + pixel * CHANNELS + channel, channel < CHANNELS
    total = tl.zeros(centre.shape, tl.float32)
    for i in range(-3, 4):
        on_image = real & (row + i >= 0) & (row + i < height)
        for j in tl.static_range(-3, 4):
            inside = on_image & (column + j >= 0) & (column + j < width)
            tap = tl.load(taps + ((i + 3) * 7 + j + 3) * CHANNELS + channel, real, 0.0)
            total += tap * tl.load(centre + (i * width + j) * CHANNELS, inside, 0.0).to(tl.float32)
    return total


@triton.jit(do_not_specialize=_SIZES)
def depthwise(
    x: tl.tensor, taps: tl.tensor, out: tl.tensor, height: int, width: int, CHANNELS: tl.constexpr, GROUP: tl.constexpr
) -> None:
    """The depthwise convolution alone, ``GROUP`` channels a program."""
    row, column, pixel = _square(height, width)
    channel = tl.program_id(1) * GROUP + tl.arange(0, GROUP)[None, :]
    mixed = _depthwise(x, taps, channel, height, width, CHANNELS).to(out.dtype.element_ty)
    tl.store(out + pixel * CHANNELS + channel, mixed, (row < height) & (column < width) & (channel < CHANNELS))


@triton.jit(do_not_specialize=_SIZES)
def block(
    x: tl.tensor,
    taps: tl.tensor,
    expand: tl.tensor,
    project: tl.tensor,
    out: tl.tensor,
    height: int,
    width: int,
    CHANNELS: tl.constexpr,
    GROUP: tl.constexpr,
    UNITS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """A whole block, whose hidden layer never leaves the chip. ``GROUP`` is the channels rounded up to a power of 2."""
    row, column, pixel = _square(height, width)
    channels = tl.arange(0, GROUP)
    offsets = pixel * CHANNELS + channels[None, :]
    inside = (row < height) & (column < width) & (channels[None, :] < CHANNELS)
    mixed = _depthwise(x, taps, channels[None, :], height, width, CHANNELS).to(x.dtype.element_ty)
    total = tl.load(x + offsets, inside, 0.0).to(tl.float32)
    for first in range(0, 4 * CHANNELS, UNITS):
        units = first + tl.arange(0, UNITS)
        real = (channels[:, None] < CHANNELS) & (units[None, :] < 4 * CHANNELS)
        up = tl.load(expand + units[None, :] * CHANNELS + channels[:, None], real, 0.0)
        down = tl.load(project + channels[:, None] * 4 * CHANNELS + units[None, :], real, 0.0)
        hidden = tl.maximum(tl.dot(mixed, up, input_precision=PRECISION), 0.0).to(mixed.dtype)
        total = tl.dot(hidden, tl.trans(down), total, input_precision=PRECISION)
    tl.store(out + offsets, total.to(out.dtype.element_ty), inside)


@triton.jit
def _rise(
    u: tl.tensor, index: tl.tensor, inside: tl.tensor, height: int, width: int, channels: int, i: int, j: int
) -> tl.tensor:
    """How far the neighbour at (i, j), wrapping around, lies above each value."""
    row, column = index // (channels * width) % height, index // channels % width
    step = ((row + i + height) % height - row) * width + (column + j + width) % width - column
    return tl.load(u + index + step * channels, inside, 0.0) - tl.load(u + index, inside, 0.0)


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


@triton.jit(do_not_specialize=(*_SIZES, "count"))
def curvature(
    u: tl.tensor, out: tl.tensor, count: int, height: int, width: int, channels: int, VALUES: tl.constexpr
) -> None:
    """:func:`gaussian_curvature` in one pass, ``VALUES`` values a program."""
    index = tl.program_id(0).to(tl.int64) * VALUES + tl.arange(0, VALUES)
    inside = index < count
    north = _rise(u, index, inside, height, width, channels, -1, 0)
    south = _rise(u, index, inside, height, width, channels, 1, 0)
    west = _rise(u, index, inside, height, width, channels, 0, -1)
    east = _rise(u, index, inside, height, width, channels, 0, 1)
    north_west = _rise(u, index, inside, height, width, channels, -1, -1)
    north_east = _rise(u, index, inside, height, width, channels, -1, 1)
    south_west = _rise(u, index, inside, height, width, channels, 1, -1)
    south_east = _rise(u, index, inside, height, width, channels, 1, 1)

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
    tl.store(out + index, weakest * strongest, inside)
