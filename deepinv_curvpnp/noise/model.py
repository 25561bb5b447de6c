"""Even or photon noise, as deepinv noise models."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import deepinv as dinv
import torch
import torch.nn.functional as F
from torch import Tensor

from ..checks import check_positive
from ..models import Networks
from ..tiling import overview, sample_patches
from .curve import fit_line
from .photons import READABLE_COUNTS, Photons, stabilised

_CONFIRMED = 0.78  # the share of the fitted level that an estimator must find too; the rest may be texture
_CORRELATED = 1.3  # a level this far above what the finest detail shows is correlated noise
_MILD = 2.0  # the most that the level rises from dark to bright, in such noise
_READABLE = 1.5 / 255  # below this level, an estimator reads the scene too
_MOST_PHOTONS = 1e7  # no pixel holds more, so a finer "gain" is the curvature of a scene without noise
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
    """The photon noise of one image, or ``None`` if its noise is even. No scale or offset of ``y`` changes that.

    :param networks: these confirm the fit, and read correlated noise. Without them no weights are used.
    :param missing: samples to leave out.
    """
    gain, offset, read_noise = camera or Camera()
    if gain is not None and offset is not None and read_noise is not None:
        return Photons.like(y, gain, offset - read_noise**2 / gain, offset) if gain else None
    # An offset alone says where the line starts only if there is no read noise, so the picture is asked first.
    line = fit_line(y, missing, gain) or (None if offset is None else fit_line(y, missing, gain, offset))
    if line is None:
        return None
    darkest, brightest = map(float, y.aminmax())
    if camera is None and brightest - line.floor > _MOST_PHOTONS * line.gain:
        return None
    if offset is None:
        counts_reach_zero = (y == darkest).count_nonzero() > _ZERO_COUNTS * y.numel()
        offset = darkest if counts_reach_zero else min(line.floor, darkest)
    photons = Photons.like(y, line.gain, min(line.floor, offset), offset)
    if networks is None or gain is not None:
        return photons
    counts = overview(photons.counts(sample_patches(y.detach())))
    share = _share_of_level(counts, networks)
    if camera is None and (share < _CONFIRMED or (share > _CORRELATED and _is_mild(counts))):
        return None
    return photons._replace(gain=photons.gain * share**2, correlated=True) if share > _CORRELATED else photons


def as_noise_model(cameras: Sequence[Camera | None], levels: Sequence[float]) -> dinv.physics.NoiseModel:
    """The noise of a batch as users see it, from each image's camera or, with none, its level."""
    rows = [camera or Camera(0.0, 0.0, level) for camera, level in zip(cameras, levels, strict=True)]
    gain, offset, sigma = (torch.tensor(column).squeeze(0) for column in zip(*rows, strict=True))
    return PhotonNoise(gain, sigma, offset) if any(cameras) else dinv.physics.GaussianNoise(sigma)


def _is_mild(counts: Tensor) -> bool:
    """Whether the level varies no more than in the correlated camera noise that the ``photo`` weights learned."""
    darkest, brightest = F.avg_pool2d(counts, 8, ceil_mode=True).aminmax()
    return bool(brightest < _MILD**2 * darkest)


def _share_of_level(counts: Tensor, networks: Networks) -> float:
    """The noise that an estimator finds in the bright areas of the root, as a share of what the counts should have.

    It knows texture from noise, and reads correlated noise whole. Where it cannot judge, the answer is 1.
    """
    root, scale = stabilised(counts)
    # It reads the level over a wide area, so a block counts as only as bright as the darkest beside it.
    blocks = F.avg_pool2d(counts, 8, ceil_mode=True).mean(1)
    clipped = F.avg_pool2d((counts == counts.max()).float(), 8, ceil_mode=True).amax(1) > 1 / 64
    brightness, order = (-F.max_pool2d(-blocks.masked_fill(clipped, 0), 3, 1, 1)).flatten().sort()
    bright = slice(len(order) * 3 // 4, len(order) * 97 // 100 + 1)
    if brightness[bright].median() < READABLE_COUNTS[0] or scale.sigma < _READABLE:
        return 1.0
    levels = networks.get("photo", counts.device).analyse(root.minimum(scale.ceiling))[0] / scale.sigma
    return float(F.avg_pool2d(levels, 8, ceil_mode=True).flatten()[order[bright]].median())
