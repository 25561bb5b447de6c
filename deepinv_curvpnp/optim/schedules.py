"""How the HQS loop weighs the data against the denoiser, and when it stops."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor

ScheduleName = Literal["learned", "annealed", "paper"]
_PLATEAU = 0.82  # on training photographs, the calls after it add 0.03 dB
_RELAXATION = 1.5  # five calls then do what six do without it
_PAPER_RHO = {1: 1.2, 2: 5.0, 3: 25.0}  # by factor; 50 from x4


@dataclass(frozen=True)
class Schedule:
    """Algorithm 1 of the paper: the error of each iterate is estimated, and sets the next step."""

    lam: float | Tensor
    sigma_0: float | Tensor
    rho: float
    steps: int
    tol: float = 0.0
    flips: bool = True
    #: Stop an image whose estimated error is above this share of the one before.
    plateau: float | None = None
    relaxation: float = 1.0  #: The :meth:`overshoot` where the data step creeps.

    def prior_std(self, k: int, sigma_s: Tensor, previous: Tensor) -> Tensor:
        """The root of the prior variance: the error that data step ``k`` assumes in ``v``."""
        return previous

    def overshoot(self, k: int, creeps: bool) -> float:
        """How many times the change of call ``k`` counts in the next data step."""
        return self.relaxation if k and creeps else 1.0

    def strength(self, prior_std: Tensor, estimate: Tensor, unfamiliarity: Tensor) -> Tensor:
        """The level to denoise at."""
        return self.rho * unfamiliarity * estimate


@dataclass(frozen=True)
class Annealed(Schedule):
    """For white-noise denoisers, whose estimator reads a blurry iterate as clean.

    A falling floor sets the data step, and the estimate only ever raises the denoiser's level above it.
    """

    end: float = 2.0  #: The floor's last value, in noise levels.

    def prior_std(self, k: int, sigma_s: Tensor, previous: Tensor) -> Tensor:
        start, end = (4 * sigma_s).clamp_min(self.sigma_0), self.end * sigma_s
        return start * (end / start) ** (k / max(1, self.steps - 1))

    def strength(self, prior_std: Tensor, estimate: Tensor, unfamiliarity: Tensor) -> Tensor:
        return torch.maximum(prior_std, self.rho * estimate)


def learned_constants(denoiser: object) -> dict[str, float] | None:
    """The loop's constants, if the denoiser was trained inside it."""
    return getattr(denoiser, "loop_constants", None)


def choose_schedule(
    name: ScheduleName | None, denoiser: object, factor: int = 1, amplification: float = 2.0, **overrides: Any
) -> Schedule:
    """The named schedule, by default the one that suits the denoiser, with the overrides that are not ``None``.

    :param factor: with ``amplification``, the attributes of the :class:`DataStep`.
    """
    constants = learned_constants(denoiser)
    match name or ("learned" if constants else "annealed"):
        case "learned" if constants:
            steps = 12 if factor == 1 else 5  # beyond these the PSNR levels off, then slowly falls
            schedule = Schedule(
                constants["lambda"], constants["sigma_0"], rho=1.0, steps=steps, tol=1e-3, relaxation=_RELAXATION
            )
            schedule = replace(schedule, plateau=_PLATEAU if overrides.get("tol") is None else None)
        case "learned":
            raise ValueError("The learned schedule needs weights trained in the loop, such as CUNet('restoration').")
        case "annealed":
            schedule = Annealed(lam=0.23, sigma_0=50 / 255, rho=1.1, steps=8, end=amplification)
        case "paper":
            schedule = Schedule(lam=0.37, sigma_0=50 / 255, rho=_PAPER_RHO.get(factor, 50.0), steps=15, flips=False)
        case _:
            raise ValueError(f"schedule must be 'learned', 'annealed' or 'paper', not {name!r}.")
    return replace(schedule, **{key: value for key, value in overrides.items() if value is not None})
