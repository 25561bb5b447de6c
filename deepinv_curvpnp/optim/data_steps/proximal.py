"""The data step of any linear physics."""

import deepinv as dinv
from deepinv.physics.functional import conv2d, gaussian_blur
from torch import Tensor

from .base import DataStep


class ProximalStep(DataStep):
    """It goes through the physics' own ``prox_l2``."""

    def __init__(self, y: Tensor, sigma: Tensor, physics: dinv.physics.LinearPhysics) -> None:
        super().__init__(y, sigma)
        self.physics = physics

    def start(self) -> Tensor:
        x = self.physics.A_adjoint(self.y)
        if not isinstance(self.physics, dinv.physics.Inpainting):
            return x
        # Holes take the mean of the pixels seen nearby or, far from any, of all of them.
        seen, window = self.physics.mask.expand_as(x).to(x), gaussian_blur(sigma=(1.25, 1.25)).to(x)
        sums, counts = (conv2d(t, window, "constant") + 1e-3 * t.mean((2, 3), keepdim=True) for t in (x, seen))
        return sums / counts.clamp_min(1e-12)

    def __call__(self, v: Tensor, alpha: Tensor, k: int) -> Tensor:
        return self.physics.prox_l2(v, self.y, 1 / alpha)
