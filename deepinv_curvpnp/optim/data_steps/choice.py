"""From a deepinv physics to its data step."""

import deepinv as dinv
import torch
from torch import Tensor

from ...checks import check_finite, check_image
from ...models import Networks
from ...noise.photons import Photons
from ...physics.convolution import Convolution
from ...physics.linear import LinearOperator, Measurement, parts_of
from ...tiling import overview
from .base import DataStep
from .convolution import ConvolutionStep
from .linear import LinearStep
from .mask import MaskStep
from .open_boundary import OpenBoundaryStep
from .poisson import PoissonStep
from .pre_denoised import PreDenoisedStep


def is_picture(y: Measurement, physics: dinv.physics.Physics) -> bool:
    """Whether the measurement is an image or a volume with no holes, in which the noise can be read."""
    real = isinstance(y, Tensor) and not y.is_complex()
    return real and (Convolution.solves(physics, y) or isinstance(physics, dinv.physics.Denoising))


def is_masked(y: Measurement, physics: dinv.physics.Physics) -> bool:
    """Whether the measurement is an image with holes."""
    kind = dinv.physics.Inpainting
    return isinstance(physics, kind) and type(physics).A is kind.A and y.ndim == 4 and not y.is_complex()


def checked_measurement(y: Measurement, physics: dinv.physics.Physics) -> Measurement:
    """``y`` in at least float32, or an error that says what is wrong with it or with the physics."""
    if not isinstance(physics, dinv.physics.LinearPhysics):
        raise TypeError(
            f"CurvPnP solves linear problems, so it needs a deepinv LinearPhysics, not {type(physics).__name__}."
        )
    if isinstance(y, dinv.utils.TensorList | list | tuple):
        return _measures_something(dinv.utils.TensorList([_finite(part) for part in y]), physics)
    if not isinstance(y, Tensor):
        raise TypeError(f"y must be a torch.Tensor, not {type(y).__name__}.")
    masked = is_masked(y, physics)
    if masked or is_picture(y, physics):
        check_image(y, "y", volumes=True)
    if masked and physics.mask.shape[-2:] != y.shape[-2:]:
        raise ValueError(f"y has the shape {tuple(y.shape)}, but the mask has {tuple(physics.mask.shape)}.")
    y = _finite(y)
    if not is_picture(y, physics):
        return _measures_something(y, physics)
    if Convolution.describes(physics):
        Convolution.of(physics, y).check()
    return y


def _measures_something(y: Measurement, physics: dinv.physics.LinearPhysics) -> Measurement:
    if not LinearOperator(physics, y).seen.any(1).all():
        raise ValueError(f"This {type(physics).__name__} measures nothing: it gives 0 for every image.")
    return y


def _finite(y: Measurement) -> Measurement:
    for part in parts_of(y):
        check_finite(part.abs() if part.is_complex() else part, "y")
    return y.to(torch.promote_types(y.dtype, torch.float32)) if isinstance(y, Tensor) else y


def make_data_step(y: Measurement, physics: dinv.physics.LinearPhysics, sigma: Tensor, networks: Networks) -> DataStep:
    """The data step for a checked measurement with noise of level ``sigma``."""
    if is_masked(y, physics):
        return MaskStep(y, sigma, physics.mask)
    if not is_picture(y, physics):
        linear = LinearOperator(physics, y)
        return LinearStep(linear, sigma.to(linear.y).reshape(-1, 1).expand(len(linear.y), 1))
    if not Convolution.describes(physics):
        return MaskStep(y, sigma)
    operator = Convolution.of(physics, y)
    if operator.padding != "valid":
        return ConvolutionStep(y, sigma, operator)
    return OpenBoundaryStep(y, sigma, operator, networks.get("gaussian", y.device).estimate_noise(overview(y.detach())))


def make_photon_step(y: Tensor, physics: dinv.physics.LinearPhysics, photons: Photons, networks: Networks) -> DataStep:
    """The data step for a checked measurement with photon noise."""
    if not Convolution.solves(physics, y):
        return PoissonStep(y, photons, physics)
    if (operator := Convolution.of(physics, y)).factor == 1:
        return PoissonStep(y, photons, operator)
    return PreDenoisedStep.of_photons(
        y, photons, networks, lambda clean, sigma: make_data_step(clean, physics, sigma, networks)
    )
