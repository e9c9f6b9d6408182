"""The speech part of `annie doctor`. Needs no Pipecat, and downloads nothing."""

from context_engine.check import Check
from voice.settings import STT, TTS, Settings


async def checks(settings: Settings) -> list[Check]:
    """Load each local model, or send each service a real request."""
    return [*await settings.provider(STT).checks(), *await settings.provider(TTS).checks()]
