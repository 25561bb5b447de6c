"""deepinv's Trainer, run by steps through a recipe's stages."""

import math
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import deepinv as dinv
import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from tqdm.auto import tqdm

from ..hardware import rank_and_count
from .data import Crops, augment
from .feed import SideStreams, batches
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
    done: int = 0
    elapsed: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)

    def fit(self, checkpoint: dict[str, Any] | None = None) -> None:
        """Train until the budget is spent, from the start or from a checkpoint."""
        assert isinstance(self.model, BlindDenoising)
        self.core = self.model
        self.rank, self.ranks = rank_and_count()
        self.setup_train()
        self._failures, self._losses, self._unread = 0, list[float](), list[Tensor]()
        self._streams = SideStreams(self.device)
        if checkpoint:
            for group in checkpoint["optimizer"].get("param_groups", ()):
                group["fused"] = True  # only a fused Adam can drop a step, and loading overwrites its options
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
        with self._streams.next():
            x = next(iterators[g])["x"].to(self.device, non_blocking=self.device.type == "cuda")
            return self.degrade(x if self.recipe.soft is None else augment(x, self.recipe.soft))

    def step(self, *args: Any, **kwargs: Any) -> None:
        """One update, dropped if its gradient is not finite. No loss is read, so a GPU need not wait for the host."""
        x, y, physics = self.get_samples(self.current_train_iterators, 0)
        self.optimizer.zero_grad()
        with self.get_autocast_context():
            x_net = self.model(y, physics)
            loss = self.losses[0](x=x, x_net=x_net, y=y, physics=physics, model=self.model).mean()
        self.scaler.scale(loss).backward()
        self.scaler.unscale_(self.optimizer)
        limit = 1.0 if self.recipe.muon else math.inf
        norms = torch.stack([nn.utils.clip_grad_norm_(group, limit).to(self.device) for group in self._clipped])
        self.optimizer.found_inf = failed = 1 - norms.isfinite().all().float()
        self.optimizer.step()
        self.scaler.update()
        self._unread.append(torch.stack([loss.detach(), failed]))

    def validate(self) -> tuple[float, float]:
        """The mean PSNR of the model's result and of its input, always on the same draws."""
        psnr, scores = dinv.metric.PSNR(), []
        self.core.eval()
        with torch.no_grad():
            for index, clean in enumerate(self.validation):
                torch.manual_seed(index)
                x, y, physics = self.degrade(clean.to(self.device))
                scores.append([psnr(t, x).item() for t in (self.core(y, physics), self.core.shown(y, physics))])
        self.core.train()
        result, before = torch.tensor(scores).mean(0).tolist()
        return result, before

    def _run_stage(self, stage: Stage, start: float, bar: tqdm) -> None:
        end = min(1.0, start + stage.share) - 1e-9
        if self.progress >= end:
            return
        self._enter(stage)
        firsts = ((step * self.ranks + self.rank) << 20 for step in count(self.done))
        with closing(batches(self.crops, (range(n, n + stage.batch) for n in firsts), self.device)) as source:
            self.current_train_iterators: list[Iterator[dict[str, Tensor]]] = [source]
            while self.progress < end:
                self._advance(stage.rate(self.done, self.progress, (self.progress - start) / stage.share))
                seconds, share = self.elapsed - self._saved[0], self.progress - self._saved[1]
                due = seconds > _CHECKPOINT_SECONDS or share > 1 / _CHECKPOINTS or self.progress >= end
                if due or len(self._unread) >= _PATIENCE:
                    self._read_losses()
                if due and not self._failures:
                    self._checkpoint(bar)
                bar.update(self.progress - bar.n)

    def _advance(self, rate: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = self.recipe.lr * rate
        torch.manual_seed(int(np.random.SeedSequence([self.seed, self.done, self.rank]).generate_state(1)[0]))
        self.step()
        self.done, self.elapsed = self.done + 1, self._clock()

    def _read_losses(self) -> None:
        outcomes, self._unread = torch.stack(self._unread).tolist(), []
        for loss, failed in outcomes:
            self._failures = self._failures + 1 if failed else 0
            if self._failures >= _PATIENCE:
                raise FloatingPointError(
                    f"The loss has not been finite for {_PATIENCE} steps: lower the learning rate. "
                    "The last good checkpoint is untouched."
                )
            if not failed:
                self._losses.append(loss)

    def _enter(self, stage: Stage) -> None:
        self.stage, network = stage, self.core.network
        network.estimator.requires_grad_(stage.trains != "denoiser")
        network.denoiser.requires_grad_(stage.trains != "estimator")
        self.core.estimator_only, self.losses, self.crops.patch = (
            stage.trains == "estimator",
            [stage.loss()],
            stage.patch,
        )
        self.model: nn.Module = nn.parallel.DistributedDataParallel(self.core) if self.ranks > 1 else self.core
        self.model.train()
        groups = network.estimator.parameters(), network.denoiser.parameters(), self.core.parameters(recurse=False)
        self._clipped = [live for group in groups if (live := [p for p in group if p.requires_grad])]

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
