"""A Gaussian model of scenes, against which any linear measurement shows its noise."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..physics.cg import conjugate_gradient
from ..physics.convolution import filtered
from ..physics.linear import LinearOperator, each_image

_KNEE = 1.0  # the spectrum is flat up to this eigenvalue of the Laplacian; a lower one converges more slowly
_CHROMA = 0.05  # the variance of differences in colour, as a share of that of brightness
_STEPS = 20  # of conjugate gradients
_SMOOTHING = 4.0  # a scene's variance over that of its differences, roughly
_LEAST_SMOOTHING = 0.02  # so that those steps reach across gaps


class SceneModel:
    r"""A constant in each channel, plus a field of covariance :math:`C = (\text{knee} - \Delta)^{-2}`."""

    def __init__(self, operator: LinearOperator) -> None:
        self.operator, y = operator, operator.y.detach() * operator.seen
        height, width = operator.shape[-2:]
        rows, columns = ((torch.pi * torch.arange(n).to(y) / n).sin().square() for n in (height, width))
        self._spectrum = (1 + 4 * (rows[:, None] + columns[: width // 2 + 1]) / _KNEE) ** -2
        lit = operator.forward(y.new_ones(operator.shape))
        # An operator that is nearly blind to a constant leaves it at 0.
        energy = lit.square().sum(1, keepdim=True) + operator.gain[:, None].square()
        self.mean = (lit * y).sum(1, keepdim=True) / energy
        #: What the constant does not explain of the measurement.
        self.residual = y - self.mean * lit

    def covariance(self, d: Tensor) -> Tensor:
        """``A C A^T d``, for the covariance of a clean measurement."""
        x = _with_chroma(self.operator.adjoint(d), _CHROMA)
        return self.operator.forward(filtered(x.flatten(1, -3), self._spectrum).view_as(x))


@torch.no_grad()
def smooth_estimate(operator: LinearOperator, sigma: Tensor) -> Tensor:
    r"""Minimise :math:`\|A x - y\|^2 + w \|\nabla x\|^2`, with :math:`w` to suit noise of level ``sigma``, (B,)."""
    model = SceneModel(operator)
    variance = model.residual.square().sum(1) / operator.seen.sum(1)
    share = (sigma.square() / variance.clamp_min(torch.finfo(sigma.dtype).tiny)).clamp_max(1)
    gradient = operator.adjoint(model.residual)
    weight = each_image(operator.gain.square() * (_LEAST_SMOOTHING + _SMOOTHING * share), gradient)

    def normal(x: Tensor) -> Tensor:
        return operator.adjoint(operator.forward(x)) + weight * _laplacian(_with_chroma(x, _CHROMA**-0.5))

    return conjugate_gradient(normal, None, gradient, _STEPS, 0, gradient.ndim - 1) + each_image(model.mean, gradient)


def _with_chroma(x: Tensor, factor: float) -> Tensor:
    return x.mean(1, keepdim=True).lerp(x, factor) if x.shape[1] == 3 else x


def _laplacian(x: Tensor) -> Tensor:
    """Within each picture or slice, with nothing across its borders."""
    down, across = F.pad(x.diff(dim=-2), (0, 0, 1, 1)), F.pad(x.diff(dim=-1), (1, 1))
    return -down.diff(dim=-2) - across.diff(dim=-1)
