"""``curvpnp denoise``, ``deblur`` and ``upscale`` over a batch of files."""

import errno
import json
import os
import sys
import time
from argparse import Namespace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from ..files.atomic import clear_drafts
from ..files.images import read_header
from ..files.networks import read_description
from ..ranks import torchrun_rank
from .arguments import KERNEL_CHOICES
from .axes import Stack
from .console import complain, say, wants_bars
from .jobs import COMPARE, KERNEL, UNCERTAINTY, Job, Plan, describe, plan
from .kernels import Kernel, check_fits, load_kernel

if TYPE_CHECKING:
    from .worker import Worker


_WORTH_SAYING, _LONG = 10, 120  # seconds
_VERDICTS = {"sharp": "no blur found, so only denoised", "unexplained": "no kernel explains it, so only denoised"}


class _Fatal(Exception):
    """A problem with the options, which no later file would escape."""


def run(arguments: Namespace) -> int:
    """Restore this rank's share of the files, going on past any that fails."""
    _check_options(arguments)
    weights = [name for name in (arguments.weights, *(arguments.networks or ())) if name]
    also_read = [Path(name) for name in (arguments.kernel, *weights) if name]
    endings = (
        (COMPARE,) * arguments.compare + (UNCERTAINTY,) * arguments.uncertainty + (KERNEL,) * arguments.save_kernel
    )
    batch = plan(arguments.inputs, arguments.output, arguments.format, arguments.factor, endings, also_read)
    # Kernel and weights files are checked before torch has loaded, so that a bad one is refused at once.
    kernel = load_kernel(arguments.kernel) if arguments.kernel else None
    for path in filter(Path.is_file, map(Path, weights)):
        read_description(path)
    rank, ranks = torchrun_rank()
    jobs, failed = batch.jobs[rank::ranks], []
    for folder in {job.target.parent for job in jobs}:
        clear_drafts(folder)

    @cache
    def worker() -> "Worker":
        from .worker import Worker  # only now, so that a bad header is refused before torch has loaded

        try:
            return Worker(arguments, kernel)
        except (ValueError, OSError) as error:
            raise _Fatal(error) from error

    for number, job in enumerate(tqdm(jobs, unit="file", disable=len(jobs) < 2 or not wants_bars(arguments.quiet))):
        try:
            if arguments.skip_existing and all(path.exists() for path in job.outputs):
                _announce(arguments, job, {"skipped": True}, "already done")
                continue
            notes = _check_job(arguments, batch, job, kernel)
            _forecast(arguments, job, worker(), jobs[number:])
            restore, began = worker().restore, time.perf_counter()
            found: dict[str, Any] = restore(job) | {"seconds": round(time.perf_counter() - began, 3)}
            _announce(arguments, job, found, _summary(found))
            for note in notes:
                complain(f"{job.source}: {note}")
        except _Fatal as error:
            raise ValueError(str(error)) from error
        except (ValueError, OSError, RuntimeError, MemoryError) as error:
            failed.append(job.source)
            complain(f"{job.source}: {_explain(error)}")
            _announce(arguments, job, {"error": _explain(error)})
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                break  # every later file would be restored only to be lost
    else:
        if failed and len(jobs) > 1:
            complain(f"{len(failed)} of {len(jobs)} files failed: {', '.join(map(str, failed))}")
        if (count := len(batch.passed_over)) and rank == 0:
            complain(f"passed over {count} other file{'s' * (count > 1)}: {describe(batch.passed_over)}.")
    if ranks > 1 and "MASTER_ADDR" in os.environ:
        from ..hardware import choose_device, process_group

        with process_group(choose_device("cpu")):
            pass  # wait for the others, since torchrun ends every rank as soon as one exits with an error
    return 1 if failed else 0


