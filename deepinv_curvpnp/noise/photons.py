"""Photon noise: counting a measurement in photons, and the square root that evens their noise out."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..physics.convolution import crop, extend
from ..physics.filters import gaussian_filter
from ..physics.kernels import total
from ..physics.linear import each_image
from .level import STRONGEST_SIGMA, WEAKEST_SIGMA

ANSCOMBE = 3 / 8  #: ``sqrt(counts + ANSCOMBE)`` has noise of level 1/2, from about 3 photons up.
#: Photons a pixel: below these an estimator takes single ones for detail, and above them it reads the level well.
READABLE_COUNTS = (8.0, 16.0)
_BLACK = 0.1  # where the darkest root lands on [0, 1]
_FAINT = 1 / 6  # of the range of roots: a picture whose median is lower has a faint half, which comes first
_NEIGHBOURHOOD, _CELL = 14.0, 4  # light is kept over a Gaussian of this width, computed on cells of this side


class Photons(NamedTuple):
    """``variance = gain * (brightness - floor)``, each with one value an image. Read noise lowers the floor."""

    gain: Tensor
    floor: Tensor
    black: Tensor  #: The value of no light, which no result may go below.
    correlated: bool = False  #: Whether neighbouring pixels share their noise.

    @classmethod
    def like(cls, y: Tensor, *values: float | Tensor) -> "Photons":
        """From a gain, a floor and a black level, each a number or one value an image."""
        gain, floor, black = (each_image(torch.as_tensor(v).to(y).flatten().expand(len(y)), y) for v in values)
        return cls(gain, floor, black)

    def counts(self, y: Tensor) -> Tensor:
        """``y`` in photons, plus :data:`ANSCOMBE`."""
        return (y - self.floor).div_(self.gain).add_(ANSCOMBE)

    def brightness(self, counts: Tensor) -> Tensor:
        """Undo :meth:`counts`."""
        return (counts - ANSCOMBE).mul_(self.gain).add_(self.floor)

    def level(self, y: Tensor) -> Tensor:
        """The root mean square of the noise in ``y``, of shape (B,)."""
        return (self.gain * (y.mean(tuple(range(1, y.ndim)), keepdim=True) - self.floor)).relu().sqrt().flatten()

    def stronger(self, strength: float) -> "Photons":
        """With the level multiplied."""
        return self._replace(gain=strength**2 * self.gain)

    def above_black(self, x: Tensor, black: Tensor | None = None) -> Tensor:
        """``x`` with nothing below black. The light that this adds is taken back from the neighbourhood."""
        black = self.black if black is None else black
        light = (x - black).relu()
        return black + light * light_ratio(x - black, light, (0, 1))


class RootScale(NamedTuple):
    """From the square root of the counts to the networks' range, each with one value an image."""

    low: Tensor
    span: Tensor

    @classmethod
    def of(cls, root: Tensor, room: float | Tensor, strongest: float) -> "RootScale":
        """Fit a smoothed root into ``room``, leaving out what is so bright that it would make the noise too weak."""
        axes = tuple(range(1, root.ndim))
        low, peak = root.amin(axes, keepdim=True), root.amax(axes, keepdim=True)
        step = max(root.shape[-2:]) // 256 + 1
        median = root[..., ::step, ::step].flatten(1).sort().values
        median = median[:, median.shape[1] // 2].view_as(low)
        widest = ((median - low) / _FAINT).clamp_min(0.5 / WEAKEST_SIGMA)
        return cls(low, ((peak - low) / room).minimum(widest).clamp_min(0.5 / strongest))

    @property
    def sigma(self) -> Tensor:
        """The noise level on the networks' range."""
        return 0.5 / self.span

    @property
    def ceiling(self) -> Tensor:
        """What is brighter goes around the networks, which would have to shrink the noise too far to take it in."""
        return (self.sigma / WEAKEST_SIGMA).clamp_min(1)

    def enter(self, root: Tensor) -> Tensor:
        """What a network sees."""
        return (root - self.low) / self.span + _BLACK

    def leave(self, x: Tensor) -> Tensor:
        """Undo :meth:`enter`."""
        return (x - _BLACK) * self.span + self.low


def stabilised(counts: Tensor, strongest: float = STRONGEST_SIGMA) -> tuple[Tensor, RootScale]:
    """The root of noisy counts on the networks' range, and that mapping."""
    root = counts.relu().sqrt_()
    scale = RootScale.of(gaussian_filter(root, 1.0, 2), 0.8, strongest)
    return scale.enter(root), scale


def unbiased_square(root: Tensor) -> Tensor:
    """The mean of the counts whose root has this mean: the closed form of Mäkitalo and Foi (2011)."""
    inverse = 0.5 / root.clamp_min(ANSCOMBE**0.5)
    series = inverse * (1.5**0.5 / 4 + inverse * (-11 / 8 + inverse * 1.5**0.5 * 5 / 8))
    return 0.25 / inverse.square() + series - 1 / 8 + ANSCOMBE


def light_ratio(wanted: Tensor, present: Tensor, limits: tuple[float, float] = (0.5, 2.0)) -> Tensor:
    """The smooth factor that gives ``present``, and each neighbourhood of it, the light of ``wanted``."""
    std = _NEIGHBOURHOOD / _CELL
    radius, sides = round(3 * std), wanted.shape[2:]
    pool, mode = (F.avg_pool2d, "bilinear") if len(sides) == 2 else (F.avg_pool3d, "trilinear")

    def nearby(x: Tensor) -> Tensor:
        cells = pool(extend(x, [side + -side % _CELL for side in sides]), _CELL)
        return F.pad(gaussian_filter(F.pad(cells, [1, 1] * len(sides)), std, radius), [-1, -1] * len(sides))

    tiny = torch.finfo(wanted.dtype).tiny ** 0.5
    ratio = ((nearby(wanted).relu() + tiny) / (nearby(present).relu() + tiny)).clamp(*limits)
    ratio = crop(F.interpolate(ratio, scale_factor=_CELL, mode=mode), sides)
    light, reached = (total(t).relu() + tiny for t in (wanted, ratio * present))
    return ratio * (light / reached).clamp(*limits)
