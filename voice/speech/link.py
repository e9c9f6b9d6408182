"""A Deepgram WebSocket that reopens within bounds. Needs no Pipecat."""

import asyncio
import logging
import ssl
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from typing import Any, Literal
from urllib.parse import urlencode

import truststore
from deepgram.listen.v1.socket_client import AsyncV1SocketClient as Listener
from deepgram.speak.v1.socket_client import AsyncV1SocketClient as Speaker
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from context_engine.errors import AnnieError, SettingError
from context_engine.settings import is_local
from voice.settings import Settings
from voice.speech.models import INPUT_RATE

log = logging.getLogger(__name__)
# The library's debug lines hold the key, and what is said.
_wire_log = logging.getLogger(f"{__name__}.wire")
_wire_log.setLevel(logging.WARNING)
_TLS = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

# What a new socket may cure. A timeout is an OSError, and a garbled frame a ValueError.
BROKEN = (WebSocketException, OSError, EOFError, ValueError)

STALL_SECONDS = 4.0
RETRY_SECONDS = (0.0, 0.5, 1.0, 2.0, 4.0)
_GIVE_UP_SECONDS = 12
# Aura closes a socket after an hour.
MAX_AGE_SECONDS = 50.0 * 60
# Deepgram may close a socket that has sent no audio in its first ten seconds.
_OPENING_SILENCE = bytes(2 * INPUT_RATE // 50)
# It takes audio at most this much faster than it was spoken.
_PACE = 1.25


class _ErrorMessageError(WebSocketException):
    """Deepgram sent an Error message, with this code."""


def kind(message: object) -> str:
    """A message's type. The SDK's classes don't tell: it makes a Flushed of each Cleared."""
    return str(getattr(message, "type", ""))


class Link:
    """One direction of one call. It only ever connects to ANNIE_DEEPGRAM_URL.

    The SDK writes and reads the messages. Its own connection knows no proxy, nor the system's
    root certificates.
    """

    def __init__(
        self, settings: Settings, api: Literal["listen", "speak"], query: Mapping[str, object]
    ) -> None:
        self.socket: Any = None
        self.sent_seconds = 0.0  # of audio, on this socket: the clock of its results
        self._taken_in_at = 0.0
        self._settings = settings
        self._api = api
        opt_out = "false" if settings.deepgram_training else "true"
        self._query = {**query, "encoding": "linear16", "mip_opt_out": opt_out}
        self._connection: Any = None
        self._lock = asyncio.Lock()
        self._opened_at = 0.0
        self._refusal = ""
        self._cause = ""

    @property
    def backlog_seconds(self) -> float:
        """How long Deepgram may still need to take in the audio that was sent."""
        return max(0.0, self._taken_in_at - time.monotonic())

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
        raise self._failure()

    async def shake_hands(self) -> None:
        """Open and close, or raise `AnnieError`."""
        try:
            await self.open()
        except BROKEN as error:
            await self.broke(error)
            raise self._failure() from None
        await self.close()

    async def open(self) -> Any:
        """The SDK's socket. Raises `SettingError` once Deepgram has refused for good."""
        async with self._lock:
            # Wall time, because a socket goes on ageing while a laptop sleeps.
            if self.socket and time.time() - self._opened_at > MAX_AGE_SECONDS:
                await self.close()
            if not self.socket and not self._refusal:
                try:
                    await self._connect()
                except ImportError:
                    self._refusal = "A SOCKS proxy is set. For Deepgram, install python-socks."
                except InvalidStatus as error:
                    self._refusal = self._explain(error.response.status_code)
                    if not self._refusal:
                        raise
            if self._refusal:
                raise SettingError(self._refusal)
            return self.socket

    async def send_audio(self, audio: bytes) -> None:
        seconds = len(audio) / (2 * INPUT_RATE)
        self.sent_seconds += seconds
        self._taken_in_at = time.monotonic() + self.backlog_seconds + seconds / _PACE
        await self.socket.send_media(audio)

    async def receive(self) -> Any:
        """The next message. Of a fault only the code is kept, since the rest may quote speech."""
        message = await self.socket.recv()
        if kind(message) in ("Error", "Warning"):
            code = getattr(message, "code", None) or getattr(message, "variant", "no code")
            if kind(message) == "Error":
                raise _ErrorMessageError(code)
            log.warning("The Deepgram %s socket warns: %s", self._api, code)
        return message

    async def broke(self, error: Exception) -> None:
        """Note a fault, and let go of the socket."""
        match error:
            case InvalidStatus(response=response):
                self._cause = f"HTTP {response.status_code} {response.reason_phrase}"
            case ConnectionClosed(rcvd=close) if close:
                self._cause = f"closed with {close.code} {close.reason}".strip()
            case _ErrorMessageError():
                self._cause = f"error {error}"
            case _:
                self._cause = type(error).__name__
        log.warning("The Deepgram %s socket failed: %s", self._api, self._cause)
        await self.close(politely=False)

    async def close(self, *, politely: bool = True) -> None:
        socket, connection, self.socket = self.socket, self._connection, None
        if not socket:
            return
        goodbye = socket.send_close if self._api == "speak" else socket.send_close_stream
        try:
            if politely:
                with suppress(*BROKEN):
                    async with asyncio.timeout(0.5):
                        await goodbye()
                        await connection.wait_closed()
        finally:
            connection.transport.abort()  # a stalled peer would never agree to close
            await connection.wait_closed()

    async def _connect(self) -> None:
        url, key = self._settings.deepgram_url, self._settings.deepgram_api_key
        assert key
        self._connection = await connect(
            f"{url}/v1/{self._api}?{urlencode(self._query, doseq=True)}",
            additional_headers={"Authorization": f"Token {key.get_secret_value()}"},
            ssl=_TLS if url.startswith("wss") else None,
            proxy=None if is_local(url) else True,
            open_timeout=STALL_SECONDS,
            compression=None,
            max_queue=None,  # or what lies unread between turns would hold up the pings
            logger=_wire_log,
        )
        self.socket = (Speaker if self._api == "speak" else Listener)(websocket=self._connection)
        self._opened_at, self.sent_seconds, self._taken_in_at = time.time(), 0.0, 0.0
        if self._api == "listen":
            await self.send_audio(_OPENING_SILENCE)

    def _failure(self) -> AnnieError:
        return AnnieError(
            f"Deepgram is not answering at {self._settings.deepgram_url} ({self._cause}). "
            "Check the network and ANNIE_DEEPGRAM_URL, or set ANNIE_STT=local and ANNIE_TTS=local."
        )

    def _explain(self, status: int) -> str:
        """Why another handshake would fail too; empty if it might succeed."""
        if status == 400 and self._query.pop("keyterm", None):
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
