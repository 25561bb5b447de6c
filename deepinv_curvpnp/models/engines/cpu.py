"""The CPU engine: every layer runs on bands of rows that stay in cache, and in place where it can.

A whole layer at once spends up to half its time on page faults and memory traffic.
"""

from collections.abc import Iterator
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..curvature import interior_curvature, wrap
from ..layers import CSAM, Block
from .buffers import channels_last
from .plain import Engine, working_dtype
from .products import linear, packed

_BAND = 1 << 20  # values in a band of features
STRIP = 1 << 20  # values in a strip of a block's hidden layer
_CURVATURE_BAND = 1 << 17
_SMALL = 160**2  # pixels; up to here whole layers stay in cache, and the plain engine is as fast

Band = tuple[slice, slice, slice]


class BandedEngine(Engine):
    """Features must be channels-last."""

    differentiable = False

    def run(self, network: nn.Module, *inputs: Tensor) -> tuple[Tensor, ...]:
        _keep_freed_memory()
        # On one thread, torch leaves a 1x1 convolution to MKL.
        small = inputs[0][:, 0].numel() <= _SMALL and torch.get_num_threads() > 1
        return network(Engine() if small else self, *inputs)

    def enter(self, head: nn.Conv2d, inputs: Tensor) -> Tensor:
        dtype = working_dtype(inputs)
        with torch.autocast("cpu", enabled=False):
            return _convolved(head, inputs, dtype)

    def convolve(self, layer: nn.Module, x: Tensor) -> Tensor:
        assert isinstance(layer, nn.Conv2d)
        return _convolved(layer, x, working_dtype(x))

    def block(self, block: Block, features: Tensor) -> Tensor:
        expand, project = (layer.weight.flatten(1).to(features.dtype) for layer in (block.expand, block.project))
        width, strip = len(project), STRIP // len(expand)
        expand, project = packed(expand, strip), packed(project, strip)
        bands = list(_bands(features, features[0, :, 0].numel()))
        mixed = (_convolve_band(block.depthwise, features, band) for band in bands)
        following = next(mixed)
        for band in bands:
            current, following = following, next(mixed, following)  # the next band reads rows that this one overwrites
            targets = features[band].permute(0, 2, 3, 1).view(-1, width).split(strip)
            for source, target in zip(current.permute(0, 2, 3, 1).flatten(0, 2).split(strip), targets, strict=True):
                target.add_(linear(linear(source, expand, relu=True), project))
        return features

    def merge(self, up: nn.Module, coarse: Tensor, skip: Tensor) -> Tensor:
        assert isinstance(up, nn.ConvTranspose2d)
        weight = up.weight.permute(2, 3, 1, 0).flatten(0, 2).to(coarse.dtype).contiguous()
        cells = skip.unflatten(3, (-1, 2)).unflatten(2, (-1, 2)).permute(0, 3, 2, 4, 5, 1)
        for band in _bands(coarse, 2 * skip[0, :, 0].numel()):
            fine = linear(coarse[band].permute(0, 2, 3, 1), weight)
            cells[band].add_(fine.unflatten(3, (2, 2, -1)).movedim(3, 1))
        return skip

    def attend(self, csam: CSAM, features: Tensor, x: Tensor, curvature: Tensor) -> tuple[Tensor, Tensor]:
        image = torch.empty_like(x)
        for band in _bands(features, 2 * features[0, :, 0].numel()):
            features[band], image[band] = csam(features[band], x[band], curvature[band])
        return features, image

    def curvature(self, u: Tensor) -> Tensor:
        wrapped, out = wrap(u), torch.empty_like(u)
        for images, channels, rows in _bands(u, u[0, :, 0].numel(), _CURVATURE_BAND):
            out[images, channels, rows] = interior_curvature(wrapped[images, channels, rows.start : rows.stop + 2])
        return out


@cache
def _keep_freed_memory() -> None:
    """Stop each band's temporaries from going back to the system, and being faulted in again.

    glibc keeps freed memory for reuse only up to twice the largest block that it has freed, of 32 MB at most.
    """
    torch.empty(31 << 20, dtype=torch.uint8, device="cpu")


def _bands(x: Tensor, row_size: int, budget: int = _BAND) -> Iterator[Band]:
    """Indices of several whole images, or of some rows of one, with about ``budget`` values."""
    height, rows = x.shape[2], max(4, budget // row_size)
    images = max(1, rows // height)
    for first in range(0, len(x), images):
        for top in range(0, height, rows):
            yield slice(first, first + images), slice(None), slice(top, min(top + rows, height))


def _convolved(layer: nn.Conv2d, x: Tensor, dtype: torch.dtype) -> Tensor:
    """``layer(x).to(dtype)``."""
    height, width = (side // layer.stride[0] for side in x.shape[-2:])
    out = channels_last(len(x), layer.out_channels, height, width, dtype)
    for band in _bands(out, max(x[0].numel(), out[0].numel()) // height):
        out[band] = _convolve_band(layer, x, band)
    return out


def _convolve_band(layer: nn.Conv2d, x: Tensor, band: Band) -> Tensor:
    """One band of ``layer(x)``."""
    images, _, rows = band
    halo, stride = (layer.kernel_size[0] - 1) // 2, layer.stride[0]
    top, bottom = rows.start * stride - halo, rows.stop * stride + halo
    above, below = max(0, -top), max(0, bottom - x.shape[2])
    # torch picks its kernel from the strides, so the band must look like a whole channels-last image.
    source = x[images, :, top + above : bottom - below].permute(0, 2, 3, 1)
    source = source.reshape(-1).view(source.shape).permute(0, 3, 1, 2)
    padding = max(above, below)
    out = F.conv2d(source, layer.weight, None, stride, (padding, halo), groups=layer.groups)
    return out[:, :, padding - above : out.shape[2] - padding + below]
