"""All that the loop knows of a measurement."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from ...noise.level import LEAST_SIGMA
from ...physics.linear import each_image


class DataStep(ABC):
    r"""Minimises :math:`\|A x - y\|^2 + \alpha \|x - v\|^2` for one measurement.

    :param sigma: the noise level of ``y``, one value an image.
    """

    factor = 1  #: By how much ``x`` is finer than ``y``.
    settles = True  #: Whether the loop has little left to gain once the error of its iterates stops falling.
    creeps = False  #: Whether the loop gains by overshooting each call's change. On a mosaic it loses.
    amplification = 2.0  #: About the factor by which the step raises ``sigma``, which is where annealing ends.

    def __init__(self, y: Tensor, sigma: Tensor) -> None:
        self.y, self.sigma = y, each_image(sigma.to(y.real.dtype), y).clamp_min(LEAST_SIGMA)

    @abstractmethod
    def start(self) -> Tensor:
        """A first estimate of the image."""

    @abstractmethod
    def __call__(self, v: Tensor, alpha: Tensor, k: int) -> Tensor:
        """The minimiser, at iteration ``k``."""

    @property
    def familiar(self) -> bool:
        """Whether the problem is of a kind that the ``restoration`` weights were trained on, which no volume is."""
        return self.y.ndim == 4

    @property
    def level(self) -> Tensor:
        """The root mean square noise of ``y``, of shape (B,)."""
        return self.sigma.flatten()

    @property
    def unfamiliarity(self) -> Tensor:
        """The factor by which weights trained on even noise under-read the error of this step's results."""
        return torch.ones_like(self.sigma)

    def first_error(self, sigma_0: float | Tensor) -> Tensor:
        """The error to assume in :meth:`start`, given the schedule's for a picture that fills [0, 1]."""
        return sigma_0 * torch.ones_like(self.sigma)

    def highlights(self, x: Tensor, v: Tensor) -> Tensor | None:
        """The part of ``x``, the step's result from ``v``, that is too bright for a denoiser and goes around it."""
        return None

    def from_image(self, x: Tensor) -> Tensor:
        """The loop's variable for an image. By default it is the image itself."""
        return x

    def to_image(self, v: Tensor) -> Tensor:
        """Undo :meth:`from_image`."""
        return v
