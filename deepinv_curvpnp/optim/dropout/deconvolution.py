"""The dropout method as a deepinv reconstructor."""

import math
from typing import Any, NamedTuple, get_args

import deepinv as dinv
import torch
from torch import Tensor
from tqdm.auto import tqdm

from ...checks import check_finite, check_keywords, check_positive
from ...noise.level import per_image
from ...noise.model import find_photons
from ...noise.outliers import find_outliers
from ...noise.photons import ANSCOMBE, Photons, light_ratio
from ...noise.spectrum import level_in_stopband
from ...physics.convolution import Convolution
from ...physics.filters import gaussian_filter
from ..data_steps import checked_measurement
from .fit import Fit
from .inputs import Fill
from .recipes import PRESETS, DropoutRecipe

_VARIANCE_REACH = 2.5  # pixels
_LARGE = 512**2  # pixels, from which the wait deserves a bar


class Posterior(NamedTuple):
    """What the network's draws say of a batch."""

    mean: Tensor  #: The result.
    uncertainty: Tensor  #: Their spread at each pixel, under new noise too. It ranks the error, and is smaller.
    sigma: Tensor  #: The noise level, of shape (B,).
    steps: Tensor  #: The steps that each image took, (B,).


class DropoutDeconvolution(dinv.models.Reconstructor):
    r"""Deconvolution with no weights and no training data.

    This is the method of Chen, Quan, Pang and Ji, *Nonblind Image Deconvolution via Leveraging Model Uncertainty in An
    Untrained Deep Neural Network* (IJCV, 2022). A U-Net :math:`f` with dropout learns to predict, through the blur
    :math:`k`, the pixels that a random mask :math:`m` hides from it in :math:`\hat y_m`:

    .. math::

        \min_f \mathbb{E}_m \|(1 - m) \odot (k * f(\hat y_m) - y)\|^2

    The result is the mean of its outputs, and their spread shows where it is unsure. Each image of a batch gets its own
    network.

    :param preset: ``"default"``, which takes minutes on a CPU; ``"paper"``, which takes hours; or a
        :class:`~deepinv_curvpnp.optim.DropoutRecipe`.
    :param sigma: the level of even noise in ``y``. By default even or photon noise is found, with no weights. A call
        takes it too.
    :param steps: the most steps, in place of the recipe's.
    :param fill: ``"strict"`` fills hidden pixels from visible ones only; ``"released"`` is the authors' code.
    :param seed: the same seed gives the same result. The global generator is not touched.
    :param show_progress_bar: by default shown, with the expected time, only for a large problem.

    >>> from deepinv_curvpnp.physics import Blur, named_kernel
    >>> physics = Blur(named_kernel("disk:2"), noise_model=dinv.physics.GaussianNoise(0.02))
    >>> posterior = DropoutDeconvolution(steps=5).solve(physics(torch.rand(1, 1, 32, 32)), physics)
    >>> posterior.mean.shape, posterior.uncertainty.shape
    (torch.Size([1, 1, 32, 32]), torch.Size([1, 1, 32, 32]))
    """

    def __init__(
        self,
        preset: str | DropoutRecipe = "default",
        *,
        sigma: float | Tensor | None = None,
        steps: int | None = None,
        fill: Fill = "strict",
        seed: int = 0,
        show_progress_bar: bool | None = None,
    ) -> None:
        super().__init__()
        check_positive(steps=steps)
        if isinstance(preset, str) and preset not in PRESETS:
            raise ValueError(f"preset must be one of {', '.join(PRESETS)}, not {preset!r}.")
        if fill not in get_args(Fill):
            raise ValueError(f"fill must be one of {get_args(Fill)}, not {fill!r}.")
        self.recipe = PRESETS[preset] if isinstance(preset, str) else preset
        self.sigma, self.steps, self.fill, self.seed, self.show_progress_bar = (
            sigma,
            steps,
            fill,
            seed,
            show_progress_bar,
        )

    def forward(
        self, y: Tensor, physics: dinv.physics.Physics, sigma: float | Tensor | None = None, **kwargs: Any
    ) -> Tensor:
        """Restore ``y``."""
        check_keywords(kwargs)
        return self.solve(y, physics, sigma).mean

    def solve(self, y: Tensor, physics: dinv.physics.Physics, sigma: float | Tensor | None = None) -> Posterior:
        """Restore ``y``, and return the uncertainty too."""
        if not Convolution.describes(physics) or getattr(physics, "factor", 1) != 1:
            raise TypeError(f"DropoutDeconvolution needs a Blur or BlurFFT, not {type(physics).__name__}.")
        data = checked_measurement(y, physics).detach()
        operator, results = Convolution.of(physics, data), []
        kernels = operator.kernel.expand(len(y), -1, -1, -1)
        levels = self.noise_level(data, kernels) if sigma is None else per_image(sigma, data).flatten()
        for image, kernel, level in zip(data.split(1), kernels.split(1), levels.tolist(), strict=True):
            blind = sigma is None and self.sigma is None and not self.recipe.published
            photons = find_photons(image, None, None, find_outliers(image, kernel)) if blind else None
            results.append(self.solve_picture(image, kernel, operator.padding, photons or level))
        mean, spread, levels, steps = map(torch.cat, zip(*results, strict=True))
        return Posterior(mean.to(y.dtype), spread.to(y.dtype), levels, steps)

    def solve_picture(
        self, y: Tensor, kernel: Tensor, padding: str, noise: float | Photons, missing: Tensor | None = None
    ) -> Posterior:
        """Restore one checked picture, whose noise is known.

        :meta private:
        """
        with torch.inference_mode(False), torch.enable_grad(), torch.autocast(y.device.type, enabled=False):
            y, kernel = y.detach().clone(), kernel.detach().clone()
            sigma = noise.level(y).item() if isinstance(noise, Photons) else noise
            # A kernel's gain would otherwise change what the inverses' weights and the noise mean.
            gain = kernel.sum((2, 3), keepdim=True)
            weights = _weights(y, noise if isinstance(noise, Photons) else None, missing)
            fit = Fit(
                y / gain,
                kernel / gain,
                padding == "circular",
                sigma / abs(float(gain.mean())),
                self.recipe,
                self.fill,
                self.seed,
                weights,
            )
            mean, spread, steps = self._run(fit)
        if isinstance(noise, Photons):
            counts, operator = noise.counts(gain * mean).clamp_min(ANSCOMBE), fit.operator
            ratio = light_ratio(operator.adjoint(noise.counts(y)), operator.adjoint(operator.forward(counts)))
            mean = noise.above_black(noise.brightness(counts * ratio)) / gain
        if padding != "valid":  # any padding is one possible scene beyond the border, so the valid model covers it
            mean, spread = fit.operator.frame(mean), fit.operator.frame(spread)
        check_finite(mean, "The result")
        return Posterior(mean, spread, y.new_tensor([sigma]), torch.tensor([steps]))

    def noise_level(self, y: Tensor, kernel: Tensor) -> Tensor:
        """The level of each image, of shape (B,): ``sigma`` if it was given, or else an estimate."""
        return level_in_stopband(y, kernel) if self.sigma is None else per_image(self.sigma, y).flatten()

    def _run(self, fit: Fit) -> tuple[Tensor, Tensor, int]:
        recipe, y = self.recipe, fit.y
        share = 1.0 if recipe.published else min(1.0, max(0.5, math.sqrt(y.shape[-2:].numel()) / recipe.crop))
        steps = self.steps or round(share * recipe.steps)
        large = y.shape[-2:].numel() >= _LARGE or steps > 10_000
        with tqdm(
            total=steps + fit.sampling_cost,
            disable=not (large if self.show_progress_bar is None else self.show_progress_bar),
            bar_format="{l_bar}{bar}| {elapsed}, {remaining} to go",
            smoothing=0.02,
            mininterval=1,
            leave=False,
        ) as bar:
            taken = fit.train(steps, bar)
            mean, spread = fit.sample(bar)
        return mean, spread, taken


def _weights(y: Tensor, photons: Photons | None, missing: Tensor | None) -> Tensor:
    """The mean variance over that of each sample, or 0 where it is missing.

    The variances are read over a wide area, so that the noise of a hidden pixel hardly moves its own weight.
    """
    weights = torch.ones_like(y)
    if photons is not None:
        variance = gaussian_filter(photons.counts(y), _VARIANCE_REACH, 6).clamp_min(ANSCOMBE)
        weights = variance.mean() / variance
    return weights if missing is None else weights * ~missing
