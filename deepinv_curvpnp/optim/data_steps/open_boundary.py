"""The data step of a camera, whose scene goes on past the frame."""

import torch
from torch import Tensor

from ...physics.convolution import Convolution, extend
from ...physics.linear import each_image
from ...tiling import Index
from .base import DataStep
from .margin import MarginNoise
from .start import open_start
from .windowed import Windowed

_STEPS, _STEPS_WITH_BOTH = 5, 15  # of conjugate gradients, whose preconditioner knows neither borders nor gaps
_FAINT_DITHER = 0.1
_LEAST_CONTRAST = 0.25  # the bright parts of a faint picture still have their errors


class OpenBoundaryStep(DataStep):
    """A convolution with valid padding.

    :param white: the level of the white noise that is really in ``y``. With more than that in the margin, the denoiser
        would leave some.
    :param missing: the samples of ``y`` to leave out.
    :param saturated: those that only bound ``A x`` from below.
    :param dither: new white noise to add to ``y`` at each step, as a share of ``sigma``.
    :param ceiling: what is brighter goes around the denoiser.
    :param contrast: of the scene, as a share of a photograph's. The start's error is in proportion to it.
    """

    def __init__(
        self,
        y: Tensor,
        sigma: Tensor,
        operator: Convolution,
        white: Tensor,
        missing: Tensor | None = None,
        saturated: Tensor | None = None,
        dither: float | Tensor = 0.0,
        ceiling: float | None = None,
        contrast: float = 1.0,
    ) -> None:
        super().__init__(y, sigma)
        self.operator, self.factor, self.saturated = operator, operator.factor, saturated
        self.missing, self.ceiling, self.contrast = missing, ceiling, contrast
        self._windows, self._noise = Windowed(operator, narrow_rim=True), MarginNoise()
        self._margin_level = each_image(white, y).minimum(self.sigma)
        self._dither_level = each_image(torch.as_tensor(dither).to(y), y) * self.sigma
        # Gaps fill slowly, and dither holds the error up.
        self.creeps = saturated is not None or bool(torch.as_tensor(dither).gt(_FAINT_DITHER).any())
        self.settles = missing is None and not self.creeps

    def start(self) -> Tensor:
        if self.factor > 1:
            return self.operator.interpolate(self.y)
        return self._windows.solve(
            lambda part, at, window: open_start(
                part, self.y[at], self.sigma, _within(self.saturated, at), self._windows.is_inner(window)
            )
        )

    def first_error(self, sigma_0: float | Tensor) -> Tensor:
        return max(self.contrast, _LEAST_CONTRAST) * super().first_error(sigma_0)

    def __call__(self, v: Tensor, alpha: Tensor, k: int) -> Tensor:
        def solve(part: Convolution, at: Index, window: Index) -> Tensor:
            y, saturated = self.y[at], _within(self.saturated, at)
            # A saturated sample counts only where the estimate falls short of it.
            seen = None if saturated is None else ~saturated | (part.forward(v[window]) < y)
            if (missing := _within(self.missing, at)) is not None:
                seen = ~missing if seen is None else seen & ~missing
            counted = torch.ones_like(y[:1, :1]) if seen is None else seen.to(y)
            x, periodic = v[window], self._noise(part, counted, self._margin_level, self._dither_level, k, y.shape[1])
            if (inner := self._windows.is_inner(window)) and seen is None:
                periodic = periodic + extend(y - part.forward(x), part.grid)
            else:
                x = part.solve(x, y, alpha, seen, _STEPS if inner or seen is None else _STEPS_WITH_BOTH, tol=0)
            return x + part.periodic_response(periodic, alpha)

        return self._windows.solve(solve)

    def highlights(self, x: Tensor, v: Tensor) -> Tensor | None:
        if self.ceiling is not None and (self.saturated is None or self.ceiling > 1):
            return x - x.clamp(1 - self.ceiling, self.ceiling)
        return None if self.saturated is None else (v - 1).relu_()


def _within(mask: Tensor | None, at: Index) -> Tensor | None:
    return None if mask is None or not mask[at].any() else mask[at]
