"""The table of time and memory."""

import ctypes
import gc
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

import torch
from tqdm.auto import tqdm

from ..hardware import Precision
from ..models.engines import EngineName
from .features import Work, features
from .table import Row, Table, environment

_ENOUGH_SECONDS = 2.0


def speed_table(
    sizes: Sequence[str],
    batch: int = 1,
    *,
    rows: str = "",
    with_peers: bool = True,
    engine: EngineName = "auto",
    precision: Precision = None,
    device: torch.device | str = "cpu",
    progress: bool = False,
) -> Table:
    """Time every feature and its deepinv counterpart, in one run.

    :param sizes: such as ``"512"`` or ``"3000x4000"``.
    :param rows: only the rows whose name contains this, or any of its parts between ``|``.
    :param with_peers: ``False`` leaves them out, for sizes at which they would run out of memory.
    """
    device, table = torch.device(device), list[Row]()
    for size, shape in [(size, parse_size(size)) for size in sizes]:
        peers: dict[int, tuple[float, float | None]] = {}
        with tempfile.TemporaryDirectory() as folder, torch.no_grad():
            chosen = [
                f
                for f in features((batch, 3, *shape), engine, precision, device, Path(folder))
                if any(part in f.name for part in rows.split("|"))
            ]
            for feature in tqdm(chosen, leave=False, disable=not progress):
                seconds, memory = measure(feature.ours, device, _ENOUGH_SECONDS)
                row: Row = {"feature": feature.name, "px": size, "s": f"{seconds:.3g}", "MB": _megabytes(memory)}
                peer = feature.peer if with_peers else None
                for kind, work in {"as shipped": peer.shipped, "tuned": peer.tuned}.items() if peer else ():
                    if peer and work is not None:
                        if id(work) not in peers:
                            peers[id(work)] = measure(work, device, _ENOUGH_SECONDS)
                        theirs, their_memory = peers[id(work)]
                        row.setdefault("peer", peer.name)
                        row.setdefault("its MB", _megabytes(their_memory))
                        row[f"times faster, {kind}"] = f"{theirs / seconds:.1f}"
                table.append(row)
    if not table:
        raise ValueError(f"No row of speed has {rows!r} in its name.")
    kind = str(precision or "float32").removeprefix("torch.")
    return Table(table, f"Colour, batch {batch}, precision {kind}, engine {engine}. {environment(device)}")


def parse_size(size: str) -> tuple[int, int]:
    """The height and width."""
    match = re.fullmatch(r"(\d+)(?:x(\d+))?", size)
    sides = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
    if min(sides) < 32 or any(side % 2 for side in sides):
        raise ValueError(f"A size is an even side from 32, or HEIGHTxWIDTH, not {size!r}.")
    return sides


def measure(work: Work, device: torch.device, enough: float) -> tuple[float, float | None]:
    """Seconds, over calls that take ``enough`` in all, and peak bytes where the system tells."""

    def timed() -> float:
        began = time.perf_counter()
        if isinstance(work, list):
            subprocess.run(work, check=True)
        else:
            work()
        if device.type != "cpu":
            torch.accelerator.synchronize(device)
        return time.perf_counter() - began

    peak = None if isinstance(work, list) else _watch_memory(device)
    first, memory, times = timed(), peak() if peak else None, list[float]()
    while (first < enough or device.type != "cpu") and sum(times) < enough:
        times.append(timed())
    return median(times or [first]), memory


def _watch_memory(device: torch.device) -> Callable[[], float] | None:
    gc.collect()
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        start = torch.cuda.memory_allocated(device)
        return lambda: torch.cuda.max_memory_allocated(device) - start
    reset, status = Path("/proc/self/clear_refs"), Path("/proc/self/status")
    if device.type != "cpu" or not reset.exists():
        return None

    def high_water() -> int:
        return 1024 * int(status.read_text().split("VmHWM:")[1].split()[0])

    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # or freed memory would be reused unseen
        trim(0)
    reset.write_text("5")
    before = high_water()
    return lambda: high_water() - before


def _megabytes(size: float | None) -> str:
    return "" if size is None else f"{size / 1e6:.0f}"
