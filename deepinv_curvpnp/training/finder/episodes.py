"""A search on a simulated photograph, a round at a time, so that the networks learn from their own mistakes."""

import random
from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...blur.canvas import Canvas
from ...blur.distance import kernel_error
from ...blur.rounds import Guess, improved
from ...blur.search import RATIO, reach_of, scales_of
from ...blur.taps import framed, resized
from ...blur.views import Views
from ...models.finder import KernelFinder
from .errors import scene_error, taps_error
from .shots import Shot

_ROUNDS, _LAST_ROUNDS = (2, 5), (5, 12)  # at each scale, and at the last
_VIEWS, _KERNELS_A_SIDE = (112, 288), 4.5  # smaller than in use, to save time
_COSTLY, _GOING_ON = 30, 0.45  # past a kernel of this side, only this share of searches go on to each finer scale
_SCENE_WEIGHT, _ESTIMATE_WEIGHT = 1.0, 0.3
_GOOD_KERNEL, _GOOD_SCENE = 0.1, 0.004  # errors below these hardly matter
_HELPED = 0.2  # of the scales begin at the true kernel of the one before, or the networks would seldom see a good one


def losses(finder: KernelFinder, shot: Shot) -> Iterator[tuple[Tensor, Tensor]]:
    """The loss of each round, and its kernel's error. No gradient flows from one round to another."""
    views, extent, most = Views(shot.y, shot.usable), max(shot.kernel.shape), len(shot.y) // 3 | 1
    narrowest = random.uniform(2.5, 8) if random.random() < 0.6 else 0
    scales = [scale for scale in scales_of(views, most) if scale == 1 or max(extent, 6) * scale >= narrowest * RATIO]
    kernel = torch.ones(1, 1)
    for scale in scales:
        if extent * scale > _COSTLY and random.random() > _GOING_ON:
            return
        if scale != scales[0] and random.random() < _HELPED:
            kernel = framed(resized(resized(shot.kernel, scale * RATIO), 1 / RATIO), most)
        limit = max(3, int(most * scale) | 1)
        canvas, scene = _view(views, shot, scale, reach_of(kernel, limit))
        truth, guess = shot.kernel if scale == 1 else resized(shot.kernel, scale), Guess.of(kernel)
        for _ in range(random.randint(*(_LAST_ROUNDS if scale == 1 else _ROUNDS))):
            guess, loss, error = _round(finder, canvas, guess.with_room(limit), truth, scene)
            yield loss, error
            guess = Guess(*(part.detach() for part in guess if part is not None))
        kernel = framed(resized(guess.kernel, 1 / RATIO), most)


def _round(
    finder: KernelFinder, canvas: Canvas, guess: Guess, truth: Tensor, scene: Tensor
) -> tuple[Guess, Tensor, Tensor]:
    """The next state, its loss, and its kernel's error."""
    shift = kernel_error(guess.kernel.detach(), truth)[1]
    before, guess = guess.kernel, improved(finder, canvas, guess)
    assert guess.scene is not None and guess.log_error is not None
    error, moved = kernel_error(guess.kernel, truth)
    stray = taps_error(before + guess.change, truth, moved)
    loss, blemish = (error + _GOOD_KERNEL).log(), (scene_error(guess.scene, scene, shift) + _GOOD_SCENE).log()
    misjudged = F.smooth_l1_loss(guess.log_error, loss.detach(), beta=0.3)
    return guess, loss + stray + _SCENE_WEIGHT * blemish + _ESTIMATE_WEIGHT * misjudged, error.detach()


def _view(views: Views, shot: Shot, scale: float, reach: int) -> tuple[Canvas, Tensor]:
    """A random square of the reduced picture, and of the scene."""
    picture, usable = views.reduced(scale)
    scene = F.interpolate(shot.scene[None, None], picture.shape, mode="bicubic", antialias=True)[0, 0]
    side = min(len(picture), int(np.clip(_KERNELS_A_SIDE * scale * max(shot.kernel.shape), *_VIEWS)))
    window = tuple(slice(start := random.randint(0, len(picture) - side), start + side) for _ in range(2))
    return Canvas(picture[window], usable[window], reach), scene[window]
