"""From the inputs named on the command line to a list of files to read and write."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

from ..files.formats import FORMATS, format_of
from ..files.images import find_images


@dataclass(frozen=True)
class Job:
    """One input and what is written for it."""

    source: Path
    target: Path
    compare: Path | None
    uncertainty: Path | None

    @property
    def outputs(self) -> list[Path]:
        return [path for path in (self.target, self.compare, self.uncertainty) if path]


def plan(
    inputs: Sequence[Path], output: str, suffix: str | None, compare: bool, uncertainty: bool, also_read: Sequence[Path]
) -> list[Job]:
    """The jobs, in the same order on every rank; or an error if one would overwrite an input or another's output."""
    out = Path(output)
    if out.suffix and not out.is_dir() and not output.endswith(("/", os.sep)):
        if len(inputs) > 1 or inputs[0].is_dir():
            raise ValueError(f"Several inputs need a folder as output, but {out} names a file. End a folder with /.")
        format_of(out)
        if suffix and FORMATS[f".{suffix}"] is not format_of(out):
            raise ValueError(f"--format {suffix} contradicts the output's name, {out}.")
        pairs = [(inputs[0], out)]
    else:
        named = dict(pair for path in inputs for pair in _expand(path, out))
        pairs = [(source, out / (name.with_suffix(f".{suffix}") if suffix else name)) for source, name in named.items()]

    def beside(target: Path, ending: str, wanted: bool) -> Path | None:
        return target.with_suffix(ending) if wanted else None

    jobs = [
        Job(source, target, beside(target, ".compare.png", compare), beside(target, ".uncertainty.tif", uncertainty))
        for source, target in pairs
    ]
    _check_collisions(jobs, also_read)
    return jobs


def _expand(path: Path, out: Path) -> list[tuple[Path, Path]]:
    """Each file of an input, with its name inside the output folder."""
    if not path.is_dir():
        return [(path, Path(path.name))]
    files = find_images(path)
    if path.resolve() in out.resolve().parents:  # an earlier run's results are not inputs
        files = [file for file in files if out.resolve() not in file.parent.resolve().joinpath(file.name).parents]
    if not files:
        raise ValueError(f"{path} holds no image files ({', '.join(FORMATS)}).")
    return [(file, file.relative_to(path)) for file in files]


def _check_collisions(jobs: Sequence[Job], also_read: Sequence[Path]) -> None:
    read = {_identity(path) for path in [*(job.source for job in jobs), *also_read] if path.exists()}
    written: dict[str, Path] = {}
    for job in jobs:
        for path in job.outputs:
            if path.exists() and _identity(path) in read:
                raise ValueError(f"{path} is an input, and inputs are never overwritten: choose another output.")
            # Many file systems ignore case and accent form.
            first = written.setdefault(normalize("NFC", str(path.resolve())).casefold(), job.source)
            if first != job.source:
                raise ValueError(f"{first} and {job.source} would both be written to {path}: run them separately.")


def _identity(path: Path) -> Hashable:
    status = path.stat()
    return status.st_dev, status.st_ino
