"""What the photograph functions take, and what they report."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from ..checks import check_positive
from ..hardware import Precision
from ..models import CUNet, Networks
from ..models.weights import Source
from .units import Span


class Report(NamedTuple):
    """What was found in one image, in the image's own units."""

    sigma: float  #: The noise level that was used; its mean, if it varies.
    iterations: int  #: Denoiser calls, or the dropout method's steps.
    uncertainty: Tensor | None = None  #: The dropout method's standard deviation, of shape (1, C, H, W).


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords that :func:`denoise`, :func:`deblur` and :func:`upscale` share."""

    #: The noise level in the units of ``y``: a number, one value an image, or for ``denoise`` a (B, 1, H, W) map.
    sigma: float | Tensor | None = None
    #: A factor on the level, found or given. Above 1 is smoother.
    strength: float = 1.0
    #: Black and white, or ``"auto"`` to take them from the data. Default: (0, 1) for floats, auto for integers.
    value_range: Span | Literal["auto"] | None = None
    #: Whether the last channel is opacity, which is kept, or enlarged with the picture.
    alpha: bool = False
    #: A ``CUNet``, or the name or path of its weights; default: ``"photo"`` to denoise, else ``"restoration"``.
    weights: CUNet | Source | None = None
    #: Replaces the other networks too, which read the noise and remove its correlated part.
    networks: Networks | None = None
    #: The side of the tiles that a large image is processed in. The memory needed grows with its square.
    tile: int | None = 1024
    #: As for :class:`~deepinv_curvpnp.CUNet`.
    precision: Precision = "auto"
    #: Where to compute, by default on the fastest device. The result is on the device of ``y``.
    device: torch.device | str | None = None
    #: Show progress bars.
    progress: bool = False
    #: Called with each image's :class:`Report`.
    report: Callable[[Report], object] | None = None

    def __post_init__(self) -> None:
        check_positive(strength=self.strength, tile=self.tile)
