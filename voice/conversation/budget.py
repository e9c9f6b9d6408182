"""The daily cap on what cloud services may cost."""

import asyncio
from contextlib import suppress
from datetime import datetime

from context_engine.engine import Engine
from context_engine.errors import MemoryUnavailableError
from voice.settings import Settings

WARN_AT = 0.8


class Budget:
    """Today's spending, shared by all calls. It keeps counting while the database is down."""

    def __init__(self, settings: Settings, engine: Engine) -> None:
        billed = any(provider.billed for provider in settings.providers)
        self._cap = settings.daily_budget if billed else None
        self._zone, self._engine = settings.zone(), engine
        self._day, self._usd = datetime.now(self._zone).date(), 0.0

    @property
    def nearly_spent(self) -> bool:
        return self._cap is not None and self._today() >= self._cap * WARN_AT

    @property
    def spent_out(self) -> bool:
        return self._cap is not None and self._today() >= self._cap

    def add(self, usd: float) -> None:
        self._usd = self._today() + usd

    async def refresh(self) -> None:
        """Learn what jobs and other processes have spent."""
        if self._cap is not None:
            with suppress(MemoryUnavailableError, TimeoutError):
                stored = await asyncio.wait_for(self._engine.spent_today(), 2)
                self._usd = max(self._today(), stored)

    def _today(self) -> float:
        if self._day != (day := datetime.now(self._zone).date()):
            self._day, self._usd = day, 0.0
        return self._usd
