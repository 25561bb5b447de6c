"""Blur kernels: by name, and the checks that a measured one must pass."""

import math
import warnings
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from deepinv.physics.functional import gaussian_blur
from torch import Tensor

from .microscope import airy_kernel

NAMES = "gaussian:STD, disk:RADIUS, airy:RADIUS or motion:LENGTH,ANGLE"
_LARGEST = 250  # the most pixels that a named kernel's parameter may span
_FINE = 8  # samples a pixel, for shapes with an edge


def cubic(t: Tensor) -> Tensor:
    """Keys' cubic with a = -1/2, which Pillow and MATLAB call bicubic."""
    t = t.abs()
    inner = (1.5 * t - 2.5) * t.square() + 1
    outer = -0.5 * (t - 1) * (t - 2).square()
    return torch.where(t < 1, inner, outer) * (t < 2)


def bicubic_kernel(factor: int) -> Tensor:
    """The kernel with which :class:`Downsampling` equals Pillow's and MATLAB's bicubic, away from the border.

    Those put a sample at the centre of its block of pixels and deepinv at the block's first pixel, so this kernel is
    off centre by ``(factor - 1) / 2``.

    >>> bicubic_kernel(2).shape
    torch.Size([1, 1, 9, 9])
    """
    offset = (factor - 1) / 2
    radius = math.ceil(2 * factor + offset) - 1
    taps = cubic((torch.arange(-radius, radius + 1) + offset) / factor)
    return normalised(taps[:, None] * taps)


def named_kernel(name: str) -> Tensor:
    """A kernel of shape (1, 1, h, w) from its description, with lengths in pixels.

    :param name: ``gaussian:STD``, ``disk:RADIUS``, ``airy:RADIUS`` (of the first dark ring) or
        ``motion:LENGTH,ANGLE``. The angle is in degrees, anticlockwise from the horizontal, and 0 if left out.

    >>> named_kernel("disk:4").shape
    torch.Size([1, 1, 9, 9])
    """
    kind, _, arguments = name.partition(":")
    try:
        size, *rest = (float(number) for number in arguments.split(","))
    except ValueError:
        size, rest = math.nan, []
    if 0 < size <= _LARGEST and all(map(math.isfinite, rest)):
        match kind.strip().lower(), rest:
            case "gaussian", []:
                side = 2 * math.ceil(4 * size) + 1
                return normalised(gaussian_blur(psf_size=(side, side), sigma=(size, size))[0, 0])
            case "disk", []:
                return _disk(size)
            case "airy", []:
                return airy_kernel(size)
            case "motion", [] | [_]:
                return _motion(size, *rest)
    raise ValueError(f"Unknown kernel {name!r}: expected {NAMES}, with a size above 0 and up to {_LARGEST}.")


def as_kernel(kernel: str | Tensor | np.ndarray, volume: bool = False) -> Tensor:
    """A named or measured kernel, checked and scaled to sum to 1, of shape (B, C, h, w).

    :param kernel: a name for :func:`named_kernel`, or an array of shape (h, w), (C, h, w) or (B, C, h, w).
    :param volume: it is for volumes, so an array of more than two axes is (d, h, w), (C, d, h, w) or (B, C, d, h, w),
        and the result has five.
    """
    if isinstance(kernel, str):
        return named_kernel(kernel)
    values = kernel if isinstance(kernel, Tensor) else torch.from_numpy(np.array(kernel, dtype="float32"))
    if not 2 <= values.ndim <= 4 + volume or not values.numel():
        raise ValueError(f"A kernel must have rows and columns, but this one has the shape {tuple(values.shape)}.")
    values = values.to(torch.promote_types(values.dtype, torch.float32))
    values = values[(None,) * (4 + (volume and values.ndim > 2) - values.ndim)]
    check_kernel(values)
    values = normalised(values)
    if _is_wrapped(values if values.ndim == 4 else values.sum(2)):
        warnings.warn(
            "The kernel's mass lies in its four corners. Its centre belongs at (h // 2, w // 2): apply fftshift to it.",
            stacklevel=2,
        )
    return values


def check_kernel(kernel: Tensor) -> None:
    """Refuse a kernel that no blur can have."""
    if not kernel.isfinite().all():
        raise ValueError("The kernel contains NaN or infinite values.")
    if (total(kernel).abs() <= 1e-4 * total(kernel.abs())).any():
        raise ValueError("The kernel sums to zero, so the picture's brightness cannot be recovered.")


def check_fits(kernel: Tensor, shape: Sequence[int]) -> None:
    """Refuse a kernel that is longer on any axis than an image of this shape."""
    size = kernel.shape[2:] if kernel.ndim == 5 else kernel.shape[-2:]
    room = shape[-len(size) :]
    if any(k > n for k, n in zip(size, room, strict=True)):
        ours, theirs = ("x".join(map(str, sides)) for sides in (size, room))
        raise ValueError(f"The kernel ({ours}) is larger than the image ({theirs}).")


def cut_to_fit(kernel: Tensor, shape: Sequence[int]) -> Tensor:
    """A volume's kernel without the taps that are too far out to join two voxels of this shape."""
    for axis, side in zip((2, 3, 4), shape[-3:], strict=True):
        if kernel.shape[axis] > (room := 2 * side - 1):
            kernel = kernel.narrow(axis, kernel.shape[axis] // 2 - room // 2, room)
    check_kernel(kernel)
    return normalised(kernel)


def total(x: Tensor) -> Tensor:
    """The sum over each picture, or over each volume if ``x`` has five axes."""
    return x.sum((2, 3, 4) if x.ndim == 5 else (-2, -1), keepdim=True)


def normalised(kernel: Tensor) -> Tensor:
    """Scaled to sum to 1, with at least four axes."""
    return (kernel / total(kernel))[(None,) * (4 - kernel.ndim)]


def _is_wrapped(kernel: Tensor) -> bool:
    mass = kernel.abs().mean((0, 1))
    h, w = mass.shape
    middle = (slice(h // 4, h - h // 4), slice(w // 4, w - w // 4))
    return bool(torch.fft.fftshift(mass)[middle].sum() > 0.8 * mass.sum() > 4 * mass[middle].sum())


def _disk(radius: float) -> Tensor:
    side = 2 * math.ceil(radius - 0.5) + 1
    axis = (torch.arange(side * _FINE) + 0.5) / _FINE - side / 2
    inside = axis[:, None].hypot(axis) <= max(radius, 1 / _FINE)
    return normalised(F.avg_pool2d(inside[None].float(), _FINE))


def _motion(length: float, angle: float = 0.0) -> Tensor:
    """The share of a straight exposure that each pixel receives, each instant split between its four neighbours."""
    count = math.ceil(length * _FINE)
    time = ((torch.arange(count) + 0.5) / count - 0.5) * length
    weights = []
    for slope in (-math.sin(math.radians(angle)), math.cos(math.radians(angle))):
        radius = math.ceil(abs(slope) * length / 2 - 1e-6)
        weights.append((1 - (torch.arange(-radius, radius + 1)[:, None] - slope * time).abs()).clamp_min(0))
    return normalised(weights[0] @ weights[1].T)
