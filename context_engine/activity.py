"""Whether any call is live in a home, or any turn open, so that background work can give way."""

import asyncio
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from transcripts import locks

NICENESS = 5  # any lower, and a busy machine would starve ingest
#: Beside a call, bulk work rests this many times as long as it has worked, within these bounds.
REST_RATIO, REST_SECONDS = 9, (0.2, 3)
#: It then waits this long at most for a moment when nobody is speaking or awaiting an answer.
TURN_SECONDS, POLL_SECONDS = 10, 0.05


def live_call(home: Path) -> AbstractContextManager[object]:
    """Mark a call as live. The mark is a lock, so it goes with a process that is killed."""
    return locks.shared(home / "calls.lock")


def call_is_live(home: Path) -> bool:
    return locks.is_held(home / "calls.lock")


@contextmanager
def open_turn(home: Path) -> Iterator[None]:
    """Mark the time from a caller's first word until the answer is written and has begun."""
    with ExitStack() as held:
        with suppress(OSError):  # a full disk is the recorder's to report
            held.enter_context(locks.shared(home / "turns.lock"))
        yield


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
            for _ in range(round(TURN_SECONDS / POLL_SECONDS)):
                if not locks.is_held(self._home / "turns.lock"):
                    break
                yield POLL_SECONDS
        self._since = time.monotonic()

    async def rest(self) -> None:
        for seconds in self.rests():
            await asyncio.sleep(seconds)
