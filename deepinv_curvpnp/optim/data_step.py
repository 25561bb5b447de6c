"""The loop's start and data step, for each kind of physics."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import deepinv as dinv
import torch
from deepinv.physics.functional import conv2d, gaussian_blur
from torch import Tensor

from ..checks import check_finite, check_image
from ..physics.convolution import Convolution, extend
from ..physics.kernels import check_fits, check_kernel
from ..tiling import Index
from .noise import shipped_estimate
from .start import open_start

_OPEN_STEPS, _OTHER_STEPS = 5, 40  # of conjugate gradients, whose preconditioner suits open borders best
_LARGEST_WHOLE = 2048**2  # pixels of x; a larger open-bordered image is solved in windows
_WINDOW, _CONTEXT = 1024, 96


class Flaws(NamedTuple):
    """How a photograph departs from a convolution with valid padding and white noise."""

    clipped: Tensor | None = None  #: The samples of ``y`` that only bound ``A x`` from below.
    dither: float | Tensor = 0.0  #: New white noise to add to ``y`` at each step, as a share of its level.


class DataStep(ABC):
    """Minimises ``|A x - y|^2 + alpha |x - v|^2`` for one measurement."""

    y: Tensor
    factor = 1
    #: Whether ``y`` is a picture with even noise, in which a level can be read.
    readable = True

    @abstractmethod
    def start(self, sigma_s: Tensor) -> Tensor:
        """A first estimate of the image."""

    def add_glare(self, x: Tensor, v: Tensor, weight: float | Tensor) -> Tensor:
        """Where ``y`` was clipped, add ``weight`` times the light in ``v`` that is brighter than white to ``x``."""
        return x

    @abstractmethod
    def __call__(self, v: Tensor, alpha: Tensor, sigma_s: Tensor, k: int) -> Tensor: ...


def make_data_step(y: Tensor, physics: dinv.physics.Physics, flaws: Flaws | None = None) -> DataStep:
    """Check ``y`` and the physics, and prepare their data step."""
    if not isinstance(physics, dinv.physics.LinearPhysics):
        raise TypeError(f"The data step needs a deepinv LinearPhysics, not {type(physics).__name__}.")
    if Convolution.describes(physics):
        return ConvolutionStep(*checked_convolution(y, physics), flaws or Flaws())
    return ProximalStep(y, physics)


def checked_convolution(y: Tensor, physics: dinv.physics.Physics) -> tuple[Tensor, Convolution]:
    """``y`` in at least float32 and the physics' operator, or an error that says what is wrong with them."""
    check_image(y, "y")
    y = y.to(torch.promote_types(y.dtype, torch.float32))
    operator = Convolution.of(physics, y)
    check_kernel(operator.kernel)
    if operator.factor == 1:
        check_fits(operator.kernel, y.shape)
    return y, operator


class ProximalStep(DataStep):
    """Any linear physics, through its own ``prox_l2``."""

    def __init__(self, y: Tensor, physics: dinv.physics.LinearPhysics) -> None:
        self.readable = isinstance(physics, dinv.physics.Denoising)
        self.masked = isinstance(physics, dinv.physics.Inpainting)
        if self.readable or self.masked:
            check_image(y, "y")
        else:
            check_finite(y.abs(), "y")
        if self.masked and physics.mask.shape[-2:] != y.shape[-2:]:
            raise ValueError(f"y has the shape {tuple(y.shape)}, but the mask has {tuple(physics.mask.shape)}.")
        self.y, self.physics = y.to(torch.promote_types(y.dtype, torch.float32)), physics

    def start(self, sigma_s: Tensor) -> Tensor:
        x = self.physics.A_adjoint(self.y)
        if not self.masked:
            return x
        # Holes take the mean of the pixels seen nearby or, far from any, of all of them.
        seen, window = self.physics.mask.expand_as(x).to(x), gaussian_blur(sigma=(1.25, 1.25)).to(x)
        sums, counts = (conv2d(t, window, "constant") + 1e-3 * t.mean((2, 3), keepdim=True) for t in (x, seen))
        return sums / counts.clamp_min(1e-12)

    def __call__(self, v: Tensor, alpha: Tensor, sigma_s: Tensor, k: int) -> Tensor:
        return self.physics.prox_l2(v, self.y, 1 / alpha)


