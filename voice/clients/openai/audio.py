"""`/v1/audio`: her hearing and her voice by themselves. Nothing is recorded."""

import asyncio
import base64
import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Annotated, Any, Literal, TypeVar

from fastapi import APIRouter, Form, HTTPException, Response, UploadFile
from pydantic import BaseModel, Field

from context_engine.errors import SettingError
from context_engine.http.dependencies import Caller
from voice.call.errands import synthesize, transcribe
from voice.call.switchboard import Switchboard
from voice.clients.openai import sound
from voice.clients.openai.shapes import MODEL, STORABLE, Text
from voice.clients.openai.streaming import EVENTS, JSON, Made, event, posting
from voice.conversation.shared import Shared
from voice.speech.models import INPUT_RATE, OUTPUT_RATE
from voice.speech.services import Speech

MAX_SPOKEN_CHARS = 4096
MAX_KEYTERMS, KEYTERM_CHARS = 50, 60
PLAIN = "text/plain"

T = TypeVar("T")


class Transcription(BaseModel):
    file: UploadFile
    language: str | None = Field(None, pattern=r"^([A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8})?)?$")
    prompt: Text | None = Field(None, description="Names to favour, with commas between them")
    response_format: Literal["json", "text", "verbose_json", "srt", "vtt"] = "json"
    stream: bool = False


class Reading(BaseModel):
    input: Annotated[str, Field(min_length=1, max_length=MAX_SPOKEN_CHARS), STORABLE]
    response_format: sound.FileFormat | None = None
    speed: float | None = Field(None, ge=0.25, le=4)
    stream_format: Literal["audio", "sse"] | None = None


class AudioRoutes:
    def __init__(self, switchboard: Switchboard, shared: Shared, speech: Speech) -> None:
        self._switchboard, self._shared, self._speech = switchboard, shared, speech
        self.router = router = APIRouter(prefix="/audio")
        sounds = [media_type for media_type, _, _ in sound.FILE_FORMATS.values()]
        router.add_api_route("/transcriptions", self.transcribe, **posting(JSON, PLAIN, EVENTS))
        router.add_api_route("/speech", self.speak, **posting(*sounds, EVENTS))
        router.add_api_route("/voices", self.voices)

    async def voices(self) -> dict[str, Any]:
        """The one voice, which is each person's own."""
        return {"voices": [{"id": MODEL, "name": self._shared.settings.name}]}

    async def transcribe(
        self, user: Caller, asked: Annotated[Transcription, Form(media_type="multipart/form-data")]
    ) -> Response:
        """The words in a recording of at most 25 MB and 10 minutes."""
        if (asked.file.size or 0) > sound.MAX_FILE_BYTES:
            raise HTTPException(413, f"A recording holds {sound.MAX_FILE_BYTES >> 20} MB at most.")
        format = asked.response_format
        terms = [term.strip() for term in (asked.prompt or "").split(",")]
        terms = [term for term in terms if 0 < len(term) <= KEYTERM_CHARS][:MAX_KEYTERMS]

        async def made() -> AsyncGenerator[bytes]:
            with self._switchboard.seat(user):
                audio = await asyncio.to_thread(sound.decode, asked.file.file)
                language = (asked.language or "").replace("_", "-").partition("-")[0].lower()
                language = language or (await self._shared.engine.asker(user)).language
                text = await transcribe(
                    self._shared, self._speech, _once(audio), language=language, keyterms=terms
                )
            if asked.stream:
                yield event({"type": "transcript.text.delta", "delta": text})
                yield event({"type": "transcript.text.done", "text": text})
            else:
                yield _written(text, format, language, len(audio) / INPUT_RATE / 2).encode()

        return Made(made(), EVENTS if asked.stream else JSON if "json" in format else PLAIN)

    async def speak(self, user: Caller, asked: Reading) -> Response:
        """Read a text aloud, in your own voice whichever is named. `pcm` comes as it is made."""
        format, speed = asked.response_format or "mp3", asked.speed or 1
        if not asked.input.strip():
            raise SettingError("The input is empty.")

        async def made() -> AsyncGenerator[bytes]:
            asker = await self._shared.engine.asker(user)
            reading = synthesize(
                self._shared,
                self._speech,
                _once(asked.input),
                voice=asker.voice,
                language=asker.language,
            )
            with self._switchboard.seat(user):
                async with aclosing(reading) as chunks:
                    if (format, speed) == ("pcm", 1):
                        async for chunk in chunks:
                            yield chunk
                    else:  # a player refuses a file with no samples, as "..." would give
                        audio = b"".join([chunk async for chunk in chunks])
                        audio = audio or bytes(OUTPUT_RATE // 5)
                        yield await asyncio.to_thread(sound.encode, audio, format, speed)

        if asked.stream_format == "sse":
            return Made(_as_events(made()), EVENTS)
        return Made(made(), sound.FILE_FORMATS[format][0])


async def _once(item: T) -> AsyncIterator[T]:
    yield item


async def _as_events(chunks: AsyncGenerator[bytes]) -> AsyncGenerator[bytes]:
    async with aclosing(chunks):
        async for chunk in chunks:
            yield event({"type": "speech.audio.delta", "audio": base64.b64encode(chunk).decode()})
    yield event({"type": "speech.audio.done"})


def _written(text: str, format: str, language: str, seconds: float) -> str:
    """Her hearing gives no times, so the whole recording is one segment."""
    minutes, rest = divmod(round(seconds, 3), 60)
    cue = f"00:00:00.000 --> 00:{minutes:02.0f}:{rest:06.3f}"
    body: dict[str, Any] = {"text": text, "usage": {"type": "duration", "seconds": seconds}}
    match format:
        case "text":
            return f"{text}\n"
        case "srt":
            return f"1\n{cue.replace('.', ',')}\n{text}\n" if text else ""
        case "vtt":
            return f"WEBVTT\n\n{cue}\n{text}\n" if text else "WEBVTT\n"
        case "verbose_json":
            segments = [{"id": 0, "start": 0.0, "end": seconds, "text": text}] if text else []
            body |= {"language": language, "duration": seconds, "segments": segments}
    return json.dumps(body)
