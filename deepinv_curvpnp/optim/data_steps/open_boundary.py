"""The data step of a camera, whose scene goes on past the frame."""

import torch
from torch import Tensor

from ...physics.convolution import Convolution, extend
from ...tiling import Index
from .base import DataStep
from .start import open_start
from .windowed import Windowed

_STEPS, _STEPS_WITH_GAPS = 5, 15  # of conjugate gradients, whose preconditioner knows nothing of gaps


class OpenBoundaryStep(DataStep):
    """A convolution with valid padding.

    :param white: the level of the white noise that is really in ``y``. With more than that in the margin, the denoiser
        would leave some.
    :param saturated: the samples of ``y`` that only bound ``A x`` from below.
    :param dither: new white noise to add to ``y`` at each step, as a share of ``sigma``.
    """

    def __init__(
        self,
        y: Tensor,
        sigma: Tensor,
        operator: Convolution,
        white: Tensor,
        saturated: Tensor | None = None,
        dither: float | Tensor = 0.0,
    ) -> None:
        super().__init__(y, sigma)
        self.operator, self.factor, self.saturated = operator, operator.factor, saturated
        self._windows, self._noise = Windowed(operator), dict[tuple[int, ...], Tensor]()
        self._margin_level = white.view(-1, 1, 1, 1).minimum(self.sigma)
        self._dither_level = torch.as_tensor(dither).to(y).reshape(-1, 1, 1, 1) * self.sigma

    def start(self) -> Tensor:
        if self.factor > 1:
            return self.operator.interpolate(self.y)
        return self._windows.solve(lambda part, at, _: open_start(part, self.y[at], self.sigma, self._saturated(at)))

    def __call__(self, v: Tensor, alpha: Tensor, k: int) -> Tensor:
        def solve(part: Convolution, at: Index, window: Index) -> Tensor:
            y, saturated = self.y[at], self._saturated(at)
            # A saturated sample counts only where the estimate falls short of it.
            seen = None if saturated is None else ~saturated | (part.forward(v[window]) < y)
            x = part.solve(v[window], y, alpha, seen, _STEPS if seen is None else _STEPS_WITH_GAPS, tol=0)
            # The networks expect even noise, and what was not seen has none: add what noise there would have caused.
            unseen = 1 - extend(torch.ones_like(y[:1, :1]) if seen is None else seen.to(y), part.grid)
            level = (unseen * self._margin_level).hypot(self._dither_level)
            return x + part.periodic_response(level * self._white_noise(part.grid, k), alpha)

        return self._windows.solve(solve)

    def add_highlights(self, x: Tensor, v: Tensor, weight: float) -> Tensor:
        return x if self.saturated is None else v.clamp_min(1).sub_(1).mul_(weight).add_(x)

    def _saturated(self, at: Index) -> Tensor | None:
        return None if self.saturated is None or not self.saturated[at].any() else self.saturated[at]

    def _white_noise(self, grid: tuple[int, ...], k: int) -> Tensor:
        """The same for every image and on every device, and another at each iteration."""
        if grid not in self._noise:
            draw = torch.randn(1, self.y.shape[1], *grid, generator=torch.Generator().manual_seed(0), device="cpu")
            self._noise[grid] = draw.to(self.y)
        return self._noise[grid].roll((37 * k, 53 * k), (-2, -1))
