"""Super-resolution under photon noise or strong noise."""

from collections.abc import Callable

from torch import Tensor

from ...models import Networks
from ...noise.denoising import denoise_photons
from ...noise.photons import Photons
from .base import DataStep

_LEFT = 0.12  # the share of the noise that counts as left after denoising


class PreDenoisedStep(DataStep):
    """Enlarges a measurement that was denoised first, as under weak even noise.

    A reduction passes nearly all the frequencies that its samples hold, so denoising first loses little. The loop's
    network does several decibels worse if it has to remove such noise itself.

    :param clean: the denoised measurement.
    :param level: the noise that it had, of shape (B,).
    :param even_step: makes the step for a measurement and its level of even noise.
    :param photons: the noise, if it was photon noise.
    """

    def __init__(
        self,
        clean: Tensor,
        level: Tensor,
        even_step: Callable[[Tensor, Tensor], DataStep],
        photons: Photons | None = None,
    ) -> None:
        self.inner, self._level, self.photons = even_step(clean, _LEFT * level), level.flatten(), photons
        self.factor = self.inner.factor
        super().__init__(clean, self.inner.sigma)

    @classmethod
    def of_photons(
        cls, y: Tensor, photons: Photons, networks: Networks, even_step: Callable[[Tensor, Tensor], DataStep]
    ) -> "PreDenoisedStep":
        """The step for a measurement that still has its photon noise."""
        network = networks.denoiser("photo" if photons.correlated else "gaussian", y.device)
        return cls(denoise_photons(network, y, photons), photons.level(y), even_step, photons)

    @property
    def level(self) -> Tensor:
        return self._level

    def start(self) -> Tensor:
        return self.inner.start()

    def __call__(self, v: Tensor, alpha: Tensor, k: int) -> Tensor:
        return self.inner(v, alpha, k)

    def highlights(self, x: Tensor, v: Tensor) -> Tensor | None:
        return self.inner.highlights(x, v)

    def to_image(self, v: Tensor) -> Tensor:
        return v if self.photons is None else self.photons.above_black(v)
