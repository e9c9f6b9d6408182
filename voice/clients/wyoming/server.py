"""Speech to text and text to speech. Anyone who can connect is served, so no memory is near."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterable, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from importlib.metadata import version
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError
from wyoming.asr import Transcript
from wyoming.audio import AudioChunk, AudioChunkConverter, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event
from wyoming.info import AsrModel, AsrProgram, Attribution, Info, TtsProgram, TtsVoice
from wyoming.ping import Pong
from wyoming.tts import SynthesizeStopped

from context_engine.errors import AnnieError, LimitError, SettingError
from context_engine.http.listening import is_exposed
from context_engine.retry import describe
from voice.call import errands
from voice.clients.wyoming.events import Events, Unreadable
from voice.conversation.shared import Shared
from voice.settings import Settings
from voice.speech.models import INPUT_RATE, OUTPUT_RATE
from voice.speech.services import Speech

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 32
MAX_AUDIO_SECONDS = 300
MAX_TEXT_CHARS = 20_000
MAX_KEYTERMS = 100

Data = TypeVar("Data", bound=BaseModel)


class _Transcribe(BaseModel):
    language: str | None = Field(None, pattern=r"^([a-zA-Z]{2,3}([-_][a-zA-Z0-9]{2,8}){0,2})?$")
    transcript_names: list[str] | None = None


class _Format(BaseModel):
    rate: int = Field(ge=8000, le=192_000)
    width: Literal[2, 3, 4]
    channels: Literal[1, 2]


class _Text(BaseModel):
    """A voice is not the client's to name, since a name can start a download."""

    text: str


@asynccontextmanager
async def serving(
    shared: Shared, speech: Speech, listener: socket.socket, say: Callable[[str], None]
) -> AsyncIterator[None]:
    """Serve until the block ends."""
    tasks: set[asyncio.Task[None]] = set()

    def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client = _Client(shared, speech, Events(reader, writer))
        tasks.add(task := asyncio.create_task(client.run(room=len(tasks) < MAX_CONNECTIONS)))
        task.add_done_callback(tasks.discard)

    host, port = listener.getsockname()[:2]
    server = await asyncio.start_server(connected, sock=listener)
    warning = " Anyone who can reach it may use her hearing and voice." * is_exposed(listener)
    say(f"Wyoming: host {host}, port {port}.{warning}")
    try:
        yield
    finally:
        server.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def offer(settings: Settings) -> Info:
    """What Home Assistant is told. It names its entities after the programs."""
    about: dict[str, Any] = {
        "name": settings.name,
        "description": settings.name,
        "attribution": Attribution("Annie", ""),
        "installed": True,
        "version": version("annie-voice"),
    }
    languages = [settings.language]
    hearing = AsrProgram(
        **about,
        models=[AsrModel(**about, languages=languages)],
        requires_external_vad=False,
        prefers_auto_gain_enabled=False,
        prefers_noise_reduction_enabled=False,
    )
    voice = TtsProgram(
        **about, voices=[TtsVoice(**about, languages=languages)], supports_synthesize_streaming=True
    )
    return Info(asr=[hearing], tts=[voice] if settings.speaking != "off" else [])


class _Client:
    def __init__(self, shared: Shared, speech: Speech, events: Events) -> None:
        self._shared, self._speech, self._events = shared, speech, events
        self._asked = _Transcribe()
        #: The event that ends a request which was answered, or refused, before all of it had come.
        self._rest_until = ""

    async def run(self, *, room: bool) -> None:
        async with aclosing(self._events):
            with suppress(EOFError, OSError):
                if not room:
                    return await self._refuse(LimitError(f"{MAX_CONNECTIONS} clients at most."))
                while await self._serve_one():
                    pass
        return None

    async def _serve_one(self) -> bool:
        try:
            await self._answer(await self._events.read())
        except (EOFError, ConnectionError, TimeoutError):
            return False
        except Exception as error:
            await self._refuse(error)
            return isinstance(error, AnnieError) and not isinstance(error, Unreadable)
        return True

    async def _refuse(self, error: Exception) -> None:
        log.warning("A Wyoming request failed: %s", describe(error))
        known = isinstance(error, AnnieError)
        await self._events.write(
            Error(str(error) if known else "Annie failed. Her log says where.")
        )

    async def _answer(self, event: Event) -> None:
        match event.type:  # the protocol has unknown events dropped
            case "describe":
                await self._events.write(offer(self._shared.settings))
            case "ping":
                await self._events.write(Pong(event.data.get("text")))
            case "transcribe":
                self._rest_until, self._asked = "", _checked(_Transcribe, event)
            case "audio-start":
                await self._hear(event)
            case "audio-chunk" | "audio-stop" if self._rest_until != "audio-stop":
                await self._hear(event)
            case "synthesize-start":
                self._rest_until = "synthesize-stop"
                await self._speak(self._text(event))
                await self._events.write(SynthesizeStopped())
            case "synthesize" if self._rest_until != "synthesize-stop":
                await self._speak(self._text(event))
            case self._rest_until:
                self._rest_until = ""

    async def _hear(self, first: Event) -> None:
        asked, self._asked, self._rest_until = self._asked, _Transcribe(), "audio-stop"
        language = asked.language.replace("_", "-") if asked.language else None
        text = await errands.transcribe(
            self._shared,
            self._speech,
            self._audio(first),
            language=language,
            keyterms=(asked.transcript_names or [])[:MAX_KEYTERMS],
            until_turn_ends=True,
        )
        await self._events.write(Transcript(text))

    async def _audio(self, event: Event) -> AsyncIterator[bytes]:
        converter, seconds = AudioChunkConverter(INPUT_RATE, 2, 1), 0.0
        while event.type != "audio-stop":
            if event.type == "audio-chunk" and event.payload:
                form = _checked(_Format, event)
                chunk = AudioChunk(form.rate, form.width, form.channels, event.payload)
                if len(chunk.audio) % (form.width * form.channels):
                    raise SettingError("An audio-chunk ends inside a sample.")
                if (seconds := seconds + chunk.seconds) > MAX_AUDIO_SECONDS:
                    raise LimitError(f"A turn may last {MAX_AUDIO_SECONDS} seconds at most.")
                yield converter.convert(chunk).audio
            event = await self._events.read()
        self._rest_until = ""

    async def _speak(self, text: AsyncIterable[str]) -> None:
        form = (OUTPUT_RATE, 2, 1)
        await self._events.write(AudioStart(*form))
        async with aclosing(errands.synthesize(self._shared, self._speech, text)) as made:
            async for audio in made:
                await self._events.write(AudioChunk(*form, audio))
        await self._events.write(AudioStop())

    async def _text(self, event: Event) -> AsyncIterator[str]:
        """A `synthesize` inside a stream repeats its text, for servers that cannot stream."""
        if event.type == "synthesize":
            yield _within_limit(_checked(_Text, event).text, 0)
            return
        chars = 0
        while (event := await self._events.read()).type != "synthesize-stop":
            if event.type == "synthesize-chunk":
                yield (text := _within_limit(_checked(_Text, event).text, chars))
                chars += len(text)
        self._rest_until = ""


def _within_limit(text: str, earlier_chars: int) -> str:
    if earlier_chars + len(text) > MAX_TEXT_CHARS:
        raise LimitError(f"The text is over {MAX_TEXT_CHARS:,} characters. Send it in parts.")
    return text


def _checked(model: type[Data], event: Event) -> Data:
    try:
        return model.model_validate(event.data)
    except ValidationError as error:
        problem = error.errors()[0]
        raise SettingError(f"{event.type}, {problem['loc'][0]}: {problem['msg']}") from None
