"""The daily cap on what cloud services may cost."""

import asyncio
import fcntl
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from context_engine.engine import Engine
from context_engine.errors import MemoryUnavailableError
from voice.settings import Settings

WARN_AT = 0.8
_COUNT = struct.Struct("qd")  # the day, and its dollars


class Budget:
    """Today's spending, shared by all calls. It keeps counting while the database is down."""

    def __init__(self, settings: Settings, engine: Engine) -> None:
        billed = any(provider.billed for provider in settings.providers)
        self._cap = settings.daily_budget if billed else None
        self._zone, self._engine = settings.zone(), engine
        self._day, self._usd = 0, 0.0
        self._file: int | None = None

    @property
    def nearly_spent(self) -> bool:
        return self._cap is not None and self._today() >= self._cap * WARN_AT

    @property
    def spent_out(self) -> bool:
        return self._cap is not None and self._today() >= self._cap

    def share(self, path: Path) -> None:
        """Keep the count in a file, with the other workers'."""
        self._file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)

    def add(self, usd: float) -> None:
        self._today(add=usd)

    async def refresh(self) -> None:
        """Learn what jobs and other processes have spent."""
        if self._cap is not None:
            with suppress(MemoryUnavailableError, TimeoutError):
                self._today(least=await asyncio.wait_for(self._engine.spent_today(), 2))

    def _today(self, add: float = 0, least: float = 0) -> float:
        with self._level():
            if self._day != (day := datetime.now(self._zone).toordinal()):
                self._day, self._usd = day, 0.0
            self._usd = max(self._usd + add, least)
        return self._usd

    @contextmanager
    def _level(self) -> Iterator[None]:
        """Take the count from the shared file before the block, and put it back after."""
        if self._file is None or self._cap is None:
            yield
            return
        fcntl.flock(self._file, fcntl.LOCK_EX)
        try:
            with suppress(struct.error):  # nobody has written it yet
                self._day, self._usd = _COUNT.unpack(os.pread(self._file, _COUNT.size, 0))
            yield
            with suppress(OSError):
                os.pwrite(self._file, _COUNT.pack(self._day, self._usd), 0)
        finally:
            fcntl.flock(self._file, fcntl.LOCK_UN)
