"""Noise that is correlated between pixels, as a camera's processing and JPEG leave it."""

from typing import NamedTuple

from torch import Tensor

from ..models import Networks

_KERNEL_ERROR = 2 / 255
_COMPRESSION_ERROR = 3 / 255  # at most
_EXCESS = 0.8  # in deblurring, fully correlated noise costs as much as white noise that is this much stronger
_ROUNDING = 0.3 / 255  # the white noise of 8 bits; a picture with less has been smoothed or compressed
_DITHER_OF_CORRELATED, _DITHER_OF_RIPPLES = 0.7, 0.3


class CorrelatedNoise(NamedTuple):
    """The noise of a batch, each of shape (B,)."""

    level: Tensor  #: Its standard deviation.
    white: Tensor  #: The level of its white part.
    correlation: Tensor  #: From 0 for white noise to 1 for fully correlated.
    #: The level to deblur at. An inexact kernel, and what compression removed, act as noise that cannot be seen.
    effective: Tensor

    @classmethod
    def of(cls, level: Tensor, whole: Tensor, white: Tensor, contrast: float = 1.0) -> "CorrelatedNoise":
        """From the noise's level, its level in the mean of the channels, and the white part of that."""
        whiteness = white / whole.clamp_min(_ROUNDING)
        correlation = (1 - 2 * whiteness).relu()
        floor = contrast * _KERNEL_ERROR + correlation * (2.5 * whole).clamp_max(_COMPRESSION_ERROR)
        return cls(level, level * whiteness, correlation, floor.maximum(level * (1 + _EXCESS * correlation.sqrt())))

    def pre_denoising(self, sigma: Tensor) -> Tensor:
        """How much of the noise the ``photo`` network should remove first, from 0 to 1.

        It knows correlated and uneven noise, which the loop's network does not; but white noise is better left to the
        loop, which also keeps the faint detail under it.
        """
        return (2 * self.correlation - 0.5).clamp(0, 1) * (sigma.flatten() / self.level).clamp_max(1)

    def dither(self, sigma: Tensor) -> Tensor:
        """The white noise to add while solving at ``sigma``, as a share of it.

        The network keeps correlated noise and a wrong kernel's ripples, taking them for texture, unless they lie under
        white noise.
        """
        unexplained = (1 - self.white / sigma.flatten().clamp_min(_ROUNDING)).relu()
        return (_DITHER_OF_CORRELATED * self.correlation).maximum(_DITHER_OF_RIPPLES * unexplained)


def estimate_correlation(y: Tensor, networks: Networks, contrast: float = 1.0) -> CorrelatedNoise:
    """Correlated noise has its power at the low frequencies that a blur lets through.

    The ``gaussian`` estimator reads only the white part of it and ``photo`` all of it, so their ratio shows how
    correlated it is.

    :param contrast: a factor on the error of an inexact kernel, which is in proportion to the scene's contrast.
    """
    read_all, read_white = networks.get("photo", y.device), networks.get("gaussian", y.device)
    level, brightness = read_all.estimate_noise(y), y.mean(1, keepdim=True)
    whole = level if y.shape[1] == 1 else read_all.estimate_noise(brightness)
    return CorrelatedNoise.of(level, whole, read_white.estimate_noise(brightness), contrast)
