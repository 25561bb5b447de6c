"""Deblurring and enlarging one picture whose scene goes on past its borders."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial

from torch import Tensor

from ..models import CUNet, Networks
from ..noise.blocks import off_grid, on_grid
from ..noise.correlation import estimate_correlation
from ..noise.model import Camera
from ..optim import CurvPnP, DataStep, DropoutDeconvolution
from ..optim.data_steps import OpenBoundaryStep, PoissonStep, PreDenoisedStep
from ..physics import Blur, Downsampling
from ..physics.convolution import Convolution
from ..tiling import LARGE, overview
from .denoising import by_denoiser
from .problem import Problem, Result

_STRONG = 14 / 255  # from this level, enlarging is better after denoising than along with it
_LARGE_CALLS = 5  # for a large picture whose loop would not stop by itself; on a JPEG, a sixth adds 0.05 dB
_DARKEST = -0.1  # a picture on [0, 1] stays above it, with what pre-denoising adds


def by_curvpnp(networks: Networks, strength: float, problem: Problem) -> Result:
    """The loop, with the data step that the picture's noise calls for."""
    y, (physics, operator), photons = problem.y, _camera(problem), problem.photons(networks)
    step: DataStep
    if photons is None:
        step = _for_even_noise(networks, strength, problem, operator)
    elif problem.factor == 1:
        step = PoissonStep(y, photons.stronger(strength), operator, problem.missing, problem.saturated)
    else:
        step = PreDenoisedStep.of_photons(y, photons.stronger(strength), networks, _for_clean(problem, operator))
    denoiser = networks.denoiser("restoration", y.device)
    if photons is None and problem.ceiling is None and y.min() > _DARKEST:
        # An iterate rings far outside [0, 1] beside a lamp. Shrunk to fit that, it would be denoised too little.
        network = copy(networks.get("restoration", y.device))
        network.fits_range = False
        denoiser = replace(networks, restoration=network).denoiser("restoration", y.device)
    if not step.familiar and isinstance(denoiser, CUNet):  # left unnamed, it takes turns with the gaussian network
        model = CurvPnP(networks=replace(networks, restoration=denoiser), show_progress_bar=networks.show_progress_bar)
    else:
        calls = _LARGE_CALLS if y.shape[2:].numel() > LARGE and step.familiar and step.creeps else None
        model = CurvPnP(denoiser, max_iter=calls, networks=networks, show_progress_bar=networks.show_progress_bar)
    x, sigma, _, iterations = model.solve(y, physics, data_step=step)
    return Result(operator.frame(x), sigma.item(), int(iterations), camera=photons and Camera.of(photons))


def by_dropout(method: DropoutDeconvolution, strength: float, problem: Problem) -> Result:
    """The untrained network."""
    y, operator = problem.y, _camera(problem)[1]
    photons = problem.photons(None) if method.sigma is None else None
    sigma = method.noise_level(y, operator.kernel) if problem.sigma is None else problem.sigma
    noise = strength * sigma.item() if photons is None else photons.stronger(strength)
    mean, spread, level, steps = method.solve_picture(y, operator.kernel, "valid", noise, problem.missing)
    camera = photons and Camera.of(photons)
    return Result(operator.frame(mean), level.item(), int(steps), operator.frame(spread), camera)


def _for_even_noise(networks: Networks, strength: float, problem: Problem, operator: Convolution) -> DataStep:
    """The step at a level that covers the capture's other errors as well as its noise."""
    y, deblurring = problem.y, problem.factor == 1
    noise = estimate_correlation(on_grid(overview(problem.within_range())), networks, problem.contrast)
    found = noise.effective.clamp_min(problem.doubt) if deblurring else noise.level
    sigma = strength * (found if problem.sigma is None else problem.sigma)
    if not deblurring and sigma.item() > _STRONG:
        return PreDenoisedStep(by_denoiser(networks, strength, False, problem).x, sigma, _for_clean(problem, operator))
    if y.ndim == 4 and (share := noise.pre_denoising(sigma).item()):
        within = problem.within_range()
        y.add_(off_grid(networks.denoiser("photo", y.device)(on_grid(within)), y).sub_(within), alpha=share)
    return OpenBoundaryStep(
        y,
        sigma,
        operator,
        white=networks.get("gaussian", y.device).estimate_noise(overview(problem.within_range())),
        missing=problem.missing,
        saturated=problem.saturated,
        dither=noise.dither(sigma) if deblurring else 0.0,
        ceiling=problem.ceiling,
        contrast=problem.contrast,
    )


def _for_clean(problem: Problem, operator: Convolution) -> Callable[[Tensor, Tensor], DataStep]:
    return partial(OpenBoundaryStep, operator=operator, white=problem.y.new_zeros(1), ceiling=problem.ceiling)


def _camera(problem: Problem) -> tuple[Blur | Downsampling, Convolution]:
    """The physics and its operator: ``x`` is larger than what ``y`` shows, by the kernel's reach."""
    kind = Blur if problem.y.ndim == 5 else partial(Downsampling, factor=problem.factor)
    physics = kind(filter=problem.kernel, padding="valid", device=problem.y.device)
    operator = Convolution.of(physics, problem.y)
    operator.check()
    return physics, operator
