"""The entry point. Each command's module is imported only when it runs, since torch takes seconds to load."""

import atexit
import gc
import signal
import warnings
from collections.abc import Sequence
from importlib import import_module

from .arguments import build_parser
from .console import complain


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    arguments = build_parser().parse_args(argv)
    atexit.register(gc.freeze)  # or Python spends a second collecting torch's objects on its way out
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that drafts are removed
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *args, **kwargs: complain(f"warning: {message}")
            return import_module(f".{arguments.module}", __package__).run(arguments)
    except (ValueError, OSError, FloatingPointError) as error:
        complain(str(error))
        return 1
    except KeyboardInterrupt:
        complain("interrupted")
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous)
