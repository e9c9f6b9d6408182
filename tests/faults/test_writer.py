"""The disk failing under a journal's writer."""

import errno
import os
import subprocess
import sys

import pytest

from tests.faults.promise import promise_is_kept
from tests.fixtures.engine import START, stored
from transcripts.records import Message, Session
from transcripts.writer import JournalWriter

# The kernel cuts a write short at a file size limit, and refuses the next, as on a full disk.
CRAMPED = """
import resource, sys
from pathlib import Path
from transcripts.records import Message, Session
from transcripts.writer import JournalWriter

at, (_, most) = "2026-03-04T09:00Z", resource.getrlimit(resource.RLIMIT_FSIZE)
writer = JournalWriter(Path(sys.argv[1]), Session(id="s", user="default", started_at=at))
for number in range(1, 6):
    resource.setrlimit(resource.RLIMIT_FSIZE, (most if number == 5 else 250, most))
    try:
        writer.append([Message(id=f"m{number}", at=at, role="user", text=f"Café {number}")])
    except OSError:
        print(number, end=" ")
"""


def said(*numbers):
    return [Message(id=f"m{n}", at=START, role="user", text=f"Café {n}") for n in numbers]


@pytest.fixture
def writer(engine):
    session = Session(id="s", user="default", started_at=START)
    yield (writer := JournalWriter(engine.settings.transcripts, session))
    writer.close()


async def test_lines_that_found_no_room_are_reported_and_written_later(engine):
    done = subprocess.run(
        [sys.executable, "-B", "-c", CRAMPED, engine.settings.transcripts],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout.split()) == (0, ["2", "3", "4"]), done.stderr
    assert (await engine.ingest()).messages == 5
    await promise_is_kept(engine)


async def test_lines_that_a_failed_sync_lost_are_written_again(engine, writer, monkeypatch):
    def lose_the_pages(descriptor):
        size = os.fstat(descriptor).st_size
        os.ftruncate(descriptor, synced)
        os.ftruncate(descriptor, size)
        raise OSError(errno.EIO, "Input/output error")

    writer.append(said(1))
    synced = writer.path.stat().st_size
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", lose_the_pages)
        for number in (2, 3):
            with pytest.raises(OSError, match="Input/output"):
                writer.append(said(number))
    await engine.ingest()
    writer.append(said(4))
    await engine.ingest()
    assert await stored(engine, "s") == [message.text for message in said(1, 2, 3, 4)]
    await promise_is_kept(engine)


async def test_a_power_cut_that_shortens_a_journal_takes_back_no_row(engine, writer):
    writer.append(said(1))
    synced = writer.path.stat().st_size
    writer.append(said(2, 3))
    await engine.ingest()
    os.truncate(writer.path, synced + 20)
    await engine.ingest()
    await promise_is_kept(engine, unfiled=2)
