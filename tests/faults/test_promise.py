"""The final check itself: it sees a lost line, and only that."""

import os

from tests.faults.promise import breaches
from tests.fixtures.engine import append, query


async def test_one_files_torn_line_does_not_stand_in_for_anothers(engine, journal):
    journal("whole", "One")
    append(torn := journal("torn", end=False), b'{"type": "mess')
    os.utime(torn, (0, 0))
    assert (await engine.ingest()).rejected == 1
    assert await breaches(engine) == []
    await query(engine, "DELETE FROM messages")
    assert "whole.jsonl: line 2 is lost" in await breaches(engine)
