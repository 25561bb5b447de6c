"""Denoising one picture, at the level that it shows or at one that the user asks for."""

import torch
from torch import Tensor

from .options import Options, Report

_LEEWAY = 1.25  # the factor on its own estimate within which the photo network follows the level that it is given


def denoise_picture(options: Options, y: Tensor, sigma: Tensor | None, kernel: None) -> tuple[Tensor, Report]:
    """Denoise at a level for each pixel."""
    network = options.network("photo", y.device)

    def rule(found: Tensor) -> Tensor:
        return options.strength * (found if sigma is None else sigma)

    x, found = network.denoise_adaptively(y, rule, local=True)
    level = rule(found)
    if network.metadata.get("training", {}).get("task") == "photo" and (sigma is not None or options.strength != 1):
        # That recipe trains blind, so the network removes the noise that it sees, whatever it is told. Less is a
        # blend with the input, and more is a second pass by a network that does as it is told.
        x = torch.lerp(y, x, (_LEEWAY * level / found).clamp_max(1))
        more = (level.square() - (_LEEWAY * found).square()).relu_().sqrt_()
        if more.any():
            x = torch.where(more > 0, options.shipped("gaussian", y.device)(x, more), x)
    return x, Report(level.mean().item(), 1)
