"""Checks on what users hand in. Those that read values run once, where a reconstructor is entered."""

import math
from collections.abc import Collection

import torch
from torch import Tensor

#: Noise takes values outside [0, 1], but not this far.
_LARGEST = 8.0


def check_shape(x: Tensor, name: str = "The image", integers: bool = False, volumes: bool = False) -> None:
    """Refuse anything but a batch of images or, if allowed, ``volumes``; in floating point unless ``integers``."""
    if not isinstance(x, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, not {type(x).__name__}.")
    if x.ndim not in (4, 4 + volumes) or not x.numel():
        shapes = "(B, C, H, W)" + " or (B, C, D, H, W)" * volumes
        raise ValueError(f"{name} must have the shape {shapes} and not be empty, but has {tuple(x.shape)}.")
    if not (x.is_floating_point() or (integers and not x.is_complex() and x.dtype != torch.bool)):
        raise TypeError(f"{name} must hold floats in [0, 1], not {x.dtype}: divide it by its largest possible value.")


def check_finite(x: Tensor, name: str = "The image") -> tuple[float, float]:
    """Refuse NaN and infinities, and return the least and the greatest value."""
    low, high = (float(value) for value in torch.aminmax(x.detach()))
    if not (math.isfinite(low) and math.isfinite(high)):
        raise ValueError(f"{name} contains NaN or infinite values.")
    return low, high


def check_image(x: Tensor, name: str = "The image", volumes: bool = False) -> None:
    """Refuse a wrong shape, non-finite values, and values that are plainly not on the scale [0, 1]."""
    check_shape(x, name, volumes=volumes)
    if x.shape[-1] in (3, 4) and x.shape[1] > 16:
        raise ValueError(f"{name} has the shape {tuple(x.shape)}, which looks like (B, H, W, C): use (B, C, H, W).")
    low, high = check_finite(x, name)
    if max(-low, high) > _LARGEST:
        raise ValueError(
            f"{name} has values from {low:.4g} to {high:.4g}, but the range must be about [0, 1]. "
            "Divide values on 0..255 by 255, or give `denoise`, `deblur` or `upscale` the value_range."
        )


def check_level(sigma: float | Tensor) -> None:
    """Refuse a noise level that is negative, not finite, or plainly not on the scale [0, 1]."""
    low, high = check_finite(torch.as_tensor(sigma), "sigma")
    if low < 0 or high > 1:
        raise ValueError(
            f"sigma must lie between 0 and the image's whole range, but is {low if low < 0 else high:.4g} of it."
        )


def check_keywords(given: Collection[str], accepted: Collection[str] = ("update_parameters",)) -> None:
    """Refuse the keywords that ``**kwargs`` would swallow. By default only deepinv's Trainer and losses get theirs."""
    if unknown := [name for name in given if name not in accepted]:
        raise TypeError(f"Unexpected keyword argument {', '.join(map(repr, unknown))}.")


def check_positive(**values: float | None) -> None:
    """Refuse a named setting that is given and is not a finite number above 0."""
    for name, value in values.items():
        if value is not None and not 0 < value < math.inf:
            raise ValueError(f"{name} must be above 0, not {value}.")