def _forecast(arguments: Namespace, job: Job, worker: "Worker", left: list[Job]) -> None:
    """Say how long a file will take, and the files left if they are like it, when that is worth knowing."""
    if arguments.quiet or (seconds := worker.expected_seconds(read_header(job.source))) * len(left) < _WORTH_SAYING:
        return
    if seconds < _WORTH_SAYING and worker.has_forecast:
        return
    worker.has_forecast, total = True, seconds * len(left)
    line = f"{job.source}: about {_duration(seconds)}" + f", and {_duration(total)} for the {len(left)} files left" * (
        len(left) > 1
    )
    say(line + "; --fast is several times quicker" * (total > _LONG and not arguments.fast), sys.stderr)


def _duration(seconds: float) -> str:
    return (
        f"{seconds:.0f} s"
        if seconds < 100
        else f"{seconds / 60:.0f} min"
        if seconds < 6000
        else f"{seconds / 3600:.1f} h"
    )


def _summary(found: dict[str, Any]) -> str:
    """What was found in a file, in one line."""

    def listed(values: list[float]) -> str:
        return ", ".join(f"{value:.3g}" for value in values[:8]) + ", ..." * (len(values) > 8)

    pictures = [picture for page in found["noise"] for picture in page]
    parts = [f"noise level {listed([picture['sigma'] for picture in pictures])}"]
    if gains := [picture["gain"] for picture in pictures if picture["kind"] == "photon"]:
        parts.append(
            f"photon noise of gain {listed(gains)}"
            + f" in {len(gains)} of {len(pictures)}" * (len(gains) < len(pictures))
        )
    for blur in found.get("kernel", [])[:8]:
        parts.append(_VERDICTS.get(blur["kind"], f"blur {blur['kind']} of {blur['height']}x{blur['width']} px"))
    if count := sum(found["outliers"]):
        parts.append(f"{count} hot or dead pixel{'s' * (count > 1)} filled in")
    return f"{', '.join(parts)}, {found['seconds']:.1f} s"


def _check_options(arguments: Namespace) -> None:
    if arguments.sigma is not None and (arguments.gain is not None or arguments.offset is not None):
        raise ValueError("--sigma means even noise, and --gain and --offset photon noise: give one or the other.")
    if len(getattr(arguments, "voxel", None) or ()) > 2:
        raise ValueError("--voxel takes a pixel's side and, for a volume, the step between planes.")
    if arguments.command != "deblur":
        return
    if not arguments.kernel and arguments.method == "dropout":
        raise ValueError(f"--method dropout needs the blur as --kernel: {KERNEL_CHOICES}.")
    dropout_options = (arguments.uncertainty or None, arguments.preset, arguments.steps, arguments.seed)
    if arguments.method != "dropout" and any(option is not None for option in dropout_options):
        raise ValueError("--uncertainty, --preset, --steps and --seed need --method dropout.")


def _check_job(arguments: Namespace, batch: Plan, job: Job, kernel: Kernel | None) -> list[str]:
    """Refuse a job before the work. Otherwise, return what the user should know of its result."""
    header = read_header(job.source)
    header.check_size(arguments.factor)
    header.check_fits(job.target.suffix, arguments.factor)
    Stack.of(header, arguments.axes)
    if kernel is not None:
        check_fits(kernel, *header.shape[2:], arguments.factor)
    for path in job.outputs:
        if path.exists() and not arguments.skip_existing:
            if batch.protects(path):
                raise FileExistsError(
                    f"{path} exists, and nothing in an input folder is replaced, even with --overwrite: "
                    "choose another output, or pass --skip-existing."
                )
            if not arguments.overwrite:
                raise FileExistsError(f"{path} exists: pass --overwrite to replace it, or --skip-existing.")
    job.target.parent.mkdir(parents=True, exist_ok=True)
    return [job.reason] * bool(job.reason) + list(header.notes)


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError) or any(sign in str(error) for sign in ("out of memory", "allocate memory")):
        return "Out of memory: try a smaller --tile, or --device cpu."
    return str(error)


def _announce(arguments: Namespace, job: Job, facts: dict[str, Any], summary: str | None = None) -> None:
    if arguments.json:
        say(json.dumps({"input": str(job.source), "output": str(job.target)} | facts))
    elif summary and not arguments.quiet:
        say(f"{job.source} -> {job.target}: {summary}")
