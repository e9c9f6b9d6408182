"""The speech part of `annie doctor`. Needs no Pipecat, and downloads nothing."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Literal

from context_engine.check import Check
from context_engine.errors import AnnieError
from voice.settings import Settings
from voice.speech import models


async def checks(settings: Settings) -> list[Check]:
    """Load each local model, or open a real connection to Deepgram."""
    hear = _whisper if settings.hearing == "local" else partial(_handshake, api="listen")
    speak = _piper if settings.speaking == "local" else partial(_handshake, api="speak")
    hearing = await _check("Hearing", hear, settings)
    if settings.speaking == "off":
        return [hearing, Check(name="Voice", ok=True, detail="off")]
    return [hearing, await _check("Voice", speak, settings)]


async def _check(
    name: str, work: Callable[[Settings], Awaitable[str]], settings: Settings
) -> Check:
    try:
        return Check(name=name, ok=True, detail=await work(settings))
    except AnnieError as error:
        cause, _, remedy = str(error).partition(". ")
        return Check(name=name, ok=False, detail=cause, remedy=remedy)


async def _whisper(settings: Settings) -> str:
    for name, size_mb in models.pending(settings.model_copy(update={"tts": "off"})):
        return f"{name} ({size_mb} MB) will be downloaded at the next start"
    from voice.speech.whisper import Whisper

    language = settings.base_language
    await asyncio.to_thread(lambda: Whisper(models.whisper_folder(settings), language))
    return f"Whisper {models.stt_name(settings)} loads"


async def _piper(settings: Settings) -> str:
    for name, size_mb in models.pending(settings, hearing=False):
        return f"{name} ({size_mb} MB) will be downloaded at the next start"
    from voice.speech.piper import Piper

    await asyncio.to_thread(lambda: Piper(models.piper_file(settings)))
    return f"Piper {models.voice_name(settings)} loads"


async def _handshake(settings: Settings, api: Literal["listen", "speak"]) -> str:
    from voice.speech.link import BROKEN, Link

    link = Link(settings, api)
    try:
        await link.open()
    except BROKEN as error:
        await link.broke(error)
        raise link.failure() from None
    await link.close()
    model = models.stt_name(settings) if api == "listen" else models.voice_name(settings)
    return f"Deepgram accepts the key for {model}"
