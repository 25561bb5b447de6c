"""``curvpnp benchmark``."""

from argparse import Namespace
from typing import Any

from ..benchmark import TABLES, Setup, quality_table, speed_table
from ..files.atomic import atomic
from ..hardware import choose_device, parse_precision
from ..training import ImageFiles
from .console import say, wants_bars


def run(arguments: Namespace) -> int:
    """Print each table, and write it if asked."""
    if "list" in arguments.tables:
        for name, (summary, _) in TABLES.items():
            say(f"{name:16}{summary}")
        say(f"{'speed':16}Time and peak memory of each feature, beside deepinv's.")
        return 0
    targets = {name: arguments.output and arguments.output / f"{name}.md" for name in arguments.tables}
    for name, target in targets.items():
        if name != "speed" and name not in TABLES:
            raise ValueError(f"There is no table {name!r}: choose from speed, {', '.join(TABLES)}.")
        if name != "speed" and arguments.images is None:
            raise ValueError(f"The table {name} needs --images FOLDER.")
        if target and target.exists() and not arguments.overwrite:
            raise FileExistsError(f"{target} exists: pass --overwrite to replace it.")

    shared: dict[str, Any] = {
        "precision": parse_precision(arguments.precision),
        "device": choose_device(arguments.device),
    }
    shared |= {"rows": arguments.rows or "", "progress": wants_bars(arguments.quiet)}
    for name, target in targets.items():
        if name == "speed":
            options = {"engine": arguments.engine, "with_peers": not arguments.no_peers}
            table = speed_table(arguments.sizes, arguments.batch, **options, **shared)
        else:
            folder, noisy = arguments.images.resolve(), arguments.noisy and ImageFiles(arguments.noisy)
            label = folder.parent.name if folder.name == "mean" else folder.name  # CC15 and PolyU keep mean/ and real/
            table = quality_table(
                name, Setup(ImageFiles(folder), label, arguments.kernels, noisy, arguments.drunet, **shared)
            )
        if target:
            with atomic(target) as draft:
                draft.write_text(table.markdown(), "utf-8")
        for line in [] if arguments.quiet else [*table.markdown().splitlines(), ""]:
            say(line)
    return 0
