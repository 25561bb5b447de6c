"""The training loop of the kernel finder."""

import os
import random
from collections.abc import Iterator
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from ...models.finder import KernelFinder
from ...optim.muon import MuonAdam
from ..folder import ImageFiles
from .episodes import losses
from .shots import random_shot

_SEARCHES, _ROUNDS_A_STEP = 32, 6  # a step takes its rounds from searches that are under way side by side
_RATE, _WARM_UP, _DECAY = 0.002, 50, 0.7  # the peak learning rate, the steps up to it, and the share of the run down
_AVERAGED, _SAVED = 200, 500  # the steps over which the weights are averaged, and between two saves


def train_finder(
    folder: str | os.PathLike[str],
    output: str | os.PathLike[str],
    steps: int = 20000,
    start: KernelFinder | None = None,
    seed: int = 0,
) -> KernelFinder:
    """Train a :class:`~deepinv_curvpnp.models.KernelFinder` on the CPU, on sharp photographs that it blurs itself.

    :param output: the weights file, which is rewritten as the run goes.
    :param start: go on from these weights.
    :param seed: for the global generators of Python, NumPy and torch.
    """
    for seeder in (random.seed, np.random.seed, torch.manual_seed):
        seeder(seed)
    images, finder = ImageFiles(folder, least=64), deepcopy(start) or KernelFinder(None, "auto")
    average = deepcopy(finder).requires_grad_(False).eval()
    named = dict(finder.requires_grad_().train().named_parameters())
    matrices = [name for name, weight in named.items() if weight.ndim == 4 and "tail" not in name]
    others = [weight for name, weight in named.items() if name not in matrices]
    optimizer = MuonAdam([named[name] for name in matrices], others, _RATE, 0.95, (0.02, 0.0))
    parts = [_Part([w for name, w in named.items() if name.startswith(part)]) for part in ("scene", "trust", "taps")]
    rounds, errors = _rounds(finder, images), list[float]()
    for step in (bar := tqdm(range(1, steps + 1), desc="finder")):
        for _ in range(_ROUNDS_A_STEP):
            loss, error = next(rounds)
            loss.backward()
            errors.append(10 * np.log10(1 + float(error)))
            for part in parts:
                part.gather()
        for part in parts:
            part.hand_over()
        for group, share in zip(optimizer.param_groups, (1, 0.5), strict=True):
            group["lr"] = share * _RATE * min(1, step / _WARM_UP, (1 - (step - 1) / steps) / _DECAY)
        optimizer.step()
        optimizer.zero_grad()
        for mean, weight in zip(average.parameters(), named.values(), strict=True):
            mean.lerp_(weight.detach(), 1 / min(step, _AVERAGED))
        if step % _SAVED == 0 or step == steps:
            average.save(output)
            bar.set_postfix_str(f"kernels cost {np.mean(errors):.2f} dB, median {np.median(errors):.2f}")
            errors.clear()
    return average


def _rounds(finder: KernelFinder, images: ImageFiles) -> Iterator[tuple[Tensor, Tensor]]:
    searches: list[Iterator[tuple[Tensor, Tensor]]] = [iter(())] * _SEARCHES
    while True:
        index = random.randrange(_SEARCHES)
        while (found := next(searches[index], None)) is None:
            searches[index] = losses(finder, random_shot(images))
        yield found


class _Part:
    """Sums a subnetwork's gradients, each cut to the usual length: a few rounds give ones that are far longer."""

    def __init__(self, weights: list[nn.Parameter]) -> None:
        self.weights, self.usual = weights, 3.0
        self.sums = [torch.zeros_like(weight) for weight in weights]

    def gather(self) -> None:
        gradients = [weight.grad for weight in self.weights if weight.grad is not None]
        if np.isfinite(length := float(torch.nn.utils.get_total_norm(gradients))):
            self.usual += 0.02 * (min(length, 2 * self.usual) - self.usual)
            for total, gradient in zip(self.sums, gradients, strict=True):
                total.add_(gradient, alpha=1 / max(length, self.usual))
        for weight in self.weights:
            weight.grad = None

    def hand_over(self) -> None:
        for weight, total in zip(self.weights, self.sums, strict=True):
            weight.grad = total.clone()
            total.zero_()
