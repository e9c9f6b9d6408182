"""Any server with OpenAI's audio API."""

import asyncio
import io
from collections.abc import Iterable
from contextlib import aclosing
from functools import partial
from importlib import import_module
from itertools import islice
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import urlsplit

from context_engine.errors import AnnieError, SettingError
from context_engine.settings import is_local
from voice.speech.models import INPUT_RATE, OUTPUT_RATE, system_roots
from voice.speech.providers.base import Recogniser, SpeechProvider, Voice

if TYPE_CHECKING:
    import httpx

    from voice.speech.hearing import Hearing, SharedSilero
    from voice.speech.speaking import Speaking

PATIENCE_SECONDS = 30.0  # a server may load its model at the first request
RETRY_SECONDS = (0.0, 1.0)
_CONNECT_SECONDS = 4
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
        system_roots()
        for name in ("httpx", "soundfile", "soxr"):  # so that no call waits for them
            import_module(name)

    def _client(self) -> "httpx.AsyncClient":
        import httpx

        key = self.settings.openai_api_key
        return httpx.AsyncClient(
            base_url=self._url,
            headers={"Authorization": f"Bearer {key.get_secret_value()}"} if key else {},
            verify=system_roots(),
            trust_env=not is_local(self._url),  # or a proxy would carry it off the machine
            timeout=httpx.Timeout(PATIENCE_SECONDS, connect=_CONNECT_SECONDS),
            limits=httpx.Limits(keepalive_expiry=60),
        )

    async def _post(self, client: "httpx.AsyncClient", path: str, **body: Any) -> "httpx.Response":
        import httpx

        for wait in (0, *RETRY_SECONDS):
            await asyncio.sleep(wait)
            try:
                response = await client.post(path, **body)
            except httpx.ReadTimeout:
                raise self._fault(f"gave no answer in {PATIENCE_SECONDS:g} s") from None
            except httpx.HTTPError as error:
                cause = type(error).__name__
                continue
            if response.is_success:
                return response
            cause = f"HTTP {response.status_code} {response.reason_phrase}"
            self._refuse(response, cause)
        raise self._fault(f"is not answering ({cause})")

    def _refuse(self, response: "httpx.Response", cause: str) -> None:
        """Raise unless another try may succeed. The server's own words may quote what was said."""
        status, server = response.status_code, f"The speech server at {self._address}"
        if status in (401, 403):
            fault = "rejected" if self.settings.openai_api_key else "needs"
            raise SettingError(f"{server} {fault} OPENAI_API_KEY ({cause}). Set a valid key.")
        if status == 402 or (status == 429 and "insufficient_quota" in response.text):
            raise SettingError(f"{server} says that OPENAI_API_KEY has no credit. Add some.")
        if status < 500 and status not in (408, 429):
            # Unlike a missing model or path, a bad request may be the fault of this one alone.
            raise (AnnieError if status in (400, 413, 422) else SettingError)(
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
        async with aclosing(self._client()) as client:
            await self._transcribe(client, "", bytes(INPUT_RATE))
        return f"{self.describe()}. It answers"

    def hearing(self, detector: "SharedSilero", keyterms: Iterable[str]) -> "Hearing":
        from voice.speech.hearing import BatchHearing

        client, names = self._client(), ", ".join(islice(keyterms, _PROMPT_NAMES))
        transcribe = partial(self._transcribe, client, names)
        loudspeaker = self.settings.loudspeaker
        return BatchHearing(transcribe, detector, loudspeaker=loudspeaker, close=client.aclose)

    async def _transcribe(self, client: "httpx.AsyncClient", names: str, audio: bytes) -> str:
        import soundfile

        samples = memoryview(audio).cast("h")
        soundfile.write(wav := io.BytesIO(), samples, INPUT_RATE, "PCM_16", format="WAV")
        fields = {"model": self._model, "response_format": "json"}
        if self.settings.language != "multi":
            fields["language"] = self.settings.base_language
        if names:
            fields["prompt"] = f"{names}."
        file = ("speech.wav", wav.getvalue(), "audio/wav")
        response = await self._post(
            client, "audio/transcriptions", data=fields, files={"file": file}
        )
        try:
            return " ".join(response.json()["text"].split())
        except (ValueError, TypeError, KeyError, AttributeError):
            raise self._fault("sent something other than a transcript") from None


class OpenAIVoice(_Server, Voice):
    url_variable, choices = "ANNIE_TTS_URL", "ANNIE_TTS_MODEL, ANNIE_VOICE"

    @property
    def _own_url(self) -> str | None:
        return self.settings.tts_url

    @property
    def _names(self) -> dict[str, str]:
        settings = self.settings
        return {"model": settings.tts_model or "tts-1", "voice": settings.voice or "alloy"}

    def describe(self) -> str:
        return " ".join(self._names.values()) + self._where("replies")

    async def check(self) -> str:
        async with aclosing(self._client()) as client:
            await self._synthesize(client, "Hello.")
        return f"{self.describe()}. It answers"

    def speaking(self) -> "Speaking":
        from voice.speech.speaking import BatchSpeaking

        client = self._client()
        return BatchSpeaking(partial(self._synthesize, client), close=client.aclose)

    async def _synthesize(self, client: "httpx.AsyncClient", text: str) -> bytes:
        import soundfile

        # Unlike bare samples, WAV states its rate, which servers choose as they like.
        request = {**self._names, "input": text, "response_format": "wav"}
        response = await self._post(client, "audio/speech", json=request)
        try:
            audio = await asyncio.to_thread(_decode, response.content)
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
