"""From a deepinv physics to its data step."""

import deepinv as dinv
import torch
from torch import Tensor

from ...checks import check_finite, check_image
from ...models import Networks
from ...noise.photons import Photons
from ...physics.convolution import Convolution
from .base import DataStep
from .convolution import ConvolutionStep
from .open_boundary import OpenBoundaryStep
from .poisson import PoissonStep
from .pre_denoised import PreDenoisedStep
from .proximal import ProximalStep


def is_picture(physics: dinv.physics.Physics) -> bool:
    """Whether the measurement is an image with no holes, in which the noise can be read."""
    return Convolution.describes(physics) or isinstance(physics, dinv.physics.Denoising)


def checked_measurement(y: Tensor, physics: dinv.physics.Physics) -> Tensor:
    """``y`` in at least float32, or an error that says what is wrong with it or with the physics."""
    if not isinstance(physics, dinv.physics.LinearPhysics):
        raise TypeError(f"The data step needs a deepinv LinearPhysics, not {type(physics).__name__}.")
    masked = isinstance(physics, dinv.physics.Inpainting)
    if is_picture(physics) or masked:
        check_image(y, "y")
    else:
        check_finite(y.abs(), "y")
    if masked and physics.mask.shape[-2:] != y.shape[-2:]:
        raise ValueError(f"y has the shape {tuple(y.shape)}, but the mask has {tuple(physics.mask.shape)}.")
    y = y.to(torch.promote_types(y.dtype, torch.float32))
    if Convolution.describes(physics):
        Convolution.of(physics, y).check()
    return y


def make_data_step(y: Tensor, physics: dinv.physics.LinearPhysics, sigma: Tensor, networks: Networks) -> DataStep:
    """The data step for a checked measurement with noise of level ``sigma``."""
    if not Convolution.describes(physics):
        return ProximalStep(y, sigma, physics)
    operator = Convolution.of(physics, y)
    if operator.padding != "valid":
        return ConvolutionStep(y, sigma, operator)
    return OpenBoundaryStep(y, sigma, operator, networks.get("gaussian", y.device).estimate_noise(y.detach()))


def make_photon_step(y: Tensor, physics: dinv.physics.LinearPhysics, photons: Photons, networks: Networks) -> DataStep:
    """The data step for a checked measurement with photon noise."""
    if not Convolution.describes(physics):
        return PoissonStep(y, photons, physics)
    if (operator := Convolution.of(physics, y)).factor == 1:
        return PoissonStep(y, photons, operator)
    return PreDenoisedStep.of_photons(
        y, photons, networks, lambda clean, sigma: make_data_step(clean, physics, sigma, networks)
    )
