"""Deblurring and enlarging one picture whose scene goes on past its borders."""

from collections.abc import Callable

from torch import Tensor

from ..optim import CurvPnP, DropoutDeconvolution
from ..optim.data_step import Flaws
from ..physics import Downsampling
from ..physics.convolution import Convolution
from .mismatch import read_grain
from .options import Options, Report
from .regions import blown_highlights
from .units import linear_to_srgb, srgb_to_linear

Solver = Callable[[Tensor, Downsampling, Tensor | None], tuple[Tensor, Report]]


def open_physics(kernel: Tensor, factor: int) -> Downsampling:
    """The model of a camera: ``x`` is larger than what ``y`` shows, by the kernel's reach."""
    return Downsampling(filter=kernel, factor=factor, padding="valid", device=kernel.device)


def enlarge(y: Tensor, physics: Downsampling) -> Tensor:
    """Plain interpolation, in line with what :func:`invert` returns."""
    operator = Convolution.of(physics, y)
    return operator.frame(operator.interpolate(y))


def invert(
    solver: Solver, factor: int, linear: bool, y: Tensor, sigma: Tensor | None, kernel: Tensor
) -> tuple[Tensor, Report]:
    """Solve, and return the result in the frame of ``y``."""
    physics = open_physics(kernel.float(), factor)
    x, report = solver(srgb_to_linear(y) if linear else y, physics, sigma)
    frame, spread = Convolution.of(physics, y).frame, report.uncertainty
    x, spread = frame(x), None if spread is None else frame(spread)
    if linear:
        spread = None if spread is None else (linear_to_srgb(x + spread) - linear_to_srgb(x - spread)) / 2
        x = linear_to_srgb(x)
    return x, report._replace(uncertainty=spread)


def by_curvpnp(options: Options, y: Tensor, physics: Downsampling, sigma: Tensor | None) -> tuple[Tensor, Report]:
    """The loop, at a level that covers the capture's other errors as well as its noise. It overwrites ``y``."""
    grain = read_grain(y)
    if sigma is None:
        sigma = grain.harm if physics.factor == 1 else grain.level
    sigma = options.strength * sigma
    flaws = Flaws(blown_highlights(y), grain.dither(sigma) if physics.factor == 1 else 0.0)
    if cleaning := grain.cleaning(sigma).item():
        y.lerp_(options.shipped("photo", y.device)(y), cleaning)
    model = CurvPnP(options.network("restoration", y.device), show_progress_bar=options.progress)
    solution = model.solve(y, physics, sigma=sigma, flaws=flaws)
    return solution.image, Report(solution.sigma_s.item(), int(solution.iterations))


def by_dropout(
    method: DropoutDeconvolution, options: Options, y: Tensor, physics: Downsampling, sigma: Tensor | None
) -> tuple[Tensor, Report]:
    """The untrained network."""
    if sigma is None:
        sigma = method.noise_level(y, physics.filter)
    posterior = method.solve(y, physics, sigma=options.strength * sigma)
    return posterior.mean, Report(posterior.sigma.item(), int(posterior.steps), posterior.uncertainty)
