"""The data step of a blur or a downsampling whose padding says what lies beyond the borders."""

from torch import Tensor

from ...physics.convolution import Convolution
from .base import DataStep
from .start import open_start

_STEPS = 40  # of conjugate gradients, where there is no closed form


class ConvolutionStep(DataStep):
    """Equation 16 of the paper, and its counterpart for super-resolution, in residual form."""

    def __init__(self, y: Tensor, sigma: Tensor, operator: Convolution) -> None:
        super().__init__(y, sigma)
        self.operator, self.factor = operator, operator.factor

    def start(self) -> Tensor:
        if self.operator.periodic or self.factor > 1:
            return self.operator.interpolate(self.y)
        opened = Convolution.seeing(self.y, self.operator.kernel)
        return opened.frame(open_start(opened, self.y, self.sigma, None))

    def __call__(self, v: Tensor, alpha: Tensor, k: int) -> Tensor:
        return self.operator.solve(v, self.y, alpha, steps=_STEPS, tol=0)