class ConvolutionStep(DataStep):
    """Blur and downsampling, deepinv's own included, through :class:`Convolution`."""

    def __init__(self, y: Tensor, operator: Convolution, flaws: Flaws) -> None:
        self.y, self.operator, self.factor = y, operator, operator.factor
        self.clipped, self.dither = flaws.clipped, torch.as_tensor(flaws.dither).to(y).reshape(-1, 1, 1, 1)
        self._parts = {(*operator.shape, operator.padding): operator}
        self._noise: dict[tuple[int, ...], Tensor] = {}

    def start(self, sigma_s: Tensor) -> Tensor:
        whole = self.operator
        if whole.periodic or whole.factor > 1:
            return whole.interpolate(self.y)
        sides = [side + taps - 1 for side, taps in zip(whole.measured, whole.kernel.shape[-2:], strict=True)]
        opened = self._open(sides)
        x = self._piecewise(opened, lambda part, y, clipped, _: open_start(part, y, sigma_s, clipped))
        return x if whole.padding == "valid" else opened.frame(x)

    def add_glare(self, x: Tensor, v: Tensor, weight: float | Tensor) -> Tensor:
        return x if self.clipped is None else v.clamp_min(1).sub_(1).mul_(weight).add_(x)

    def __call__(self, v: Tensor, alpha: Tensor, sigma_s: Tensor, k: int) -> Tensor:
        def solve(part: Convolution, y: Tensor, clipped: Tensor | None, window: Index) -> Tensor:
            # A clipped sample counts only where the estimate falls short of it.
            seen = None if clipped is None else ~clipped | (part.forward(v[window]) < y)
            steps = _OTHER_STEPS if part.padding != "valid" else _OPEN_STEPS if seen is None else 3 * _OPEN_STEPS
            x = part.solve(v[window], y, alpha, seen, steps, tol=0)
            if part.padding != "valid":
                return x
            # The networks expect even noise, and what was not seen has none: add what noise there would have caused.
            unseen = 1 - extend(torch.ones_like(y[:1, :1]) if seen is None else seen.to(y), part.grid)
            level = (unseen * self._white_level.minimum(sigma_s)).hypot(self.dither * sigma_s)
            return x + part.periodic_response(level * self._white_noise(part.grid, k), alpha)

        return self._piecewise(self.operator, solve)

    def _piecewise(
        self, whole: Convolution, solve: Callable[[Convolution, Tensor, Tensor | None, Index], Tensor]
    ) -> Tensor:
        if whole.padding != "valid" or math.prod(whole.shape) <= _LARGEST_WHOLE:
            return solve(whole, self.y, self.clipped, (slice(None),) * 4)
        x = self.y.new_empty(*self.y.shape[:2], *whole.shape)
        for seen_by, (outer, inner, core) in whole.windows(_WINDOW, _CONTEXT + 2 * max(whole.kernel.shape[-2:])):
            clipped = None if self.clipped is None or not self.clipped[seen_by].any() else self.clipped[seen_by]
            x[core] = solve(self._open(x[outer].shape[-2:]), self.y[seen_by], clipped, outer)[inner]
        return x

    def _open(self, shape: Sequence[int]) -> Convolution:
        if (key := (*shape, "valid")) not in self._parts:
            self._parts[key] = Convolution(self.operator.kernel, shape, self.factor, "valid")
        return self._parts[key]

    @cached_property
    def _white_level(self) -> Tensor:
        """The white noise that is really in ``y``. With more than that in the margin, the denoiser would leave some."""
        return shipped_estimate("gaussian", self.y.detach()).view(-1, 1, 1, 1)

    def _white_noise(self, grid: tuple[int, ...], k: int) -> Tensor:
        """The same for every image and on every device, and another at each iteration."""
        if grid not in self._noise:
            draw = torch.randn(1, self.y.shape[1], *grid, generator=torch.Generator().manual_seed(0), device="cpu")
            self._noise[grid] = draw.to(self.y)
        return self._noise[grid].roll((37 * k, 53 * k), (-2, -1))
