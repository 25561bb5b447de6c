"""The GPU engine for training. A block keeps no hidden layer, and finds it again on the way back."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from ...layers import Block
from ..plain import Engine, block_gradients, working_dtype
from .fused import FusedEngine, dense, run_block
from .kernels import depthwise, mlp


class TrainingEngine(FusedEngine):
    """Its blocks are fused, in 16 bits. Autograd follows the other layers, and everything in full precision."""

    differentiable = True
    enter, convolve, merge, attend = Engine.enter, Engine.convolve, Engine.merge, Engine.attend

    def run(self, network: nn.Module, *inputs: Tensor) -> tuple[Tensor, ...]:
        if working_dtype(inputs[0]).itemsize > 2:
            return Engine().run(network, *inputs)
        with parametrize.cached():
            return super().run(network, *inputs)

    def block(self, block: Block, features: Tensor) -> Tensor:
        layers = block.depthwise, block.expand, block.project
        prepared = [self.weights[layer] for layer in layers]
        return _FusedBlock.apply(prepared, dense(features), *(layer.weight for layer in layers))


class _FusedBlock(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, prepared: list[Tensor], x: Tensor, *weights: Tensor) -> Tensor:
        out, mixed = run_block(x, *prepared)
        ctx.save_for_backward(mixed, *prepared, x, *weights)
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        mixed, taps, expand, project, x, *weights = ctx.saved_tensors
        if torch.is_grad_enabled():
            return None, *block_gradients(gradients[0], x, *(w.to(x.dtype) for w in weights))
        gradient = dense(gradients[0])
        pull_back = _fused_gradients if x.shape[1] <= mlp.WIDEST_BACKWARD else _wide_gradients
        of_mixed, of_expand, of_project = pull_back(mixed, gradient, expand, project)
        of_x, of_taps = depthwise.depthwise(of_mixed, taps, gradient), depthwise.taps_gradient(x, of_mixed).T
        return None, of_x, *(g.view(w.shape) for g, w in zip((of_taps, of_expand, of_project), weights, strict=True))


def _fused_gradients(*tensors: Tensor) -> tuple[Tensor, ...]:
    return mlp.mixed_gradient(*tensors), *mlp.weights_gradient(*tensors)


def _wide_gradients(mixed: Tensor, gradient: Tensor, expand: Tensor, project: Tensor) -> tuple[Tensor, ...]:
    """The same from plain matrix products, which fill the GPU at such widths."""
    source, of_output = (t.permute(0, 2, 3, 1).flatten(0, 2) for t in (mixed, gradient))
    up, down, of_mixed = expand.flatten(1), project.flatten(1), torch.empty_like(mixed)
    hidden = (source @ up.T).relu_()
    of_hidden = torch.ops.aten.threshold_backward(of_output @ down, hidden, 0)
    torch.mm(of_hidden, up, out=of_mixed.permute(0, 2, 3, 1).view_as(source))
    return of_mixed, of_hidden.T @ source, of_output.T @ hidden
