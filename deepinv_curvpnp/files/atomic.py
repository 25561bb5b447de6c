"""Writes that happen whole or not at all, and folders that one run has to itself."""

import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .lock import Busy, lock

_DRAFT = ".curvpnp-draft-"
_PROBE = 1 << 20  # bytes: more than any file system's last, partly filled block


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a hidden path to write to, with the same suffix, which replaces ``path`` only if the block succeeds.

    A full disk is an :class:`OSError` that names ``path``, whatever the library that met it made of it.
    """
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    stem = f"{_DRAFT}{uuid.uuid4().hex}"
    draft = target.with_name(stem + target.suffix)
    try:
        with lock(target.with_name(f"{stem}.lock")):  # tells clear_drafts that the draft is alive
            try:
                draft.touch()
                yield draft
                with draft.open("rb+") as written:
                    os.fsync(written.fileno())
                draft.replace(target)
            except Exception:
                with draft.open("ab") as probe:  # NumPy and torch hide why a write failed, so ask again
                    probe.write(bytes(_PROBE))
                raise
            finally:
                draft.unlink(missing_ok=True)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(target)) from error


def clear_drafts(folder: Path) -> None:
    """Remove the drafts that killed runs left in a folder. Those of runs that are still going stay."""
    for path in list(folder.glob(f"{_DRAFT}*")):
        if path.suffix != ".lock":
            with suppress(OSError), lock(path.with_suffix(".lock")):
                path.unlink()


@contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Make a folder, keep every other run out of it until the block ends, and clear it of dead drafts."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(lock(folder / ".curvpnp.lock"))
        except Busy:
            raise Busy(f"Another run is using {folder}: wait for it, or choose another output folder.") from None
        clear_drafts(folder)
        yield
