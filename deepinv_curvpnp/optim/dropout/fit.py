"""Fitting the network to one image, and sampling from it."""

from functools import cache, reduce

import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm.auto import tqdm

from ...physics.convolution import Convolution
from ..muon import MuonAdam
from ..symmetry import turn
from .inputs import Fill, network_input
from .network import DropoutUNet
from .recipes import DropoutRecipe

_MARGIN = 5e-4  # added to sigma in the stopping threshold
_FILL_ERROR = 0.01  # what filling adds to the noise that the inverses see
_SCALES = (0.55, 0.62, 0.7, 0.78)
_CONTEXT = 32
_DRAWS_A_STEP = 4  # by cost, for the progress bar


def masked_loss(prediction: Tensor, y: Tensor, visible: Tensor, weights: Tensor | None = None) -> Tensor:
    """The weighted mean squared error over the hidden pixels, for each channel. A weight of 0 leaves a pixel out."""
    weights = torch.ones_like(y) if weights is None else weights
    hidden = (1 - visible) * (weights > 0)
    return (hidden * weights * (prediction - y).square()).sum((0, 2, 3)) / hidden.sum((0, 2, 3)).clamp_min(1)


class Fit:
    """The network of one measurement ``y``, of shape (1, C, H, W)."""

    def __init__(
        self,
        y: Tensor,
        kernel: Tensor,
        periodic: bool,
        sigma: float,
        recipe: DropoutRecipe,
        fill: Fill,
        seed: int,
        weights: Tensor,
    ) -> None:
        self.y, self.kernel, self.sigma, self.recipe, self.fill = y, kernel, sigma, recipe, fill
        self.weights = weights  # the squared level over each sample's variance
        self.side = max(recipe.crop, 4 * max(kernel.shape[-2:]))
        self.periodic = periodic and max(y.shape[-2:]) <= self.side  # no crop of a periodic image is periodic
        self.generator = torch.Generator().manual_seed(seed)
        self.alphas = y.new_tensor(recipe.inverses).view(-1, 1, 1, 1) * (sigma**2 + _FILL_ERROR**2) * 0.9
        channels = y.shape[1]
        self.network = DropoutUNet(channels * max(1, len(recipe.inverses)), channels, recipe, self.generator).to(y)
        self._operator_for = cache(
            lambda shape: Convolution(kernel, shape, 1, "circular" if self.periodic else "valid")
        )
        self.operator = self._operator_seeing(y)
        self.tiles = self.operator.windows(2 * self.side, _CONTEXT + max(kernel.shape[-2:]))

    @property
    def sampling_cost(self) -> float:
        """The work of :meth:`sample`, in steps."""
        return 2 * self.recipe.draws / _DRAWS_A_STEP * self.y.numel() / self._crop_shape.numel() / self.y.shape[1]

    def train(self, steps: int, bar: tqdm) -> int:
        """Fit until the loss of every channel is down to the noise, and return the steps taken."""
        recipe, optimiser = self.recipe, self._optimiser()
        floor, smoothed, step, end = (self.sigma + _MARGIN) ** 2, None, 0, steps
        while step < end:
            y, weights = self._crop()
            x, visible = self.draw(y, recipe.hidden)
            losses = masked_loss(self._operator_seeing(y).forward(x), y, visible, weights)
            smoothed = losses.detach() if smoothed is None else losses.detach().lerp(smoothed, recipe.smoothing)
            if end == steps and (smoothed < floor).all():
                end = min(steps - 1, step if recipe.published else step + steps // 10)  # time for the rate to fall
                if step >= end:
                    break
            loss = (losses * (smoothed >= floor)).sum() if recipe.published else losses.sum() / floor
            if recipe.rehearsal and step > 0.15 * steps:
                loss = loss + recipe.rehearsal * self._rehearse(x.detach()) / floor
            optimiser.zero_grad()
            loss.backward()
            if not recipe.published:
                torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
                for group in optimiser.param_groups:
                    group["lr"] = recipe.lr * min(1, (step + 1) / 50, (end - step) / (0.6 * steps) + 0.02)
            optimiser.step()
            step += 1
            bar.update()
        bar.update(steps - step)
        return step

    @torch.no_grad()
    def sample(self, bar: tqdm) -> tuple[Tensor, Tensor]:
        """The mean of the draws, and how far from it draws fall when the noise is drawn again too."""
        mean, spread = (self.y.new_empty(*self.y.shape[:2], *self.operator.shape) for _ in range(2))
        count = self.recipe.draws

        def one(y: Tensor) -> Tensor:
            bar.update(self.sampling_cost / len(self.tiles) / (2 * count))
            return self.draw(y, self.recipe.hidden_in_draws)[0]

        for outer, (_, inner, core) in self.tiles:
            y, weights = self.y[outer], self.weights[outer]
            unevenness = torch.where(weights > 0, weights, 1).rsqrt()
            average = reduce(torch.add, (one(y) for _ in range(count))) / count
            variance = (
                reduce(torch.add, ((one(self._noisy(y, unevenness)) - average).square() for _ in range(count))) / count
            )
            mean[core], spread[core] = (
                average[inner],
                F.avg_pool2d(variance, 3, 1, 1, count_include_pad=False).sqrt()[inner],
            )
        return mean, spread

    def draw(self, y: Tensor, hidden: float) -> tuple[Tensor, Tensor]:
        """One estimate of ``x`` under a new mask and new dropout, and that mask."""
        visible = (torch.rand(y.shape, generator=self.generator, device="cpu") >= hidden).to(y)
        with torch.no_grad():
            u = network_input(y, visible, self._operator_seeing(y), self.alphas, self.fill)
        upside_down = self.recipe.half_turns and self._choose(2)
        return (self.network(u.flip(-2, -1)).flip(-2, -1) if upside_down else self.network(u)), visible

    def _rehearse(self, estimate: Tensor) -> Tensor:
        """The error on a problem whose answer is known: the estimate, which shrinking makes sharper and cleaner.

        The masked loss cannot see the frequencies that the kernel removes; this one can.
        """
        turned, scale = turn(estimate, self._choose(8)), _SCALES[self._choose(len(_SCALES))]
        sizes = zip(turned.shape[-2:], self.kernel.shape[-2:], strict=True)
        shape = tuple(max(round(side * scale), taps + 8) for side, taps in sizes)
        x = F.interpolate(turned, shape, mode="bicubic")
        operator = self._operator_for(shape)
        restored = self.draw(self._noisy(operator.forward(x)), self.recipe.hidden)[0]
        return operator.frame(restored - x).square().mean((0, 2, 3)).sum()

    def _noisy(self, y: Tensor, unevenness: float | Tensor = 1.0) -> Tensor:
        return y + unevenness * self.sigma * torch.randn(y.shape, generator=self.generator, device="cpu").to(y)

    def _optimiser(self) -> torch.optim.Optimizer:
        network = self.network
        if self.recipe.published:
            return torch.optim.Adam(network.parameters(), self.recipe.lr)
        matrices = [p for p in (*network.encoder.parameters(), *network.decoder.parameters()) if p.ndim == 4]
        others = [p for p in network.parameters() if all(p is not matrix for matrix in matrices)]
        return MuonAdam(matrices, others, self.recipe.lr, momentum=0.9, decay=(0, 0))

    def _operator_seeing(self, y: Tensor) -> Convolution:
        sizes = zip(y.shape[-2:], self.kernel.shape[-2:], strict=True)
        return self._operator_for(tuple(side + (taps - 1) * (not self.periodic) for side, taps in sizes))

    @property
    def _crop_shape(self) -> torch.Size:
        return torch.Size(min(side, self.side) for side in self.y.shape[-2:])

    def _crop(self) -> tuple[Tensor, Tensor]:
        (height, width), (rows, columns) = self._crop_shape, self.y.shape[-2:]
        top, left = self._choose(rows - height + 1), self._choose(columns - width + 1)
        window = (..., slice(top, top + height), slice(left, left + width))
        return self.y[window], self.weights[window]

    def _choose(self, count: int) -> int:
        return int(torch.randint(count, (), generator=self.generator, device="cpu"))
