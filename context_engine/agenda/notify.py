"""Delivery to Apprise addresses. An address holds a password, so none is ever shown or logged."""

import asyncio
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from types import ModuleType
from typing import Any

from context_engine.errors import SettingError
from context_engine.settings import EngineSettings, is_local

log = logging.getLogger(__name__)

SEND_SECONDS = 15.0
#: Sends under way at once in one process. They wait in threads of their own.
AT_ONCE = 32
#: The services for which the host in an address is where the message goes. Elsewhere that place
#: may hold a token or a topic.
_SELF_HOSTED = {"NotifyJSON", "NotifyForm", "NotifyXML", "NotifyGotify"}
_threads = ThreadPoolExecutor(AT_ONCE, "annie-notify")


@cache
def load() -> ModuleType:
    """Apprise with all of its services, which takes a while the first time."""
    import apprise

    logging.getLogger("apprise").disabled = True  # its records quote addresses and messages
    apprise.Apprise.instantiate("json://localhost")
    return apprise


def services(settings: EngineSettings, addresses: str) -> list[Any]:
    """The services that one or more addresses name. Raises `SettingError` if one is unusable."""
    apprise = load()
    found = apprise.Apprise(
        asset=apprise.AppriseAsset(
            app_id=settings.name,
            app_desc=settings.name,
            app_url="",
            image_url_mask="",
            image_url_logo="",
            http_redirects=not settings.local_only,
        )
    )
    if not found.add(addresses) or not len(found):
        raise SettingError(
            "That is no Apprise address that can be used here. One looks like ntfys://my-topic "
            "or tgram://TOKEN/CHAT."
        )
    if settings.local_only and not all(map(_stays_here, found)):
        raise SettingError(
            "ANNIE_LOCAL_ONLY is on, but that address would send reminders off this machine."
        )
    return list(found)


async def check_setting(settings: EngineSettings) -> None:
    """Raise `SettingError` if ANNIE_NOTIFY_URL is set and cannot be used."""
    if settings.notify_url:
        try:
            await asyncio.to_thread(services, settings, settings.notify_url.get_secret_value())
        except SettingError as error:
            raise SettingError(f"ANNIE_NOTIFY_URL: {error}") from None


def _stays_here(service: Any) -> bool:
    kind = type(service).__name__
    direct = kind in _SELF_HOSTED or (kind == "NotifyNtfy" and service.mode == "private")
    return bool(direct and service.host and is_local(service.host) and not service.redirects)


async def send(settings: EngineSettings, addresses: Sequence[str], text: str) -> bool:
    """Send to every address, and return whether any took it."""
    return bool(addresses) and None in await outcomes(settings, addresses, text)


async def outcomes(
    settings: EngineSettings, addresses: Sequence[str], text: str
) -> list[str | None]:
    """Send to every address. Each service gives None if it took the text, or else why not."""

    def deliver() -> list[str | None]:
        unusable = []
        sender = load().Apprise()
        for address in addresses:
            try:
                sender.add(services(settings, address))
            except SettingError as error:
                log.warning("A reminder was not sent: %s", error)
                unusable.append(str(error))
        results = sender.notify(text, settings.name, body_format="text", timeout=SEND_SECONDS)
        if failed := [result.name for result in results if not result]:
            log.warning("A reminder could not be sent by %s.", " or ".join(map(str, failed)))
        return [*unusable, *(None if result else _failure(result) for result in results)]

    return await asyncio.get_running_loop().run_in_executor(_threads, deliver)


def _failure(result: Any) -> str:
    if result.status.name == "TIMEOUT":
        return f"The {result.name} service did not answer in time."
    return (
        f"The {result.name} service could not be reached from the server, or turned it down. "
        "Check the address's host and token."
    )
