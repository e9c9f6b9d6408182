"""Giving `default`'s history to a named user.

The journals are first renamed to a folder that ingest passes over. That folder is the record that
an adoption is under way: every later step can be repeated, and the last one removes it.
"""

import asyncio
import json
import os
import shutil
from contextlib import closing, suppress
from pathlib import Path

from context_engine.embedded.folders import disk_errors
from context_engine.engine import Engine
from context_engine.errors import AnnieError, SettingError
from context_engine.store import dumps
from context_engine.store.queries import EVERYONE, Connection, sql
from transcripts import locks
from transcripts.disk import replacing
from transcripts.erasing import journals
from transcripts.ledger import FILE_NAME, Ledger
from transcripts.reader import BadLineError, Line, fields, lines, parse
from transcripts.records import Session

DEFAULT = "default"
#: The first token ends `default`'s calls, whose journals get this long to close.
CLOSING_SECONDS = 5


async def has_history(engine: Engine, user: str) -> bool:
    """Whether the user has journals here, or anything in the database."""
    async with engine.database.connection(user) as connection:
        stored = await sql.has_history(connection, user_id=user)
    return bool(stored or journals(engine.settings.transcripts / user))


async def adopt(engine: Engine, user: str) -> None:
    """Move all that `default` has to a user who has nothing yet, or finish an earlier attempt."""
    home, folder = engine.settings.home, engine.settings.transcripts
    moving = folder / f".adopting-{user}"
    async with locks.acquire(home / "adoption.lock"):
        if not moving.exists():
            await _check(engine, user)
        async with engine.database.transaction(EVERYONE) as connection:
            await sql.lock_user(connection, user_id=DEFAULT)
            await sql.lock_user(connection, user_id=user)
            if not moving.exists():
                with disk_errors(folder):
                    (folder / DEFAULT).mkdir(0o700, parents=True, exist_ok=True)
                    (folder / DEFAULT).rename(moving)
            if not await sql.has_history(connection, user_id=user):
                await _move_rows(connection, user)
        with disk_errors(folder):
            await asyncio.to_thread(_move_files, home, moving, user)
    await engine.ingest(user)


async def _check(engine: Engine, user: str) -> None:
    if user == DEFAULT:
        raise SettingError("The history is default's already.")
    for unfinished in engine.settings.transcripts.glob(".adopting-*"):
        other = unfinished.name.partition("-")[2]
        raise AnnieError(f"An adoption was cut short. Finish it: annie users adopt {other}")
    if await has_history(engine, user):
        raise AnnieError(
            f"{user} has a history already. To join the two, run `annie export DIR`, then "
            f"`annie import DIR --user {user}`, then `annie forget --all`."
        )
    if not await has_history(engine, DEFAULT):
        raise AnnieError("default has no history to adopt.")
    for _ in range(round(CLOSING_SECONDS * 10)):
        if not any(map(locks.is_held, journals(engine.settings.transcripts / DEFAULT))):
            return
        await asyncio.sleep(0.1)
    raise AnnieError(f"default is in a call. End it, and run `annie users adopt {user}`.")


async def _move_rows(connection: Connection, user: str) -> None:
    await sql.adopt_preferences(connection, old=DEFAULT, new=user)
    await sql.clear_for_adoption(connection, old=DEFAULT, new=user)
    # One statement, since foreign keys are checked at its end.
    updates = [
        f"moved_{table} AS (UPDATE {table} SET user_id = $2 WHERE user_id = $1)"
        async for (table,) in sql.list_history_tables(connection)
    ]
    await connection.execute(f"WITH {', '.join(updates)} SELECT", DEFAULT, user)


def _move_files(home: Path, moving: Path, user: str) -> None:
    target = moving.with_name(user)
    target.mkdir(0o700, exist_ok=True)
    for draft in target.glob(".*.draft"):  # a killed attempt's, which no erasure would reach
        draft.unlink()
    # The ledger goes first, so that no journal is read without it.
    if (ledger := moving / FILE_NAME).exists():
        Ledger(target.parent, user).merge(ledger)
        ledger.unlink()
    for path in journals(moving):
        _rewrite(path, target / path.name, user)
        path.unlink()
    for old, new in (dumps.folder(home, DEFAULT), dumps.folder(home, user)), (moving, target):
        if old.is_dir():
            new.mkdir(0o700, exist_ok=True)
            for path in list(old.iterdir()):
                shutil.move(path, new / path.name)
            old.rmdir()


def _rewrite(source: Path, target: Path, user: str) -> None:
    """Copy a journal byte for byte, but for the name in its headers."""
    stat = source.stat()
    with (
        source.open("rb") as old,
        closing(lines(old)) as found,
        source.open("rb") as raw,
        replacing(target) as new,
    ):
        for line in found:
            data = raw.read(line.end - raw.tell())  # all of it, where `line.raw` is cut short
            new.write(_renamed(line, user) or data)
        new.flush()
        os.utime(new.fileno(), ns=(stat.st_atime_ns, stat.st_mtime_ns))


def _renamed(line: Line, user: str) -> bytes | None:
    with suppress(BadLineError):
        if isinstance(record := parse(line), Session) and record.user == DEFAULT:
            return json.dumps((fields(line.raw) or {}) | {"user": user}).encode() + b"\n"
    return None
