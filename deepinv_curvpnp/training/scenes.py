"""Scenes that a folder of photographs lacks, made from its crops."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..capture.units import luma
from .draws import is_grey, log_uniform, smooth, uniform

_STAR_DENSITY, _STAR_PEAKS = (3e-4, 1e-2), (0.3, 100.0)  # stars a pixel, and their light as a multiple of white
_NEBULA = (0.02, 0.5)  # what is left of the crop's brightness behind them
_LAMP_DENSITY, _LAMP_PEAKS = (3e-4, 3e-3), (5.0, 200.0)
_LAMP_STD = (0.7, 2.0)  # in pixels; narrower ones would ring
_EXPOSURE = (0.8, 1.8)  # above 1, whole areas burn out too
_TINT = 0.5  # the most by which a channel of a point is dimmer than white
_PHASE_KNOTS = 3  # a side: a scanner's phase varies slowly across the picture


def with_stars(x: Tensor) -> Tensor:
    """Points of light, many far above 1, on a faint copy of each crop."""
    return log_uniform(x, *_NEBULA) * x + _points(x, _STAR_DENSITY, _STAR_PEAKS)


def with_lamps(x: Tensor) -> Tensor:
    """Each crop at another exposure, with small lights that no sensor would hold."""
    lamps = smooth(_points(x, _LAMP_DENSITY, _LAMP_PEAKS), uniform(x, *_LAMP_STD)).relu()
    return uniform(x, *_EXPOSURE) * x + lamps


def with_phase(x: Tensor) -> Tensor:
    """Each crop's brightness under a smooth phase, as real and imaginary channels."""
    knots = math.pi * torch.rand(len(x), 1, _PHASE_KNOTS, _PHASE_KNOTS, device=x.device)
    phase = F.interpolate(knots, x.shape[-2:], mode="bicubic") + uniform(x, 0, 2 * math.pi)
    return grey(x) * torch.cat([phase.cos(), phase.sin()], 1)


def grey(x: Tensor) -> Tensor:
    """One channel of brightness."""
    return luma(x)[:, :1]


def _points(x: Tensor, densities: tuple[float, float], peaks: tuple[float, float]) -> Tensor:
    lit = torch.rand_like(x[:, :1]) < log_uniform(x, *densities)
    light = torch.empty_like(x[:, :1]).uniform_(*map(math.log, peaks)).exp()
    return lit * light * (1 - _TINT * torch.rand_like(x) * ~is_grey(x))
