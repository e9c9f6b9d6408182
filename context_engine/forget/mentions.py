"""The sessions that may hold some words. Each is skimmed as one text, which is quick."""

import asyncio
from contextlib import suppress
from pathlib import Path

from context_engine.forget.holdings import TooWideError, terms_of
from context_engine.forget.needle import Needle, Subject
from context_engine.forget.plan import Target
from context_engine.store.database import Database
from context_engine.store.queries import rows, sql
from context_engine.store.sealing import Seal
from transcripts import reader
from transcripts.erasing import journals, walk
from transcripts.phrases import legible, wording

_SKIMMED_BYTES = 2**26  # a larger file is taken to hold them


async def mentions(
    database: Database, user: str, seal: Seal, folder: Path, target: Target
) -> set[str]:
    """Every session in which a `Selection` would find the target's words, and perhaps others."""
    needle = Needle(target.matching or "", whole=target.whole_words, spoken=False)
    subject = Subject(target.about or "")
    async with database.connection(user) as connection:
        said = await rows(sql.skim_messages(connection, user_id=user))
        records = await rows(sql.skim_records(connection, user_id=user))
        alike = []
        if subject:
            alike = await rows(sql.skim_terms(connection, user_id=user, terms=[*subject.terms]))

    def in_lines(data: bytes) -> bool:
        texts = [legible(data)]
        for raw in data.splitlines():
            if b"\\" in raw or b'"sealed"' in raw:
                with suppress(reader.BadLineError):
                    texts.append(wording(seal.open_record(reader.fields(raw) or {})))
        return needle.is_in("\0".join(texts))

    def find() -> set[str]:
        found = {session for session, text in said if needle.is_in(text)}
        found |= {session for session, bodies in records if in_lines(bodies.encode())}
        found |= {row[0] for row in alike if subject.is_of(row["text"], terms_of(row))}
        for path in journals(folder):
            # One that can't be read is reported when it comes to be erased.
            with suppress(OSError), path.open("rb") as file:
                if in_lines(file.read(_SKIMMED_BYTES)) or file.read(1):
                    file.seek(0)
                    if not (sessions := {one.session for one in walk(file) if one.session}):
                        raise TooWideError
                    found |= sessions
        return found

    return await asyncio.to_thread(find)
