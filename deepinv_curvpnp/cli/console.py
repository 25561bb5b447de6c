"""Lines for the terminal, written around any progress bar."""

import sys
from typing import TextIO


def say(text: str, stream: TextIO | None = None) -> None:
    """Print one line. A control character, as a file's name may have, is shown and not obeyed."""
    from tqdm import tqdm

    stream = stream or sys.stdout
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    encoding = stream.encoding or "utf-8"
    tqdm.write(line.encode(encoding, "backslashreplace").decode(encoding), stream)
    stream.flush()


def complain(text: str) -> None:
    """Print one line about a problem."""
    say(f"curvpnp: {' '.join(text.splitlines())}", sys.stderr)


def wants_bars(quiet: bool) -> bool:
    """Bars are for people at a terminal."""
    return not quiet and sys.stderr.isatty()
