"""A run's folder: its checkpoint, its curves and its weights."""

import csv
import pickle
import warnings
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure

from ..files.atomic import atomic

FORMAT = 1
_COLUMNS = ("step", "seconds", "loss", "psnr", "input_psnr")


class Record:
    """Every write is atomic."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.checkpoint, self.weights = folder / "checkpoint.pt", folder / "weights.safetensors"

    def check_unused(self) -> None:
        """Refuse to write over another run."""
        for path in (self.checkpoint, self.weights, self.folder / "curves.csv", self.folder / "curves.png"):
            if path.exists():
                raise FileExistsError(f"{path} exists: resume that run, or choose another output folder.")

    def load(self) -> dict[str, Any]:
        """The checkpoint."""
        if not self.checkpoint.exists():
            raise FileNotFoundError(f"There is no checkpoint to resume in {self.folder}.")
        try:
            state = torch.load(self.checkpoint, map_location="cpu", weights_only=True)
            version, _ = state["format"], state["settings"]
        except (RuntimeError, OSError, pickle.UnpicklingError, EOFError, LookupError, TypeError) as error:
            raise ValueError(f"The checkpoint {self.checkpoint} is damaged: {str(error)[:200]}") from error
        if version != FORMAT:
            raise ValueError(f"{self.checkpoint} has format {version}, which needs a newer deepinv-curvpnp.")
        return state

    def check_same(self, stored: dict[str, Any], settings: dict[str, Any], any_lr: bool = False) -> None:
        """Refuse to go on under other settings than the checkpoint's. The batches and the revision may differ."""
        wanted = _binding(settings)
        for key, value in _binding(stored).items():
            if wanted.get(key) != value and not (key == "lr" and any_lr):
                raise ValueError(f"The run in {self.folder} has {key} = {value}, not {wanted.get(key)}.")
        if stored.get("revision") != settings.get("revision"):
            warnings.warn(
                f"The {settings['recipe']} recipe has changed since the run in {self.folder} began. The run goes on "
                "with the new one, so its loss and PSNR cannot be compared with the earlier ones.",
                stacklevel=3,
            )

    def save(self, state: dict[str, Any]) -> None:
        """Write the checkpoint, and the curves of its ``history``."""
        with atomic(self.checkpoint) as draft, draft.open("wb") as file:
            torch.save(state | {"format": FORMAT}, file)
        history = state["history"]
        with atomic(self.folder / "curves.csv") as draft, draft.open("w", newline="") as table:
            writer = csv.DictWriter(table, _COLUMNS)
            writer.writeheader()
            writer.writerows(history)
        figure, steps = Figure(figsize=(9, 3.2), layout="constrained"), [row["step"] for row in history]
        titles = {"loss": "training loss", "psnr": "validation PSNR (dB)"}
        for axes, (column, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
            axes.plot(steps, [row[column] for row in history], marker=".")
            axes.set(xlabel="step", title=title)
        with atomic(self.folder / "curves.png") as draft:
            figure.savefig(draft)


def _binding(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings that a resumed run must keep."""
    others = {key: value for key, value in settings.items() if key not in ("stages", "revision")}
    return others | {"patches": [patch for patch, _ in settings["stages"]]}
