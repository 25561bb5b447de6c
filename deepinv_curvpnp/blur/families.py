"""Kernels of few parameters: lens softness, defocus and straight motion."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from ..physics import named_kernel
from ..physics.filters import gaussian_filter
from .canvas import Canvas
from .pyramid import edge_evidence
from .taps import framed

FAMILIES = ("gaussian", "disk", "motion")
_ROUNDS = 6
_STEPS = (-0.25, -0.14, -0.07, -0.03, 0.0, 0.03, 0.07, 0.14, 0.25)  # in the logarithm of the size
_WIDTHS = {"gaussian": 1.0, "disk": 0.5, "motion": 12**-0.5}  # the standard deviation of each, at size 1
_EDGE_COST, _EDGES = 2e-3, 1.0


def kernel_of(name: str, like: Tensor) -> Tensor:
    """A named kernel, without the tails that hold no light."""
    return framed(named_kernel(name)[0, 0], 0, 501, lost=2e-4).to(like)


def fit_family(family: str, canvas: Canvas, free: Tensor, softness: float) -> str:
    """The name of the member that fits best, starting from the moments of a free-form kernel.

    :param softness: the standard deviation of the blur that a sharp photograph's own edges have.
    """
    major, minor, angle = moments(free)
    size = max(0.4, major if family == "motion" else math.sqrt((major**2 + minor**2) / 2)) / _WIDTHS[family]
    reach = min(canvas.size) // 3
    for _ in range(_ROUNDS):
        size = min(size, reach / 8 if family == "gaussian" else reach / 2)
        kernel = _softened(family, size, angle, softness, free)
        evidence = edge_evidence(canvas, kernel, framed(kernel, 1 + len(kernel) // 6, reach).shape, _EDGE_COST, _EDGES)
        best = max(
            _around(family, size, angle), key=lambda near: evidence.explained(_softened(family, near[0], near[1], softness, free))
        )
        if best == (size, angle):
            break
        size, angle = best
    return _name(family, size, angle)


def moments(kernel: Tensor) -> tuple[float, float, float]:
    """The standard deviations along a kernel's long and short axes, and the first one's angle in degrees."""
    taps = kernel.cpu().flatten()
    points = torch.cartesian_prod(*(torch.arange(float(side)) for side in kernel.shape))
    points = points - taps @ points
    variances, axes = torch.linalg.eigh((points.T * taps) @ points)
    minor, major = variances.clamp_min(0).sqrt().tolist()
    return major, minor, math.degrees(math.atan2(-axes[0, 1], axes[1, 1])) % 180


def _around(family: str, size: float, angle: float) -> Iterator[tuple[float, float]]:
    yield from ((max(0.2, size * math.exp(step)), angle) for step in _STEPS)
    if family == "motion":
        yield from ((size, angle + 30 * step) for step in _STEPS if step)


def _name(family: str, size: float, angle: float) -> str:
    return f"{family}:{size:.3g}" + f",{angle % 180:.1f}" * (family == "motion")


def _softened(family: str, size: float, angle: float, softness: float, like: Tensor) -> Tensor:
    kernel = torch.nn.functional.pad(named_kernel(_name(family, size, angle)), [2] * 4)
    return framed(gaussian_filter(kernel, softness, 2)[0, 0], 0, 501, lost=2e-3).to(like)
