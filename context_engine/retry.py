"""The boundary of a background loop, where a failure is logged and waited out."""

import asyncio
import logging
import traceback
from collections.abc import Awaitable, Callable
from types import TracebackType

from context_engine.errors import AnnieError

log = logging.getLogger(__name__)

FIRST_SECONDS, LONGEST_SECONDS = 0.25, 5.0


def describe(error: BaseException) -> str:
    """An error for a log or a status. Only Annie's own messages are sure to hold no speech."""
    if isinstance(error, AnnieError):
        return str(error)
    places = traceback.extract_tb(error.__traceback__)[-3:]
    return f"{type(error).__name__} at " + ", ".join(f"{p.filename}:{p.lineno}" for p in places)


class Backoff:
    """`async with` it around each round: an error is swallowed, after a wait that doubles."""

    def __init__(self, work: str) -> None:
        self._work = work
        self._seconds = FIRST_SECONDS
        self._problem: str | None = None

    async def __aenter__(self) -> None:
        return None

    async def __aexit__(
        self, _: object, error: BaseException | None, __: TracebackType | None
    ) -> bool:
        if not isinstance(error, Exception):
            if self._problem and error is None:
                log.info("%s works again.", self._work)
            self._seconds, self._problem = FIRST_SECONDS, None
            return False
        if (problem := describe(error)) != self._problem:
            log.warning("%s failed, and will be tried again: %s", self._work, problem)
        self._problem = problem
        await asyncio.sleep(self._seconds)
        self._seconds = min(2 * self._seconds, LONGEST_SECONDS)
        return True


async def every(seconds: float, work: str, step: Callable[[], Awaitable[object]]) -> None:
    """Do a step now, and again `seconds` after each, until cancelled."""
    backoff = Backoff(work)
    while True:
        async with backoff:
            await step()
            await asyncio.sleep(seconds)
