"""A first kernel, from coarse to fine, by taking the scene for a cartoon (Xu, Zheng and Jia, 2013)."""

from typing import NamedTuple

import torch
from torch import Tensor

from .canvas import Canvas, divergence, gradient, transfer
from .taps import Evidence, enlarged, framed, pruned
from .views import Views

_RATIO = 0.71  # between scales
_COARSEST = 48  # pixels along the shorter side
_ROUNDS, _FIT_STEPS = 9, 50  # at each scale, and in each round
_MARGIN = 2  # pixels by which a kernel may always grow
_GROWTH = 3.0  # of the splitting's penalty at each step


class Cartoon(NamedTuple):
    """How plain the scene is taken to be."""

    first: float  #: The cost of an edge in each scale's first round.
    last: float  #: And in its last.
    edges: float  #: The strongest gradients that count, in units of the kernel's side times the picture's.
    ridge: float  #: The penalty on the taps.
    smoothness: float  #: And on their differences.
    faint: float  #: Taps below this share of the largest are dropped.
    room: float  #: How far the kernel may grow in a round, as a share of its side.
    balanced: bool  #: Take as many gradients in each direction.


#: No one setting suits every picture.
CARTOONS = (
    Cartoon(1e-2, 1e-3, 0.7, 0.003, 0.01, 0.02, 0.3, False),
    Cartoon(4e-3, 5e-4, 0.4, 0.02, 0.003, 0.03, 0.5, False),
    Cartoon(1e-2, 1e-3, 1.0, 0.003, 0.01, 0.04, 0.15, True),
)


def coarse_to_fine(views: Views, most: int, cartoon: Cartoon) -> Tensor:
    """The kernel at full scale. Its frame follows it from scale to scale, so its size need not be known.

    :param most: the longest side that it may have.
    """
    scales = [1.0, *(s for n in range(1, 12) if min(views.shape) * (s := _RATIO**n) >= _COARSEST and most * s >= 4)]
    kernel = views.canvas(scales[-1], 1).y.new_ones(1, 1)
    for scale in reversed(scales):
        limit = max(3, int(most * scale) | 1)
        canvas = views.canvas(scale, min(limit, 2 * max(kernel.shape) + 4))
        for step in range(_ROUNDS):
            kernel = framed(kernel, _MARGIN + int(cartoon.room * max(framed(kernel, 0, limit).shape)), limit)
            cost = cartoon.first * (cartoon.last / cartoon.first) ** (step / (_ROUNDS - 1))
            evidence = _evidence(canvas, kernel, cost, cartoon)
            kernel = pruned(evidence.fit(kernel, _FIT_STEPS, cartoon.ridge, cartoon.smoothness), cartoon.faint)
        kernel = framed(kernel if scale == 1 else pruned(enlarged(kernel, 1 / _RATIO), cartoon.faint), 0, most)
    return kernel


def _evidence(canvas: Canvas, kernel: Tensor, cost: float, cartoon: Cartoon) -> Evidence:
    """What the strong edges of the cartoon under ``kernel`` say of a kernel of its shape."""
    count = int(cartoon.edges * max(9, kernel.numel() ** 0.5) * canvas.size.numel() ** 0.5)
    sharp = _strongest(_edges(canvas, kernel, cost) * canvas.inner, count, 4 if cartoon.balanced else 1)
    return Evidence(sharp, canvas.slopes * canvas.inner, kernel.shape)


def _edges(canvas: Canvas, kernel: Tensor, weight: float) -> Tensor:
    """The gradient of the minimiser of ``|k * x - y|^2 + weight |grad x|_0``, by half-quadratic splitting."""
    blur, penalty, slopes = transfer(kernel, canvas.shape), 2 * weight, canvas.slopes
    data, power = blur.conj() * torch.fft.rfft2(canvas.y), blur.abs().square()
    while penalty < 300:
        kept = slopes * (slopes[0].square().addcmul_(slopes[1], slopes[1]) > weight / penalty)
        spectrum = torch.add(data, torch.fft.rfft2(divergence(kept)), alpha=penalty)
        slopes = gradient(canvas.image(spectrum * power.add(canvas.laplacian, alpha=penalty).reciprocal_()))
        penalty *= _GROWTH
    return slopes


def _strongest(slopes: Tensor, count: int, directions: int) -> Tensor:
    """Small features mislead: under a larger blur they vanish, and so speak for no blur at all.

    :param directions: each gets an equal share. Edges that run along a blur stay sharp, and could be the only ones.
    """
    power = slopes.square().sum(0)
    direction, least = (
        (slopes[0].atan2(slopes[1]) * (directions / torch.pi)).round_().remainder_(directions),
        power.clone(),
    )
    for index in range(directions):
        if len(ranked := power[within := direction == index]):
            least.masked_fill_(
                within, ranked.topk(min(len(ranked) // 4, count // directions) + 1, sorted=False).values.min()
            )
    return slopes * (power >= least)
