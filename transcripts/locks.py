"""File locks between processes. The kernel drops one when its holder dies, so none goes stale.

Each use opens the file anew, so threads and tasks of one process exclude each other too. A lock
file is never deleted: a waiter would then hold a lock that nobody else can see.
"""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager
from pathlib import Path


def shared(path: Path) -> AbstractContextManager[int]:
    """Hold the lock beside other sharers. Blocks while it is held exclusively."""
    return _locked(path, fcntl.LOCK_SH)


def exclusive(path: Path, *, wait: bool = True) -> AbstractContextManager[int]:
    """Hold the lock alone. With `wait=False`, raises BlockingIOError if it is taken."""
    return _locked(path, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)


@asynccontextmanager
async def acquire(path: Path) -> AsyncIterator[int]:
    """`exclusive` for a task: the wait leaves the event loop free and can be cancelled."""
    with _opened(path) as descriptor:
        while not _try_exclusive(descriptor):
            await asyncio.sleep(0.01)
        yield descriptor


def is_held(path: Path) -> bool:
    """Whether anyone holds the lock now, in either way. Creates nothing."""
    try:
        with path.open("rb") as file:
            return not _try_exclusive(file.fileno())
    except FileNotFoundError:
        return False


def _try_exclusive(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def _locked(path: Path, operation: int) -> Iterator[int]:
    with _opened(path) as descriptor:
        fcntl.flock(descriptor, operation)
        yield descriptor


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
