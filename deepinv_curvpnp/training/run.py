"""One call that sets up and runs a training."""

import json
import math
import os
import warnings
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import deepinv as dinv
import torch
from torch.utils.data import DataLoader

from ..checks import check_positive
from ..files.atomic import lock_folder
from ..hardware import Precision, choose_device, process_group, reduced_dtype
from ..models import CUNet, Layout
from ..models.engines import EngineName
from ..models.weights import Location, Source
from ..optim.muon import MuonAdam
from .conditioning import condition, folded_weights
from .data import Crops
from .folder import ImageFiles
from .loop import REVISION, UnrolledLoop
from .problems import denoising, inverse_problem
from .recipes import RECIPES, Recipe
from .record import Record
from .tasks import LEAST_PATCH
from .trainer import RecipeTrainer
from .wrappers import BlindDenoising

_CPU_PATCH, _CPU_BATCH = 48, 8
_VALIDATION_CROPS = 12


def train(
    images: Location | torch.utils.data.Dataset[Any],
    output: Location | None = None,
    recipe: str | Recipe = "gaussian",
    *,
    start: Source | None = None,
    size: str | tuple[Layout, Layout] | None = None,
    level_map: bool = True,
    curvature_map: bool = True,
    noise: dinv.physics.NoiseModel | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    patch: int | None = None,
    batch: int | None = None,
    lr: float | None = None,
    validation: Location | torch.utils.data.Dataset[Any] | None = None,
    seed: int = 0,
    resume: bool = False,
    precision: Precision = "auto",
    engine: EngineName = "auto",
    device: torch.device | str | None = None,
    progress: bool = False,
) -> CUNet:
    """Train a C-UNet on clean images, and return it. Under torchrun the processes train one network together.

    :param images: a folder, or a dataset of (C, H, W) tensors on [0, 1].
    :param output: a folder for ``weights.safetensors``, ``checkpoint.pt`` and the curves. By default none is written.
    :param recipe: ``"gaussian"``, ``"photo"``, ``"restoration"``, ``"paper"``, or a :class:`Recipe`.
    :param start: weights to fine-tune, as for ``CUNet(pretrained=)``.
    :param size: of a new network; with ``level_map`` and ``curvature_map``, as for :class:`~deepinv_curvpnp.CUNet`.
    :param noise: any deepinv noise model, in place of the recipe's.
    :param steps: or ``minutes``: the budget, which the stages and the learning rate are fitted to.
    :param patch: and ``batch``, for every stage. By default the recipe's on a GPU, and 48 and 8 on a CPU.
    :param lr: the peak rate. By default the recipe's, lowered for fine-tuning on smaller batches.
    :param validation: by default a few of ``images`` are held out.
    :param resume: go on from the checkpoint in ``output``. The other arguments must be as they were, but for
        ``batch``, which may be changed to fit in memory. The learning rate stays the stored one.
    :param precision: ``"auto"`` is bfloat16 where the hardware has it.
    :param engine: as for :class:`~deepinv_curvpnp.CUNet`.
    """
    check_positive(steps=steps, minutes=minutes, patch=patch, batch=batch, lr=lr)
    if steps and minutes:
        raise ValueError("Give steps or minutes, not both.")
    if seed < 0 or (resume and output is None):
        raise ValueError("seed must not be negative." if seed < 0 else "resume needs the run's output folder.")
    if isinstance(recipe, str) and recipe not in RECIPES:
        raise ValueError(f"recipe must be one of {', '.join(RECIPES)}, not {recipe!r}.")
    plan, device = RECIPES[recipe] if isinstance(recipe, str) else recipe, choose_device(device)
    new = size is not None or not (level_map and curvature_map)
    if start and new:
        raise ValueError("The starting weights set the architecture: leave out the size and the ablation switches.")
    start = start or (None if new else plan.start)
    plan = _fitted(plan, device, bool(start), noise, steps, patch, batch, lr)

    with (
        process_group(device) as rank,
        torch.random.fork_rng([device] if device.type == "cuda" else []),
        torch.enable_grad(),
        ExitStack() as held,
    ):
        torch.manual_seed(seed)
        network = (
            CUNet(start, engine=engine)
            if start
            else CUNet(None, size=size or plan.size, level_map=level_map, curvature_map=curvature_map, engine=engine)
        )
        record = None if output is None else Record(Path(output))
        checkpoint = record.load() if record and resume else None
        # A run that version 0.1 began goes on with the files that it read, which were of fewer formats.
        narrow = checkpoint is not None and checkpoint["settings"].get("narrow", True)
        crops, held_out = _split(images, validation, plan, network.channels, seed, narrow)
        settings = {"recipe": plan.name, "steps": plan.steps, "minutes": minutes, "lr": plan.lr, "seed": seed}
        settings |= {"stages": [[stage.patch, stage.batch] for stage in plan.stages], "images": len(crops.among)}
        settings |= {} if plan.noise else {"revision": REVISION}
        settings = json.loads(json.dumps(settings | {"narrow": narrow} | network.architecture))
        if record and rank == 0:
            held.enter_context(lock_folder(record.folder))
        if record and checkpoint:
            record.check_same(checkpoint["settings"], settings, any_lr=lr is None)
            settings["lr"] = checkpoint["settings"]["lr"]
            plan = replace(plan, lr=settings["lr"])
        if record and not resume:
            record.check_unused()

        trainer = _trainer(network, plan, not start, crops, precision, device, progress)
        trainer.validation, trainer.record, trainer.settings = held_out, record, settings
        trainer.seconds, trainer.seed = minutes and 60 * minutes, seed
        try:
            trainer.fit(checkpoint)
        except torch.OutOfMemoryError:
            advice = "resume with" if record and record.checkpoint.exists() else "choose"
            size_now = f"{trainer.stage.batch} crops of {trainer.stage.patch} pixels"
            raise MemoryError(f"{device} ran out of memory on {size_now}: {advice} a smaller batch.") from None
        trained = _export(trainer)
        if record and rank == 0:
            trained.save(record.weights)
    return trained


