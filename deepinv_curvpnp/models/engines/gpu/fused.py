"""The GPU engine: one Triton kernel for a block, and one for the curvature."""

from contextlib import AbstractContextManager
from functools import partial

import torch
import triton
from torch import Tensor, nn

from ...layers import Block
from ..plain import Engine
from . import kernels
from .graphs import replayed

_WIDEST_FUSED = 128  # a wider block's sums do not fit in registers, and its matrix products fill the GPU anyway
_GROUP, _UNITS, _VALUES = 64, 32, 512


class FusedEngine(Engine):
    """It leaves float64 to the plain engine."""

    differentiable = False

    def run(self, network: nn.Module, *inputs: Tensor) -> tuple[Tensor, ...]:
        return replayed(network, partial(network, self), inputs)

    def block(self, block: Block, features: Tensor) -> Tensor:
        if features.dtype == torch.float64:
            return super().block(block, features)
        x = features.permute(0, 2, 3, 1).contiguous()
        batch, height, width, channels = x.shape
        out, taps = torch.empty_like(x), block.depthwise.weight.flatten(1).T.float().contiguous()
        expand, project = (layer.weight.flatten(1).to(x.dtype).contiguous() for layer in (block.expand, block.project))
        squares = batch * triton.cdiv(height, kernels.SIDE.value) * triton.cdiv(width, kernels.SIDE.value)
        with _on_device_of(x):
            if channels <= _WIDEST_FUSED:
                group = max(16, triton.next_power_of_2(channels))
                precision = "tf32" if torch.backends.cudnn.allow_tf32 else "ieee"  # as torch's convolutions
                launch = partial(kernels.block[squares,], num_warps=warps(group))
                launch(x, taps, expand, project, out, height, width, channels, group, _UNITS, precision)
            else:
                kernels.depthwise[squares, triton.cdiv(channels, _GROUP)](x, taps, out, height, width, channels, _GROUP)
                hidden = (out.view(-1, channels) @ expand.T).relu_()
                out = torch.addmm(x.view(-1, channels), hidden, project.T).view_as(x)
        return out.permute(0, 3, 1, 2)

    def curvature(self, u: Tensor) -> Tensor:
        if u.dtype != torch.float32:
            return super().curvature(u)
        u = u.permute(0, 2, 3, 1).contiguous()
        out = torch.empty_like(u)
        with _on_device_of(u):
            kernels.curvature[triton.cdiv(u.numel(), _VALUES),](u, out, u.numel(), *u.shape[1:], _VALUES)
        return out.permute(0, 3, 1, 2)


def warps(group: int) -> int:
    """Enough for a thread to hold at most 32 sums. More would spill from registers, and be slow to compile."""
    return max(4, group // 16)


def _on_device_of(x: Tensor) -> AbstractContextManager[None]:
    if not (x.is_cuda or triton.knobs.runtime.interpret):
        raise ValueError(f"engine='triton' needs a CUDA device, not {x.device}.")
    return torch.cuda.device_of(x)
