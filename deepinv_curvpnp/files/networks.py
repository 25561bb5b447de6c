"""The description of a network in a weights file, checked against the file's tensors before anything is built."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from .errors import Refusal

FORMAT = 1
#: The most blocks at one scale. The paper's network has 4, and the time to load one grows with the square.
MAX_DEPTH = 64
_MAX_DESCRIPTION = 1 << 22  # bytes of names and metadata; a network of MAX_DEPTH needs a twelfth of it
_STAGES = ("encoders.0", "encoders.1", "encoders.2", "body")


def read_description(path: Path) -> dict[str, Any]:
    """The metadata of a safetensors file, if it describes the tensors that are there. No tensor is read."""
    try:
        metadata = _describe(path)
    except (SafetensorError, OSError, LookupError, ValueError, RecursionError) as error:
        raise damaged(path, error) from error
    if metadata["format"] != FORMAT:
        raise Refusal(f"{path} has weights format {metadata['format']}, which needs a newer deepinv-curvpnp.")
    return metadata


def _describe(path: Path) -> dict[str, Any]:
    if path.suffix == ".pth":
        raise Refusal("the authors' weights are two files, given as pretrained=(estimator_path, denoiser_path)")
    with path.open("rb") as stream:
        if int.from_bytes(stream.read(8), "little") > _MAX_DESCRIPTION:
            raise Refusal("it does not begin as a safetensors file of a network does")
    with safe_open(path, "np") as file:
        stored, names = file.metadata() or {}, file.keys()
        shapes = {name: file.get_slice(name).get_shape() for name in names}
    if not {"format", "estimator", "denoiser"} <= stored.keys():
        raise Refusal("its metadata has no format and layouts")
    metadata = {key: json.loads(value) for key, value in stored.items()}
    if metadata["format"] == FORMAT:
        for key, found in architecture_of(shapes).items():
            if metadata.get(key, 3) != found:  # channels are 3 if it does not say
                raise Refusal(f"it declares the {key} {metadata.get(key, 3)}, but holds {found}")
    return metadata


def architecture_of(shapes: Mapping[str, Sequence[int]]) -> dict[str, Any]:
    """The layouts and the channels of the network that has tensors of these names and shapes."""
    found: dict[str, Any] = {"channels": shapes["denoiser.tail.weight"][0]}
    for part in ("estimator", "denoiser"):
        stages = [f"{part}.{stage}." for stage in _STAGES]
        depths = [sum(name.startswith(stage) and "depthwise" in name for name in shapes) for stage in stages]
        if max(depths) > MAX_DEPTH:
            raise Refusal(f"it has {max(depths)} blocks at one scale, past the limit of {MAX_DEPTH}")
        found[part] = {"widths": [shapes[f"{stage}0.depthwise.weight"][0] for stage in stages], "depths": depths}
    return found


def damaged(source: object, cause: object) -> ValueError:
    """The error for a file that cannot be used."""
    cause = f"it has no {cause}" if isinstance(cause, KeyError) else cause
    return Refusal(f"The weights file {source} is damaged or is not a C-UNet: {str(cause)[:200]}")
