"""The GPU engine for inference."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...layers import CSAM, Block
from ...ranges import Range
from ..plain import Engine, Pass, working_dtype
from .graphs import replayed
from .kernels import attention, convolutions, curvature, depthwise, mlp, ranges


class FusedEngine(Engine):
    """Two Triton kernels for a block, and one for each other step but the way down. It leaves float64 to torch.

    :param graphs: replay calls that recur from CUDA graphs.
    """

    differentiable = False

    def __init__(self, graphs: bool = False) -> None:
        self.graphs = graphs

    def run(self, network: nn.Module, *inputs: Tensor) -> tuple[Tensor, ...]:
        if inputs[0].dtype == torch.float64:
            return Engine().run(network, *inputs)
        return self.repeat(network, None, partial(self._pass, network), inputs)

    def repeat(self, module: nn.Module, key: Hashable, function: Pass, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return replayed(module, key, function, inputs) if self.graphs else function(*inputs)

    def enter(self, head: nn.Conv2d, inputs: Tensor) -> Tensor:
        return convolutions.convolve_3x3(dense(inputs), dense(head.weight), working_dtype(inputs))

    def convolve(self, layer: nn.Module, x: Tensor) -> Tensor:
        assert isinstance(layer, nn.Conv2d)
        if layer.kernel_size == (3, 3):
            return convolutions.convolve_3x3(dense(x), self.weights[layer], x.dtype)
        return F.conv2d(x, self.weights[layer], stride=layer.stride)

    def block(self, block: Block, features: Tensor) -> Tensor:
        return run_block(dense(features), *(self.weights[layer] for layer in block.children()))[0]

    def merge(self, up: nn.Module, coarse: Tensor, skip: Tensor) -> Tensor:
        return convolutions.merge(dense(coarse), self.weights[up], dense(skip))

    def attend(self, csam: CSAM, features: Tensor, x: Tensor, curvature: Tensor) -> tuple[Tensor, Tensor]:
        if max(features.shape[1], x.shape[1]) > attention.WIDEST:
            return super().attend(csam, features, x, curvature)
        weights = (self.weights[layer] for layer in csam.children())
        return attention.attend(dense(features), dense(x), dense(curvature), *weights)

    def curvature(self, u: Tensor) -> Tensor:
        if u.dtype != torch.float32:
            return super().curvature(u)
        with torch.cuda.device_of(u):
            return curvature.curvature(dense(u))

    def find_range(self, padded: Tensor) -> Range:
        if padded.dtype != torch.float32:
            return super().find_range(padded)
        with torch.cuda.device_of(padded):
            return ranges.find_range(padded)

    def _pass(self, network: nn.Module, *inputs: Tensor) -> tuple[Tensor, ...]:
        self.weights = _prepared(network, working_dtype(inputs[0]))
        with torch.cuda.device_of(inputs[0]):
            return network(self, *inputs)


def dense(x: Tensor) -> Tensor:
    """``x`` as the kernels read it."""
    return x.contiguous(memory_format=torch.channels_last)


def run_block(x: Tensor, taps: Tensor, expand: Tensor, project: Tensor) -> tuple[Tensor, Tensor]:
    """A block's output, and that of its depthwise layer."""
    mixed = depthwise.depthwise(x, taps)
    if x.shape[1] <= mlp.widest(x.dtype):
        return mlp.mlp(mixed, x, expand, project), mixed
    return F.conv2d(F.conv2d(mixed, expand).relu_(), project).add_(x), mixed


def _prepared(network: nn.Module, dtype: torch.dtype) -> dict[nn.Module, Tensor]:
    """Each layer's weight as the kernels read it, in a few launches. Nothing is kept, so nothing can be stale."""
    weights: dict[nn.Module, Tensor] = {}
    taps: dict[int, dict[nn.Module, Tensor]] = defaultdict(dict)
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            if layer.kernel_size == (7, 7):
                taps[layer.groups][layer] = layer.weight.detach()
            else:
                weights[layer] = dense(layer.weight.detach())
    if others := {layer: weight for layer, weight in weights.items() if weight.dtype != dtype}:
        copies = [torch.empty_like(weight, dtype=dtype) for weight in others.values()]
        torch._foreach_copy_(copies, list(others.values()))
        weights.update(zip(others, copies, strict=True))
    for alike in taps.values():
        stacked = torch.stack(list(alike.values())).flatten(2).mT
        copy = stacked.new_empty(stacked.shape, dtype=depthwise.sum_dtype(dtype)).copy_(stacked)
        weights.update(zip(alike, copy, strict=True))
    return weights
