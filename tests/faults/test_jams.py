"""Full disks, second servers, long lists and backlogs hold nothing up, and say what is wrong."""

import errno
import os
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from pipecat.processors.aggregators.llm_context import LLMContext
from rich.cells import cell_len

from context_engine import reach
from context_engine.activity import live_call
from context_engine.cli.terminal import print_table
from context_engine.errors import AnnieError
from context_engine.ingest import health, ingester
from context_engine.transfer.importing import import_paths
from tests.fixtures.engine import stored
from tests.waiting import until
from voice.recorder import Recorder, finish_journals

FIRST, SECOND = (reach.Reach(f"http://127.0.0.1:{n}", "", "") for n in (1, 2))


def no_room(*_, **__):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


async def test_a_second_server_is_found_once_the_first_has_stopped(home):
    with ExitStack() as first:
        first.enter_context(reach.published(home, FIRST))
        with reach.published(home, SECOND):
            assert reach.find(home) == FIRST
            first.close()
            await until(lambda: reach.find(home) == SECOND)
    assert not reach.find(home)


async def test_a_server_on_a_full_disk_starts_and_is_found_later(home, monkeypatch, caplog):
    with monkeypatch.context() as full:
        full.setattr(reach.os, "fdopen", no_room)
        with reach.published(home, FIRST):
            assert "No space left" in caplog.text and not reach.find(home)
            full.undo()
            await until(lambda: reach.find(home) == FIRST)


@pytest.mark.parametrize("room_again", [False, True])
async def test_turns_held_at_the_stop_are_written_or_saved_elsewhere(
    engine, monkeypatch, tmp_path, caplog, room_again
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    context = LLMContext()
    with monkeypatch.context() as full:
        async with Recorder(context, snapshot_seconds=600) as recorder:
            context.add_message({"role": "user", "content": "One."})
            await recorder.flush()
            full.setattr(os, "write", no_room)
            context.add_message({"role": "user", "content": "Two."})
        if not room_again:
            with pytest.raises(AnnieError, match="could not be finished: 1"):
                await finish_journals()
    await finish_journals()
    for copy in re.findall(r"annie import --user default (\S+)`", caplog.text):
        await import_paths(engine, "default", {Path(copy): "copy"})
    await engine.ingest()
    assert await stored(engine, recorder.session_id) == ["One.", "Two."]


async def test_doctor_shows_a_backlog_and_fails_when_a_server_does_not_move_it(
    engine, journal, home, monkeypatch
):
    async def backlog():
        return next(check for check in await engine.checks() if check.name == "Backlog")

    size = journal("s", "I keep bees.").stat().st_size
    monkeypatch.setattr(health, "STUCK_SECONDS", -1)
    assert (check := await backlog()).ok and f"unread bytes of journals: {size}" in check.detail
    with reach.published(home, FIRST):
        assert not (await backlog()).ok
    await engine.ingest()
    assert (await backlog()).detail == "sessions to draw memories from: 1"
    await engine.derive()
    assert (await backlog()).detail == "none"


async def test_beside_a_call_a_batch_holds_the_users_lock_for_few_lines(engine, journal, home):
    path = journal("s", *["Word"] * 500)
    with live_call(home):
        ingested, left = await engine.ingester.batch("default", [str(path)])
    assert left and 0 < ingested.messages <= ingester.LINES_BESIDE_A_CALL


def test_a_table_folds_to_its_terminal_and_a_pipe_gets_whole_lines(capsys, monkeypatch):
    rows = [("a1", None, "蜜蜂 " * 20), ("b22", 7, "[red]two\nlines")]
    print_table(["ID", "N", "Text"], rows)
    assert capsys.readouterr().out.splitlines() == [
        "ID   N  Text",
        f"a1      {' '.join(['蜜蜂'] * 20)}",
        "b22  7  [red]two",
        "        lines",
    ]
    monkeypatch.setenv("COLUMNS", "30")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    print_table(["ID", "N", "Text"], rows)
    shown = capsys.readouterr().out
    assert shown.count("蜂") == 20 and max(map(cell_len, shown.splitlines()[1:])) <= 30


@pytest.mark.heavy
def test_ctrl_c_ends_a_stop_that_hangs():
    code = """
import asyncio, signal
from voice import cli
async def work():
    try:
        signal.raise_signal(signal.SIGINT)
        await asyncio.sleep(600)
    finally:
        await asyncio.sleep(600)
cli.STOP_SECONDS = 0.1
cli._until_signal(work())"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=120)
    assert (done.returncode, b"Gave up" in done.stderr) == (1, True)
