"""The HQS loop as a model to train."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ..models import CUNet
from ..models.cunet import Parts
from ..optim.curvpnp import EARLY_STOPPING_CAP
from ..optim.schedules import Schedule, choose_schedule
from ..optim.step import Rule, hqs_step
from ..optim.symmetry import turn_back
from .tasks import Task
from .wrappers import BlindDenoising, Pass

#: Raised when the loop or its tasks change, so that a run that was begun on others can be told.
REVISION = 3
_FIRST_CONSTANTS = {"lambda": 0.3, "sigma_0": 50 / 255}  # between the paper's and the annealed schedule's
_GROWTH = 2.0  # of the loss's share from one iteration to the next: the last counts most, but any may be the last


class _Watched:
    """A network as the loop's denoiser, which keeps the inner images of its call."""

    def __init__(self, network: CUNet) -> None:
        self.network = network

    def denoise_adaptively(self, x: Tensor, rule: Rule) -> tuple[Tensor, Tensor]:
        self.noisy: Tensor = x.detach()
        self.parts: Parts = self.network.decompose(x, rule, detach=True)
        return self.parts.image, self.parts.sigma.detach().view(-1, 1, 1, 1)


class UnrolledLoop(BlindDenoising):
    """Trains the network and the loop's two constants through every iteration of the learned schedule."""

    def __init__(self, network: CUNet) -> None:
        super().__init__(network)
        start = network.loop_constants or _FIRST_CONSTANTS
        self.log_constants = nn.Parameter(torch.tensor([math.log(start[name]) for name in _FIRST_CONSTANTS]))

    @property
    def loop_constants(self) -> dict[str, Tensor]:
        """``lambda`` and ``sigma_0``, with their gradients."""
        return dict(zip(_FIRST_CONSTANTS, self.log_constants.exp(), strict=True))

    def forward(self, y: Tensor, physics: Task, **kwargs: Any) -> Tensor:
        """Solve a task from the first estimate ``y``, and return the view of the result that its target has."""
        schedule = choose_schedule("learned", self, physics.step.factor)
        weights = [_GROWTH**k for k in range(min(schedule.steps, EARLY_STOPPING_CAP))]
        v, start, sigma, self.passes = y, y, physics.step.first_error(schedule.sigma_0), []
        for k, weight in enumerate(weights):
            # Each iteration is run again for its gradients, so that memory holds only one.
            v, sigma, *images = checkpoint(
                self._iterate, physics, schedule, k, start, sigma, use_reentrant=False, preserve_rng_state=False
            )
            start = start.lerp(v, schedule.overshoot(k, physics.step.creeps))
            self.passes.append(Pass._make([*images, weight / sum(weights)]))
        return physics.view(v)

    def shown(self, y: Tensor, physics: Task) -> Tensor:
        return physics.view(y)

    def _iterate(self, task: Task, schedule: Schedule, k: int, v: Tensor, sigma: Tensor) -> tuple[Tensor, ...]:
        """The next ``v`` and ``sigma``, and the images of a :class:`Pass`, upright and framed."""
        denoiser = _Watched(self.network)
        v, _, sigma = hqs_step(task.step, denoiser, schedule, k, v, sigma)
        parts = denoiser.parts
        noisy, rough, image, csam_image = (
            task.frame(turn_back(part, k)) for part in (denoiser.noisy, parts.rough, parts.image, parts.csam_image)
        )
        return v, sigma, noisy, parts.level_map, rough, image, csam_image
