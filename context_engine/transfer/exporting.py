"""All of a user's data as files, in a form that an import restores.

Journals are rebuilt from the database, which also has those written on other hosts, and never
has what was forgotten.
"""

import asyncio
import heapq
import json
import os
import re
import time
import zipfile
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter

from context_engine.engine import Engine
from context_engine.errors import AnnieError
from context_engine.store.queries import rows, sql
from context_engine.transfer import markdown
from transcripts.ledger import Ledger
from transcripts.records import End, Forgotten, Message, Session, Summary, Tool, Trace, encode

SESSIONS_A_PAGE = 200
_RECORD: TypeAdapter[Tool | Summary | Trace] = TypeAdapter(Tool | Summary | Trace)


class Exported(BaseModel):
    sessions: int = 0
    messages: int = 0


async def export_folder(engine: Engine, user: str, folder: Path) -> Exported:
    """Write the export to a new or empty folder."""
    counts = Exported()

    def write(path: Path, data: bytes) -> None:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)

    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # An older export could still hold what has since been forgotten.
        if any(path.name != ".DS_Store" for path in folder.iterdir()):
            raise AnnieError(f"{folder} is not empty. Name a new or empty folder.")
        async for name, data in _files(engine, user, counts):
            await asyncio.to_thread(write, folder / name, data)
    except OSError as error:
        raise AnnieError(f"Cannot write {error.filename or folder}: {error.strerror}.") from None
    return counts


class _Pipe:
    """What a zip has written so far. With no `seek`, the zip never goes back."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def write(self, data: bytes, /) -> int:
        self._parts.append(data)
        return len(data)

    def flush(self) -> None: ...

    def close(self) -> None: ...

    def drain(self) -> bytes:
        parts, self._parts = self._parts, []
        return b"".join(parts)


async def export_zip(engine: Engine, user: str) -> AsyncIterator[bytes]:
    """The export as a zip, a piece at a time."""
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w") as archive:
        async for name, data in _files(engine, user, Exported()):
            member = zipfile.ZipInfo(name, time.localtime()[:6])
            await asyncio.to_thread(archive.writestr, member, data, zipfile.ZIP_DEFLATED)
            yield pipe.drain()
    yield pipe.drain()


async def _files(engine: Engine, user: str, counts: Exported) -> AsyncIterator[tuple[str, bytes]]:
    await engine.ingest(user)
    database, settings, asker = engine.database, engine.settings, await engine.asker(user)
    # The ledger goes first, here and by name, so that an import has it before what it covers.
    with suppress(FileNotFoundError):
        ledger = Ledger(settings.transcripts, user).path
        yield ledger.name, await asyncio.to_thread(ledger.read_bytes)
    if any((memory := await engine.memory.dump(user, decrypted=True)).values()):
        data = json.dumps({"type": "annie-memory"} | memory, ensure_ascii=False, indent=1)
        yield "memory.json", data.encode() + b"\n"

    forgotten = defaultdict(list)
    async with database.connection(user) as connection:
        async for session, id in sql.export_forgotten(connection, user_id=user):
            forgotten[session].append(Forgotten(id=id))

    page, names = await _sessions(engine, user, ""), set()
    while page:
        row = page.pop(0)
        header = Session.model_validate(row | {"user": user})
        keys = {"user_id": user, "session_id": header.id}
        # No connection is held while the reader of the export takes its time.
        async with database.connection(user) as connection:
            said = [Message(**row) async for row in sql.export_messages(connection, **keys)]
            others = [row[0] async for row in sql.export_records(connection, **keys)]

        zone = settings.zone(header.timezone or asker.zone.key)
        records = heapq.merge(said, map(_RECORD.validate_python, others), key=lambda r: r.at)
        ends = [End(at=row["ended_at"], reason=row["end_reason"])] if row["ended_at"] else []
        # Some file systems ignore case, and some refuse a colon.
        name = header.id.replace(":", "_")
        while name.lower() in names:
            name += "_"
        names.add(name.lower())
        journal = b"".join(map(encode, [header, *records, *forgotten[header.id], *ends]))
        yield f"transcripts/{name}.jsonl", journal

        title = header.title or row["summary_title"]
        words = "-".join(re.findall(r"\w+", (title or "").lower()))
        slug = words.encode()[: min(60, 230 - len(name))].decode(errors="ignore")
        day = f"{header.started_at.astimezone(zone):%Y-%m-%d}"
        text = markdown.session(
            header, said, title=title, summary=row["summary"], zone=zone, assistant=settings.name
        )
        yield f"conversations/{' '.join(filter(None, (day, slug, name)))}.md", text.encode()

        counts.sessions += 1
        counts.messages += len(said)
        page = page or await _sessions(engine, user, header.id)


async def _sessions(engine: Engine, user: str, after: str) -> list[dict[str, Any]]:
    async with engine.database.connection(user) as connection:
        found = sql.export_sessions(connection, user_id=user, after=after, limit=SESSIONS_A_PAGE)
        return [dict(row) for row in await rows(found)]
