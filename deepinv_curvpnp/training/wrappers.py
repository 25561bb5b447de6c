"""C-UNet as the reconstructor that deepinv's Trainer expects, keeping what the losses need."""

from typing import Any, NamedTuple

import deepinv as dinv
from torch import Tensor

from ..checks import check_keywords
from ..models import CUNet
from .noise import true_level


class Pass(NamedTuple):
    """One call of the network in training."""

    noisy: Tensor
    level_map: Tensor
    rough: Tensor
    image: Tensor
    csam_image: Tensor
    share: float = 1.0


class BlindDenoising(dinv.models.Reconstructor):
    """Lets :class:`deepinv.Trainer` and :func:`deepinv.test` call a :class:`~deepinv_curvpnp.CUNet`, blind.

    This package's losses put it around a bare network themselves.

    :param network: the denoiser.
    :param told: in training only, give the denoiser the true level in place of the estimate.
    :param estimator_only: leave the denoiser out, and return the pre-denoised image.
    """

    def __init__(self, network: CUNet, told: bool = False, estimator_only: bool = False) -> None:
        super().__init__()
        self.network, self.told, self.estimator_only = network, told, estimator_only
        self.passes: list[Pass] = []

    def forward(self, y: Tensor, physics: dinv.physics.Physics, **kwargs: Any) -> Tensor:
        """Denoise ``y``."""
        check_keywords(kwargs)
        if self.estimator_only:
            level_map, rough = self.network.analyse(y)
            self.passes = [Pass(y, level_map, rough, rough, rough)]
            return rough
        # Levels that the noise model drew do not depend on the clean image.
        level = true_level(physics, y, y) if self.told and self.training else None
        parts = self.network.decompose(y, level, detach=True)
        self.passes = [Pass(y.detach(), parts.level_map, parts.rough, parts.image, parts.csam_image)]
        return parts.image

    def shown(self, y: Tensor, physics: Any) -> Tensor:
        """The input, in the form that the result has.

        :meta private:
        """
        return y

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"passes": []}  # tensors inside a graph cannot be copied
