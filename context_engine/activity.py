"""The one policy by which background work gives way to the calls in a home.

Work runs in the pauses between turns, and rests between its steps. A request to a model that the
calls share would take their place in its cache, so it waits until they have ended or gone quiet.
"""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from transcripts import locks

NICENESS = 5  # any lower, and a busy machine would starve ingest
#: Beside a call, bulk work rests this many times as long as it has worked, within these bounds.
REST_RATIO, REST_SECONDS = 9, (0.2, 3)
#: It then waits this long at most for a moment when nobody is speaking or awaiting an answer.
TURN_SECONDS, POLL_SECONDS = 10, 0.05
#: A call in which no turn has been taken for this long is idle, and holds up nothing.
QUIET_SECONDS = 30

T = TypeVar("T")
# One thread, so that a mark is always made before it is taken away.
_marking = ThreadPoolExecutor(1, "turns")


@contextmanager
def live_call(home: Path) -> Iterator[None]:
    """Mark a call as open. The mark is a lock, so it goes with a process that is killed."""
    with ExitStack() as held:
        with suppress(OSError):  # a full disk is the recorder's to report
            held.enter_context(locks.shared(home / "calls.lock"))
        _stir(home)
        yield


def call_is_live(home: Path) -> bool:
    """Whether a turn is open, or a call is open and something was said lately."""
    if locks.is_held(home / "turns.lock"):
        return True
    calls = home / "calls.lock"
    return locks.is_held(calls) and abs(time.time() - calls.stat().st_mtime) < QUIET_SECONDS


def _stir(home: Path) -> None:
    with suppress(OSError):
        os.utime(home / "calls.lock")


@contextmanager
def open_turn(home: Path) -> Iterator[None]:
    """Mark the time from a caller's first word until the answer is written and has begun."""
    held = ExitStack()

    def mark() -> None:
        with suppress(OSError):  # a full disk is the recorder's to report
            held.enter_context(locks.shared(home / "turns.lock"))
        held.callback(_stir, home)

    _off_the_loop(mark)
    try:
        yield
    finally:
        _off_the_loop(held.close)


def _off_the_loop(work: Callable[[], None]) -> None:
    """Do file work in order. Only a thread with no event loop waits for it."""
    done = _marking.submit(work)
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        done.result()


def model_is_free(home: Path, *, shared: bool) -> bool:
    """Whether background work may use a model, which may be `shared` with the calls."""
    return not (shared and call_is_live(home))


def lower_priority(pid: int) -> None:
    """Give a process a smaller share of a busy processor."""
    with suppress(OSError):  # it may have a smaller one already
        os.setpriority(os.PRIO_PROCESS, pid, NICENESS)
    # Linux may share time between sessions first, and then niceness counts only within one.
    with suppress(OSError):
        if os.getsid(pid) == pid:
            Path(f"/proc/{pid}/autogroup").write_text(str(NICENESS))


class Pace:
    """Slows bulk work while a call is live. No priority reaches the work that PostgreSQL does."""

    def __init__(self, home: Path) -> None:
        self._home, self._since = home, time.monotonic()

    def rests(self) -> Iterator[float]:
        """The seconds to sleep before the next step, one sleep after another."""
        least, most = REST_SECONDS
        if (rest := min((time.monotonic() - self._since) * REST_RATIO, most)) < least:
            return
        if call_is_live(self._home):
            yield rest
            yield from self._until_a_pause()
        self._since = time.monotonic()

    async def rest(self) -> None:
        for seconds in self.rests():
            await asyncio.sleep(seconds)

    async def drain(self, step: Callable[[], Awaitable[int]]) -> None:
        """Repeat a step for as long as it finds something to do."""
        await self._pause()
        while await step():
            await self.rest()

    async def request(self, ask: Callable[[], Awaitable[T]], *, shared: bool) -> T:
        """Ask a model. A request to a `shared` one is dropped for a call, and repeated after it."""
        while True:
            await self._pause()
            while not model_is_free(self._home, shared=shared):
                await asyncio.sleep(POLL_SECONDS)
            task = asyncio.ensure_future(ask())
            try:
                while model_is_free(self._home, shared=shared):
                    if (await asyncio.wait([task], timeout=POLL_SECONDS))[0]:
                        return task.result()
            finally:
                task.cancel()
                await asyncio.gather(task, return_exceptions=True)

    async def _pause(self) -> None:
        for seconds in self._until_a_pause():
            await asyncio.sleep(seconds)
        self._since = time.monotonic()

    def _until_a_pause(self) -> Iterator[float]:
        for _ in range(round(TURN_SECONDS / POLL_SECONDS)):
            if not locks.is_held(self._home / "turns.lock"):
                return
            yield POLL_SECONDS
