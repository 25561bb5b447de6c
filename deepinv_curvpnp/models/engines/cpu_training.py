"""The CPU engine for training. A block keeps only its input, and finds its hidden layer again in strips."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..layers import Block
from .cpu import STRIP, BandedEngine
from .plain import Engine, block_gradients
from .products import linear

_LEAST = 1 << 21  # values in the features; a smaller hidden layer is cheaper to keep than to find again


class LeanEngine(Engine):
    """It leaves mixed precision and small features to the plain engine."""

    def block(self, block: Block, features: Tensor) -> Tensor:
        if torch.is_autocast_enabled("cpu") or features.numel() < _LEAST:
            return super().block(block, features)
        return _LeanBlock.apply(block, features, block.depthwise.weight, block.expand.weight, block.project.weight)


class _LeanBlock(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, block: Block, features: Tensor, *weights: Tensor) -> Tensor:
        ctx.save_for_backward(features, *weights)
        return BandedEngine().block(block, features.clone(memory_format=torch.channels_last))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        # A second derivative needs autograd's own operations.
        find = block_gradients if torch.is_grad_enabled() else _gradients_by_strips
        with torch.autocast("cpu", enabled=False):
            return None, *find(gradients[0], *ctx.saved_tensors)


def _gradients_by_strips(
    gradient: Tensor, x: Tensor, taps: Tensor, expand: Tensor, project: Tensor
) -> tuple[Tensor, ...]:
    """Of a block's input and of its three weights, given that of its output."""
    gradient, x = (t.contiguous(memory_format=torch.channels_last) for t in (gradient, x))
    spatial: dict[str, Any] = {"padding": taps.shape[-1] // 2, "groups": len(taps)}
    mixed = F.conv2d(x, taps, **spatial).contiguous(memory_format=torch.channels_last)
    up, down = expand.flatten(1), project.flatten(1)
    of_up, of_down = torch.zeros_like(up), torch.zeros_like(down)
    strips = (t.permute(0, 2, 3, 1).view(-1, len(taps)).split(STRIP // len(up)) for t in (mixed, gradient))
    up_back, down_back = up.T.contiguous(), down.T.contiguous()
    for source, of_output in zip(*strips, strict=True):
        hidden = linear(source, up, relu=True)
        of_hidden = torch.ops.aten.threshold_backward(linear(of_output, down_back), hidden, 0)
        of_down += linear(of_output.T, hidden.T)
        of_up += linear(source.T, of_hidden.T).T
        source.copy_(linear(of_hidden, up_back))  # from here `mixed` holds its own gradient
    # As forward convolutions, these two are several times faster than torch's backward kernels.
    of_x = F.conv2d(mixed, taps.flip(2, 3), **spatial).add_(gradient)
    of_taps = torch.cat([F.conv2d(a[None], b[:, None], **spatial) for a, b in zip(x, mixed, strict=True)]).sum(0)
    return of_x, of_taps[:, None], of_up.view_as(expand), of_down.view_as(project)
