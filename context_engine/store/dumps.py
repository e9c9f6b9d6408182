"""Copies of curated memory in the home. Journals can refill a database with everything else.

A dump has the shape of an export's memory file, so `annie import` restores it. It is made of whole
rows, which keeps encrypted notes encrypted and lets it be taken from an older schema.
"""

import asyncio
import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from context_engine.errors import AnnieError, SettingError
from context_engine.settings import EngineSettings
from context_engine.store.queries import Connection, rows, sql
from context_engine.store.sealing import MARK, Seal
from transcripts import locks
from transcripts.disk import replacing

log = logging.getLogger(__name__)

#: The dumps made before this many upgrades are kept.
UPGRADES_KEPT = 3
DAILY, _UPGRADES = "????-??-??.json", "????-??-??-before-*.json"


def folder(home: Path, user: str) -> Path:
    return home / "dumps" / user


async def dump_everyone(connection: Connection, home: Path, *, before: str) -> None:
    """Dump all users ahead of the migration named `before`. The connection sees all rows."""
    if await connection.fetchval("SELECT to_regclass('annie.notes')"):
        for user in await users(connection):
            path = folder(home, user) / f"{datetime.now(UTC):%Y-%m-%d}-before-{before}.json"
            await save(connection, user, path, _UPGRADES, UPGRADES_KEPT)


def rewrite(home: Path, user: str, edit: Callable[[dict[str, Any]], object]) -> list[Path]:
    """Let `edit` change each of a user's dumps in place. Blocks.

    Returns the files that are damaged, no dump or under another key, which stay as they are.
    """
    unreadable: list[Path] = []
    if not folder(home, user).is_dir():
        return unreadable
    with _writing(folder(home, user)):
        for path in sorted(folder(home, user).glob("*.json")):
            try:
                edit(data := json.loads(before := path.read_bytes()))
            except (SettingError, LookupError, TypeError, ValueError):
                unreadable.append(path)
                continue
            if (after := _encode(data)) != before:
                with replacing(path) as file:
                    file.write(after)
    return unreadable


def seal_notes(settings: EngineSettings) -> None:
    """Encrypt the notes in dumps from before ANNIE_ENCRYPTION_KEY was set. Blocks."""
    seal = Seal(settings)

    def edit(data: dict[str, Any]) -> None:
        for note in data["notes"]:
            if note["text"] is not None and not note["text"].startswith(MARK):
                note["text"] = seal.close(note["text"])

    for user in settings.home.glob("dumps/*") if seal.on else ():
        for path in rewrite(settings.home, user.name, edit):
            log.warning("%s is damaged, so its notes cannot be encrypted. Mend or delete it.", path)


async def users(connection: Connection) -> list[str]:
    return [row[0] for row in await rows(sql.list_curators(connection))]


async def read(connection: Connection, user: str) -> Any:
    """The user's notes and memories as they are stored, for a dump or an export."""
    return await asyncio.to_thread(json.loads, await sql.dump_rows(connection, user_id=user))


async def save(connection: Connection, user: str, path: Path, kind: str, kept: int) -> None:
    """Write a dump, and keep only the latest of those whose names match `kind`."""
    data = await read(connection, user)

    def write() -> None:
        home = path.parents[2]
        # A host follows the erasures of the users who have a folder of journals on it.
        for needed in (home / "transcripts", home / "dumps"):
            needed.mkdir(mode=0o700, exist_ok=True)
            (needed / user).mkdir(mode=0o700, exist_ok=True)
        with _writing(path.parent):
            with replacing(path) as file:
                file.write(_encode(data))
            for old in sorted(path.parent.glob(kind))[:-kept]:
                old.unlink()

    try:
        await asyncio.to_thread(write)
    except OSError as error:
        raise AnnieError(f"Cannot save a copy of memory as {path}: {error.strerror}.") from None


def _encode(data: object) -> bytes:
    return json.dumps(data, ensure_ascii=False, indent=1).encode() + b"\n"


@contextmanager
def _writing(dumps: Path) -> Iterator[None]:
    """Be the folder's only writer, and clear away a draft that a killed one has left."""
    with locks.exclusive(dumps / ".lock"):
        for draft in dumps.glob("*.draft"):
            draft.unlink()
        yield
