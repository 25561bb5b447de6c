"""The Triton engine. Its modules are imported only on demand, since Triton comes only with torch's CUDA builds."""

from importlib.util import find_spec

import torch

from ..plain import Engine


def engine(device: torch.device, training: bool, learning: bool) -> Engine:
    """The Triton engine for one call. In training there are no graphs, since sizes vary and memory is scarce."""
    if not find_spec("triton"):
        raise ValueError("engine='triton' needs Triton, which is not installed.")
    import triton

    from .fused import FusedEngine
    from .training import TrainingEngine

    if device.type != "cuda" and not triton.knobs.runtime.interpret:
        raise ValueError(f"engine='triton' needs a CUDA device, not {device}.")
    return TrainingEngine() if learning else FusedEngine(graphs=not training)
