"""Degradations: each takes a clean batch, and returns the target, the measurement and the physics to solve with."""

import math
from collections.abc import Callable

import deepinv as dinv
import torch
import torch.nn.functional as F
from deepinv.physics.generator import GaussianBlurGenerator, MotionBlurGenerator
from torch import Tensor

from ..physics import Downsampling, bicubic_kernel, named_kernel
from ..physics.convolution import Convolution
from ..physics.kernels import normalised
from .draws import is_grey, log_uniform, rounded, smooth, sometimes, uniform, white_like

Problem = tuple[Tensor, Tensor, dinv.physics.Physics]
Degradation = Callable[[Tensor], Problem]

#: The least patch for :func:`inverse_problem`: it holds a kernel, and divides by every factor and by 8.
LEAST_PATCH = 48
_SIDE = 41


def denoising(noise_model: dinv.physics.NoiseModel) -> Degradation:
    """Add the noise of any deepinv noise model."""

    def degrade(x: Tensor) -> Problem:
        physics = dinv.physics.Denoising(noise_model.to(x.device), device=x.device)
        return x, physics(x), physics

    return degrade


def inverse_problem(x: Tensor) -> Problem:
    """Periodic blur, x2 to x4 or a mask, one kind a batch, with noise up to 26/255.

    The physics holds what a solver would be told: a level, and sometimes a kernel, that are slightly wrong.
    """
    level = sometimes(0.15, log_uniform(x, 0.1, 2), log_uniform(x, 1.8, 26)) / 255
    told = dinv.physics.GaussianNoise((level.hypot(uniform(x, 0.2, 0.9) / 255) * uniform(x, 0.95, 1.05)).flatten())

    def measure(clean: Tensor) -> Tensor:
        y = clean + level * white_like(clean)
        return sometimes(0.3, rounded(y.clamp(0, 1)), y)

    if torch.rand(()) < 0.08:
        holes = (torch.rand_like(x[:, :1]) < uniform(x, 0.3, 0.9)).expand_as(x).to(x)
        bayer = dinv.physics.Demosaicing((3, *x.shape[-2:]), device=x.device).mask[:, : x.shape[1]]
        mask = torch.where(is_grey(x), holes, sometimes(0.5, bayer, holes))
        return x, mask * measure(x), dinv.physics.Inpainting(x.shape[1:], mask, device=x.device, noise_model=told)

    factor = 1 + int(torch.tensor([0.56, 0.18, 0.12, 0.14]).multinomial(1))
    side = x.shape[-1] - x.shape[-1] % math.lcm(8, factor)
    x, kernel = x[..., :side, :side], _kernels(x, factor)
    inexact = smooth(kernel * (0.2 * torch.randn_like(kernel)).exp(), uniform(x, 0, 0.5))
    y = measure(Convolution(normalised(sometimes(0.1, inexact, kernel)), (side, side), factor).forward(x))
    return x, y, Downsampling(x.shape[1:], kernel, factor, device=x.device, noise_model=told)


def _kernels(x: Tensor, factor: int) -> Tensor:
    """One kernel an image, of shape (B, 1, 41, 41)."""
    rng = torch.Generator(x.device)
    options = {"psf_size": (_SIDE, _SIDE), "rng": rng, "device": x.device}

    def draw(generator: dinv.physics.generator.PhysicsGenerator) -> Tensor:
        return generator.step(len(x), seed=int(torch.randint(2**62, ())))["filter"]

    def centred(kernel: Tensor) -> Tensor:
        return F.pad(kernel, [(_SIDE - kernel.shape[-1]) // 2] * 4).to(x)

    narrowest, widest = (0.4, 4.0) if factor == 1 else (0.45 + 0.05 * factor, 1.6 + 0.35 * factor)
    round_, oval = (
        draw(GaussianBlurGenerator(sigma_min=narrowest, sigma_max=widest, isotropic=isotropic, **options))
        for isotropic in (True, False)
    )
    gaussian = sometimes(0.6, round_, oval)
    reach = float(torch.empty(()).uniform_(0.05, 0.45 if factor == 1 else 0.25))
    motion = smooth(draw(MotionBlurGenerator(sigma=reach, **options)), uniform(x, 0.3, 0.8)).clamp_min(0)
    if factor > 1:
        box = centred(F.pad(torch.ones(1, 1, factor, factor), (0, factor - 1, 0, factor - 1)))
        others = sometimes(0.14, motion, gaussian)
        return normalised(sometimes(0.35, centred(bicubic_kernel(factor)), sometimes(0.11, box, others)))
    radius = float(torch.empty(()).uniform_(1.5, 7))
    disk, box = centred(named_kernel(f"disk:{radius}")), centred(torch.ones(1, 1, *[2 * int(radius) + 1] * 2))
    return normalised(sometimes(0.65, motion, sometimes(0.26, disk, sometimes(0.23, box, gaussian))))
