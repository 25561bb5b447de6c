"""The reference engine."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.func import functional_call

from ..curvature import gaussian_curvature
from ..layers import CSAM, Block
from ..ranges import Range

Pass = Callable[..., tuple[Tensor, ...]]


class Engine:
    """Runs each layer as it is written. The fast engines override these steps, and may overwrite features."""

    differentiable = True

    def run(self, network: nn.Module, *inputs: Tensor) -> tuple[Tensor, ...]:
        return network(self, *inputs)

    def repeat(self, module: nn.Module, key: Hashable, function: Pass, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """``function(*inputs)``, which depends on nothing else but ``key`` and the module's weights."""
        return function(*inputs)

    def enter(self, head: nn.Conv2d, inputs: Tensor) -> Tensor:
        """The head, in the inputs' own precision: bfloat16 would round an image by as much as weak noise."""
        dtype = working_dtype(inputs)
        with nullcontext() if dtype == inputs.dtype else torch.autocast(inputs.device.type, enabled=False):
            return self.convolve(head, inputs).to(dtype)

    def convolve(self, layer: nn.Module, x: Tensor) -> Tensor:
        return layer(x)

    def block(self, block: Block, features: Tensor) -> Tensor:
        return block(features)

    def merge(self, up: nn.Module, coarse: Tensor, skip: Tensor) -> Tensor:
        return up(coarse) + skip

    def attend(self, csam: CSAM, features: Tensor, x: Tensor, curvature: Tensor) -> tuple[Tensor, Tensor]:
        return csam(features, x, curvature)

    def curvature(self, u: Tensor) -> Tensor:
        return gaussian_curvature(u)

    def find_range(self, padded: Tensor) -> Range:
        return Range.of(padded)


def working_dtype(x: Tensor) -> torch.dtype:
    """The type of a convolution of ``x``."""
    device = x.device.type
    cast = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device) and x.dtype != torch.float64
    return torch.get_autocast_dtype(device) if cast else x.dtype


def block_gradients(gradient: Tensor, x: Tensor, *weights: Tensor) -> tuple[Tensor, ...]:
    """Of a block's input and its three weights, from autograd's own operations, which allow a second derivative."""
    with torch.device("meta"):
        block = Block(x.shape[1])
    names = list(block.state_dict())
    pull_back = torch.func.vjp(lambda x, *w: functional_call(block, dict(zip(names, w, strict=True)), x), x, *weights)[
        1
    ]
    return pull_back(gradient)
