"""The check that ends every fault test. It reads the files with no help from Annie's reader."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from tests.fixtures.engine import query
from tests.waiting import until
from transcripts.reader import MAX_LINE_BYTES, OVERSIZE_PREFIX_BYTES

ROWS = "SELECT user_id, session_id, id, rev, text FROM messages ORDER BY 1, 2, position"
OFFSETS = "SELECT path, offset_bytes FROM journals ORDER BY 1"
REJECTS = "SELECT user_id, line, raw FROM rejects ORDER BY 1, 2, 3"


@dataclass
class Tables:
    #: For each user and session, each message's revision and text by id, in the stored order.
    sessions: dict = field(default_factory=lambda: defaultdict(dict))
    offsets: dict = field(default_factory=dict)
    rejects: list = field(default_factory=list)

    @classmethod
    async def read(cls, engine):
        tables = cls(offsets=dict(await query(engine, OFFSETS)))
        tables.rejects = await query(engine, REJECTS)
        for user, session, id, rev, text in await query(engine, ROWS):
            tables.sessions[user, session][id] = (rev, text)
        return tables

    def set_aside(self, user, number, raw):
        kept = raw[:OVERSIZE_PREFIX_BYTES] if len(raw.rstrip()) > MAX_LINE_BYTES else raw
        return (user, number, kept) in self.rejects


def _record(raw):
    with suppress(ValueError, RecursionError):
        if isinstance(record := json.loads(raw), dict):
            return record
    return {}


async def breaches(engine, *, unfiled=0):
    """How the tables differ from the journals. `unfiled` messages were read and then deleted."""
    tables, found, filed = await Tables.read(engine), [], set()
    for path in sorted(engine.settings.transcripts.glob("*/*.jsonl")):
        user, data, session, order = path.parent.name, path.read_bytes(), None, {}
        if tables.offsets.get(str(path)) != data.rfind(b"\n") + 1:
            found.append(f"{path.name}: the offset is not at the end of the last complete line")
        *complete, fragment = data.split(b"\n")
        for number, raw in enumerate(complete, 1):
            record = _record(raw)
            if not raw.strip() or tables.set_aside(user, number, raw + b"\n"):
                continue
            if record.get("type") == "session":
                session = record["id"]
            elif record.get("type") == "message":
                text = re.sub("[\0\ud800-\udfff]", "\ufffd", str(record.get("text")))
                rev, stored = tables.sessions[user, session].get(record["id"], (-1, None))
                if rev <= record.get("rev", 0) and stored != text:
                    found.append(f"{path.name}: line {number} is lost")
                order[record["id"]] = None
            elif not record:
                found.append(f"{path.name}: line {number} is neither stored nor set aside")
        if [id for id in tables.sessions[user, session] if id in order] != list(order):
            found.append(f"{path.name}: the order differs")
        # The last line of an abandoned file is read if it lacks nothing but its newline.
        filed |= {(user, session, id) for id in [*order, _record(fragment).get("id")]}
    extra = sum((*key, id) not in filed for key, ids in tables.sessions.items() for id in ids)
    if extra != unfiled:
        found.append(f"{extra} messages are in no journal, instead of {unfiled}")
    miscounted = """SELECT session_id FROM sessions s WHERE messages <> (
        SELECT count(*) FROM messages WHERE (user_id, session_id) = (s.user_id, s.session_id))"""
    return found + [f"{id}: messages are miscounted" for (id,) in await query(engine, miscounted)]


async def second_pass(engine):
    """What reading everything again changes, which should be nothing."""
    before = await Tables.read(engine)
    again = await engine.ingest()
    same = before == await Tables.read(engine)
    news = again.sessions or again.messages or again.rejected
    return [] if same and not news else ["a second pass changed the tables"]


async def level(engine, **expected):
    """Wait until some other engine has brought the tables level with the journals."""

    async def is_level():
        return not await breaches(engine, **expected)

    try:
        await until(is_level)
    except TimeoutError:
        raise AssertionError(await breaches(engine, **expected)) from None


async def promise_is_kept(engine, *, rejects=0, **expected):
    await level(engine, **expected)
    assert len(await query(engine, REJECTS)) == rejects
    assert not await second_pass(engine)
