"""The data step of any linear physics."""

import deepinv as dinv
import torch
from torch import Tensor

from ...noise.level import STRONGEST_SIGMA
from ...noise.scene import smooth_estimate
from ...physics.cg import conjugate_gradient
from ...physics.linear import LinearOperator, each_image
from .base import DataStep

_STEPS, _TOLERANCE = 40, 1e-3  # of conjugate gradients
_USUAL_PEAKS = (1 / 16, 3.0)  # an image that peaks outside these has units of its own, as raw MRI does
_WIDEST_RATIO = 30.0  # between the levels of a stack's parts, beyond which conjugate gradients would stall


class LinearStep(DataStep):
    """Conjugate gradients, which take one step for a projection; or the physics' ``prox_l2``, if the user wrote it.

    The loop sees the operator divided by its gain, so the units of ``y`` do not matter.

    :param levels: the noise in each part of the measurement, in its own units, of shape (B, 1 or parts).
    """

    amplification = 1.0

    def __init__(self, operator: LinearOperator, levels: Tensor) -> None:
        self._level = (operator.each_sample(levels).square() * operator.seen).sum(1).div(operator.seen.sum(1)).sqrt()
        if levels.shape[1] > 1:
            most = levels.amax(1, keepdim=True).clamp_min(torch.finfo(levels.dtype).tiny)
            operator = operator.weighted(most / levels.clamp_min(most / _WIDEST_RATIO))
        self.operator, sigma = operator, levels.amax(1)
        self._start = smooth_estimate(operator, sigma)
        peak = each_image(self._start.abs().flatten(1).amax(1), self._start)
        unit = torch.where((peak > 0) & (peak != peak.clamp(*_USUAL_PEAKS)), peak, 1)
        # Noise that is stronger than the networks have learned is shrunk, along with the image.
        self._unit = unit.maximum(each_image(sigma / operator.gain, peak) / STRONGEST_SIGMA)
        super().__init__(self._start, sigma / operator.gain / self._unit.flatten())

    @property
    def familiar(self) -> bool:
        return False

    @property
    def level(self) -> Tensor:
        return self._level

    def start(self) -> Tensor:
        return self._start / self._unit

    def __call__(self, v: Tensor, alpha: Tensor, k: int) -> Tensor:
        operator, z = self.operator, v * self._unit
        alpha = alpha * each_image(operator.gain, v).square()
        if len(operator.sizes) == 1 and _has_own_prox(operator.physics):
            x = operator.physics.prox_l2(operator.as_image(z), operator.measurement, 1 / alpha)
            return operator.as_channels(x) / self._unit

        def normal(d: Tensor) -> Tensor:
            return operator.adjoint(operator.forward(d)) + alpha * d

        gradient = operator.adjoint(operator.y - operator.forward(z))
        return v + conjugate_gradient(normal, None, gradient, _STEPS, _TOLERANCE, axes=v.ndim - 1) / self._unit

    def from_image(self, x: Tensor) -> Tensor:
        return self.operator.as_channels(x) / self._unit

    def to_image(self, v: Tensor) -> Tensor:
        return self.operator.as_image(v * self._unit)


def _has_own_prox(physics: dinv.physics.LinearPhysics) -> bool:
    """deepinv's own take no weights and no stacks, and some are inherited by operators that they do not fit."""
    package = type(physics).prox_l2.__module__.partition(".")[0]
    return package not in ("deepinv", "deepinv_curvpnp")
