"""Giving an imported session its true date."""

import asyncio
import os
import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from context_engine.asker import Asker
from context_engine.engine import Engine
from context_engine.errors import AnnieError, SettingError
from context_engine.store.queries import sql
from transcripts import locks, reader
from transcripts.records import End, Message, Record, Session, encode, latest
from transcripts.writer import journal_path

EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)

_START = re.compile(rb'"started_at":"[^"]{29}"')
_NOT_IMPORTED = "Only an imported session's date can be corrected."


async def redate(engine: Engine, asker: Asker, session: str, start: datetime) -> None:
    """Move the session so that it begins at `start`. If that is cut short, repeat it."""
    await engine.show(asker, session)
    start = start if start.tzinfo else start.replace(tzinfo=asker.zone)
    if not EARLIEST <= start <= asker.now():
        raise SettingError(f"A session's date lies between {EARLIEST.year} and now.")
    path = journal_path(engine.settings.transcripts, asker.user, session)
    async with engine.memory.writing(asker.user) as connection:
        try:
            await asyncio.to_thread(_move, path, start.astimezone(asker.zone))
        except FileNotFoundError:
            raise SettingError(_NOT_IMPORTED) from None
        except OSError as error:
            raise AnnieError(f"Cannot change the session's journal: {error.strerror}.") from None
        await sql.redate_session(
            connection, user_id=asker.user, session_id=session, started_at=start
        )
    await engine.ingest(asker.user)


def _move(path: Path, start: datetime) -> None:
    """Messages get revisions. The header has none, and is overwritten at the same length."""
    with path.open("r+b") as file:
        head = file.readline(reader.MAX_LINE_BYTES)
        if not isinstance(header := next(iter(_records(path)), None), Session):
            raise SettingError(_NOT_IMPORTED)
        if header.source in (None, "voice") or not (old := _START.search(head)):
            raise SettingError(_NOT_IMPORTED)
        new = _START.search(encode(header.model_copy(update={"started_at": start})))
        assert new
        with locks.exclusive(path, wait=False):
            said = [one for one in latest(_records(path)).values() if isinstance(one, Message)]
            moved = [
                one.model_copy(update={"at": start + (one.at - said[0].at), "rev": one.rev + 1})
                for one in said
            ]
            end = End(at=moved[-1].at if moved else start, reason="import")
            file.seek(-1, os.SEEK_END)
            torn = b"" if file.read(1) == b"\n" else b"\n"
            file.write(torn + b"".join(map(encode, moved)) + encode(end))
            file.seek(old.start())
            file.write(new[0])
            file.flush()
            os.fsync(file.fileno())


def _records(path: Path) -> list[Record]:
    records: list[Record] = []
    with path.open("rb") as file:
        for line in reader.lines(file):
            with suppress(reader.BadLineError):
                records += filter(None, [reader.parse(line)])
    return records
