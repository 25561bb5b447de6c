"""Weights files: this package's safetensors format, and the two state dicts of the paper's authors."""

import json
import os
import pickle
import re
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ..files.atomic import atomic

FORMAT = 1
SHIPPED = ("gaussian", "photo", "restoration")

Location = str | os.PathLike[str]
Source = Location | tuple[Location, Location]
State = dict[str, Tensor]

_AUTHORS_NAMES = {
    r"^module\.": "",
    r"^m_(head|tail)\.(0\.)?": r"\1.",
    r"^m_body\.": "body.",
    r"\bdwconv\b": "depthwise",
    r"\bpwconv1\b": "expand",
    r"\bpwconv2\b": "project",
    **{rf"^{old}_level{n + 1}\.": f"{old}coders.{n}." for old in ("en", "de") for n in range(3)},
    **{rf"^m_{old}{n + 1}\.(0\.)?": f"{old}s.{n}." for old in ("down", "up") for n in range(3)},
    **{
        rf"^(\w+\.)?conv{n + 1}\.": f"attention.{new}."
        for n, new in enumerate(("features", "image", "image_gate", "curvature_gate", "mix"))
    },
}


def read_weights(source: Source) -> tuple[State, dict[str, Any]]:
    """The tensors and the metadata of a shipped name, a file, or the authors' (estimator, denoiser) pair."""
    pair = isinstance(source, tuple | list)
    paths = [_locate(item) for item in (source if isinstance(source, tuple | list) else [source])]
    try:
        state, metadata = _read_authors(paths) if pair else _read_own(paths[0])
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, ValueError) as error:
        raise damaged(source, error) from error
    if metadata["format"] != FORMAT:
        raise ValueError(f"{source} has weights format {metadata['format']}, which needs a newer deepinv-curvpnp.")
    if not all(tensor.sum(dtype=torch.float32).isfinite() for tensor in state.values()):
        raise damaged(source, "it contains NaN or infinite values")
    return state, metadata


def write_weights(path: Location, state: State, metadata: dict[str, Any], dtype: torch.dtype | None = None) -> None:
    """Write atomically, by default in float16 only if that loses nothing."""
    state = {name: tensor.detach().cpu() for name, tensor in state.items()}
    if dtype is None and all(tensor.half().to(tensor.dtype).equal(tensor) for tensor in state.values()):
        dtype = torch.float16
    tensors = {name: tensor.to(dtype or tensor.dtype).contiguous() for name, tensor in state.items()}
    with atomic(path) as draft:
        draft.write_bytes(save(tensors, {k: json.dumps(v) for k, v in (metadata | {"format": FORMAT}).items()}))


def damaged(source: Source, cause: object) -> ValueError:
    """The error for a file that cannot be used."""
    return ValueError(f"The weights file {source} is damaged or is not a C-UNet: {str(cause)[:200]}")


def _locate(source: Location) -> Path:
    name = "gaussian" if source == "download" else source  # deepinv's word for a model's default weights
    path = Path(__file__).parents[1] / "weights" / f"{name}.safetensors" if name in SHIPPED else Path(source)
    if not path.is_file():
        raise FileNotFoundError(f"No weights file {str(source)!r}. The shipped weights are {', '.join(SHIPPED)}.")
    return path


def _read_own(path: Path) -> tuple[State, dict[str, Any]]:
    if path.suffix == ".pth":
        raise ValueError("the authors' weights are two files, given as pretrained=(estimator_path, denoiser_path)")
    with safe_open(path, "pt") as file:
        stored, names = file.metadata() or {}, file.keys()
        if not {"format", "estimator", "denoiser"} <= stored.keys():
            raise ValueError("its metadata has no format and layouts")
        return {name: file.get_tensor(name) for name in names}, {k: json.loads(v) for k, v in stored.items()}


def _read_authors(paths: list[Path]) -> tuple[State, dict[str, Any]]:
    state: State = {}
    metadata: dict[str, Any] = {"format": FORMAT}
    for part, path in zip(("estimator", "denoiser"), paths, strict=True):
        stored = torch.load(path, map_location="cpu", weights_only=True)
        if not isinstance(stored, dict) or not all(isinstance(value, Tensor) for value in stored.values()):
            raise ValueError(f"{path.name} is not a state dict")
        for name, tensor in stored.items():
            for old, new in _AUTHORS_NAMES.items():
                name = re.sub(old, new, name)
            state[f"{part}.{name}"] = tensor[..., None, None] if tensor.ndim == 2 else tensor
        stages = [f"{part}.{stage}." for stage in ("encoders.0", "encoders.1", "encoders.2", "body")]
        metadata[part] = {
            "widths": [len(state[f"{stage}0.depthwise.weight"]) for stage in stages],
            "depths": [sum(name.startswith(stage) and "depthwise" in name for name in state) for stage in stages],
        }
    return state, metadata | {"channels": len(state["denoiser.tail.weight"])}
