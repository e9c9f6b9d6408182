"""File locks between processes. The kernel drops one when its holder dies, so none goes stale.

Each use opens the file anew, so threads and tasks of one process exclude each other too. A lock
file is never deleted: a waiter would then hold a lock that nobody else can see.

A lock can only be probed by taking it for a moment. So each probe, and each attempt that does not
wait, first locks the file's folder for that moment: none of them ever meets a probe.
"""

import asyncio
import errno
import fcntl
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, suppress
from pathlib import Path

#: How the descriptor that a holder gets is open.
_APPEND = os.O_RDWR | os.O_CREAT | os.O_APPEND


def shared(path: Path) -> AbstractContextManager[int]:
    """Hold the lock beside other sharers. Blocks while it is held exclusively."""
    return _locked(path, fcntl.LOCK_SH)


def exclusive(path: Path, *, wait: bool = True) -> AbstractContextManager[int]:
    """Hold the lock alone. With `wait=False`, raises BlockingIOError if it is taken."""
    return _locked(path, fcntl.LOCK_EX, wait=wait)


@asynccontextmanager
async def acquire(path: Path) -> AsyncIterator[int]:
    """`exclusive` for a task: the wait leaves the event loop free and can be cancelled."""
    with _opened(path, _APPEND) as descriptor:
        while not _try(path, descriptor, keep=True):
            await asyncio.sleep(0.01)
        yield descriptor


def is_held(path: Path) -> bool:
    """Whether anyone holds the lock now, in either way. Creates nothing."""
    with suppress(FileNotFoundError), _opened(path, os.O_RDONLY) as descriptor:
        return not _try(path, descriptor, keep=False)
    return False


def _try(path: Path, descriptor: int, *, keep: bool) -> bool:
    with _opened(Path(path).resolve().parent, os.O_RDONLY) as folder:
        fcntl.flock(folder, fcntl.LOCK_EX)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not keep:
                fcntl.flock(descriptor, fcntl.LOCK_UN)
        except BlockingIOError:
            return False
        finally:
            fcntl.flock(folder, fcntl.LOCK_UN)  # closing would leave it with a child just forked
    return True


@contextmanager
def _locked(path: Path, operation: int, *, wait: bool = True) -> Iterator[int]:
    with _opened(path, _APPEND) as descriptor:
        if wait:
            fcntl.flock(descriptor, operation)
        elif not _try(path, descriptor, keep=True):
            raise BlockingIOError(errno.EWOULDBLOCK, "Locked by another", str(path))
        yield descriptor


@contextmanager
def _opened(path: Path, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
