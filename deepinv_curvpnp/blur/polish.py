"""A short kernel's last rounds, against the scene that the full loop restores with it."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from ..models import CUNet
from ..optim.data_steps import DataStep
from ..optim.schedules import choose_schedule
from ..optim.step import hqs_step
from .canvas import Canvas, gradient, transfer
from .softness import thinned
from .taps import Fit, correlated, framed

_ROUNDS, _CALLS = 8, 2  # and the denoiser's calls in each
_SCENE_ERROR = 0.02  # of the restored scene, at the frequencies that the blur removed
_FAINT = 0.03  # of the strongest tap. A kernel grows only beside taps above it, or noise would fill its frame


class _CanvasStep(DataStep):
    """The periodic step, which takes what was not seen from the current estimate."""

    def __init__(self, canvas: Canvas, kernel: Tensor, sigma: float) -> None:
        super().__init__(canvas.y[None, None], canvas.y.new_tensor(sigma))
        self.canvas, self.blur = canvas, transfer(kernel, canvas.shape)

    def start(self) -> Tensor:
        return self.y

    def __call__(self, v: Tensor, alpha: Tensor, k: int) -> Tensor:
        gain = self.blur.conj() / (self.blur.abs().square() + alpha)
        residual = self.y - self.canvas.image(self.blur * torch.fft.rfft2(v))
        return v + self.canvas.image(torch.fft.rfft2(self.canvas.measured(residual) if k else residual) * gain)


def polished(
    network: CUNet, canvas: Canvas, kernel: Tensor, sigma: float, most: int, advance: Callable[[int], object]
) -> Tensor:
    """By expectation-maximisation. ``advance`` is told each step of the work, in percent."""
    for _ in range(_ROUNDS):
        kernel = framed(kernel, most, 0.01, margin=2)
        step, schedule = _CanvasStep(canvas, kernel, sigma), choose_schedule(None, network)
        v, level = step.start(), step.first_error(schedule.sigma_0)
        for k in range(_CALLS):
            v, _, level = hqs_step(step, network, schedule, k, v, level)
        kernel = _refitted(canvas, kernel, step.blur, v[0, 0], sigma)
        advance(100 // _ROUNDS)
    return framed(thinned(kernel), most)


def _refitted(canvas: Canvas, kernel: Tensor, blur: Tensor, scene: Tensor, sigma: float) -> Tensor:
    # Without the scene's posterior variance, a fit drifts towards no blur.
    variance = canvas.y.numel() * canvas.laplacian * sigma**2 / (blur.abs().square() + (sigma / _SCENE_ERROR) ** 2)
    fit = Fit(kernel, gradient(scene), variance)
    unexplained = torch.fft.rfft2((canvas.slopes - canvas.image(blur * fit.edges)) * canvas.inner)
    taps = fit.taps(fit.step(correlated(fit.edges, unexplained) - variance * blur))
    taps = taps * F.max_pool2d((kernel > _FAINT * kernel.max()).to(taps)[None], 3, 1, 1)[0]
    return taps / taps.sum() if taps.sum() > 0 else kernel
