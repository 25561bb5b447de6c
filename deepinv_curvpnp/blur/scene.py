"""The sharp scene that a kernel implies, by the loop; and the kernel that this scene implies."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..models import CUNet
from ..models.fast import FastDenoiser
from ..optim.data_steps import DataStep
from ..optim.schedules import choose_schedule
from ..optim.step import hqs_step
from .canvas import Canvas, gradient, transfer
from .taps import Evidence, framed, pruned

_SCENE_ERROR = 0.02  # of the restored scene, at the frequencies that the blur removed
_TAIL, _FAINT = 0.01, 0.006  # the light that may fall outside a kernel's frame, and the faintest tap that is kept
_FIT_STEPS = 100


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
        # A saturated pixel still bounds the light from below.
        seen = self.canvas.framed * torch.maximum(self.canvas.seen, residual > 0) if k else 1
        return v + self.canvas.image(torch.fft.rfft2(seen * residual) * gain)


def _sharp_scene(denoiser: FastDenoiser | CUNet, canvas: Canvas, kernel: Tensor, sigma: float, steps: int) -> Tensor:
    """The estimate on the whole canvas."""
    step, schedule = _CanvasStep(canvas, kernel, sigma), choose_schedule(None, denoiser)
    v, level = step.start(), step.first_error(schedule.sigma_0)
    for k in range(steps):
        v, _, level = hqs_step(step, denoiser, schedule, k, v, level)
    return v[0, 0]


def refined(
    denoiser: FastDenoiser | CUNet, canvas: Canvas, kernel: Tensor, sigmas: Sequence[float], most: int, steps: int
) -> Tensor:
    """Expectation-maximisation of the kernel, one round at each noise level.

    A restored scene mostly confirms the kernel that restored it, so every round but the last goes twice as far.
    """
    for left, sigma in reversed(list(enumerate(reversed(sigmas)))):
        kernel = framed(kernel, 2, most, _TAIL)
        kernel = torch.lerp(kernel, _refitted(denoiser, canvas, kernel, sigma, steps), 2 if left else 1).relu()
    return framed(kernel, 0, most)


def _refitted(denoiser: FastDenoiser | CUNet, canvas: Canvas, kernel: Tensor, sigma: float, steps: int) -> Tensor:
    """The kernel that best turns the scene that ``kernel`` restores into the picture."""
    sharp, blur = gradient(_sharp_scene(denoiser, canvas, kernel, sigma, steps)), transfer(kernel, canvas.shape)
    blurred = torch.lerp(canvas.image(blur * torch.fft.rfft2(sharp)), canvas.slopes, canvas.inner)
    spread = canvas.y.numel() * canvas.laplacian * sigma**2 / (blur.abs().square() + (sigma / _SCENE_ERROR) ** 2)
    return pruned(Evidence(sharp, blurred, kernel.shape, spread).fit(kernel, _FIT_STEPS), _FAINT)
