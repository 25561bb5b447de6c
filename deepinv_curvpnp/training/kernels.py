"""Random blur kernels, and the errors that an estimate of one has."""

import deepinv as dinv
import torch
import torch.nn.functional as F
from deepinv.physics.generator import GaussianBlurGenerator, MotionBlurGenerator
from torch import Tensor

from ..physics import bicubic_kernel, named_kernel
from ..physics.kernels import normalised
from .draws import smooth, sometimes, uniform

WIDEST = 41  #: The side that holds the longest shake.
_STDS_A_SIDE = 5  # a wider Gaussian would be cut off
_TAP_ERROR, _SOFTENING = 0.3, 0.6  # at most: an estimate's taps are off by this share, and spread by this many pixels
_FAINT = 0.1  # and it loses the taps below up to this share of the strongest


def random_kernels(x: Tensor, factor: int, side: int = WIDEST) -> Tensor:
    """One kernel an image, of shape (B, 1, side, side): shakes, disks, boxes, Gaussians and, to reduce, bicubic."""

    def draw(kind: type[dinv.physics.generator.PhysicsGenerator], **options: float) -> Tensor:
        # deepinv's generators are made of small steps and seeded on the host, which suits a CPU best.
        generator = kind(psf_size=(side, side), rng=torch.Generator(), **options)
        return generator.step(len(x), seed=int(torch.randint(2**62, ())))["filter"].to(x)

    def centred(kernel: Tensor) -> Tensor:
        return F.pad(kernel, [(side - kernel.shape[-1]) // 2] * 4).to(x)

    narrowest, widest = (0.4, 4.0) if factor == 1 else (0.45 + 0.05 * factor, 1.6 + 0.35 * factor)
    round_, oval = (
        draw(GaussianBlurGenerator, sigma_min=narrowest, sigma_max=min(widest, side / _STDS_A_SIDE), isotropic=same)
        for same in (True, False)
    )
    gaussian = sometimes(0.6, round_, oval)
    reach = float(torch.empty(()).uniform_(0.05, 0.45 if factor == 1 else 0.25))
    motion = smooth(draw(MotionBlurGenerator, sigma=reach), uniform(x, 0.3, 0.8)).clamp_min(0)
    if factor > 1:
        box = centred(F.pad(torch.ones(1, 1, factor, factor), (0, factor - 1, 0, factor - 1)))
        others = sometimes(0.14, motion, gaussian)
        return normalised(sometimes(0.35, centred(bicubic_kernel(factor)), sometimes(0.11, box, others)))
    radius = float(torch.empty(()).uniform_(1.5, min(7, side // 2 - 1)))
    disk, box = centred(named_kernel(f"disk:{radius}")), centred(torch.ones(1, 1, *[2 * int(radius) + 1] * 2))
    return normalised(sometimes(0.65, motion, sometimes(0.26, disk, sometimes(0.23, box, gaussian))))


def as_estimated(kernel: Tensor) -> Tensor:
    """The kernels with uneven taps, a little softer, and without their faint parts."""
    uneven = kernel * (uniform(kernel, 0, _TAP_ERROR) * torch.randn_like(kernel)).exp()
    soft = smooth(uneven, uniform(kernel, 0, _SOFTENING))
    return normalised(soft * (soft.abs() > uniform(kernel, 0, _FAINT) * soft.amax((2, 3), keepdim=True)))
