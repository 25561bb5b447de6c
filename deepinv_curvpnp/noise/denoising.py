"""Denoising one picture under photon noise."""

import torch.nn.functional as F
from torch import Tensor

from ..models import CUNet
from ..models.fast import FastDenoiser
from ..physics.filters import gaussian_filter
from .level import STRONGEST_SIGMA
from .photons import ANSCOMBE, READABLE_COUNTS, Photons, light_ratio, stabilised, unbiased_square

_BINNED = (0.8, 2.0)  # photons a pixel: below these the result of 2x2 bins is better, and above them that of pixels
_STRONGEST_WHITE = 0.2  # the ``gaussian`` weights learned stronger noise than the others
_SMALLEST = 16  # pixels a side that are still binned


def denoise_photons(
    network: CUNet | FastDenoiser, y: Tensor, photons: Photons, strength: float = 1.0, blind: bool = False
) -> Tensor:
    """Denoise the square root of the counts, then give each neighbourhood its light back.

    :param blind: where there are enough photons, go by the network's estimate of the level and not by the gain.
    """
    counts = photons.counts(y)
    clean = _denoised(network, counts, strength, blind, STRONGEST_SIGMA if photons.correlated else _STRONGEST_WHITE)
    return photons.above_black(photons.brightness(clean.mul_(light_ratio(counts, clean))))


def _denoised(network: CUNet | FastDenoiser, counts: Tensor, strength: float, blind: bool, strongest: float) -> Tensor:
    root, scale = stabilised(counts, strongest)
    nearby, within = gaussian_filter(counts, 3.0, 6).mean(1, keepdim=True).sub_(ANSCOMBE), root.minimum(scale.ceiling)
    trusted = blind * _ramp(nearby, READABLE_COUNTS)
    clean = network.denoise_adaptively(within, lambda found: strength * scale.sigma.lerp(found, trusted), local=True)[0]
    clean = unbiased_square(scale.leave(clean.add_(root).sub_(within)))
    if nearby.min() >= _BINNED[1] or min(counts.shape[-2:]) < _SMALLEST:
        return clean
    height, width = counts.shape[-2:]
    bins = 4 * (F.avg_pool2d(counts, 2, ceil_mode=True) - ANSCOMBE) + ANSCOMBE
    coarse = (_denoised(network, bins, strength, blind, strongest) - ANSCOMBE).relu_().sqrt_()
    coarse = F.interpolate(coarse, scale_factor=2, mode="bicubic")[..., :height, :width].square() / 4
    return (coarse + ANSCOMBE).lerp_(clean, _ramp(coarse.mean(1, keepdim=True), _BINNED))


def _ramp(x: Tensor, ends: tuple[float, float]) -> Tensor:
    return ((x - ends[0]) / (ends[1] - ends[0])).clamp_(0, 1)
