"""Locks between processes. The operating system holds them, so a process that is killed holds none."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

if sys.platform == "win32":
    import msvcrt

    def _take(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _take(descriptor: int) -> None:
        # Unlike flock, lockf does not pass to forked workers, which may outlive a parent that is killed.
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


_held: dict[str, int] = {}  # lockf does not keep a process from itself, so these are the paths that it holds


class Busy(OSError):
    """Another run holds the lock."""


@contextmanager
def lock(path: Path) -> Iterator[None]:
    """Hold the lock file ``path``, which is removed afterwards, or raise :class:`Busy` at once.

    On a file system that has no locks, the block runs without one.
    """
    name = os.path.realpath(path)
    if _held.get(name) == os.getpid():
        raise Busy(f"{path} is locked.")
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        _take(descriptor)
        mine = os.path.samestat(os.fstat(descriptor), path.stat())  # and not a file that its last holder removed
    except OSError as error:
        mine = error.errno not in (errno.EACCES, errno.EAGAIN, errno.EDEADLK, errno.ENOENT)
    if not mine:
        os.close(descriptor)
        raise Busy(f"{path} is locked.")
    _held[name] = os.getpid()
    try:
        yield
    finally:
        del _held[name]
        if sys.platform == "win32":  # which removes no file that anyone has open
            os.close(descriptor)
        with suppress(OSError):
            path.unlink()
        if sys.platform != "win32":
            os.close(descriptor)