def _fitted(
    recipe: Recipe,
    device: torch.device,
    tuning: bool,
    noise: dinv.physics.NoiseModel | None,
    steps: int | None,
    patch: int | None,
    batch: int | None,
    lr: float | None,
) -> Recipe:
    """The recipe with the caller's choices, and with batches that a CPU can work through."""
    if device.type == "cpu":
        patch, batch = patch or _CPU_PATCH, batch or _CPU_BATCH
    stages = tuple(replace(stage, patch=patch or stage.patch, batch=batch or stage.batch) for stage in recipe.stages)
    if recipe.noise is None and (noise is not None or stages[0].patch < LEAST_PATCH):
        raise ValueError(f"The {recipe.name} recipe draws its own noise, and needs patches of {LEAST_PATCH} or more.")
    if noise is not None:  # no level is known to tell the denoiser
        recipe = replace(recipe, noise=lambda: noise, told=False)
    pixels, planned = (stage.patch**2 * stage.batch for stage in (stages[0], recipe.stages[0]))
    lr = lr or recipe.lr * (min(1.0, math.sqrt(pixels / planned)) if tuning else 1)
    return replace(recipe, stages=stages, steps=steps or recipe.steps, lr=lr)


def _split(
    images: Any, validation: Any, recipe: Recipe, channels: int, seed: int, narrow: bool
) -> tuple[Crops, list[torch.Tensor]]:
    """The training crops, and fixed crops of other images to validate on."""
    patch = max(stage.patch for stage in recipe.stages)
    images, validation = (
        ImageFiles(s, patch, narrow=narrow) if isinstance(s, str | os.PathLike) else s for s in (images, validation)
    )
    kept, held = range(len(images)), None
    if validation is None:
        validation = images
        if len(images) >= 10:  # fewer are too few to spare
            held = kept[:: max(10, math.ceil(len(images) / _VALIDATION_CROPS))]
    among = [index for index in kept if held is None or index not in held]
    checks = Crops(validation, patch, channels, seed + 1, held, recipe.zooms)
    return Crops(images, patch, channels, seed, among, recipe.zooms), [
        checks[n]["x"][None] for n in range(_VALIDATION_CROPS)
    ]


def _trainer(
    network: CUNet,
    recipe: Recipe,
    fresh: bool,
    crops: Crops,
    precision: Precision,
    device: torch.device,
    progress: bool,
) -> RecipeTrainer:
    matrices = condition(network, fresh) if recipe.muon else []
    model = (BlindDenoising(network, recipe.told) if recipe.noise else UnrolledLoop(network)).to(device)
    others = [parameter for parameter in model.parameters() if all(parameter is not matrix for matrix in matrices)]
    reduced = reduced_dtype(precision, device)
    if precision == "auto" and reduced and (device.type == "cpu" or torch.cuda.is_bf16_supported(False)):
        reduced = torch.bfloat16
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Trainer running with AMP")
        return RecipeTrainer(
            model,
            physics=None,
            optimizer=MuonAdam(matrices, others, recipe.lr, 0.95, (0.04, 0.003))
            if matrices
            else torch.optim.Adam(others, fused=True),
            train_dataloader=DataLoader(crops),
            losses=recipe.stages[0].loss(),
            compute_train_metrics=False,
            device=device,
            mixed_precision=reduced or False,
            non_blocking_transfers=False,
            save_path=None,
            verbose=False,
            show_progress_bar=progress,
            recipe=recipe,
            crops=crops,
            degrade=denoising(recipe.noise()) if recipe.noise else inverse_problem,
        )


def _export(trainer: RecipeTrainer) -> CUNet:
    """A plain network with the trained weights."""
    network, model = trainer.core.network, trainer.core
    weights = folded_weights(network)
    if not all(weight.isfinite().all() for weight in weights.values()):
        raise FloatingPointError("The weights are not finite: lower the learning rate. The last checkpoint is good.")
    trained = CUNet(
        None,
        size=(network.estimator.layout, network.denoiser.layout),
        in_channels=network.channels,
        level_map=network.level_map,
        curvature_map=network.curvature_map,
        device=trainer.device,
    )
    trained.load_state_dict(weights)
    run = {"task": trainer.recipe.name, "steps": trainer.done, "peak_lr": trainer.recipe.lr}
    trained.metadata = {"training": run}
    if isinstance(model, UnrolledLoop):
        trained.metadata["hqs"] = {name: value.item() for name, value in model.loop_constants.items()}
    return trained.eval()
