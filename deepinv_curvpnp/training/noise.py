"""Noise models that draw a new level for every image, and remember it as ``sigma`` for the losses."""

import math
from typing import Any

import deepinv as dinv
import torch
import torch.nn.functional as F
from torch import Tensor

from .draws import is_grey, log_uniform, rms, rounded, smooth, sometimes, uniform, white_like

_TO_YCC = ((0.299, 0.587, 0.114), (-0.1687, -0.3313, 0.5), (0.5, -0.4187, -0.0813))
_TO_RGB = ((1.0, 0.0, 1.402), (1.0, -0.3441, -0.7141), (1.0, 1.772, 0.0))


class DrawnNoise(dinv.physics.NoiseModel):
    """Draws from torch's global generator."""

    sigma: Tensor

    def forward(self, x: Tensor, **kwargs: Any) -> Tensor:
        """Add noise to a batch."""
        y, self.sigma = self._draw(x)
        return y

    def _draw(self, x: Tensor) -> tuple[Tensor, Tensor]:
        raise NotImplementedError


class UniformWhiteNoise(DrawnNoise):
    """The paper's noise: white and Gaussian, at a level from 0 to 50/255."""

    def _draw(self, x: Tensor) -> tuple[Tensor, Tensor]:
        level = uniform(x, 0, 50 / 255)
        return x + level * white_like(x), level


class MixedWhiteNoise(DrawnNoise):
    """White Gaussian noise up to 130/255, mostly below 55/255, and sometimes uneven or rounded.

    It is never clipped. A network that has seen clipped noise takes a sigma above the noise that it sees for clipping,
    and brightens the image; plug-and-play solvers overstate sigma all the time.
    """

    def _draw(self, x: Tensor) -> tuple[Tensor, Tensor]:
        level = sometimes(0.05, uniform(x, 55, 130), 55 * uniform(x) ** 1.15) / 255
        field = F.interpolate(0.2 + 1.3 * torch.rand(len(x), 1, 3, 3, device=x.device), x.shape[-2:], mode="bilinear")
        level = level * sometimes(0.06, field, torch.ones_like(field))
        y = x + level * white_like(x)
        return sometimes(0.15, rounded(y), y), level


class CameraNoise(MixedWhiteNoise):
    """Correlated, signal-dependent noise, then clipping, 8 bits and often JPEG. Three images in ten get white noise."""

    def _draw(self, x: Tensor) -> tuple[Tensor, Tensor]:
        colour, grey = x.expand(-1, 3, -1, -1), is_grey(x)

        def grain(channels: int, finest: float, coarsest: float) -> Tensor:
            field = smooth(torch.randn_like(colour[:, :channels]), log_uniform(x, finest, coarsest))
            return field / rms(field)

        chroma = (grain(2, 0.35, 2.5) + uniform(x).square() / 2 * grain(2, 2, 6)) * log_uniform(x, 0.25, 1.3)
        noise = _mix(_TO_RGB, torch.cat([grain(1, 0.2, 1.0), chroma * ~grey], 1))
        brightness = colour.lerp(colour.mean(1, keepdim=True), uniform(x)).clamp_min(0)
        gain = ((brightness + 0.08) / 0.45) ** uniform(x, -0.7, 0.45)
        y = (colour + log_uniform(x, 1.2, 28) / 255 * gain * noise / rms(noise)).clamp(0, 1)
        y = sometimes(0.3, super()._draw(colour)[0], y).clamp(0, 1)
        y = sometimes(0.04, colour, rounded(sometimes(0.35, _jpeg(y), y).clamp(0, 1)))
        y = torch.where(grey, y[:, :1], y)[:, : x.shape[1]]
        return y, rms(y - x)


def true_level(physics: dinv.physics.Physics, x: Tensor, y: Tensor) -> Tensor:
    """The level of the noise in ``y``, broadcastable to (B, 1, H, W): the model's own, or else the rms error."""
    model = physics.noise_model if isinstance(physics, dinv.physics.Denoising) else None
    if not isinstance(model, DrawnNoise | dinv.physics.GaussianNoise):
        return rms(y - x)
    sigma = model.sigma.to(y)
    return sigma if sigma.ndim == 4 else sigma.reshape(-1, 1, 1, 1)


def _mix(matrix: tuple[tuple[float, ...], ...], x: Tensor) -> Tensor:
    return torch.einsum("oc,bchw->bohw", x.new_tensor(matrix), x)


def _jpeg(y: Tensor) -> Tensor:
    """JPEG's losses at a random quality: halved chroma half of the time, and quantised 8x8 cosine transforms."""
    height, width = y.shape[-2:]
    ycc = _mix(_TO_YCC, F.pad(y, (0, -width % 8, 0, -height % 8), mode="replicate"))
    halved = F.interpolate(F.avg_pool2d(ycc, 2), scale_factor=2, mode="bilinear")
    ycc = torch.cat([ycc[:, :1], sometimes(0.5, halved, ycc)[:, 1:]], 1)

    n = torch.arange(8.0, device=y.device)
    basis = F.normalize((math.pi / 8 * n[:, None] * (n + 0.5)).cos(), dim=1)
    frequency = n[:, None].square() + n.square()
    luma, chroma = (10 + 1.9 * frequency).clamp_max(110), (17 + 4 * frequency).clamp_max(99)
    tables = torch.stack([luma, chroma, chroma])[:, None, None] * log_uniform(y, 0.05, 1.0)[..., None, None]
    steps = tables.clamp_min(1) / 255
    coefficients = basis @ ycc.unfold(2, 8, 8).unfold(3, 8, 8) @ basis.T
    blocks = basis.T @ (steps * (coefficients / steps).round()) @ basis
    return _mix(_TO_RGB, blocks.transpose(3, 4).reshape(ycc.shape))[..., :height, :width]
