"""deepinv's Trainer, run by steps through a recipe's stages."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import deepinv as dinv
import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.utils.data import DataLoader
from tqdm.auto import tqdm

from .data import Crops, augment
from .problems import Degradation, Problem
from .recipes import Recipe, Stage
from .record import Record
from .wrappers import BlindDenoising

_PATIENCE = 20  # steps in a row without a finite gradient
_CHECKPOINT_SECONDS = 60
_CHECKPOINTS = 20  # at least, in a run


@dataclass(kw_only=True)
class RecipeTrainer(dinv.Trainer):
    """A :class:`deepinv.Trainer` with schedules by step, a time budget, exact resuming and several processes.

    :func:`train` sets one up. Each step's crops and random draws depend only on the seed, the step and the rank, so a
    checkpoint needs no generator state.
    """

    recipe: Recipe
    crops: Crops
    degrade: Degradation
    validation: list[Tensor] = field(default_factory=list)
    record: Record | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    seconds: float | None = None
    seed: int = 0
    workers: int = 0
    done: int = 0
    elapsed: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)

    def fit(self, checkpoint: dict[str, Any] | None = None) -> None:
        """Train until the budget is spent, from the start or from a checkpoint."""
        assert isinstance(self.model, BlindDenoising)
        self.core = self.model
        self.rank, self.ranks = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
        self.setup_train()
        self._failures, self._losses = 0, list[float]()
        if checkpoint:
            for name, part in self._parts().items():
                part.load_state_dict(checkpoint[name])
            self.done, self.elapsed, self.history = checkpoint["done"], checkpoint["elapsed"], checkpoint["history"]
        self._began, self._saved = time.monotonic() - self.elapsed, (self.elapsed, self.progress)
        bar_format = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
        hidden = self.rank > 0 or not self.show_progress_bar
        with tqdm(total=1.0, initial=self.progress, bar_format=bar_format, disable=hidden, smoothing=0.05) as bar:
            start = 0.0
            for stage in self.recipe.stages:
                self._run_stage(stage, start, bar)
                start += stage.share

    @property
    def progress(self) -> float:
        """The share of the budget that is spent."""
        return min(1.0, self.elapsed / self.seconds if self.seconds else self.done / self.recipe.steps)

    def get_samples(self, iterators: list[Iterator[dict[str, Tensor]]], g: int) -> Problem:
        """Draw the next batch's degradation on the device."""
        x = next(iterators[g])["x"].to(self.device, non_blocking=self.non_blocking_transfers)
        return self.degrade(x if self.recipe.soft is None else augment(x, self.recipe.soft))

    def check_clip_grad(self) -> None:
        """Clip each subnetwork's gradient, and drop a step whose gradient is not finite."""
        self.scaler.unscale_(self.optimizer)
        network, limit = self.core.network, 1.0 if self.recipe.muon else math.inf
        groups = network.estimator.parameters(), network.denoiser.parameters(), self.core.parameters(recurse=False)
        norms = [nn.utils.clip_grad_norm_(group, limit) for group in map(list, groups) if group]
        self._failures = 0 if all(map(math.isfinite, norms)) else self._failures + 1
        if self._failures >= _PATIENCE:
            raise FloatingPointError(
                f"The loss has not been finite for {_PATIENCE} steps: lower the learning rate. "
                "The last good checkpoint is untouched."
            )
        if self._failures:
            self.optimizer.zero_grad()

    def validate(self) -> tuple[float, float]:
        """The mean PSNR of the result and, where it has the same size, of the measurement, always on the same draws."""
        psnr, scores = dinv.metric.PSNR(), []
        self.core.eval()
        with torch.no_grad():
            for index, clean in enumerate(self.validation):
                torch.manual_seed(index)
                x, y, physics = self.degrade(clean.to(self.device))
                scores.append(
                    [psnr(t, x).item() if t.shape == x.shape else math.nan for t in (self.core(y, physics), y)]
                )
        result, measurement = torch.tensor(scores).T
        return result.mean().item(), measurement.nanmean().item()

    def _run_stage(self, stage: Stage, start: float, bar: tqdm) -> None:
        end = min(1.0, start + stage.share) - 1e-9
        if self.progress >= end:
            return
        self._enter(stage)
        while self.progress < end:
            for group in self.optimizer.param_groups:
                group["lr"] = self.recipe.lr * stage.rate(
                    self.done, self.progress, (self.progress - start) / stage.share
                )
            torch.manual_seed(int(np.random.SeedSequence([self.seed, self.done, self.rank]).generate_state(1)[0]))
            self.reset_metrics()
            self.step(0, bar, train_ite=self.done)
            if not self._failures:
                self._losses.append(float(self.logs_total_loss_train.avg))
            self.done, self.elapsed = self.done + 1, self._clock()
            due = (
                self.elapsed - self._saved[0] > _CHECKPOINT_SECONDS or self.progress - self._saved[1] > 1 / _CHECKPOINTS
            )
            if (due or self.progress >= end) and not self._failures:
                self._checkpoint(bar)
            bar.update(self.progress - bar.n)

    def _enter(self, stage: Stage) -> None:
        network = self.core.network
        network.estimator.requires_grad_(stage.trains != "denoiser")
        network.denoiser.requires_grad_(stage.trains != "estimator")
        self.core.estimator_only, self.losses, self.crops.patch = (
            stage.trains == "estimator",
            [stage.loss()],
            stage.patch,
        )
        self.model: nn.Module = nn.parallel.DistributedDataParallel(self.core) if self.ranks > 1 else self.core
        firsts = ((step * self.ranks + self.rank) << 20 for step in count(self.done))
        loader = DataLoader(
            self.crops,
            batch_sampler=(list(range(first, first + stage.batch)) for first in firsts),
            num_workers=self.workers,
            pin_memory=self.non_blocking_transfers,
            multiprocessing_context="spawn" if self.workers else None,  # libvips' threads do not survive a fork
        )
        self.current_train_iterators = [iter(loader)]

    def _clock(self) -> float:
        """The seconds spent. Every rank reads the first one's clock, so that all stop and save at the same step."""
        seconds = torch.tensor(time.monotonic() - self._began)
        if self.ranks > 1:
            dist.broadcast(seconds := seconds.to(self.device), 0)
        return seconds.item()

    def _parts(self) -> dict[str, Any]:
        return {"model": self.core, "optimizer": self.optimizer, "scaler": self.scaler}

    def _checkpoint(self, bar: tqdm) -> None:
        loss, self._losses, self._saved = float(np.mean(self._losses)), [], (self.elapsed, self.progress)
        if self.rank > 0:
            return
        psnr, input_psnr = self.validate()
        if not math.isfinite(psnr):
            return
        self.history.append(
            {"step": self.done, "seconds": self.elapsed, "loss": loss, "psnr": psnr, "input_psnr": input_psnr}
        )
        bar.set_postfix_str(f"step {self.done}, loss {loss:.4g}, validation {psnr:.2f} dB")
        if self.record:
            counters = {"done": self.done, "elapsed": self.elapsed, "history": self.history, "settings": self.settings}
            self.record.save({name: part.state_dict() for name, part in self._parts().items()} | counters)
