"""Blind half-quadratic splitting as a deepinv iterator."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import deepinv as dinv
import torch
from torch import Tensor

from ..checks import check_keywords, check_positive
from ..models import CUNet, Networks
from ..physics.linear import Measurement
from ..tiling import overview
from .data_steps import DataStep, checked_measurement
from .data_steps.choice import is_picture
from .schedules import Schedule, ScheduleName, choose_schedule, learned_constants
from .setup import Noise, NoiseEstimator, data_step_for, noise_of
from .step import AdaptiveDenoiser, Rule, hqs_step

State = dict[str, Any]
_FEWEST_CALLS = 4  # before a plateau of the error counts
_LOST_STATE = "BlindHQS keeps its noise levels in the iterate, which Anderson acceleration and DEQ drop: use neither."


class _Run(NamedTuple):
    """What stays the same through one reconstruction."""

    data_step: DataStep
    schedule: Schedule
    tracks_gradients: bool
    partner: CUNet | None  # it takes turns with the prior's denoiser, which has the last


class _WithEstimator(NamedTuple):
    """A prior whose denoiser borrows another network's estimator."""

    prior: dinv.optim.PnP
    estimator: CUNet

    def denoise_adaptively(self, x: Tensor, rule: Rule) -> tuple[Tensor, Tensor]:
        level = self.estimator.estimate_noise(x).view(-1, 1, 1, 1)
        return self.prior.prox(x.contiguous(), rule(level).flatten().to(x.dtype)), level


