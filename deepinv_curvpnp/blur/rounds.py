"""One round of the search: a better scene for the kernel, then a better kernel for the scene."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..models.finder import KernelFinder, damped
from ..physics.convolution import crop
from .canvas import Canvas, gradient, transfer
from .cartoon import cartoon, cartoon_taps
from .taps import Fit, correlated, frame

_MARGIN, _ROOM = 3, 0.3  # a kernel may grow in a round by this many pixels, and this share of its side
_STIFFNESS = (0.002, 0.016, 0.12)  # the noise's variance over the gradients', in the three deconvolutions
_DETAIL = 0.1  # the Laplacian's response at the frequency below which the network is not shown the scene
_UNCERTAINTY = 0.25  # the share of a Wiener filter's variance that is left in the network's scene
_STRAY = 0.02  # the light that may lie outside a kernel's extent
_TINY = 1e-12


class Guess(NamedTuple):
    """The state of the search on one canvas."""

    kernel: Tensor
    change: Tensor  #: Of the kernel in the last round, before its negative taps were dropped.
    scene: Tensor | None = None
    log_error: Tensor | None = None  #: The networks' own estimate of the kernel's error.

    @classmethod
    def of(cls, kernel: Tensor) -> "Guess":
        """The state before the first round."""
        return cls(kernel, torch.zeros_like(kernel))

    def with_room(self, most: int) -> "Guess":
        """Centred, in a frame of up to ``most`` pixels a side in which the kernel can grow."""
        extent = max(F.pad(self.kernel, frame(self.kernel, 0, most, _STRAY)).shape)
        left, right, top, bottom = margins = frame(self.kernel, _MARGIN + int(_ROOM * extent), most, _STRAY)
        kernel, change = F.pad(torch.stack([self.kernel, self.change]), margins)
        scene = None if self.scene is None else self.scene.roll(((bottom - top) // 2, (right - left) // 2), (0, 1))
        return Guess(kernel / kernel.sum(), change, scene)


def improved(finder: KernelFinder, canvas: Canvas, guess: Guess) -> Guess:
    """The state a round later, in the same frame."""
    blur = transfer(guess.kernel, canvas.shape)
    plain = cartoon(canvas, blur)
    base, planes = _deconvolutions(canvas, blur, guess.scene, plain)
    correction, trust, unease = finder.restore(planes)
    scene = base + canvas.contrast / 4 * correction
    fits = _fits(canvas, guess.kernel, blur, damped(scene), trust * canvas.framed)
    signed, doubt = _tidied(finder, guess, *fits, cartoon_taps(canvas, plain, guess.kernel, blur) - guess.kernel)
    kernel, log_error = signed.relu() + _TINY * guess.kernel, doubt + crop(unease, [n // 2 for n in canvas.size]).mean()
    return Guess(kernel / kernel.sum(), signed / kernel.sum() - guess.kernel, scene, log_error)


def _deconvolutions(canvas: Canvas, blur: Tensor, scene: Tensor | None, plain: Tensor) -> tuple[Tensor, Tensor]:
    """The scene after a data step, and what the network is shown of it."""
    last, spectrum = (canvas.y, canvas.spectrum) if scene is None else (scene, torch.fft.rfft2(scene))
    residual = canvas.y - canvas.image(blur * spectrum)
    residual = residual if scene is None else canvas.measured(residual)
    power, prior = blur.real.square() + blur.imag.square(), canvas.laplacian + _DETAIL / 5
    loose, middle, stiff = (power.add(prior, alpha=weight).reciprocal_() for weight in _STIFFNESS)
    pull, detail = blur.conj() * torch.fft.rfft2(residual), canvas.laplacian / (canvas.laplacian + _DETAIL)
    step = pull * middle
    forgotten = spectrum * ((power * middle - 1) * detail)  # what a Wiener filter would not have kept of the last scene
    spectra = [step, pull * (loose - middle), pull * (stiff - middle), (spectrum + step) * detail, forgotten]
    planes = list(map(canvas.image, spectra))
    base = last + planes[0]
    planes += [plain - base, 2 * residual]
    return base, torch.cat([torch.stack(planes).mul_(4 / canvas.contrast), 1 - canvas.seen[None]])


def _fits(canvas: Canvas, kernel: Tensor, blur: Tensor, scene: Tensor, trust: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The taps that best turn the scene's trusted edges into the picture's, their free change, and that of noise."""
    edges, unexplained = gradient(scene), canvas.y - canvas.image(blur * torch.fft.rfft2(scene))
    fit = Fit(kernel, edges * (trust + 1e-3).sqrt())
    slopes = torch.fft.rfft2(gradient(unexplained) * canvas.inner)
    step = fit.step(correlated(torch.fft.rfft2(edges * trust), slopes))
    # The scene has taken in some noise, which speaks for too sharp a kernel by its posterior variance.
    noise = (unexplained.square() * canvas.inner).sum() / canvas.inner.sum().clamp_min(1)
    stiffness = noise / ((edges.square().sum(0) * canvas.framed).sum() / canvas.size.numel() + _TINY) + 1e-5
    variance = noise * trust.sum() / (blur.abs().square() + stiffness * (canvas.laplacian + _DETAIL))
    bias = fit.step(_UNCERTAINTY * blur * canvas.laplacian * variance)
    return fit.taps(step - bias), crop(step - bias, kernel.shape), crop(bias, kernel.shape)


def _tidied(
    finder: KernelFinder, guess: Guess, taps: Tensor, free: Tensor, bias: Tensor, drawn: Tensor
) -> tuple[Tensor, Tensor]:
    """The network's mix of the fits, and a term of its log error. The numbers only scale what it reads and writes.

    :param drawn: the change that the cartoon asks for.
    """
    height = (guess.kernel.square().sum() + taps.detach().square().sum()) / 2  # of a typical tap
    changes = guess.change.clamp_min(-height / 2), drawn, free, bias, taps - guess.kernel
    planes = torch.stack([taps, guess.kernel, *(4 * change for change in changes)]) / height
    faint = (planes[:1] + 0.01).sqrt()
    added, further, other, softer, doubt = finder.tidy(torch.cat([planes.asinh(), faint, torch.ones_like(faint)]))
    soft = F.avg_pool2d(F.avg_pool2d(F.pad(taps, [1] * 4)[None], 2, 1), 2, 1)[0]
    mixed = taps + further * (taps - guess.kernel) + (other + 0.3) * drawn + 2 * softer * (soft - taps)
    return mixed + height / 4 * (added - 0.1), (doubt * guess.kernel).sum()
