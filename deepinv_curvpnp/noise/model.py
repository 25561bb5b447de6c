"""Even or photon noise, as deepinv noise models."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import deepinv as dinv
import torch
import torch.nn.functional as F
from torch import Tensor

from ..checks import check_positive
from ..models import Networks
from ..tiling import sample_patches
from .curve import Line, fit_line
from .photons import READABLE_COUNTS, Photons, stabilised

_CONFIRMED = 0.65  # the share of the fitted level that an estimator must find too; the rest may be texture
_CORRELATED = 1.3  # a level this far above what the finest detail shows is correlated noise
_READABLE = 1.5 / 255  # below this level, an estimator reads the scene too
_ZERO_COUNTS = 0.01  # if this share of a picture has its darkest value, that value is black


class PhotonNoise(dinv.physics.PoissonGaussianNoise):
    r"""A camera's noise: :class:`deepinv.physics.PoissonGaussianNoise` on top of an offset.

    .. math::

        y = o + \gamma \, \mathcal{P}\left(\frac{x - o}{\gamma}\right) + \mathcal{N}(0, \sigma^2),
        \qquad \operatorname{var} y = \gamma (x - o) + \sigma^2

    :param gain: :math:`\gamma`, the value of one photon: a number, or one value an image.
    :param sigma: :math:`\sigma`, the read noise.
    :param offset: :math:`o`, the value of no light.
    :param rng: the generator to draw from.

    >>> PhotonNoise(gain=2.0, sigma=3.0, offset=100.0).intercept.item()
    -191.0
    """

    offset: Tensor

    def __init__(
        self,
        gain: float | Tensor = 1.0,
        sigma: float | Tensor = 0.0,
        offset: float | Tensor = 0.0,
        rng: torch.Generator | None = None,
    ) -> None:
        super().__init__(gain, sigma, clip_positive=True, min_gain=torch.finfo(torch.float32).tiny, rng=rng)
        self.register_buffer("offset", torch.as_tensor(offset).to(self.gain))

    @property
    def intercept(self) -> Tensor:
        """The variance is ``gain * x + intercept``."""
        return self.sigma.square() - self.gain * self.offset

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        """Draw a measurement of ``x``."""
        offset = self.offset.to(x.device).view(-1, *[1] * (x.ndim - 1))
        return offset + super().forward(x - offset, *args, **kwargs)

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name).tolist()}" for name in ("gain", "sigma", "offset"))


class Camera(NamedTuple):
    """What a user knows of the photon noise in one picture, in its units."""

    gain: float | None = None
    offset: float | None = None
    read_noise: float | None = None

    @classmethod
    def of(cls, photons: Photons) -> "Camera":
        """All three values, for one picture."""
        gain, floor, black = (float(value) for value in photons[:3])
        return cls(gain, black, (gain * (black - floor)) ** 0.5)

    def scaled(self, scale: float, shift: float = 0.0) -> "Camera":
        """The same camera for ``scale * y + shift``."""
        return Camera(*(v if v is None else scale * v + s for v, s in zip(self, (0, shift, 0), strict=True)))


def described_by(noise: dinv.physics.NoiseModel, count: int) -> Tensor | list[Camera]:
    """The level of a Gaussian noise model, or a photon model's camera for each of ``count`` images."""
    if isinstance(noise, dinv.physics.ZeroNoise | dinv.physics.GaussianNoise):
        return getattr(noise, "sigma", torch.zeros(()))
    if not isinstance(noise, dinv.physics.PoissonNoise | dinv.physics.PoissonGaussianNoise):
        raise TypeError(f"The noise model must be Gaussian, Poisson or Poisson-Gaussian, not {type(noise).__name__}.")
    gain = noise.gain if getattr(noise, "normalize", True) else torch.ones(())  # without it, y is in photons
    columns = [
        torch.as_tensor(v).flatten().tolist() for v in (gain, getattr(noise, "offset", 0), getattr(noise, "sigma", 0))
    ]
    if any(len(column) not in (1, count) for column in columns):
        raise ValueError(f"The noise model must hold one set of values, or one for each of the {count} images.")
    for value in columns[0]:
        check_positive(gain=value or None)
    return [Camera(*(column[n % len(column)] for column in columns)) for n in range(count)]


def find_photons(
    y: Tensor, networks: Networks | None, camera: Camera | None = None, missing: Tensor | None = None
) -> Photons | None:
    """The photon noise of one picture, or ``None`` if its noise is even. No scale or offset of ``y`` changes that.

    :param networks: these confirm the fit, and read correlated noise. Without them no weights are used.
    :param missing: samples to leave out.
    """
    gain, offset, read_noise = camera or Camera()
    if gain is not None and offset is not None and read_noise is not None:
        return Photons.like(y, gain, offset - read_noise**2 / gain, offset) if gain else None
    line = fit_line(y, missing, gain, offset)
    if line is None:
        return None
    darkest = float(y.min())
    if offset is None:
        counts_reach_zero = (y == darkest).count_nonzero() > _ZERO_COUNTS * y.numel()
        offset = darkest if counts_reach_zero else min(line.floor, darkest)
    photons = Photons.like(y, line.gain, min(line.floor, offset), offset)
    if networks is None or gain is not None:
        return photons
    sample = sample_patches(y.detach())
    if camera is None and not _is_confirmed(line, sample, networks):
        return None
    root, scale = stabilised(photons.counts(sample))
    excess = float(networks.get("photo", y.device).estimate_noise(root.minimum(scale.ceiling)) / scale.sigma)
    if excess > _CORRELATED and scale.sigma > _READABLE:
        return photons._replace(gain=photons.gain * excess**2, correlated=True)
    return photons


def as_noise_model(cameras: Sequence[Camera | None], levels: Sequence[float]) -> dinv.physics.NoiseModel:
    """The noise of a batch as users see it, from each image's camera or, with none, its level."""
    rows = [camera or Camera(0.0, 0.0, level) for camera, level in zip(cameras, levels, strict=True)]
    gain, offset, sigma = (torch.tensor(column).squeeze(0) for column in zip(*rows, strict=True))
    return PhotonNoise(gain, sigma, offset) if any(cameras) else dinv.physics.GaussianNoise(sigma)


def _is_confirmed(line: Line, y: Tensor, networks: Networks) -> bool:
    """Whether an estimator, which knows texture from noise, finds the bright areas as noisy as the line says."""
    brightness, order = F.avg_pool2d(y, 8, ceil_mode=True).mean(1).flatten().sort()
    bright = slice(len(order) * 3 // 4, len(order) * 97 // 100 + 1)
    counts = (brightness[bright] - line.floor) / line.gain
    if counts.median() < READABLE_COUNTS[1]:
        return True
    expected, low = line.gain * counts.sqrt(), float(brightness[0])
    span = max(float(brightness[bright][-1]) - low, 4 * float(expected[-1])) / 0.6
    levels = span * networks.get("gaussian", y.device).analyse((0.1 + (y - low) / span).clamp(-0.2, 1.2))[0]
    return bool((F.avg_pool2d(levels, 8, ceil_mode=True).flatten()[order[bright]] / expected).median() > _CONFIRMED)
