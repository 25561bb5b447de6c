"""A table of results, as Markdown."""

import platform
import re
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import torch

Row = dict[str, str | float]


@dataclass(frozen=True)
class Table:
    """Rows of named cells, and how they were measured."""

    rows: list[Row]
    method: str

    def markdown(self) -> str:
        """The table, then its method. Text is escaped, so a folder's name stays a name."""
        columns = list(dict.fromkeys(column for row in self.rows for column in row))
        cells = [[_escaped(c) for c in columns], ["---"] * len(columns)]
        cells += [[_shown(row.get(column, "")) for column in columns] for row in self.rows]
        return "".join(f"| {' | '.join(line)} |\n" for line in cells) + f"\n{_escaped(self.method)}\n"


def environment(device: torch.device) -> str:
    """The hardware and versions, in one sentence."""
    if device.type == "cuda":
        hardware = torch.cuda.get_device_name(device)
    else:
        info = Path("/proc/cpuinfo")
        model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
        name = model[1] if model else platform.processor() or platform.machine()
        hardware = f"{name} ({torch.backends.cpu.get_cpu_capability()}), {torch.get_num_threads()} threads"
    return (
        f"{hardware}; " + ", ".join(f"{name} {version(name)}" for name in ("deepinv-curvpnp", "deepinv", "torch")) + "."
    )


def _shown(cell: str | float) -> str:
    return _escaped(cell) if isinstance(cell, str) else f"{cell:.2f}"


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*|<>\[\]{}$&]|(?<!\w)_)", r"\\\1", " ".join(text.split()))
