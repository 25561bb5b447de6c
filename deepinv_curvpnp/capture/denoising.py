"""Denoising one picture, at the level that it shows or at one that the user asks for."""

from dataclasses import replace

import torch
from torch import Tensor

from .options import Options, Report

_LEEWAY = 1.25  # the factor on its own estimate within which the photo network follows the level that it is given


def denoise_picture(options: Options, y: Tensor, sigma: Tensor | None, kernel: None) -> tuple[Tensor, Report]:
    """Denoise at a level for each pixel."""
    network = options.network("photo", y.device)
    found = network.estimate_noise_map(y)
    level = options.strength * (found if sigma is None else sigma)
    x = network(y, level)
    if network.metadata.get("training", {}).get("task") == "photo" and (sigma is not None or options.strength != 1):
        # That recipe trains blind, so the network removes the noise that it sees, whatever it is told. Less is a
        # blend with the input, and more is a second pass by a network that does as it is told.
        x = torch.lerp(y, x, (_LEEWAY * level / found).clamp_max(1))
        more = (level.square() - (_LEEWAY * found).square()).relu_().sqrt_()
        if more.any():
            x = torch.where(more > 0, replace(options, weights=None).network("gaussian", y.device)(x, more), x)
    return x, Report(level.mean().item(), 1)
