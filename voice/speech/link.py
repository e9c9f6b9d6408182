"""A Deepgram WebSocket that reopens within bounds. Needs no Pipecat."""

import asyncio
import functools
import logging
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, suppress
from typing import Any, Literal

from deepgram import AsyncDeepgramClient, DeepgramClientEnvironment
from deepgram.core.api_error import ApiError
from websockets.exceptions import WebSocketException

from context_engine.errors import AnnieError, SettingError
from voice.settings import Settings
from voice.speech.models import INPUT_RATE, OUTPUT_RATE, stt_name, voice_name

log = logging.getLogger(__name__)

# What a new socket may cure. A timeout is an OSError, and a garbled frame a ValueError.
BROKEN = (ApiError, WebSocketException, OSError, EOFError, ValueError)

STALL_SECONDS = 4.0
RETRY_SECONDS = (0.0, 0.5, 1.0, 2.0, 4.0)
_GIVE_UP_SECONDS = 12
# Aura closes a socket after an hour.
MAX_AGE_SECONDS = 50.0 * 60
_MAX_KEYTERMS = 50
_MAX_KEYTERM_TOKENS = 500


def fit_keyterms(terms: Iterable[str]) -> list[str]:
    """The first distinct terms that keep within Deepgram's limit, at two bytes a token."""
    kept: dict[str, str] = {}
    tokens = 0
    for term in (" ".join(term.split()) for term in terms):
        if not term or not term.isprintable() or len(term) > 60 or term.casefold() in kept:
            continue
        tokens += len(term.encode()) // 2 + 1
        if tokens > _MAX_KEYTERM_TOKENS or len(kept) == _MAX_KEYTERMS:
            break
        kept[term.casefold()] = term
    return list(kept.values())


def kind(message: object) -> str:
    """A message's type. The SDK's classes don't tell: it makes a Flushed of each Cleared."""
    return str(getattr(message, "type", ""))


class Link:
    """One direction of one call. It only ever connects to ANNIE_DEEPGRAM_URL."""

    def __init__(
        self, settings: Settings, api: Literal["listen", "speak"], keyterms: Iterable[str] = ()
    ) -> None:
        self.socket: Any = None
        self._settings = settings
        self._api = api
        self._keyterms = fit_keyterms(keyterms) if stt_name(settings).startswith("nova-3") else []
        self._stack = AsyncExitStack()
        self._lock = asyncio.Lock()
        self._opened_at = 0.0
        self._refusal = ""
        self._cause = ""

    async def attempts(self) -> AsyncIterator[None]:
        """Yield before each try, with growing waits, then raise `AnnieError`.

        The caller leaves the loop on success, and calls `broke` on one of `BROKEN`.
        """
        yield
        give_up_at = time.monotonic() + _GIVE_UP_SECONDS
        for wait in RETRY_SECONDS:
            if time.monotonic() + wait > give_up_at:
                break
            await asyncio.sleep(wait)
            yield
        raise self.failure()

    def failure(self) -> AnnieError:
        """The last fault, for the user."""
        return AnnieError(
            f"Deepgram is not answering at {self._settings.deepgram_url} ({self._cause}). "
            "Check the network and ANNIE_DEEPGRAM_URL, or set ANNIE_STT=local and ANNIE_TTS=local."
        )

    async def open(self) -> Any:
        """The SDK's socket. Raises `SettingError` once Deepgram has refused for good."""
        async with self._lock:
            # Wall time, because a socket goes on ageing while a laptop sleeps.
            if self.socket and time.time() - self._opened_at > MAX_AGE_SECONDS:
                await self.close()
            if not self.socket and not self._refusal:
                try:
                    async with asyncio.timeout(STALL_SECONDS):
                        self.socket = await self._stack.enter_async_context(self._connect())
                    self._opened_at = time.time()
                except ApiError as error:
                    self._refusal = self._explain(error.status_code or 0)
                    if not self._refusal:
                        raise
            # Raised out here so that the SDK's error, which holds the key, is not chained to it.
            if self._refusal:
                raise SettingError(self._refusal)
            return self.socket

    async def broke(self, error: Exception) -> None:
        """Note a fault, and let go of the socket."""
        if isinstance(error, ApiError):
            busy = ", too many requests" if error.status_code == 429 else ""
            self._cause = f"HTTP {error.status_code}{busy}"
        else:
            self._cause = type(error).__name__
        log.warning("The Deepgram %s socket failed: %s", self._api, self._cause)
        await self.close(politely=False)

    async def close(self, *, politely: bool = True) -> None:
        socket, self.socket = self.socket, None
        stack, self._stack = self._stack, AsyncExitStack()
        if not socket:
            return
        goodbye = socket.send_close if self._api == "speak" else socket.send_close_stream
        try:
            if politely:
                with suppress(*BROKEN):
                    async with asyncio.timeout(0.5):
                        await goodbye()
                        async for _ in socket:
                            pass
        finally:
            # The SDK would wait half a minute for a stalled peer to agree to close.
            socket._websocket.transport.abort()
            with suppress(*BROKEN):
                await socket._websocket.wait_closed()
                await stack.aclose()

    def _connect(self) -> Any:
        settings, client = self._settings, sdk_client(self._settings)
        if self._api == "speak":
            return client.speak.v1.connect(
                model=voice_name(settings), encoding="linear16", sample_rate=str(OUTPUT_RATE)
            )
        language, _, region = settings.language.partition("-")
        region = region.upper() if len(region) == 2 else region.title()
        return client.listen.v1.connect(
            model=stt_name(settings),
            language=f"{language}-{region}".rstrip("-"),
            encoding="linear16",
            sample_rate=INPUT_RATE,
            channels=1,
            interim_results="true",
            punctuate="true",
            # Annie finds the pauses herself. This leaves audio for each Finalize to answer.
            endpointing="false",
            keyterm=self._keyterms or None,
        )

    def _explain(self, status: int) -> str:
        """Why another handshake would fail too; empty if it might succeed."""
        if status == 400 and self._keyterms:
            self._keyterms = []
            return ""
        if status in (401, 403):
            return (
                f"Deepgram rejected DEEPGRAM_API_KEY (HTTP {status}). Set a valid key that may use "
                "this model, or unset it to use local speech."
            )
        if status == 402:
            return (
                "The Deepgram account of DEEPGRAM_API_KEY has run out of credit (HTTP 402). "
                "Add some, or unset the key to use local speech."
            )
        if 400 <= status < 500 and status not in (408, 429):
            names = "ANNIE_VOICE" if self._api == "speak" else "ANNIE_STT_MODEL, ANNIE_LANGUAGE"
            return (
                f"Deepgram refused the request (HTTP {status}). "
                f"Check {names}, ANNIE_DEEPGRAM_URL and DEEPGRAM_API_KEY."
            )
        return ""


def sdk_client(settings: Settings) -> AsyncDeepgramClient:
    """The client that all calls share. The first call blocks, to read the root certificates."""
    assert settings.deepgram_api_key
    return _client(settings.deepgram_url, settings.deepgram_api_key.get_secret_value())


@functools.lru_cache(maxsize=1)
def _client(url: str, key: str) -> AsyncDeepgramClient:
    web = url.replace("ws", "http", 1)
    environment = DeepgramClientEnvironment(base=web, production=url, agent=url, agent_rest=web)
    client = AsyncDeepgramClient(api_key=key, environment=environment)
    _ = client.listen.v1, client.speak.v1  # the SDK imports each on first use
    return client
