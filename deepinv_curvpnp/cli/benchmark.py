"""``curvpnp benchmark``."""

from argparse import Namespace
from typing import Any

from ..benchmark import TABLES, Setup, gpu_table, quality_table, speed_table
from ..benchmark.gpu import FAILED
from ..benchmark.tradeoff import plot_tradeoff
from ..files.atomic import atomic
from ..hardware import choose_device, parse_precision
from ..training import ImageFiles
from .console import complain, say, wants_bars

#: The tables that need no images.
_TIMINGS = {
    "speed": "Time and peak memory of each feature, beside deepinv's.",
    "gpu": "Checks the Triton engine against the plain one on this GPU, and times both beside DRUNet.",
}


def run(arguments: Namespace) -> int:
    """Print each table, and write it if asked."""
    if "list" in arguments.tables:
        for name, summary in ({name: summary for name, (summary, _) in TABLES.items()} | _TIMINGS).items():
            say(f"{name:16}{summary}")
        return 0
    targets = {name: arguments.output and arguments.output / f"{name}.md" for name in arguments.tables}
    for name, target in targets.items():
        if name not in _TIMINGS and name not in TABLES:
            raise ValueError(f"There is no table {name!r}: choose from {', '.join([*_TIMINGS, *TABLES])}.")
        if name in TABLES and arguments.images is None:
            raise ValueError(f"The table {name} needs --images FOLDER.")
        for path in [target, *[target.with_suffix(".png")] * (name == "tradeoff")] if target else []:
            if path.exists() and not arguments.overwrite:
                raise FileExistsError(f"{path} exists: pass --overwrite to replace it.")

    shared: dict[str, Any] = {
        "precision": parse_precision(arguments.precision),
        "device": choose_device(arguments.device),
    }
    shared |= {"rows": arguments.rows or "", "progress": wants_bars(arguments.quiet)}
    for name, target in targets.items():
        if name == "speed":
            options = {"engine": arguments.engine, "with_peers": not arguments.no_peers}
            table = speed_table(arguments.sizes, arguments.batch, **options, **shared)
        elif name == "gpu":
            table = gpu_table(arguments.sizes, shared["device"], shared["progress"])
        else:
            folder, noisy = arguments.images.resolve(), arguments.noisy and ImageFiles(arguments.noisy)
            label = folder.parent.name if folder.name == "mean" else folder.name  # CC15 and PolyU keep mean/ and real/
            table = quality_table(
                name, Setup(ImageFiles(folder), label, arguments.kernels, noisy, arguments.drunet, **shared)
            )
        if target:
            with atomic(target) as draft:
                draft.write_text(table.markdown(), "utf-8")
            if name == "tradeoff":
                plot_tradeoff(table, target.with_suffix(".png"))
        for line in [] if arguments.quiet else [*table.markdown().splitlines(), ""]:
            say(line)
        if any(row.get("check") == FAILED for row in table.rows):
            complain("The engines disagree on this GPU: use CUNet(engine='plain'), and please report this table.")
            return 1
    return 0
