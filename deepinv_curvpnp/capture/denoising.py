"""Denoising one picture, at the level that it shows or at one that the user asks for."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..models import CUNet, Networks
from ..noise.blocks import off_grid, on_grid
from ..noise.denoising import denoise_photons
from ..noise.model import Camera
from ..tiling import overview, sample_patches
from .problem import Problem, Result

_LEEWAY = 1.25  # the factor on its own estimate within which the photo network follows the level that it is given


def by_denoiser(networks: Networks, strength: float, chosen: bool, problem: Problem) -> Result:
    """One call of the denoiser that the picture's noise calls for.

    :param chosen: the caller chose the weights in the ``photo`` role, so they serve for white photon noise too.
    """
    y, photons = problem.y, problem.photons(networks)
    if photons is None:
        within = problem.within_range()
        x, level = _denoise_even(networks, strength, within, problem.sigma)
        return Result(x if within is y else x.add_(y).sub_(within), level, 1)
    network = networks.denoiser("photo" if chosen or photons.correlated else "gaussian", y.device)
    x = denoise_photons(network, y, photons, strength, blind=problem.camera is None or not problem.camera.gain)
    return Result(x, strength * photons.level(y).item(), 1, camera=Camera.of(photons))


def measure_noise(networks: Networks, problem: Problem) -> Result:
    """The picture as it is, with what its noise was found to be."""
    y, photons = problem.y, problem.photons(networks)
    level = (
        photons.level(y)
        if photons
        else networks.get("photo", y.device).estimate_noise(sample_patches(on_grid(overview(problem.within_range()))))
    )
    return Result(y, level.item(), 0, camera=photons and Camera.of(photons))


def _denoise_even(networks: Networks, strength: float, y: Tensor, sigma: Tensor | None) -> tuple[Tensor, float]:
    """At a level for each pixel, whose mean is returned too."""
    network, aligned = networks.denoiser("photo", y.device), on_grid(y)
    if sigma is not None and sigma.shape[-2:] == y.shape[-2:]:
        sigma = F.pad(sigma, (aligned.shape[3] - y.shape[3], 0, aligned.shape[2] - y.shape[2], 0), "replicate")

    def rule(found: Tensor) -> Tensor:
        return strength * (found if sigma is None else sigma)

    x, found = network.denoise_adaptively(aligned, rule, local=True)
    level = rule(found)
    blind = isinstance(network, CUNet) and network.metadata.get("training", {}).get("task") == "photo"
    if blind and (sigma is not None or strength != 1):
        # That recipe trains blind, so the network removes the noise that it sees, whatever level it is given. Less is
        # a blend with the input, and more is a second pass by a network that follows the level.
        x = torch.lerp(aligned, x, (_LEEWAY * level / found).clamp_max(1))
        more = (level.square() - (_LEEWAY * found).square()).relu_().sqrt_()
        if more.any():
            x = torch.where(more > 0, networks.denoiser("gaussian", y.device)(x, more), x)
    return off_grid(x, y), level.mean().item()
