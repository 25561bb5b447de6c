"""What the photograph functions take."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import deepinv as dinv
import torch
from torch import Tensor

from ..checks import check_positive
from ..hardware import Precision
from ..models import CUNet, Networks
from ..models.weights import Source
from .report import Report
from .units import Span


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords that :func:`denoise`, :func:`deblur` and :func:`upscale` share."""

    #: Even noise of this level, in the units of ``y``: a number, one value an image, or for ``denoise``
    #: a (B, 1, H, W) map. By default the kind of noise and its level are found.
    sigma: float | Tensor | None = None
    #: Or the noise itself, in the units of ``y``: a Gaussian, Poisson or Poisson-Gaussian model of deepinv's, or a
    #: :class:`~deepinv_curvpnp.noise.PhotonNoise`.
    noise: dinv.physics.NoiseModel | None = None
    #: Or photon noise with this value for one photon. The read noise is estimated.
    gain: float | None = None
    #: The camera's value for no light, with or without ``gain``. Nothing comes back below it.
    offset: float | None = None
    #: A factor on the level, found or given. Above 1 is smoother.
    strength: float = 1.0
    #: Black and white, or ``"auto"`` to take them from the data. Default: (0, 1) for floats, auto for integers.
    value_range: Span | Literal["auto"] | None = None
    #: The value of pixels that hold no data. Like NaN and infinities, they are left out and come back as they were.
    nodata: float | None = None
    #: Treat hot and dead pixels as part of the scene.
    keep_outliers: bool = False
    #: Whether the channels are the colours of one picture, or else separate problems. Default: colours if there are 3.
    colour: bool | None = None
    #: Whether the last channel is opacity, which is kept, or enlarged with the picture.
    alpha: bool = False
    #: A ``CUNet``, or the name or path of its weights; default: ``"photo"`` to denoise, else ``"restoration"``.
    weights: CUNet | Source | None = None
    #: Replaces the other networks too, which read the noise and remove its correlated part.
    networks: Networks | None = None
    #: Use the networks' estimators alone as the denoisers: over ten times less work, for about 1 dB.
    fast: bool = False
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
        check_positive(strength=self.strength, tile=self.tile, gain=self.gain)
        if self.offset is not None and not math.isfinite(self.offset):
            raise ValueError(f"offset must be finite, not {self.offset}.")
        camera = self.offset if self.gain is None else self.gain
        if sum(given is not None for given in (self.sigma, self.noise, camera)) > 1:
            raise ValueError("Give the noise in one way: as sigma, as noise, or as gain and offset.")
