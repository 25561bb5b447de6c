"""All that the loop knows of a measurement."""

from abc import ABC, abstractmethod

from torch import Tensor

from ...noise.level import LEAST_SIGMA


class DataStep(ABC):
    r"""Minimises :math:`\|A x - y\|^2 + \alpha \|x - v\|^2` for one measurement.

    :param sigma: the noise level of ``y``, one value an image.
    """

    factor = 1  #: By how much ``x`` is finer than ``y``.

    def __init__(self, y: Tensor, sigma: Tensor) -> None:
        self.y, self.sigma = y, sigma.to(y.real.dtype).reshape(-1, 1, 1, 1).clamp_min(LEAST_SIGMA)

    @abstractmethod
    def start(self) -> Tensor:
        """A first estimate of the image."""

    @abstractmethod
    def __call__(self, v: Tensor, alpha: Tensor, k: int) -> Tensor:
        """The minimiser, at iteration ``k``."""

    def add_highlights(self, x: Tensor, v: Tensor, weight: float) -> Tensor:
        """``x`` plus ``weight`` times the part of ``v`` that is too bright for a denoiser, and so goes around it."""
        return x
