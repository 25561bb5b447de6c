"""What a picture says of its kernel if its scene is a cartoon (Xu, Zheng and Jia, 2013)."""

import torch
from torch import Tensor

from .canvas import Canvas, divergence, gradient
from .taps import Fit, correlated

_EDGE_COST = 0.06  # as a share of the picture's variance
_FIRST, _GROWTH, _STEPS = 0.008, 4.0, 7  # of the splitting's penalty
_EDGES = 0.8  # the strongest gradients that count, in units of the kernel's side times the picture's


def cartoon_taps(canvas: Canvas, scene: Tensor, kernel: Tensor, blur: Tensor) -> Tensor:
    """The taps that turn the cartoon's strong edges into the picture's.

    Small features mislead: under a larger blur they vanish, and so speak for no blur at all.
    """
    edges = gradient(scene) * canvas.inner
    power = edges.square().sum(0).flatten()
    count = min(int(_EDGES * (max(81, kernel.numel()) * canvas.size.numel()) ** 0.5), canvas.size.numel() // 4)
    edges *= (power >= power[::3].topk(count // 3 + 1, sorted=False).values.min()).view(canvas.shape)
    fit = Fit(kernel, edges)
    unexplained = torch.fft.rfft2(canvas.slopes * canvas.inner) - blur * fit.edges
    taps = fit.taps(fit.step(correlated(fit.edges, unexplained))) + 1e-12 * kernel
    return taps / taps.sum()


def cartoon(canvas: Canvas, blur: Tensor) -> Tensor:
    """The minimiser of ``|k * x - y|^2 + cost |grad x|_0``, by half-quadratic splitting."""
    cost, scene = _EDGE_COST * canvas.contrast**2, canvas.y
    data, power = blur.conj() * canvas.spectrum, blur.abs().square()
    for step in range(_STEPS):
        penalty, slopes = _FIRST * _GROWTH**step, gradient(scene)
        kept = slopes * (slopes[0].square().addcmul_(slopes[1], slopes[1]) > cost / penalty)
        spectrum = torch.add(data, torch.fft.rfft2(divergence(kept)), alpha=penalty)
        scene = canvas.image(spectrum * power.add(canvas.laplacian, alpha=penalty).reciprocal_())
    return scene
