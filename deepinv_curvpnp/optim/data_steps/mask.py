"""The data step of denoising, inpainting and demosaicing."""

from deepinv.physics.functional import conv2d, gaussian_blur
from torch import Tensor

from .base import DataStep


class MaskStep(DataStep):
    """A weighted mean of the measurement and the iterate.

    :param mask: the factor on each pixel, if there is one.
    """

    amplification, settles = 1.0, False

    def __init__(self, y: Tensor, sigma: Tensor, mask: Tensor | None = None) -> None:
        super().__init__(y, sigma)
        self.mask = None if mask is None else mask.to(y).expand_as(y)

    def start(self) -> Tensor:
        if self.mask is None:
            return self.y
        # Holes take the mean of the pixels seen nearby or, far from any, of all of them.
        window = gaussian_blur(sigma=(1.25, 1.25)).to(self.y)
        sums, counts = (
            conv2d(self.mask * t, window, "constant") + 1e-3 * (self.mask * t).mean((2, 3), keepdim=True)
            for t in (self.y, self.mask)
        )
        return sums / counts.clamp_min(1e-12)

    def __call__(self, v: Tensor, alpha: Tensor, k: int) -> Tensor:
        mask = 1 if self.mask is None else self.mask
        return v + mask * (self.y - mask * v) / (mask**2 + alpha)
