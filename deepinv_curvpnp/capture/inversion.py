"""Deblurring and enlarging one picture whose scene goes on past its borders."""

from ..models import Networks
from ..noise.correlation import estimate_correlation
from ..optim import CurvPnP, DropoutDeconvolution
from ..optim.data_steps import OpenBoundaryStep
from ..physics import Downsampling
from ..physics.convolution import Convolution
from .problem import Problem, Result


def by_curvpnp(networks: Networks, strength: float, problem: Problem) -> Result:
    """The loop, at a level that covers the capture's other errors as well as its noise."""
    y, deblurring, (physics, operator) = problem.y, problem.factor == 1, _camera(problem)
    noise = estimate_correlation(y, networks)
    sigma = strength * (problem.sigma if problem.sigma is not None else noise.effective if deblurring else noise.level)
    if share := noise.pre_denoising(sigma).item():
        y.lerp_(networks.get("photo", y.device)(y), share)
    white = networks.get("gaussian", y.device).estimate_noise(y)
    step = OpenBoundaryStep(y, sigma, operator, white, problem.saturated, noise.dither(sigma) if deblurring else 0.0)
    denoiser = networks.get("restoration", y.device)
    model = CurvPnP(denoiser, networks=networks, show_progress_bar=networks.show_progress_bar)
    solution = model.solve(y, physics, data_step=step)
    return Result(operator.frame(solution.image), solution.sigma_s.item(), int(solution.iterations))


def by_dropout(method: DropoutDeconvolution, strength: float, problem: Problem) -> Result:
    """The untrained network."""
    physics, operator = _camera(problem)
    sigma = method.noise_level(problem.y, operator.kernel) if problem.sigma is None else problem.sigma
    mean, spread, level, steps = method.solve(problem.y, physics, sigma=strength * sigma)
    return Result(operator.frame(mean), level.item(), int(steps), operator.frame(spread))


def _camera(problem: Problem) -> tuple[Downsampling, Convolution]:
    """The physics and its operator: ``x`` is larger than what ``y`` shows, by the kernel's reach."""
    physics = Downsampling(filter=problem.kernel, factor=problem.factor, padding="valid", device=problem.y.device)
    operator = Convolution.of(physics, problem.y)
    operator.check()
    return physics, operator
