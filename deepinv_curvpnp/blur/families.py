"""Kernels of few parameters: lens softness, defocus and straight motion."""

import math

import numpy as np
import torch
from torch import Tensor

from ..physics import named_kernel
from .distance import kernel_error
from .spectrum import Spectrum
from .taps import framed

FAMILIES = ("gaussian", "disk", "motion")
#: The least size, the largest as a share of the longest side that a kernel may have, and the ratio between those tried.
_SIZES = {"gaussian": (0.3, 0.08, 1.3), "disk": (0.8, 0.25, 1.1)}
_ADVANTAGE = 1.1  # a family needs less support than free taps, which also fit the scene's own spectrum
_NEARNESS = 0.25  # the weight of its distance from them
_POLISH = (0.06, 0.03, 0.015, 0.008)  # steps in the logarithm of the size, and in radians


def kernel_of(name: str) -> Tensor:
    """A named kernel, without the tails that hold no light."""
    kernel = named_kernel(name)[0, 0]
    return framed(kernel, max(kernel.shape), lost=2e-4)


def fit_family(family: str, spectrum: Spectrum, free: Tensor, most: int) -> tuple[float, str]:
    """The merit and the name of the member that best explains the spectrum, while staying near a free-form kernel.

    The spectrum's zeros fix a disk or a line. A Gaussian has none, and a scene's own spectrum is much like one.

    :param most: the longest side that it may have.
    """

    def misfit(member: tuple[float, float]) -> float:
        kernel = kernel_of(_name(family, *member))
        return _NEARNESS * math.log1p(kernel_error(kernel, free.cpu())[0]) - _ADVANTAGE * spectrum.support(kernel)

    if family == "motion":
        major, minor, angle = moments(free)
        length = max(1.0, math.sqrt(12 * (major**2 - minor**2)))
        members = [(min(length * math.exp(step), most), angle) for step in np.linspace(-0.3, 0.3, 9)]
    else:
        least, share, ratio = _SIZES[family]
        members = [(size, 0.0) for size in np.exp(np.arange(math.log(least), math.log(share * most), math.log(ratio)))]
    cost, (size, angle) = min((misfit(member), member) for member in members)
    for step in _POLISH:
        near = [(size * math.exp(move), angle) for move in (-2 * step, -step, step, 2 * step)]
        near += [(size, angle + math.degrees(move)) for move in (-step, step) if family == "motion"]
        cost, (size, angle) = min((cost, (size, angle)), *((misfit(member), member) for member in near))
    return -cost, _name(family, size, angle)


def moments(kernel: Tensor) -> tuple[float, float, float]:
    """The standard deviations along a kernel's long and short axes, and the first one's angle in degrees."""
    taps = kernel.cpu().flatten()
    points = torch.cartesian_prod(*(torch.arange(float(side)) for side in kernel.shape))
    points = points - taps @ points
    variances, axes = torch.linalg.eigh((points.T * taps) @ points)
    minor, major = variances.clamp_min(0).sqrt().tolist()
    return major, minor, math.degrees(math.atan2(-axes[0, 1], axes[1, 1])) % 180


def _name(family: str, size: float, angle: float) -> str:
    return f"{family}:{size:.3g}" + f",{angle % 180:.1f}" * (family == "motion")
