"""C-UNet as the reconstructor that deepinv's Trainer expects, keeping what the losses need."""

import math
from typing import Any, NamedTuple

import deepinv as dinv
import torch
from torch import Tensor, nn

from ..checks import check_keywords
from ..models import CUNet, Networks
from ..noise.level import LEAST_SIGMA
from ..optim.data_steps import make_data_step
from ..optim.schedules import Schedule
from ..optim.step import Rule, hqs_step
from .noise import true_level

_WARM_UP = (0.38, 0.24, 0.15, 0.09, 0.14)  # the chance of 0, 2, 4, ... iterations before the two that are trained
_SHARES = (0.25, 0.75)
_VALIDATION_STEPS = 6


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
        self.passes = []
        # Levels that the noise model drew do not depend on the clean image.
        return self._denoise(y, true_level(physics, y, y) if self.told and self.training else None)[0]

    def _denoise(self, noisy: Tensor, level: Tensor | None = None, share: float = 1.0) -> tuple[Tensor, Tensor]:
        parts = self.network.decompose(noisy, level, detach=True)
        if torch.is_grad_enabled() or not self.passes:
            self.passes.append(Pass(noisy.detach(), parts.level_map, parts.rough, parts.image, parts.csam_image, share))
        return parts.image, parts.sigma.detach().view(-1, 1, 1, 1).clamp(LEAST_SIGMA, 1)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"passes": []}  # tensors inside a graph cannot be copied


class UnrolledLoop(BlindDenoising):
    """Trains two iterations of the HQS loop, from a random point of it, and the loop's two constants."""

    def __init__(self, network: CUNet) -> None:
        super().__init__(network)
        start = network.loop_constants or {"lambda": 0.3, "sigma_0": 50 / 255}
        self.log_constants = nn.Parameter(torch.tensor([math.log(start["lambda"]), math.log(start["sigma_0"])]))

    @property
    def constants(self) -> dict[str, float]:
        """As a weights file stores them."""
        return dict(zip(("lambda", "sigma_0"), self.log_constants.exp().tolist(), strict=True))

    def forward(self, y: Tensor, physics: dinv.physics.Physics, **kwargs: Any) -> Tensor:
        """Restore ``y``, at the level of the physics' noise model."""
        step, (lam, sigma) = make_data_step(y, physics, physics.noise_model.sigma, Networks()), self.log_constants.exp()
        schedule = Schedule(lam, sigma, rho=1, steps=_VALIDATION_STEPS, flips=False)
        warm_up = 2 * int(torch.tensor(_WARM_UP).multinomial(1)) if self.training else _VALIDATION_STEPS - len(_SHARES)
        with torch.autocast(y.device.type, enabled=False):
            v = step.start()
        for k, self._share in enumerate((0.0,) * warm_up + _SHARES):
            if k <= warm_up:
                self.passes = []
            with torch.set_grad_enabled(torch.is_grad_enabled() and k >= warm_up):
                v, _, sigma = hqs_step(step, self, schedule, k, v, sigma)
        return v

    def denoise_adaptively(self, x: Tensor, rule: Rule) -> tuple[Tensor, Tensor]:
        """The loop's denoiser. With rho at 1, the rule is the identity."""
        return self._denoise(x, share=self._share)
