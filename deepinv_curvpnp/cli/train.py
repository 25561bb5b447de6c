"""``curvpnp train``."""

from argparse import Namespace

from ..hardware import parse_precision, rank_and_count
from ..models import CUNet
from ..training import train
from .console import complain, say


def run(arguments: Namespace) -> int:
    """Train, and say where the weights are."""
    try:
        network = _train(arguments)
    except MemoryError as error:
        complain(str(error) or "out of memory")
        return 1
    if not arguments.quiet and rank_and_count()[0] == 0:
        say(f"{arguments.output / 'weights.safetensors'}: trained for {network.metadata['training']['steps']} steps")
    return 0


def _train(arguments: Namespace) -> CUNet:
    return train(
        arguments.folder,
        arguments.output,
        arguments.recipe,
        start=arguments.start,
        size=arguments.size,
        level_map=not arguments.no_level_map,
        curvature_map=not arguments.no_curvature_map,
        steps=arguments.steps,
        minutes=arguments.minutes,
        patch=arguments.patch,
        batch=arguments.batch,
        lr=arguments.lr,
        validation=arguments.validation,
        seed=arguments.seed,
        resume=arguments.resume,
        precision=parse_precision(arguments.precision),
        engine=arguments.engine,
        device=arguments.device,
        progress=not arguments.quiet,
    )