class BlindHQS(dinv.optim.OptimIterator):
    r"""Half-quadratic splitting that estimates the noise of the measurement, and the error of each iterate.

    This is Algorithm 1 of *CurvPnP: Plug-and-play Blind Image Restoration with Deep Curvature Denoiser*. With
    :math:`\sigma_s` the noise level of :math:`y`, an estimator :math:`E` and a denoiser :math:`D`,

    .. math::

        x_{k+1} &= \operatorname{argmin}_x \|A x - y\|^2 + \lambda \frac{\sigma_s^2}{\sigma_k^2} \|x - v_k\|^2 \\
        \sigma_{k+1} &= E(x_{k+1}) \\
        v_{k+1} &= D(x_{k+1}, \rho \sigma_{k+1})

    Use it with ``prior=PnP(denoiser)`` and ``data_fidelity=L2()``, which finds even or photon noise itself, or
    ``PoissonLikelihood(gain)``. Under photon noise the first line has the Poisson loss, and the loop runs on
    :math:`\sqrt{x}`.

    ``params_algo["lambda"]`` multiplies ``lam``;
    ``stepsize`` and ``g_param`` are unused. Beside ``est``, the iterate holds ``sigma_s`` (B,), ``sigma_k`` (B, K) and
    ``iterations`` (B,). Each image stops on its own, and then costs no more denoiser calls.

    A call also takes ``sigma`` or ``noise``; ``stop_on``, the ground truth, to stop when the PSNR falls as the paper
    does; and ``data_step``, a :class:`~deepinv_curvpnp.optim.DataStep` in place of the one that the physics would get.

    :param schedule: ``"learned"``, the default for weights trained in the loop; ``"annealed"``, the default for any
        other denoiser; or ``"paper"``.
    :param lam: replaces the schedule's :math:`\lambda`.
    :param sigma_0: replaces the schedule's first level.
    :param rho: replaces the schedule's factor :math:`\rho` on the estimated level.
    :param steps: replaces the schedule's number of iterations.
    :param tol: stop an image when its relative change falls below this; 0 never stops early. By default the
        learned schedule also stops one whose estimated error has stopped falling.
    :param sigma: even noise of this level in ``y``: a number, or one value an image.
    :param noise: or a Gaussian, Poisson or Poisson-Gaussian noise model of deepinv's. By default the noise is found as
        :func:`estimate_noise_model` finds it; but in the paper's schedule it is even, and read by the denoiser.
    :param noise_estimator: or a function from ``y`` to its levels of even noise, (B,).
    :param networks: the :class:`~deepinv_curvpnp.models.Networks` that read the noise, by default the shipped ones.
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
        noise: dinv.physics.NoiseModel | None = None,
        noise_estimator: NoiseEstimator | None = None,
        networks: Networks | None = None,
        keep_init: bool = False,
    ) -> None:
        super().__init__(has_cost=False)
        check_positive(lam=lam, sigma_0=sigma_0, rho=rho, steps=steps)
        if learned_constants(noise_estimator):
            raise ValueError("Weights trained in the loop read blur as noise, so they cannot be the noise_estimator.")
        self.schedule, self.noise_estimator, self.keep_init = schedule, noise_estimator, keep_init
        self.noise = one_noise(sigma, noise)
        self.overrides = {"lam": lam, "sigma_0": sigma_0, "rho": rho, "steps": steps, "tol": tol}
        self.networks = networks or Networks()
        self._converted = False
        self._dtype: torch.dtype | None = None

    def forward(
        self,
        X: State,
        cur_data_fidelity: dinv.optim.DataFidelity,
        cur_prior: dinv.optim.Prior,
        cur_params: dict[str, Any],
        y: Measurement,
        physics: dinv.physics.Physics,
        *,
        sigma: float | Tensor | None = None,
        noise: dinv.physics.NoiseModel | None = None,
        stop_on: Tensor | None = None,
        data_step: DataStep | None = None,
        **kwargs: Any,
    ) -> State:
        """One data step and one denoiser call, on the images that have not stopped."""
        check_keywords(kwargs)
        if "run" not in X:
            stated, given = noise_of(cur_data_fidelity), one_noise(sigma, noise)
            _check_setup(X, cur_prior)
            self._convert(cur_prior, y)
            init = X["est"][0] if self.keep_init else None
            X = self.begin(y, physics, cur_prior.denoiser, init, stated if given is None else given, data_step)
        step, schedule, tracks_gradients, partner = X["run"]
        if torch.is_grad_enabled() and not tracks_gradients:
            raise ValueError(_LOST_STATE)
        k, active, v = X["sigma_k"].shape[1], X["active"], X["v"]
        # Only a stopping rule makes a GPU wait for the host, once between two iterations.
        chosen = active.nonzero()[:, 0] if k and (schedule.tol or stop_on is not None) else None
        if k >= schedule.steps or (chosen is not None and not len(chosen)):
            return X

        denoiser = self._convert(cur_prior, y).denoiser
        if partner is not None and (schedule.steps - k) % 2 == 0:
            denoiser = partner
        if not isinstance(denoiser, AdaptiveDenoiser):
            denoiser = _WithEstimator(cur_prior, self.networks.get("gaussian", v.device))
        level = X["sigma_k"][:, -1].view_as(step.sigma) if k else step.first_error(schedule.sigma_0)
        chosen = None if chosen is None or len(chosen) == len(v) else chosen
        new, x, level = hqs_step(step, denoiser, schedule, k, v, level, cur_params["lambda"], chosen)

        iterations = X["iterations"] + active
        image, last = step.to_image(new), X["est"][0]
        if stop_on is not None and k:
            active = active & (_norm(image.clamp(0, 1) - stop_on) <= _norm(last.clamp(0, 1) - stop_on))
            going = active.view_as(level)
            new, image = torch.where(going, new, v), torch.where(going, image, last)
        if schedule.tol and k:
            active = active & (_norm(new - v) > schedule.tol * _norm(new))
        if schedule.plateau and k >= _FEWEST_CALLS - 1 and step.settles and step.familiar:
            active = active & (level.flatten() <= schedule.plateau * X["sigma_k"][:, -1])
        if (overshoot := schedule.overshoot(k, step.creeps)) != 1:
            new = v.lerp(new, torch.where(active, overshoot, 1).view_as(level).to(v))
        trace = torch.cat([X["sigma_k"], level.view(-1, 1)], 1)
        return X | {"est": (image, x), "v": new, "sigma_k": trace, "active": active, "iterations": iterations}

    def begin(
        self,
        y: Measurement,
        physics: dinv.physics.Physics,
        denoiser: object,
        init: Tensor | None = None,
        noise: Noise | None = None,
        data_step: DataStep | None = None,
        take_turns: bool = False,
    ) -> State:
        """Check the problem, and return the state before the first iteration.

        :param take_turns: let the ``gaussian`` network take turns with ``denoiser``, unless the problem is familiar.
        """
        if data_step is None:
            y = checked_measurement(y, physics)
            noise = self._noise(y, physics, denoiser) if noise is None else noise
            data_step = data_step_for(y, physics, noise, self.networks)
        sigma_s = data_step.level
        with torch.autocast(sigma_s.device.type, enabled=False):
            v = (
                data_step.start()
                if init is None
                else data_step.from_image(init if init.is_complex() else init.to(sigma_s.dtype))
            )
            image = data_step.to_image(v)
        partner = self.networks.get("gaussian", v.device) if take_turns and not data_step.familiar else None
        schedule = choose_schedule(
            self.schedule, partner or denoiser, data_step.factor, data_step.amplification, **self.overrides
        )
        return {
            "est": (image, image),
            "v": v,
            "cost": None,
            "run": _Run(data_step, schedule, torch.is_grad_enabled(), partner),
            "sigma_s": sigma_s,
            "sigma_k": sigma_s.new_empty(len(v), 0),
            "active": torch.ones_like(sigma_s, dtype=torch.bool),
            "iterations": torch.zeros_like(sigma_s, dtype=torch.long),
        }

    def _noise(self, y: Measurement, physics: dinv.physics.Physics, denoiser: Any) -> Noise | None:
        """The noise by this iterator's own settings, if they say."""
        if self.noise is not None:
            return self.noise
        if self.noise_estimator is not None:
            return getattr(self.noise_estimator, "estimate_noise", self.noise_estimator)(
                overview(y) if isinstance(self.noise_estimator, CUNet) else y
            )
        if self.schedule != "paper" or not is_picture(y, physics):
            return None
        own = hasattr(denoiser, "estimate_noise") and not learned_constants(denoiser)
        return (denoiser if own else self.networks.get("photo", y.device)).estimate_noise(overview(y.detach()))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Note a call of ``to`` or ``double``. deepinv's optimisers register their iterator, but not their prior."""
        # Of two types, a conversion changes at least one, and a move neither.
        first, second = (fn(torch.empty(0, dtype=dtype)).dtype for dtype in (torch.float32, torch.float16))
        self._converted, self._dtype = True, first if first == second else self._dtype
        return super()._apply(fn, recurse)

    def _convert(self, prior: dinv.optim.PnP, y: Measurement) -> dinv.optim.PnP:
        """Let the prior follow what :meth:`_apply` noted."""
        weight = next(prior.parameters(), None)
        if (
            self._converted
            and weight is not None
            and (weight.device != y.device or self._dtype not in (None, weight.dtype))
        ):
            with torch.inference_mode(False):
                prior.to(y.device, self._dtype)
        return prior


def one_noise(sigma: float | Tensor | None, noise: dinv.physics.NoiseModel | None) -> Noise | None:
    """Whichever of the two was given."""
    if sigma is not None and noise is not None:
        raise ValueError("Give sigma or noise, not both.")
    return noise if sigma is None else sigma


def _check_setup(X: State, prior: dinv.optim.Prior) -> None:
    if isinstance(X["est"], list):  # as Anderson acceleration rebuilds it
        raise ValueError(_LOST_STATE)
    if not isinstance(prior, dinv.optim.PnP):
        raise ValueError(f"BlindHQS needs prior=deepinv.optim.PnP(denoiser), not {type(prior).__name__}.")


def _norm(x: Tensor) -> Tensor:
    return torch.linalg.vector_norm(x.detach(), dim=tuple(range(1, x.ndim)))
