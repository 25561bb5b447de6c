"""One iteration of blind half-quadratic splitting."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import deepinv as dinv
import torch
from torch import Tensor

from ..checks import check_positive
from ..models import CUNet
from .data_step import DataStep, Flaws, make_data_step
from .noise import LEAST_SIGMA, NoiseEstimator, per_image, shipped_estimate
from .schedules import Schedule, ScheduleName, choose_schedule, learned_constants
from .symmetry import turn, turn_back

State = dict[str, Any]
_LOST_STATE = "BlindHQS keeps its noise levels in the iterate, which Anderson acceleration and DEQ drop: use neither."


@dataclass(frozen=True)
class _Run:
    """What stays the same through one reconstruction."""

    data_step: DataStep
    schedule: Schedule
    tracks_gradients: bool


class BlindHQS(dinv.optim.OptimIterator):
    """Half-quadratic splitting that estimates the noise of the measurement, and the error of each iterate.

    ::

        x = argmin |A x - y|^2 + lam (sigma_s / sigma_k)^2 |x - v|^2
        sigma_k = estimate(x)
        v = denoise(x, rho sigma_k)

    Use it with ``prior=PnP(denoiser)`` and ``data_fidelity=L2()``. ``params_algo["lambda"]`` multiplies ``lam``;
    ``stepsize`` and ``g_param`` are unused. Beside ``est``, the iterate holds ``sigma_s`` (B,), ``sigma_k`` (B, K) and
    ``iterations`` (B,). Each image stops on its own, and then costs no more denoiser calls.

    A call also takes ``sigma``, and ``stop_on``: the ground truth, to stop when the PSNR falls as the paper does.

    :param schedule: ``"learned"``, the default for weights trained in the loop; ``"annealed"``, the default for any
        other denoiser; or ``"paper"``.
    :param lam: replaces the schedule's lambda.
    :param sigma_0: replaces the schedule's first level.
    :param rho: replaces the schedule's factor on the estimated level.
    :param steps: replaces the schedule's number of iterations.
    :param tol: stop an image when its relative change falls below this; 0 never stops early.
    :param sigma: the noise level of ``y``, if known: a number, or one value an image.
    :param noise_estimator: maps ``y`` to its levels, (B,). By default the estimator of the ``photo`` weights or,
        in the paper's schedule, the denoiser's own.
    :param keep_init: start from the optimiser's initial iterate, in place of an interpolation of ``y``.

    >>> from deepinv_curvpnp.physics import Blur, named_kernel
    >>> physics = Blur(named_kernel("gaussian:1"), padding="circular", noise_model=dinv.physics.GaussianNoise(0.02))
    >>> model = dinv.optim.optim_builder(
    ...     iteration=BlindHQS(), prior=dinv.optim.PnP(CUNet("restoration")), data_fidelity=dinv.optim.L2(), max_iter=6
    ... )
    >>> model(physics(torch.full((1, 3, 32, 32), 0.5)), physics).shape
    torch.Size([1, 3, 32, 32])
    """

    def __init__(
        self,
        schedule: ScheduleName | None = None,
        *,
        lam: float | None = None,
        sigma_0: float | None = None,
        rho: float | None = None,
        steps: int | None = None,
        tol: float | None = None,
        sigma: float | Tensor | None = None,
        noise_estimator: NoiseEstimator | None = None,
        keep_init: bool = False,
    ) -> None:
        super().__init__(has_cost=False)
        check_positive(lam=lam, sigma_0=sigma_0, rho=rho, steps=steps)
        if learned_constants(noise_estimator):
            raise ValueError("Weights trained in the loop read blur as noise, so they cannot be the noise_estimator.")
        self.schedule, self.sigma, self.noise_estimator, self.keep_init = schedule, sigma, noise_estimator, keep_init
        self.overrides = {"lam": lam, "sigma_0": sigma_0, "rho": rho, "steps": steps, "tol": tol}

    def forward(
        self,
        X: State,
        cur_data_fidelity: dinv.optim.DataFidelity,
        cur_prior: dinv.optim.Prior,
        cur_params: dict[str, Any],
        y: Tensor,
        physics: dinv.physics.Physics,
        *,
        sigma: float | Tensor | None = None,
        stop_on: Tensor | None = None,
        flaws: Flaws | None = None,
        **kwargs: Any,
    ) -> State:
        """One data step and one denoiser call, on the images that have not stopped."""
        if "run" not in X:
            _check_setup(X, cur_data_fidelity, cur_prior)
            X = self.begin(y, physics, cur_prior.denoiser, X["est"][0] if self.keep_init else None, sigma, flaws)
        run: _Run = X["run"]
        if torch.is_grad_enabled() and not run.tracks_gradients:
            raise ValueError(_LOST_STATE)
        schedule, k, active, v = run.schedule, X["sigma_k"].shape[1], X["active"], X["est"][0]
        if k >= schedule.steps:
            return X
        # Only a stopping rule makes a GPU wait for the host, once between two iterations.
        chosen = active.nonzero()[:, 0] if k and (schedule.tol or stop_on is not None) else None
        if chosen is not None and not len(chosen):
            return X

        sigma_s = X["sigma_s"].view(-1, 1, 1, 1)
        previous = X["sigma_k"][:, -1].view_as(sigma_s) if k else torch.full_like(sigma_s, schedule.sigma_0)
        trust = schedule.trust(k, sigma_s, previous)
        with torch.autocast(v.device.type, enabled=False):
            x = run.data_step(v, cur_params["lambda"] * schedule.lam * (sigma_s / trust).square(), sigma_s, k)
        # A lamp can be many times brighter than white, which no denoiser has seen: it goes around the denoiser.
        x = run.data_step.add_glare(x, v, -1)
        symmetry = k if schedule.flips else 0
        if chosen is None or len(chosen) == len(v):
            new, level = _denoise(cur_prior, x, lambda e: schedule.strength(trust, e), symmetry)
        else:
            new, level = _denoise(cur_prior, x[chosen], lambda e: schedule.strength(trust[chosen], e), symmetry)
            new, level = v.index_copy(0, chosen, new), previous.index_copy(0, chosen, level)

        new = run.data_step.add_glare(new, v, active.view_as(sigma_s))

        iterations = X["iterations"] + active
        if stop_on is not None and k:
            active = active & (_norm(new.clamp(0, 1) - stop_on) <= _norm(v.clamp(0, 1) - stop_on))
            new = torch.where(active.view_as(sigma_s), new, v)
        if schedule.tol and k:
            active = active & (_norm(new - v) > schedule.tol * _norm(new))
        trace = torch.cat([X["sigma_k"], level.view(-1, 1)], 1)
        return X | {"est": (new, x), "sigma_k": trace, "active": active, "iterations": iterations}

    def begin(
        self,
        y: Tensor,
        physics: dinv.physics.Physics,
        denoiser: object,
        init: Tensor | None = None,
        sigma: float | Tensor | None = None,
        flaws: Flaws | None = None,
    ) -> State:
        """Check the problem, and return the state before the first iteration."""
        step = make_data_step(y, physics, flaws)
        sigma_s = per_image(self._level(step, physics, denoiser, sigma), step.y).clamp_min(LEAST_SIGMA).flatten()
        with torch.autocast(y.device.type, enabled=False):
            v = step.start(sigma_s.view(-1, 1, 1, 1)) if init is None else init.to(sigma_s.dtype)
        schedule = choose_schedule(self.schedule, denoiser, step.factor, **self.overrides)
        return {
            "est": (v, v),
            "cost": None,
            "run": _Run(step, schedule, torch.is_grad_enabled()),
            "sigma_s": sigma_s,
            "sigma_k": sigma_s.new_empty(len(y), 0),
            "active": torch.ones_like(sigma_s, dtype=torch.bool),
            "iterations": torch.zeros_like(sigma_s, dtype=torch.long),
        }

    def _level(
        self, step: DataStep, physics: dinv.physics.Physics, denoiser: object, sigma: float | Tensor | None
    ) -> float | Tensor:
        for known in (sigma, self.sigma):
            if known is not None:
                return known
        if self.noise_estimator is not None:
            return getattr(self.noise_estimator, "estimate_noise", self.noise_estimator)(step.y)
        if not step.readable:
            raise ValueError(
                f"The noise level cannot be estimated from a measurement by {type(physics).__name__}: "
                "give it as sigma=... (0 for none)."
            )
        if self.schedule == "paper" and isinstance(denoiser, CUNet) and not learned_constants(denoiser):
            return denoiser.estimate_noise(step.y.detach())
        return shipped_estimate("photo", step.y.detach())


def _check_setup(X: State, data_fidelity: dinv.optim.DataFidelity, prior: dinv.optim.Prior) -> None:
    if isinstance(X["est"], list):  # as Anderson acceleration rebuilds it
        raise ValueError(_LOST_STATE)
    if not isinstance(data_fidelity, dinv.optim.L2):
        raise ValueError(f"BlindHQS needs data_fidelity=deepinv.optim.L2(), not {type(data_fidelity).__name__}.")
    if data_fidelity.norm != 1:
        raise ValueError("BlindHQS weighs the data itself: leave L2() at sigma=1, and give BlindHQS(sigma=...).")
    if not isinstance(prior, dinv.optim.PnP):
        raise ValueError(f"BlindHQS needs prior=deepinv.optim.PnP(denoiser), not {type(prior).__name__}.")


def _denoise(
    prior: dinv.optim.PnP, x: Tensor, rule: Callable[[Tensor], Tensor], symmetry: int
) -> tuple[Tensor, Tensor]:
    """Denoise a flipped or turned ``x`` at ``rule(estimate)``; return the result and the estimate, (B, 1, 1, 1)."""
    if isinstance(prior.denoiser, CUNet):
        v, level = prior.denoiser.denoise_adaptively(turn(x, symmetry), rule)
    else:
        level = shipped_estimate("gaussian", x).view(-1, 1, 1, 1)
        v = prior.prox(turn(x, symmetry).contiguous(), rule(level).flatten().to(x.dtype))
    return turn_back(v, symmetry).contiguous().to(x.dtype), level.to(x.dtype)


def _norm(x: Tensor) -> Tensor:
    return torch.linalg.vector_norm(x.detach(), dim=(1, 2, 3))
