"""The whole method as one deepinv reconstructor."""

import os
from typing import Any, NamedTuple

import deepinv as dinv
import torch
from torch import Tensor

from ..checks import check_finite
from ..models import CUNet
from .data_step import Flaws
from .hqs import BlindHQS, State
from .noise import NoiseEstimator
from .schedules import ScheduleName, choose_schedule

_EARLY_STOPPING_CAP = 6


class Solution(NamedTuple):
    """A restored batch, and what the loop found on the way."""

    image: Tensor  #: The result.
    sigma_s: Tensor  #: The noise level of the measurement, of shape (B,).
    sigma_k: Tensor  #: The estimated error of each iterate, (B, K). A stopped image repeats its last value.
    iterations: Tensor  #: The denoiser calls that each image took, (B,).


class CurvPnP(dinv.optim.BaseOptim):
    """Restore a measurement by any linear physics, without being told its noise level.

    This is :class:`BlindHQS` around a :class:`CUNet`; see there for the parameters that they share, and for the
    keywords of a call. With ``compute_metrics=True`` the metrics include ``sigma_k``.

    :param denoiser: any deepinv denoiser, or the name or path of C-UNet weights.
    :param max_iter: the most iterations: by default 6 for the learned schedule (5 to super-resolve),
        8 annealed, 15 for the paper's.
    :param unfold: make the result differentiable, with a trainable factor on lambda.

    >>> from deepinv_curvpnp.physics import Downsampling
    >>> physics = Downsampling(filter="pillow", factor=2, noise_model=dinv.physics.GaussianNoise(0.05))
    >>> solution = CurvPnP().solve(physics(torch.full((1, 3, 64, 64), 0.5)), physics)
    >>> solution.image.shape, round(solution.sigma_s.item(), 2)
    (torch.Size([1, 3, 64, 64]), 0.05)
    """

    def __init__(
        self,
        denoiser: torch.nn.Module | str | os.PathLike[str] = "restoration",
        schedule: ScheduleName | None = None,
        *,
        max_iter: int | None = None,
        lam: float | None = None,
        sigma_0: float | None = None,
        rho: float | None = None,
        tol: float | None = None,
        sigma: float | Tensor | None = None,
        noise_estimator: NoiseEstimator | None = None,
        unfold: bool = False,
        show_progress_bar: bool = False,
        device: torch.device | str | None = None,
    ) -> None:
        denoiser = CUNet(denoiser) if isinstance(denoiser, str | os.PathLike) else denoiser
        iterator = BlindHQS(
            schedule,
            lam=lam,
            sigma_0=sigma_0,
            rho=rho,
            steps=max_iter,
            tol=tol,
            sigma=sigma,
            noise_estimator=noise_estimator,
        )
        iterator.register_forward_hook(_without_data_iterate)
        default = choose_schedule(schedule, denoiser)
        super().__init__(
            iterator,
            params_algo={"lambda": 1.0},
            data_fidelity=dinv.optim.L2(),
            prior=dinv.optim.PnP(denoiser),
            max_iter=max_iter or (_EARLY_STOPPING_CAP if default.tol else default.steps),
            unfold=unfold,
            trainable_params=["lambda"],
            verbose=show_progress_bar,
            show_progress_bar=show_progress_bar,
        )
        self.denoiser = denoiser  # BaseOptim registers its prior only when unfolded
        self.to(device).eval()

    def forward(
        self,
        y: Tensor,
        physics: dinv.physics.Physics,
        init: Tensor | None = None,
        x_gt: Tensor | None = None,
        compute_metrics: bool = False,
        **kwargs: Any,
    ) -> Tensor | tuple[Tensor, dict[str, list[list[float]]]]:
        """Restore ``y``, as :meth:`deepinv.optim.BaseOptim.forward` does."""
        solution, metrics = self._run(y, physics, init, x_gt=x_gt, compute_metrics=compute_metrics, **kwargs)
        return (solution.image, metrics | {"sigma_k": solution.sigma_k.tolist()}) if compute_metrics else solution.image

    def solve(self, y: Tensor, physics: dinv.physics.Physics, **kwargs: Any) -> Solution:
        """Restore ``y``, and return the noise levels and iteration counts too."""
        return self._run(y, physics, **kwargs)[0]

    def _run(
        self,
        y: Tensor,
        physics: dinv.physics.Physics,
        init: Any = None,
        sigma: float | Tensor | None = None,
        flaws: Flaws | None = None,
        **kwargs: Any,
    ) -> tuple[Solution, Any]:
        def begin(y: Tensor, physics: dinv.physics.Physics) -> State:
            given = None if init is None else self.init_iterate_fn(y, physics, init)["est"][0]
            return self.fixed_point.iterator.begin(y, physics, self.denoiser, given, sigma, flaws)

        with torch.set_grad_enabled(self.unfold and torch.is_grad_enabled()):
            X, metrics = self.fixed_point(y, physics, init=begin, **kwargs)
        image = X["est"][0].to(y.real.dtype)
        check_finite(image, "The denoiser's output")
        return Solution(image, X["sigma_s"], X["sigma_k"], X["iterations"]), metrics


def _without_data_iterate(iterator: torch.nn.Module, inputs: object, X: State) -> State:
    """Nothing reads the last data step's result, and on a large photograph it is hundreds of megabytes."""
    return X | {"est": X["est"][:1]}
