"""Weights files: this package's safetensors format, and the two state dicts of the paper's authors."""

import json
import os
import pickle
import re
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from ..files.atomic import atomic
from ..files.networks import FORMAT, architecture_of, damaged, read_description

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
    metadata = {} if pair else read_description(paths[0])
    try:
        state = _read_authors(paths) if pair else load_file(paths[0])
        metadata = metadata or {"format": FORMAT} | architecture_of({name: t.shape for name, t in state.items()})
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, ValueError) as error:
        raise damaged(source, error) from error
    if not all(tensor.sum(dtype=torch.float32).isfinite() for tensor in state.values()):
        raise damaged(source, "it contains NaN or infinite values")
    return state, metadata


def load_finder(finder: torch.nn.Module, source: Location) -> None:
    """Give a kernel finder the weights of a shipped name or a file."""
    try:
        finder.load_state_dict(load_file(_locate(source)))
    except (SafetensorError, RuntimeError) as error:
        raise ValueError(f"The weights file {source} is damaged or is not a kernel finder.") from error


def write_weights(path: Location, state: State, metadata: dict[str, Any], dtype: torch.dtype | None = None) -> None:
    """Write atomically, by default in float16 only if that loses nothing."""
    state = {name: tensor.detach().cpu() for name, tensor in state.items()}
    if dtype is None and all(tensor.half().to(tensor.dtype).equal(tensor) for tensor in state.values()):
        dtype = torch.float16
    tensors = {name: tensor.to(dtype or tensor.dtype).contiguous() for name, tensor in state.items()}
    with atomic(path) as draft:
        draft.write_bytes(save(tensors, {k: json.dumps(v) for k, v in (metadata | {"format": FORMAT}).items()}))


def _locate(source: Location) -> Path:
    name = "gaussian" if source == "download" else source  # deepinv's word for a model's default weights
    path = (
        Path(__file__).parents[1] / "weights" / f"{name}.safetensors" if name in (*SHIPPED, "finder") else Path(source)
    )
    if not path.is_file():
        raise FileNotFoundError(f"No weights file {str(source)!r}. The shipped weights are {', '.join(SHIPPED)}.")
    return path


def _read_authors(paths: list[Path]) -> State:
    state: State = {}
    for part, path in zip(("estimator", "denoiser"), paths, strict=True):
        stored = torch.load(path, map_location="cpu", weights_only=True)
        if not isinstance(stored, dict) or not all(isinstance(value, Tensor) for value in stored.values()):
            raise ValueError(f"{path.name} is not a state dict")
        if any(tensor.nbytes > path.stat().st_size for tensor in stored.values()):  # a view of any size is a few bytes
            raise ValueError(f"{path.name} declares tensors larger than itself")
        for name, tensor in stored.items():
            for old, new in _AUTHORS_NAMES.items():
                name = re.sub(old, new, name)
            state[f"{part}.{name}"] = tensor[..., None, None] if tensor.ndim == 2 else tensor
    return state
