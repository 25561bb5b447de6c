"""From what a caller says of the noise, and what the measurement shows, to the loop's data step."""

from collections.abc import Callable
from typing import TypeAlias

import deepinv as dinv
import torch
from torch import Tensor

from ..checks import check_level
from ..models import Networks
from ..noise.any_operator import estimate_levels
from ..noise.level import per_image
from ..noise.model import described_by, find_photons
from ..noise.outliers import find_outliers
from ..noise.photons import Photons
from ..physics.linear import LinearOperator, Measurement, parts_of
from ..tiling import overview
from .data_steps import DataStep, make_data_step
from .data_steps.choice import is_masked, is_picture, make_photon_step
from .data_steps.linear import LinearStep
from .data_steps.mixed import MixedStep

NoiseEstimator = Callable[[Tensor], Tensor]
Noise: TypeAlias = float | Tensor | dinv.physics.NoiseModel


def data_step_for(
    y: Measurement, physics: dinv.physics.LinearPhysics, noise: Noise | None, networks: Networks
) -> DataStep:
    """The step for a checked measurement whose noise is a level, a deepinv noise model or, with ``None``, unknown."""
    first = parts_of(y)[0]
    given = described_by(noise, len(first)) if isinstance(noise, dinv.physics.NoiseModel) else noise
    if given is not None and not isinstance(given, list):
        sigma = per_image(given, first, any_units=True)
        peaks = [] if is_picture(y, physics) else [part.detach().abs().max().item() for part in parts_of(y)]
        check_level(sigma / max([1.0, *peaks]))
        return make_data_step(y, physics, sigma, networks)
    if given is None and not is_picture(y, physics):
        operator = LinearOperator(physics, y)
        levels = estimate_levels(operator)
        return make_data_step(y, physics, levels, networks) if is_masked(y, physics) else LinearStep(operator, levels)
    if not isinstance(y, Tensor):
        raise ValueError("Photon noise needs a measurement that is one tensor, not a stack of them.")
    found = [
        find_photons(image, networks, given[n]) if given else find_photons(image, networks, None, find_outliers(image))
        for n, image in enumerate(y.detach().split(1))
    ]

    def even() -> DataStep:
        if given:
            return make_data_step(y, physics, y.new_tensor([camera.read_noise for camera in given]), networks)
        return make_data_step(
            y, physics, networks.get("photo", y.device).estimate_noise(overview(y.detach())), networks
        )

    if not any(found):
        return even()
    stand_in = Photons.like(y[:1], 1.0, 0.0, 0.0)
    photons = Photons.like(y, *map(torch.cat, zip(*((one or stand_in)[:3] for one in found), strict=True)))
    step = make_photon_step(y, physics, photons, networks)
    return step if all(found) else MixedStep(torch.tensor([bool(one) for one in found], device=y.device), step, even())


def noise_of(fidelity: dinv.optim.DataFidelity) -> dinv.physics.NoiseModel | None:
    """The noise that a data fidelity states, if any; or an error if the loop cannot use it."""
    if isinstance(fidelity, dinv.optim.PoissonLikelihood):
        if not fidelity.normalize and fidelity.gain != 1:
            raise ValueError("BlindHQS needs y on the scale of x: use PoissonLikelihood(gain, denormalize=True).")
        if fidelity.bkg:
            raise ValueError("BlindHQS restores the background with the scene: leave PoissonLikelihood's bkg at 0.")
        return dinv.physics.PoissonNoise(fidelity.gain)
    if not isinstance(fidelity, dinv.optim.L2):
        raise ValueError(
            f"BlindHQS needs data_fidelity=L2() or PoissonLikelihood(gain), not {type(fidelity).__name__}."
        )
    if fidelity.norm != 1:
        raise ValueError("BlindHQS weighs the data itself: leave L2() at sigma=1, and give BlindHQS(sigma=...).")
    return None
