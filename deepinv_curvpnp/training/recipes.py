"""How each set of weights is trained."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import deepinv as dinv

from .data import ZOOMS
from .losses import DenoisingLoss, LogErrorLoss, NoiseEstimationLoss
from .noise import CameraNoise, MixedWhiteNoise, UniformWhiteNoise

_WARM_UP_STEPS = 250


@dataclass(frozen=True)
class Stage:
    """A part of a run."""

    share: float  #: Of the run's steps or time.
    patch: int  #: The side of a crop.
    batch: int  #: Crops a step.
    trains: Literal["both", "estimator", "denoiser"] = "both"  #: Which subnetwork learns.
    loss: Callable[[], dinv.loss.Loss] = LogErrorLoss  #: Makes the loss.
    halvings: int | None = None  #: The rate halves this often in the stage; by default it falls linearly over the run.

    def rate(self, step: int, progress: float, within: float) -> float:
        """The share of the peak learning rate, given the progress of the run and of this stage.

        :meta private:
        """
        if self.halvings is not None:
            return 0.5 ** min(self.halvings, math.floor(within * (self.halvings + 1) + 1e-9))
        return min(1.0, max((step + 1) / _WARM_UP_STEPS, progress / 0.05)) * min(1.0, (1 - progress) / 0.85)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Everything about a run but its images. Make your own with :func:`dataclasses.replace`."""

    name: str  #: Stored in the weights file.
    stages: tuple[Stage, ...]  #: In order; their shares sum to 1.
    steps: int  #: Of the whole run.
    lr: float  #: The peak learning rate.
    #: Makes the noise model to learn. With ``None`` the network learns the iterates of the HQS loop.
    noise: Callable[[], dinv.physics.NoiseModel] | None
    told: bool = False  #: Give the denoiser the true level in place of the estimate.
    soft: float | None = None  #: With a value, vary the crops' colours and tone, and blur this share of them.
    zooms: tuple[float, ...] = ZOOMS  #: As for :class:`Crops`.
    muon: bool = True  #: Muon with fixed gains and clipped gradients, or else plain Adam.
    size: str = "shipped"  #: Of a new network.
    start: str | None = None  #: The weights to start from, unless a size or an ablation asks for a new network.


#: The paper's recipe, and those of the shipped weights.
RECIPES = {
    recipe.name: recipe
    for recipe in (
        Recipe(
            name="gaussian",
            stages=(Stage(0.2, 96, 56), Stage(0.55, 128, 40), Stage(0.25, 192, 22)),
            steps=50_500,
            lr=2e-3,
            noise=MixedWhiteNoise,
            told=True,
            soft=0.06,
        ),
        Recipe(
            name="photo",
            stages=(Stage(1, 160, 24),),
            steps=7_850,
            lr=1e-3,
            noise=CameraNoise,
            soft=0.5,
            start="gaussian",
        ),
        Recipe(
            name="restoration",
            stages=(Stage(0.75, 144, 20), Stage(0.25, 192, 14)),
            steps=30_300,
            lr=1.5e-3,
            noise=None,
            soft=0.12,
            start="gaussian",
        ),
        Recipe(
            name="paper",
            stages=(
                Stage(3 / 7, 256, 64, "estimator", NoiseEstimationLoss, halvings=4),  # every 60,000 steps
                Stage(4 / 7, 224, 24, "denoiser", DenoisingLoss, halvings=3),  # every 100,000
            ),
            steps=700_000,
            lr=2e-4,
            noise=UniformWhiteNoise,
            muon=False,
            size="paper",
        ),
    )
}
