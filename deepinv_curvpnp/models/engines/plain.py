"""The reference engine."""

from torch import Tensor, nn

from ..curvature import gaussian_curvature
from ..layers import CSAM, Block


class Engine:
    """Runs each layer as it is written. The fast engines override these steps, and may overwrite features."""

    differentiable = True

    def run(self, network: nn.Module, *inputs: Tensor) -> tuple[Tensor, ...]:
        return network(self, *inputs)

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
