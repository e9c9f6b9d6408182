"""A person's own settings."""

import asyncio
import re
from collections.abc import Sequence

from pydantic import BaseModel

from context_engine.agenda import notify
from context_engine.errors import SettingError
from context_engine.limits import MAX_LABEL_CHARS
from context_engine.memory.base import Memories
from context_engine.settings import LANGUAGE, zone
from context_engine.store import audit
from context_engine.store.queries import sql

MAX_ADDRESSES = 20


class Preferences(BaseModel):
    """Of the addresses, which are secrets, only their number is given."""

    user: str
    language: str | None
    timezone: str | None
    voice: str | None
    notify: int


async def change(
    memory: Memories,
    user: str,
    *,
    language: str | None = None,
    timezone: str | None = None,
    voice: str | None = None,
    addresses: Sequence[str] | None = None,
    actor: str = "cli",
) -> Preferences:
    """Change what is given, and return them all. An empty value unsets one."""
    if language and not re.fullmatch(LANGUAGE, language := language.lower()):
        raise SettingError("A language is a code, such as de or pt-br.")
    try:
        timezone = timezone and zone(timezone).key
    except ValueError:
        raise SettingError("A time zone is a name such as Europe/Paris.") from None
    if voice and (len(voice) > MAX_LABEL_CHARS or not voice.isprintable()):
        raise SettingError(f"A voice is a name of at most {MAX_LABEL_CHARS} printable characters.")
    sealed = None
    if addresses is not None:
        lines = await asyncio.to_thread(_checked, memory, addresses)
        sealed = lines and memory.seal.close(lines)
    given = {"language": language, "timezone": timezone, "voice": voice, "notify": sealed}
    async with memory.writing(user) as connection:
        row = await sql.set_preferences(connection, user_id=user, **given)
        if any(value is not None for value in given.values()):
            await audit.record(connection, user, actor, "set preferences", "saved")
        count = len((memory.seal.open(row["notify"]) or "").splitlines())
    return Preferences.model_validate({**row, "user": user, "notify": count})


async def read(memory: Memories, user: str) -> tuple[Preferences, list[str]]:
    """The settings, and every address to which the user's reminders go."""
    async with memory.database.connection(user) as connection:
        row = await sql.find_preferences(connection, user_id=user) or {}
        sealed = await sql.find_addresses(connection, user_id=user)
    addresses = (memory.seal.open(sealed) or "").splitlines()
    fields = {name: row.get(name) for name in ("language", "timezone", "voice")}
    own = Preferences(user=user, notify=len(addresses), **fields)
    if user == "default" and (given := memory.settings.notify_url):
        addresses.append(given.get_secret_value())
    return own, addresses


def _checked(memory: Memories, addresses: Sequence[str]) -> str:
    lines = [line for address in addresses for line in address.strip().splitlines()]
    if len(lines) > MAX_ADDRESSES:
        raise SettingError(f"A user can have {MAX_ADDRESSES} addresses at most.")
    for line in lines:
        notify.services(memory.settings, line)
    return "\n".join(lines)
