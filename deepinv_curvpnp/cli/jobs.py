"""From the inputs named on the command line to a list of files to read and write."""

import glob
import os
from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from unicodedata import normalize

from ..files.formats import FORMATS, RAW_ADVICE, RAW_SUFFIXES, format_of
from ..files.images import list_folder, read_header

COMPARE, UNCERTAINTY, KERNEL = ".compare.png", ".uncertainty.tif", ".kernel.tif"
_SUBSTITUTES = (".png", ".tif")  # for an image that its own format cannot hold; the last holds any


@dataclass(frozen=True)
class Job:
    """One input and what is written for it."""

    source: Path
    target: Path
    endings: tuple[str, ...] = ()  #: Of the files that are written beside the target.
    reason: str = ""  #: Why the target has another format than the source, if that was not asked for.

    def beside(self, ending: str) -> Path | None:
        """The file with this ending, if it is wanted."""
        return self.target.with_suffix(ending) if ending in self.endings else None

    @property
    def outputs(self) -> list[Path]:
        return [self.target, *map(self.target.with_suffix, self.endings)]


@dataclass(frozen=True)
class Plan:
    """The jobs, in the same order on every rank."""

    jobs: list[Job]
    passed_over: list[Path]  #: What the input folders hold besides inputs and their results.
    folders: set[Hashable]  #: The input folders' identities.

    def protects(self, path: Path) -> bool:
        """Whether a file lies in an input folder, by its name or through links. There it may be an original."""
        parents = (*_absolute(path).parents, *_real(path.parent).joinpath(path.name).parents)
        return any(_identity(parent) in self.folders for parent in parents)


def plan(
    inputs: Sequence[Path], output: str, suffix: str | None, factor: int, endings: tuple[str, ...], read: Sequence[Path]
) -> Plan:
    """What to do; or an error if a job would overwrite an input, one of ``read``, or another's output."""
    inputs, out, passed_over = [found for path in inputs for found in _matches(path)], Path(output), list[Path]()
    with suppress(FileNotFoundError):
        out.stat()  # a loop of links, or a file where a folder belongs, would fail every job
    if out.suffix and not out.is_dir() and not output.endswith(("/", os.sep)):
        if len(inputs) > 1 or inputs[0].is_dir():
            raise ValueError(f"Several inputs need a folder as output, but {out} names a file. End a folder with /.")
        if format_of(out) is not FORMATS[f".{suffix}" if suffix else out.suffix.lower()]:
            raise ValueError(f"--format {suffix} contradicts the output's name, {out}.")
        jobs = [Job(inputs[0], out, endings)]
    else:
        named: dict[Path, Path] = {}
        for path in inputs:
            files, others = _contents(path, out) if path.is_dir() else ({path: Path(path.name)}, [])
            named |= files
            passed_over += others
        jobs = [Job(source, out / name, endings) for source, name in named.items()]
        if suffix:
            jobs = [replace(job, target=job.target.with_suffix(f".{suffix}")) for job in jobs]
        else:
            jobs = _told_apart([_in_a_fitting_format(job, factor) for job in jobs])
    _check_collisions(jobs, read)
    results = {_identity(path) for job in jobs for path in job.outputs} - {None}
    passed_over = sorted({path for path in passed_over if _identity(path) not in results})
    return Plan(jobs, passed_over, {_identity(path) for path in inputs if path.is_dir()})


def describe(others: Sequence[Path]) -> str:
    """Files that were passed over, counted by kind."""
    counts = Counter(map(_kind, others))
    kinds = ", ".join(f"{count} {kind}" for kind, count in counts.most_common())
    return kinds + f". For a camera's RAW file, {RAW_ADVICE}" * bool(RAW_SUFFIXES & counts.keys())


def _kind(path: Path) -> str:
    if path.is_dir():
        return "folder, linked or unreadable"
    return "in the output folder" if path.suffix.lower() in FORMATS else path.suffix.lower() or "without a suffix"


def _matches(path: Path) -> list[Path]:
    """What a pattern such as ``*.png`` stands for, since Windows' shells leave that to the program."""
    if os.path.lexists(path):
        return [path]
    found = map(Path, sorted(glob.glob(str(path), recursive=True)))  # noqa: PTH207 (Path.glob takes no absolute one)
    return list(found) or [path]


def _contents(folder: Path, out: Path) -> tuple[dict[Path, Path], list[Path]]:
    """Each image of a folder, with its name inside the output folder; and its other files."""
    images, others = list_folder(folder)
    if _real(folder) in (results := _real(out)).parents:  # an earlier run's results are not inputs
        inside = {path for path in images if _real(path.parent).is_relative_to(results)}
        images, others = [path for path in images if path not in inside], [*others, *inside]
    if not images:
        raise ValueError(f"{folder} holds no image files" + (f", only {describe(others)}." if others else "."))
    return {path: path.relative_to(folder) for path in images}, others


def _in_a_fitting_format(job: Job, factor: int) -> Job:
    """The job, with a PNG or TIFF as its target if the source's own format would lose something."""
    own = FORMATS.get(job.source.suffix.lower())
    if own and own.written and own.family in ("tiff", "npy"):  # they hold anything, so spare the reading
        return job
    try:
        header = read_header(job.source)
    except (ValueError, OSError):
        return job  # which fails in its turn, and is named then
    if own and not header.lost_in(own, factor):
        return job
    substitutes = _SUBSTITUTES[own is not None and own.family == "tiff" :]
    suffix = next(suffix for suffix in substitutes if not header.lost_in(FORMATS[suffix], factor))
    lost = header.lost_in(own, factor) if own and own.written else None
    cause = f"cannot keep its {lost}" if lost else "cannot be written without loss"
    reason = f"It is written as {suffix}, since {job.source.suffix or 'its own format'} {cause}."
    return replace(job, target=job.target.with_suffix(suffix), reason=reason)


def _told_apart(jobs: list[Job]) -> list[Job]:
    """The jobs, where ``a.heic`` becomes ``a.heic.png`` if ``a.png`` is another's."""
    taken = Counter(_key(path) for job in jobs for path in job.outputs)
    return [
        replace(job, target=job.target.with_name(job.source.name + job.target.suffix))
        if job.reason and any(taken[_key(path)] > 1 for path in job.outputs)
        else job
        for job in jobs
    ]


def _check_collisions(jobs: Sequence[Job], also_read: Sequence[Path]) -> None:
    read = {_identity(path) for path in [*(job.source for job in jobs), *also_read]} - {None}
    written: dict[str, Path] = {}
    for job in jobs:
        for path in job.outputs:
            if _identity(path) in read:
                raise ValueError(f"{path} is an input, and inputs are never overwritten: choose another output.")
            if (first := written.setdefault(_key(path), job.source)) != job.source:
                raise ValueError(f"{first} and {job.source} would both be written to {path}: run them separately.")


def _key(path: Path) -> str:
    """Equal for names of one file: many file systems ignore case and accent form."""
    return normalize("NFC", str(_real(path))).casefold()


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises on a loop of links


def _absolute(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


def _identity(path: Path) -> Hashable:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
