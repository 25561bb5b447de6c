"""The paper's losses, and the one that made the shipped weights."""

from typing import Any

import deepinv as dinv
from torch import Tensor, nn

from ..models import CUNet
from .noise import true_level
from .wrappers import BlindDenoising, Pass


class _PassLoss(dinv.loss.Loss):
    """A loss on the network's inner images, of shape (B,)."""

    def adapt_model(self, model: nn.Module, **kwargs: Any) -> nn.Module:
        """Wrap a bare C-UNet in :class:`BlindDenoising`."""
        return BlindDenoising(model) if isinstance(model, CUNet) else model

    def forward(self, x: Tensor, physics: dinv.physics.Physics, model: nn.Module, **kwargs: Any) -> Tensor:
        """The loss of the model's last call against the clean ``x``."""
        model = getattr(model, "module", model)  # inside DistributedDataParallel
        if not isinstance(model, BlindDenoising) or not model.passes:
            raise TypeError(f"{type(self).__name__} needs a CUNet in BlindDenoising, called before the loss.")
        terms = [self._of(one, x, true_level(physics, x, one.noisy), len(model.passes)) for one in model.passes]
        return sum(terms[1:], terms[0]).float()

    def _of(self, one: Pass, x: Tensor, level: Tensor, count: int) -> Tensor:
        raise NotImplementedError


class NoiseEstimationLoss(_PassLoss):
    """Equation 10: the mean absolute error of the estimator's level map, plus that of its map of the noise."""

    def _of(self, one: Pass, x: Tensor, level: Tensor, count: int) -> Tensor:
        return (_l1(one.level_map - level) + _l1(one.rough - x)) / count


class SupervisedAttentionLoss(_PassLoss):
    """Equation 12: the mean absolute error of the CSAM's image."""

    def _of(self, one: Pass, x: Tensor, level: Tensor, count: int) -> Tensor:
        return _l1(one.csam_image - x) / count


class DenoisingLoss(SupervisedAttentionLoss):
    """Equation 11: the mean absolute error of the result, plus :class:`SupervisedAttentionLoss`."""

    def _of(self, one: Pass, x: Tensor, level: Tensor, count: int) -> Tensor:
        return one.share * _l1(one.image - x) + super()._of(one, x, level, count)


class LogErrorLoss(_PassLoss):
    """The loss of the shipped weights, for both subnetworks at once.

    Each image counts by the logarithm of its squared error, as in PSNR, and the level by its relative error, so that
    weak noise matters as much as strong.
    """

    def _of(self, one: Pass, x: Tensor, level: Tensor, count: int) -> Tensor:
        error = one.level_map - level
        relative = (error.mean((1, 2, 3)).abs() + 0.3 * _l1(error)) / (level.mean((1, 2, 3)) + 4 / 255)
        helpers = 0.05 * _log_mse(one.csam_image - x) + _log_mse(one.rough - x) + 4 * relative
        return one.share * _log_mse(one.image - x) + helpers / count


def _l1(error: Tensor) -> Tensor:
    return error.abs().mean((1, 2, 3))


def _log_mse(error: Tensor) -> Tensor:
    return (error.square().mean((1, 2, 3)) + (3 / 255) ** 2).log()
