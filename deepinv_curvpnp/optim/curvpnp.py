"""The whole method as one deepinv reconstructor."""

import os
from typing import Any, NamedTuple

import deepinv as dinv
import torch
from torch import Tensor

from ..checks import check_finite, check_keywords
from ..models import CUNet, Networks
from ..physics.linear import Measurement, parts_of
from .data_steps import DataStep
from .hqs import BlindHQS, State, one_noise
from .schedules import ScheduleName, choose_schedule
from .setup import NoiseEstimator

EARLY_STOPPING_CAP = 6  #: The most iterations of a schedule that stops by itself.


class Solution(NamedTuple):
    """A restored batch, and what the loop found on the way."""

    image: Tensor  #: The result.
    sigma_s: Tensor  #: The root mean square noise of the measurement, of shape (B,).
    sigma_k: Tensor  #: The estimated error of each iterate, (B, K). A stopped image repeats its last value.
    iterations: Tensor  #: The denoiser calls that each image took, (B,).


class CurvPnP(dinv.optim.BaseOptim):
    r"""Restore a measurement by any linear physics, without being told its noise level.

    This is the method of *CurvPnP: Plug-and-play Blind Image Restoration with Deep Curvature Denoiser*:
    :class:`BlindHQS` around a :class:`CUNet`. With :math:`R` the denoiser's implicit prior, it alternates over

    .. math::

        \min_{x, v, \sigma} \frac{1}{2 \lambda \sigma_s^2} \|y - A x\|^2 + R(v) + \frac{1}{2 \sigma^2} \|v - x\|^2

    ``x`` is a batch of images or of volumes, real or complex. ``y`` may be the ``TensorList`` of a stacked physics.

    A call takes the keywords that :class:`BlindHQS` lists. With ``compute_metrics=True`` the metrics include
    ``sigma_k``.

    :param denoiser: any deepinv denoiser, or the name or path of C-UNet weights. By default the ``restoration`` one of
        ``networks``; on any operator but those it was trained on (blur, downsampling, masks and denoising of
        pictures), it takes turns with the ``gaussian`` one in the annealed schedule.
    :param schedule: ``"learned"``, the default for weights trained in the loop; ``"annealed"``, the default for any
        other denoiser; or ``"paper"``.
    :param max_iter: the most iterations: by default 6 for the learned schedule (5 to super-resolve),
        8 annealed, 15 for the paper's.
    :param lam: replaces the schedule's :math:`\lambda`.
    :param sigma_0: replaces the schedule's first value of :math:`\sigma`.
    :param rho: replaces the schedule's factor on the level that the denoiser is given.
    :param tol: stop an image when its relative change falls below this; 0 never stops early. By default the
        learned schedule also stops one whose estimated error has stopped falling.
    :param sigma: even noise of this level :math:`\sigma_s` in ``y``, in its units: a number, or one value an image.
    :param noise: or a Gaussian, Poisson or Poisson-Gaussian noise model of deepinv's. By default even or photon noise
        is found in a blurred, reduced or noisy picture, and even noise in any other measurement.
    :param noise_estimator: or a function from ``y`` to its levels of even noise, of shape (B,).
    :param networks: the :class:`~deepinv_curvpnp.models.Networks` to use, by default the shipped ones.
    :param unfold: make the result differentiable, with a trainable factor on :math:`\lambda`.
    :param show_progress_bar: show a bar over the iterations.
    :param device: where to put the denoiser.

    >>> from deepinv_curvpnp.physics import Downsampling
    >>> physics = Downsampling(filter="pillow", factor=2, noise_model=dinv.physics.GaussianNoise(0.05))
    >>> solution = CurvPnP().solve(physics(torch.full((1, 3, 64, 64), 0.5)), physics)
    >>> solution.image.shape, round(solution.sigma_s.item(), 2)
    (torch.Size([1, 3, 64, 64]), 0.05)
    """

    def __init__(
        self,
        denoiser: torch.nn.Module | str | os.PathLike[str] | None = None,
        schedule: ScheduleName | None = None,
        *,
        max_iter: int | None = None,
        lam: float | None = None,
        sigma_0: float | None = None,
        rho: float | None = None,
        tol: float | None = None,
        sigma: float | Tensor | None = None,
        noise: dinv.physics.NoiseModel | None = None,
        noise_estimator: NoiseEstimator | None = None,
        networks: Networks | None = None,
        unfold: bool = False,
        show_progress_bar: bool = False,
        device: torch.device | str | None = None,
    ) -> None:
        takes_turns = denoiser is None and schedule is None
        source = (networks or Networks()).restoration if denoiser is None else denoiser
        denoiser = CUNet(source) if isinstance(source, str | os.PathLike | tuple) else source
        iterator = BlindHQS(
            schedule,
            lam=lam,
            sigma_0=sigma_0,
            rho=rho,
            steps=max_iter,
            tol=tol,
            sigma=sigma,
            noise=noise,
            noise_estimator=noise_estimator,
            networks=networks,
        )
        iterator.register_forward_hook(_without_data_iterate)
        default = choose_schedule(schedule, denoiser)
        super().__init__(
            iterator,
            params_algo={"lambda": 1.0},
            data_fidelity=dinv.optim.L2(),
            prior=dinv.optim.PnP(denoiser),
            max_iter=max_iter or (EARLY_STOPPING_CAP if default.tol else default.steps),
            unfold=unfold,
            trainable_params=["lambda"],
            verbose=show_progress_bar,
            show_progress_bar=show_progress_bar,
        )
        self._takes_turns = takes_turns
        self.denoiser = denoiser  # BaseOptim registers its prior only when unfolded
        self.to(device).eval()

    def forward(
        self,
        y: Measurement,
        physics: dinv.physics.Physics,
        init: Tensor | None = None,
        x_gt: Tensor | None = None,
        compute_metrics: bool = False,
        **kwargs: Any,
    ) -> Tensor | tuple[Tensor, dict[str, list[list[float]]]]:
        """Restore ``y``, as :meth:`deepinv.optim.BaseOptim.forward` does."""
        solution, metrics = self._run(y, physics, init, x_gt=x_gt, compute_metrics=compute_metrics, **kwargs)
        return (solution.image, metrics | {"sigma_k": solution.sigma_k.tolist()}) if compute_metrics else solution.image

    def solve(self, y: Measurement, physics: dinv.physics.Physics, **kwargs: Any) -> Solution:
        """Restore ``y``, and return the noise levels and iteration counts too."""
        return self._run(y, physics, **kwargs)[0]

    def _run(
        self,
        y: Measurement,
        physics: dinv.physics.Physics,
        init: Any = None,
        sigma: float | Tensor | None = None,
        noise: dinv.physics.NoiseModel | None = None,
        data_step: DataStep | None = None,
        **kwargs: Any,
    ) -> tuple[Solution, Any]:
        check_keywords(kwargs, ("x_gt", "compute_metrics", "stop_on", "update_parameters"))

        def begin(y: Measurement, physics: dinv.physics.Physics) -> State:
            given = None if init is None else self.init_iterate_fn(y, physics, init)["est"][0]
            stated = one_noise(sigma, noise)
            X = self.fixed_point.iterator.begin(y, physics, self.denoiser, given, stated, data_step, self._takes_turns)
            if self._takes_turns:
                self.fixed_point.max_iter = X["run"].schedule.steps if X["run"].partner else self.max_iter
            return X

        with torch.set_grad_enabled(self.unfold and torch.is_grad_enabled()):
            X, metrics = self.fixed_point(y, physics, init=begin, **kwargs)
        image = X["est"][0]
        image = image if image.is_complex() else image.to(parts_of(y)[0].real.dtype)
        check_finite(image.abs() if image.is_complex() else image, "The denoiser's output")
        return Solution(image, X["sigma_s"], X["sigma_k"], X["iterations"]), metrics


def _without_data_iterate(iterator: torch.nn.Module, inputs: object, X: State) -> State:
    """Nothing reads the last data step's result, and on a large photograph it is hundreds of megabytes."""
    return X | {"est": X["est"][:1]}
