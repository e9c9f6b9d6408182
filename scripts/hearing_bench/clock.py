"""An event loop that skips its waits, so that a call takes only as long as its work."""

import asyncio
import selectors
from collections.abc import Coroutine
from typing import Any
from unittest.mock import patch

WORK_SECONDS = 0.2  # what a transcription is taken to last, whatever the machine


class _Selector(selectors.DefaultSelector):
    now = 1000.0

    def select(self, timeout: float | None = None) -> Any:
        self.now += timeout or 0
        return super().select(0)


class _Loop(asyncio.SelectorEventLoop):
    def run_in_executor(self, executor: Any, function: Any, *arguments: Any) -> Any:
        # The voice detectors and turn models have executors of their own, and take no time.
        seconds = 0 if executor else WORK_SECONDS
        return self.create_task(asyncio.sleep(seconds, function(*arguments)))


def simulate(work: Coroutine[Any, Any, Any]) -> Any:
    selector = _Selector()
    with patch("time.monotonic", lambda: selector.now), patch("time.time", lambda: selector.now):
        loop = _Loop(selector)
        try:
            return loop.run_until_complete(work)
        finally:
            loop.close()
