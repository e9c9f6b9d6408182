"""Reaching Annie from a device: a call, what falls due outside one, and her voice."""

import json
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlencode, urlsplit

import httpx
import truststore
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus, WebSocketException

from context_engine.errors import AnnieError, SettingError
from context_engine.reach import Reach, find
from context_engine.settings import is_local
from voice.settings import Settings

VOICE_SECONDS = 30
SILENT_SECONDS = 45  # three of the comments that keep a stream of events open


class Unreachable(AnnieError):
    """She may be back in a moment."""


class Server:
    """The Annie at `url`, else the one that this process has started, else the home's."""

    def __init__(self, settings: Settings, url: str | None, user: str, **options: object) -> None:
        self.own: Reach | None = None
        self._settings, self._url = settings, None if url is None else _address(url)
        if self._url and settings.local_only and not is_local(self._url):
            raise SettingError("ANNIE_LOCAL_ONLY is on, but --url is another machine.")
        if self._url and user != "default":
            raise SettingError("With --url, ANNIE_TOKEN says whose device this is. Drop --user.")
        options |= {"user": None if url else user, "timezone": str(settings.zone())}
        self._options = {name: value for name, value in options.items() if value}
        self._tls = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    async def dial(self, resume: str | None) -> ClientConnection:
        query = self._options | {"greet": False} | ({"resume": resume} if resume else {})
        with self._reaching() as (url, headers):
            return await connect(
                f"{url.replace('http', 'ws', 1)}/ws?{urlencode(query)}",
                additional_headers=headers,
                ssl=self._tls if url.startswith("https") else None,
                proxy=None,
                close_timeout=2,
            )

    async def rings(self) -> AsyncIterator[dict[str, Any] | None]:
        """None once connected, and then each thing that falls due, until the link is lost."""
        with self._reaching() as (url, headers):
            async with (
                self._client(headers, SILENT_SECONDS) as client,
                client.stream("GET", f"{url}/api/events") as response,
            ):
                response.raise_for_status()
                yield None
                async for line in response.aiter_lines():
                    if line.startswith("data:"):
                        yield json.loads(line.removeprefix("data:"))
            raise ConnectionError("she has stopped")

    async def voice(self, words: str) -> bytes:
        """The words in the user's voice, or nothing if she cannot say them."""
        body = {"model": "annie", "voice": "annie", "input": words, "response_format": "pcm"}
        with self._reaching() as (url, headers):
            async with self._client(headers, VOICE_SECONDS) as client:
                response = await client.post(f"{url}/v1/audio/speech", json=body)
        return response.content if response.is_success else b""

    def _client(self, headers: dict[str, str], seconds: float) -> httpx.AsyncClient:
        query = urlencode(self._options)
        return httpx.AsyncClient(
            headers=headers, params=query, timeout=seconds, verify=self._tls, trust_env=False
        )

    @contextmanager
    def _reaching(self) -> Iterator[tuple[str, dict[str, str]]]:
        if self._url:
            secret = self._settings.token
            url, token = self._url, secret.get_secret_value() if secret else ""
        elif reach := self.own or find(self._settings.home):  # each start has a new token
            url, token = reach.local, reach.token
        else:
            raise Unreachable(f"No server is running in {self._settings.home}.")
        try:
            yield url, {"Authorization": f"Bearer {token}"} if token else {}
        except (OSError, httpx.HTTPError, WebSocketException) as error:
            status = 0
            if isinstance(error, InvalidStatus | httpx.HTTPStatusError):
                status = error.response.status_code
            if status in (401, 403) and self._url:
                raise SettingError(
                    f"Annie at {url} wants a token that may make calls. Make one there with "
                    "`annie users add NAME`, and set ANNIE_TOKEN here."
                ) from None
            cause = f"the answer is HTTP {status}" if status else str(error) or "no answer"
            raise Unreachable(f"Cannot reach Annie at {url}: {cause}.") from None


def _address(given: str) -> str:
    try:
        url = urlsplit(given.strip() if "//" in given else f"http://{given.strip()}")
        scheme = url.scheme.replace("ws", "http")
        if scheme in ("http", "https") and url.hostname and url.port != 0 and not url.username:
            address = f"{scheme}://{url.netloc}{url.path.rstrip('/').removesuffix('/ws')}"
            return str(httpx.URL(address))
    except (ValueError, httpx.InvalidURL):
        pass
    raise SettingError("--url should be Annie's address, such as https://192.168.1.20:7860.")
