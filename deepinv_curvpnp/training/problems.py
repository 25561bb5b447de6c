"""Degradations: each takes a clean batch, and returns the target, the model's input and what the model solves with."""

from collections.abc import Callable
from typing import TypeAlias

import deepinv as dinv
from torch import Tensor

from .tasks import Task, random_task

Problem: TypeAlias = "tuple[Tensor, Tensor, dinv.physics.Physics | Task]"
Degradation = Callable[[Tensor], Problem]


def denoising(noise_model: dinv.physics.NoiseModel) -> Degradation:
    """Add the noise of any deepinv noise model."""

    def degrade(x: Tensor) -> Problem:
        physics = dinv.physics.Denoising(noise_model.to(x.device), device=x.device)
        return x, physics(x), physics

    return degrade


def inverse_problem(x: Tensor) -> Problem:
    """A random task for the loop, whose input is the data step's first estimate."""
    task = random_task(x)
    return task.target, task.step.start(), task
