"""The curvature supervised attention module, in one pass over its features."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .tiles import cover, own_pixels, padded, precision, read, write

#: A wider module's matrices do not fit in shared memory beside its features.
WIDEST = 64
_PIXELS, _WARPS = 64, 4  # of a program: the least that fills the tensor cores


def attend(features: Tensor, x: Tensor, curvature: Tensor, *weights: Tensor) -> tuple[Tensor, Tensor]:
    """:class:`CSAM`, with its five weights in the order of its layers."""
    width, colours, out, image = features.shape[1], x.shape[1], torch.empty_like(features), torch.empty_like(x)
    count = x.numel() // colours
    sizes = count, width, colours, padded(width), padded(colours), _PIXELS, precision(features.dtype)
    _attend[cover(count, _PIXELS),](features, x, curvature, *weights, out, image, *sizes, num_warps=_WARPS)
    return out, image


@triton.jit(do_not_specialize=["count"])
def _attend(
    features: tl.tensor,
    x: tl.tensor,
    curvature: tl.tensor,
    to_features: tl.tensor,
    to_image: tl.tensor,
    image_gate: tl.tensor,
    curvature_gate: tl.tensor,
    mix: tl.tensor,
    out: tl.tensor,
    out_image: tl.tensor,
    count: int,
    WIDTH: tl.constexpr,
    COLOURS: tl.constexpr,
    PADDED_WIDTH: tl.constexpr,
    PADDED_COLOURS: tl.constexpr,
    PIXELS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    pixels, channels, colours = own_pixels(PIXELS), tl.arange(0, PADDED_WIDTH), tl.arange(0, PADDED_COLOURS)
    source = read(features, pixels, channels, count, WIDTH)
    image = read(x, pixels, colours, count, COLOURS).to(tl.float32)
    image = tl.dot(source, read(to_image, colours, channels, COLOURS, WIDTH).T, image, PRECISION)
    write(out_image, pixels, colours, count, COLOURS, image)
    guides, gates = (image, read(curvature, pixels, colours, count, COLOURS)), (image_gate, curvature_gate)
    mixed = tl.zeros((PIXELS, PADDED_WIDTH), tl.float32)
    for k in tl.static_range(2):
        gate = read(gates[k], channels, colours, WIDTH, COLOURS)
        opening = tl.sigmoid(tl.dot(guides[k].to(source.dtype), gate.T, input_precision=PRECISION))
        half = read(mix, 2 * channels + k, channels, 2 * WIDTH, WIDTH)  # each row of ``mix``, read as two
        mixed = tl.dot(opening.to(source.dtype), half.T, mixed, PRECISION)
    gated = tl.dot(source, read(to_features, channels, channels, WIDTH, WIDTH).T, input_precision=PRECISION)
    write(out, pixels, channels, count, WIDTH, source + gated * mixed)
