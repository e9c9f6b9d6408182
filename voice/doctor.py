"""`annie doctor`: each part checked, without downloading anything."""

import asyncio
from collections.abc import Awaitable, Callable

from context_engine import embedded
from context_engine.check import Check
from context_engine.distill import trust
from context_engine.engine import Engine
from context_engine.errors import AnnieError
from context_engine.models.asking import language_model
from context_engine.reach import find
from voice import llm, tools
from voice.settings import Settings
from voice.speech import checks as speech


async def examine(settings: Settings) -> list[Check]:
    parts = await asyncio.gather(
        _attempt("Installation", embedded.checks(settings)),
        _attempt(settings.backend.title(), llm.checks(settings)),
        _attempt("Speech", speech.checks(settings)),
        _attempt("Database", _memory(settings)),
        _attempt("Tools", tools.checks(settings)),
    )
    reach = find(settings.home)
    return [
        *(Check(name="Settings", ok=True, detail=line) for line in settings.notes()),
        *(check for part in parts for check in part),
        trust.check(settings),
        Check(name="Server", ok=True, detail=f"running at {reach.url}" if reach else "not running"),
    ]


async def qualify(settings: Settings, user: str, tell: Callable[[str], object]) -> None:
    """Test whether the model may end facts. This does fetch the model, if need be."""
    async with Engine.open(settings) as engine, language_model(settings, engine.database) as model:
        async with engine.memory.writing(user):  # who has to exist, since the cost is recorded
            pass
        verdict = await trust.qualify(settings, model, user, tell)
    tell(f"{model.name} {verdict.describe()}.")


async def _attempt(name: str, checks: Awaitable[list[Check]]) -> list[Check]:
    try:
        return await checks
    except AnnieError as error:
        return [Check(name=name, ok=False, detail="cannot be used", remedy=str(error))]


async def _memory(settings: Settings) -> list[Check]:
    if embedded.pending(settings, chat=False):  # PostgreSQL, which has a check of its own
        return []
    async with Engine.open(settings) as engine:
        return await engine.checks()
