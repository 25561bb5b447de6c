"""Denoising one picture, at the level that it shows or at one that the user asks for."""

import torch
from torch import Tensor

from ..models import Networks
from .problem import Problem, Result

_LEEWAY = 1.25  # the factor on its own estimate within which the photo network follows the level that it is given


def by_denoiser(networks: Networks, strength: float, problem: Problem) -> Result:
    """Denoise at a level for each pixel."""
    y, sigma = problem.y, problem.sigma
    network = networks.get("photo", y.device)

    def rule(found: Tensor) -> Tensor:
        return strength * (found if sigma is None else sigma)

    x, found = network.denoise_adaptively(y, rule, local=True)
    level = rule(found)
    if network.metadata.get("training", {}).get("task") == "photo" and (sigma is not None or strength != 1):
        # That recipe trains blind, so the network removes the noise that it sees, whatever level it is given. Less is
        # a blend with the input, and more is a second pass by a network that follows the level.
        x = torch.lerp(y, x, (_LEEWAY * level / found).clamp_max(1))
        more = (level.square() - (_LEEWAY * found).square()).relu_().sqrt_()
        if more.any():
            x = torch.where(more > 0, networks.get("gaussian", y.device)(x, more), x)
    return Result(x, level.mean().item(), 1)
