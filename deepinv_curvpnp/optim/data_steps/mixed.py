"""A batch whose images have different kinds of noise."""

from collections.abc import Callable

import torch
from torch import Tensor

from .base import DataStep


class MixedStep(DataStep):
    """Each image takes the result of ``first`` where ``choice`` is true, and otherwise that of ``second``."""

    def __init__(self, choice: Tensor, first: DataStep, second: DataStep) -> None:
        self.choice, self.steps, self.factor = choice, (first, second), first.factor
        self.amplification, self.settles = first.amplification, first.settles and second.settles
        super().__init__(first.y, self._either(lambda step: step.sigma))

    @property
    def level(self) -> Tensor:
        return self._either(lambda step: step.level)

    @property
    def unfamiliarity(self) -> Tensor:
        return self._either(lambda step: step.unfamiliarity)

    def start(self) -> Tensor:
        return self._either(lambda step: step.start())

    def first_error(self, sigma_0: float | Tensor) -> Tensor:
        return self._either(lambda step: step.first_error(sigma_0))

    def __call__(self, v: Tensor, alpha: Tensor, k: int) -> Tensor:
        return self._either(lambda step: step(v, alpha, k))

    def highlights(self, x: Tensor, v: Tensor) -> Tensor:
        return self._either(lambda step: 0 * x if (part := step.highlights(x, v)) is None else part)

    def from_image(self, x: Tensor) -> Tensor:
        return self._either(lambda step: step.from_image(x))

    def to_image(self, v: Tensor) -> Tensor:
        return self._either(lambda step: step.to_image(v))

    def _either(self, function: Callable[[DataStep], Tensor]) -> Tensor:
        first, second = map(function, self.steps)
        return torch.where(self.choice.view(-1, *[1] * (first.ndim - 1)), first, second)
