"""The level at which to solve for a real capture, whose error is more than white noise."""

from torch import Tensor

from ..optim.noise import shipped_estimate

#: A measured or guessed kernel is never exact, and its error acts as noise that cannot be seen in the picture.
KERNEL_ERROR = 2 / 255
_GREATEST_GAIN = 2.3


def effective_level(y: Tensor) -> Tensor:
    """The white noise that would harm an inversion as much as the noise in ``y`` does, of shape (B,).

    Camera and JPEG noise is correlated, so its power sits at the low frequencies that a blur lets through. The
    ``gaussian`` estimator reads only the white part of it and ``photo`` all of it, so their ratio shows how correlated
    it is. It counts in the brightness alone: the denoiser tells colour blotches from the scene.
    """
    level, brightness = shipped_estimate("photo", y), y.mean(1, keepdim=True)
    whole = level if y.shape[1] == 1 else shipped_estimate("photo", brightness)
    gain = (whole / shipped_estimate("gaussian", brightness)) ** 0.2
    return level.maximum(gain.clamp_max(_GREATEST_GAIN) * whole)
