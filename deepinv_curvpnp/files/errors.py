"""How a file that cannot be used is refused."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class Refusal(ValueError):
    """Why a file cannot be used, in a sentence for the user."""


def check_file(path: Path) -> None:
    """Refuse a name that leads to no plain file. Reading a pipe could wait for ever."""
    try:
        status = path.stat()
    except FileNotFoundError:
        raise FileNotFoundError("There is no such file.") from None
    if not stat.S_ISREG(status.st_mode):
        raise Refusal("It is not a plain file.")


@contextmanager
def reading_as(what: str) -> Iterator[None]:
    """Make a refusal of whatever a library raises: they meet a damaged file with errors of every type."""
    try:
        yield
    except (Refusal, MemoryError):
        raise
    except Exception as error:
        raise Refusal(f"It cannot be read as {what}: {' '.join(str(error).split()) or repr(error)}") from error
