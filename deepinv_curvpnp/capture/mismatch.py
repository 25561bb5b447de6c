"""How to solve for a real capture, whose error is more than white noise."""

from typing import NamedTuple

from torch import Tensor

from ..optim.noise import shipped_estimate

_KERNEL_ERROR = 2 / 255
_COMPRESSION_ERROR = 3 / 255  # at most
_GAIN = 0.8  # fully correlated noise does this much more harm
_ROUNDING = 0.3 / 255  # the white noise of 8 bits; a picture with less has been smoothed or compressed
_DITHER_OF_GRAIN, _DITHER_OF_RIPPLES = 0.7, 0.3


class Grain(NamedTuple):
    """The noise of a batch, each of shape (B,)."""

    level: Tensor  #: Its standard deviation.
    white: Tensor  #: The level of its white part.
    coloured: Tensor  #: From 0 for white noise to 1 for fully correlated.
    #: The level to deblur at. An inexact kernel, and what compression removed, act as noise that cannot be seen.
    harm: Tensor

    def cleaning(self, sigma: Tensor) -> Tensor:
        """How much of the grain the ``photo`` weights should remove first, from 0 to 1.

        They know coloured and uneven noise, which the loop's network does not; but white noise is better left to the
        loop, which also keeps the faint detail under it.
        """
        return (2 * self.coloured - 0.5).clamp(0, 1) * (sigma.flatten() / self.level).clamp_max(1)

    def dither(self, sigma: Tensor) -> Tensor:
        """The white noise to add while solving at ``sigma``, as a share of it.

        The network keeps coloured grain and a wrong kernel's ripples, taking them for texture, unless they lie under
        white noise.
        """
        unexplained = (1 - self.white / sigma.flatten().clamp_min(_ROUNDING)).relu()
        return (_DITHER_OF_GRAIN * self.coloured).maximum(_DITHER_OF_RIPPLES * unexplained)


def read_grain(y: Tensor) -> Grain:
    """Camera and JPEG noise is correlated, so its power sits at the low frequencies that a blur lets through.

    The ``gaussian`` estimator reads only the white part of it and ``photo`` all of it, so their ratio shows how
    correlated it is.
    """
    level, brightness = shipped_estimate("photo", y), y.mean(1, keepdim=True)
    whole = level if y.shape[1] == 1 else shipped_estimate("photo", brightness)
    whiteness = shipped_estimate("gaussian", brightness) / whole.clamp_min(_ROUNDING)
    coloured = (1 - 2 * whiteness).relu()
    floor = _KERNEL_ERROR + coloured * (2.5 * whole).clamp_max(_COMPRESSION_ERROR)
    return Grain(level, level * whiteness, coloured, floor.maximum(level * (1 + _GAIN * coloured.sqrt())))
