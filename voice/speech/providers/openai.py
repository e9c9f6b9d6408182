"""Any server with OpenAI's audio API."""

import asyncio
import io
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from importlib import import_module
from itertools import islice
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import urlsplit

from context_engine.errors import AnnieError, SettingError
from context_engine.models.openai import open_sdk
from context_engine.settings import is_local
from voice.speech.models import INPUT_RATE, OUTPUT_RATE
from voice.speech.providers.base import Recogniser, SpeechProvider, Voice

if TYPE_CHECKING:
    from openai import AsyncOpenAI

    from voice.speech.detector import SharedSilero
    from voice.speech.hearing import Hearing
    from voice.speech.speaking import Speaking

PATIENCE_SECONDS = 30.0  # a server may load its model at the first request
RETRY_SECONDS = (0.0, 1.0)
_PROMPT_NAMES = 20


class _Server(SpeechProvider):
    url_variable: ClassVar[str]
    choices: ClassVar[str]
    """The variables that name what is asked for."""

    @property
    def _own_url(self) -> str | None:
        raise NotImplementedError

    @property
    def _url(self) -> str:
        return (self._own_url or self.settings.openai_base_url).rstrip("/")

    @property
    def _variable(self) -> str:
        return self.url_variable if self._own_url else "OPENAI_BASE_URL"

    @property
    def _address(self) -> str:
        """The URL without any password."""
        parts = urlsplit(self._url)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()

    def _where(self, what: str) -> str:
        if is_local(self._url):
            return f" at {self._address}, on this machine"
        return f"; {what} go to {self._address}, which may keep them"

    def remote(self) -> list[str]:
        return [] if is_local(self._url) else [self._variable]

    def load(self) -> None:
        for name in ("openai.resources.audio", "soundfile", "soxr"):  # so that no call waits
            import_module(name)

    def _client(self) -> "AsyncOpenAI":
        return open_sdk(self._url, self.settings.openai_api_key)

    async def _ask(self, request: Callable[[], Awaitable[Any]]) -> Any:
        """The answer, after a few tries."""
        import openai

        for wait in (0, *RETRY_SECONDS):
            await asyncio.sleep(wait)
            try:
                async with asyncio.timeout(PATIENCE_SECONDS):
                    return await request()
            except TimeoutError:
                raise self._fault(f"gave no answer in {PATIENCE_SECONDS:g} s") from None
            except openai.APIConnectionError as error:
                cause = type(error.__cause__ or error).__name__
            except openai.APIStatusError as error:
                cause = f"HTTP {error.status_code} {error.response.reason_phrase}"
                if refusal := self._refusal(error.status_code, error.code, cause):
                    raise refusal from None
        raise self._fault(f"is not answering ({cause})")

    def _refusal(self, status: int, code: str | None, cause: str) -> AnnieError | None:
        """None if another try may succeed. The server's own words may quote what was said."""
        server = f"The speech server at {self._address}"
        if status in (401, 403):
            fault = "rejected" if self.settings.openai_api_key else "needs"
            return SettingError(f"{server} {fault} OPENAI_API_KEY ({cause}). Set a valid key.")
        if status == 402 or code == "insufficient_quota":
            return SettingError(f"{server} says that OPENAI_API_KEY has no credit. Add some.")
        if status >= 500 or status in (408, 429):
            return None
        # Unlike a missing model or path, a bad request may be the fault of this one alone.
        return (AnnieError if status in (400, 413, 422) else SettingError)(
            f"{server} refused the request ({cause}). "
            f"Check {self.choices}, and {self._variable}, which usually ends in /v1."
        )

    def _fault(self, what: str) -> AnnieError:
        return AnnieError(
            f"The speech server at {self._address} {what}. "
            f"Check that it is running, and {self._variable}."
        )


class OpenAIRecogniser(_Server, Recogniser):
    url_variable, choices = "ANNIE_STT_URL", "ANNIE_STT_MODEL, ANNIE_LANGUAGE"

    @property
    def _own_url(self) -> str | None:
        return self.settings.stt_url

    @property
    def _model(self) -> str:
        # OpenAI is retiring the name that every other server knows.
        at_openai = urlsplit(self._url).hostname == "api.openai.com"
        return self.settings.stt_model or ("gpt-transcribe" if at_openai else "whisper-1")

    def describe(self) -> str:
        return self._model + self._where("your speech and names from memory")

    async def check(self) -> str:
        async with self._client() as client:
            await self._transcribe(client, "", bytes(INPUT_RATE))
        return f"{self.describe()}. It answers"

    def hearing(self, detector: "SharedSilero", keyterms: Iterable[str]) -> "Hearing":
        from voice.speech.hearing import BatchHearing

        client, names = self._client(), ", ".join(islice(keyterms, _PROMPT_NAMES))
        transcribe = partial(self._transcribe, client, names)
        return BatchHearing(transcribe, detector, close=client.close)

    async def _transcribe(self, client: "AsyncOpenAI", names: str, audio: bytes) -> str:
        import soundfile

        samples = memoryview(audio).cast("h")
        soundfile.write(wav := io.BytesIO(), samples, INPUT_RATE, "PCM_16", format="WAV")
        fields: dict[str, Any] = {"model": self._model, "response_format": "json"}
        if self.settings.language != "multi":
            fields["language"] = self.settings.base_language
        if names:
            fields["prompt"] = f"{names}."
        file = ("speech.wav", wav.getvalue(), "audio/wav")
        create = client.audio.transcriptions.create
        try:
            answer = await self._ask(lambda: create(file=file, **fields))
            return " ".join(answer.text.split())
        except (ValueError, AttributeError):
            raise self._fault("sent something other than a transcript") from None


class OpenAIVoice(_Server, Voice):
    url_variable, choices = "ANNIE_TTS_URL", "ANNIE_TTS_MODEL, ANNIE_VOICE"
    multilingual = True

    @property
    def _own_url(self) -> str | None:
        return self.settings.tts_url

    @property
    def _names(self) -> dict[str, Any]:
        settings = self.settings
        return {"model": settings.tts_model or "tts-1", "voice": settings.voice or "alloy"}

    def describe(self) -> str:
        return " ".join(self._names.values()) + self._where("replies")

    async def check(self) -> str:
        async with self._client() as client:
            await self._synthesize(client, "Hello.")
        return f"{self.describe()}. It answers"

    def speaking(self) -> "Speaking":
        from voice.speech.speaking import BatchSpeaking

        client = self._client()
        return BatchSpeaking(partial(self._synthesize, client), close=client.close)

    async def _synthesize(self, client: "AsyncOpenAI", text: str) -> bytes:
        import soundfile

        # Unlike bare samples, WAV states its rate, which servers choose as they like.
        create = client.audio.speech.create
        answer = await self._ask(lambda: create(**self._names, input=text, response_format="wav"))
        try:
            audio = await asyncio.to_thread(_decode, answer.content)
        except soundfile.SoundFileError:
            audio = b""
        if not audio:
            raise self._fault("sent something other than audio")
        return audio


def _decode(file: bytes) -> bytes:
    import soundfile
    import soxr

    samples, rate = soundfile.read(io.BytesIO(file), dtype="float32", always_2d=True)
    mono = soxr.resample(samples.mean(axis=1), rate, OUTPUT_RATE)
    return bytes((mono.clip(-1, 1) * 32767).astype("<i2"))
