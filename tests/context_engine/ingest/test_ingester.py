import asyncio
import fcntl
import os
import random
import shutil
import time

import pytest

from context_engine.errors import MemoryUnavailableError, NotFoundError, SettingError
from context_engine.ingest import tailer
from context_engine.store.queries import sql
from tests.fixtures.engine import (
    START,
    append,
    header,
    line,
    message,
    query,
    session_bytes,
    stored,
)
from tests.waiting import until
from transcripts.reader import MAX_LINE_BYTES


async def ingest(engine):
    """Ingest, check that a second pass finds nothing, and return the first one's counts."""
    result = await engine.ingest()
    again = await engine.ingest()
    assert (again.sessions, again.messages, again.rejected) == (0, 0, 0)
    return result.sessions, result.messages, result.rejected


def forget(path, id):
    lines = path.read_bytes().splitlines(keepends=True)
    with path.open("r+b") as file:
        for old in lines:
            mark = line(type="forgotten", id=id).rstrip().ljust(len(old) - 1) + b"\n"
            file.write(mark if f'"id": "{id}"'.encode() in old else old)


def age(path):
    old = time.time() - 2 * tailer.ABANDONED_SECONDS
    os.utime(path, (old, old))


async def test_equal_words_under_different_ids_stay_apart_and_in_file_order(engine, journal):
    path = journal("s", "Yes", "Yes", end=False)
    append(path, message("early", "Clock went back", at="2001-01-01T00:00:00Z"))
    assert await ingest(engine) == (1, 3, 0)
    assert await stored(engine, "s") == ["Yes", "Yes", "Clock went back"]
    assert await query(engine, "SELECT offset_bytes FROM journals") == [(path.stat().st_size,)]


async def test_a_line_torn_at_any_byte_waits_for_its_newline(engine, journal):
    path, torn = journal("s", "One", end=False), message("m2", "Café")
    for byte in torn[:-1]:
        append(path, bytes([byte]))
        assert (await engine.ingest()).rejected == 0
        assert await stored(engine, "s") == ["One"]
    append(path, b"\n")
    assert await ingest(engine) == (0, 1, 0)
    assert await stored(engine, "s") == ["One", "Café"]


async def test_one_bad_record_spoils_no_neighbour_and_is_reported_once(engine, journal):
    journal("a", "First file")
    path = journal("b", "Nul NUL", "Lone LONE", "Raw \u2028 separator", end=False)
    path.write_bytes(path.read_bytes().replace(b"NUL", rb"\u0000").replace(b"LONE", rb"\ud800"))
    append(path, b'{"type": "message", "id": "m4", "te\n' + message("m5", "After it"))
    journal("c", "Third file")

    result = await engine.ingest()
    assert (result.sessions, result.messages, result.rejected) == (3, 6, 1)
    assert str(result.rejects[0]).startswith(f"{path}, line 5: not JSON")
    assert await stored(engine, "b") == [
        "Nul \ufffd",
        "Lone \ufffd",
        "Raw \u2028 separator",
        "After it",
    ]

    shutil.copy(path, path.with_name("copy.jsonl"))
    assert await ingest(engine) == (0, 0, 0)
    assert (await engine.reindex("default")).rejected == 0
    assert await query(engine, "SELECT line, raw FROM rejects") == [
        (5, b'{"type": "message", "id": "m4", "te\n')
    ]


async def test_a_mended_line_lands_and_leaves_the_doctor_content(engine, journal):
    path = journal("s", "One", "Two")
    good = path.read_bytes()
    path.write_bytes(good.replace(b'"Two"', b'"Two'))
    assert await ingest(engine) == (1, 1, 1)
    (failed,) = [check for check in await engine.checks() if not check.ok]
    assert f"{path}, line 3" in failed.detail
    path.write_bytes(good)
    assert await ingest(engine) == (0, 1, 0)
    assert all(check.ok for check in await engine.checks())


@pytest.mark.parametrize(
    ("start", "reason"),
    [
        (header("s", user="tomas"), "another user"),
        (header("s").replace(b'"v": 1', b'"v": 2'), "format 2"),
        (b"", "starts with a session"),
        (header("s").decode().encode("utf-16"), "UTF-16"),
    ],
)
async def test_a_refused_header_is_one_reject_for_the_whole_file(engine, journal, start, reason):
    path = journal("s")
    path.write_bytes(start + message("m1", "One") + message("m2", "Two"))
    result = await engine.ingest()
    assert (result.sessions, result.messages, result.rejected) == (0, 0, 1)
    assert reason in result.rejects[0].reason
    append(path, message("m3", "Three"))
    assert await ingest(engine) == (0, 0, 0)


async def test_joined_journals_keep_their_sessions_and_their_users_apart(engine, journal):
    path = journal("a", "Mine")
    append(path, session_bytes("b", "Also mine") + session_bytes("c", "Not mine", user="tomas"))
    assert await ingest(engine) == (2, 2, 1)
    assert (await stored(engine, "a"), await stored(engine, "b")) == (["Mine"], ["Also mine"])


async def test_an_oversize_line_is_one_short_reject(engine, journal):
    path = journal("s", "Before", end=False)
    append(path, message("big", "x" * 2 * MAX_LINE_BYTES)[:-1])
    assert await ingest(engine) == (1, 1, 0)
    append(path, b"\n" + message("m2", "After"))
    assert await ingest(engine) == (0, 1, 1)
    assert await query(engine, "SELECT line, length(raw) FROM rejects") == [(3, 200)]


async def test_the_highest_revision_wins_and_keeps_its_place(engine, journal):
    path = journal("s", "Book the vet", "Thanks", end=False)
    backup = path.read_bytes()
    await engine.ingest()
    append(path, message("m1", "Book the farrier", rev=2) + message("m1", "Book the zoo", rev=1))
    assert await ingest(engine) == (0, 0, 0)
    path.write_bytes(backup)
    assert await ingest(engine) == (0, 0, 0)
    assert await stored(engine, "s") == ["Book the farrier", "Thanks"]
    assert not await engine.search("default", "vet")
    assert (await engine.search("default", "farrier"))[0].id == "m1"


async def test_a_same_size_change_in_the_middle_is_a_conflict(engine, journal):
    path = journal("s", "One", "Two", "Six")
    before = path.stat()
    await engine.ingest()
    path.write_bytes(path.read_bytes().replace(b"Two", b"Ten"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    (reject,) = (await engine.ingest()).rejects
    assert (reject.line, reject.id, reject.reason[:8]) == (3, "m2", "conflict")
    assert await stored(engine, "s") == ["One", "Two", "Six"]


async def test_an_id_cannot_change_its_type(engine, journal):
    append(journal("s", "One"), line(type="trace", id="m1", at=START, rev=1))
    assert await ingest(engine) == (1, 1, 1)


async def test_a_forgotten_message_is_gone_from_everything_and_stays_gone(engine, journal):
    path = journal("s", "My nickname is Pickle", "I keep bees")
    append(path, line(type="summary", id="s1", at=START, text="Nickname: Pickle"))
    append(path, message("m1", "My nickname is Pickles"))
    backup = path.read_bytes()
    await engine.ingest()
    await engine.derive()
    assert await engine.search("default", "Pickle")

    forget(path, "m1")
    await engine.ingest()
    path.with_name("backup.jsonl").write_bytes(backup)
    assert await ingest(engine) == (0, 0, 0)
    await engine.derive()

    assert not await engine.search("default", "Pickle")
    assert not await query(engine, "SELECT FROM rejects")
    transcript = await engine.show("default", "s")
    assert [said.text for said in transcript.messages] == ["I keep bees"]
    assert "Pickle" not in transcript.model_dump_json() + (await engine.briefing("default")).text
    assert (await engine.sessions("default"))[0].messages == 1


async def test_a_backup_and_its_forgotten_original_in_one_batch_store_nothing(engine, journal):
    path = journal("s", "Pickle")
    shutil.copy(path, path.with_name("backup.jsonl"))
    forget(path, "m1")
    assert await ingest(engine) == (1, 0, 0)
    assert await stored(engine, "s") == []


async def test_an_idle_journal_ends_only_once_its_writer_has_gone(engine, journal):
    path = journal("s", "One", end=False)
    append(path, message("m2", "No newline")[:-1])
    age(path)
    with path.open("rb") as writer:
        fcntl.flock(writer, fcntl.LOCK_SH)
        assert await ingest(engine) == (1, 1, 0)
        assert (await engine.show("default", "s")).ended_at is None
    assert await ingest(engine) == (0, 1, 0)
    assert (await engine.show("default", "s")).ended_at is not None

    append(path, b"\n" + message("m3", "Back again"))
    assert await ingest(engine) == (0, 1, 0)
    assert (await engine.show("default", "s")).ended_at is None


async def test_other_things_in_the_folder_do_no_harm(engine, journal):
    folder = journal("s", "One").parent
    (folder / "folder.jsonl").mkdir()
    (folder / "._s.jsonl").write_bytes(b"\0\5\26\7\n")
    (folder / "notes.txt").write_text("hello\n")
    (folder / "empty.jsonl").touch()
    (folder / "dangling.jsonl").symlink_to("nowhere")
    os.mkfifo(folder / "pipe.jsonl")
    (folder / "Café copy.JSONL").write_bytes(session_bytes("t", "Two"))
    journal("u", "Three", user="Mira")
    assert await ingest(engine) == (2, 2, 0)
    (failed,) = [check for check in await engine.checks() if not check.ok]
    assert "Mira is not read" in failed.detail


async def test_users_stay_apart(engine, journal):
    journal("s", "My dog is Rex", user="tomas")
    journal("s", "My dog is Fig", user="tomas2")
    journal("t", "Another dog", user="tomas2")
    assert [said.text for said in (await engine.show("tomas", "s")).messages] == ["My dog is Rex"]
    assert "Fig" not in (await engine.briefing("tomas")).text
    await engine.ingest()
    assert [hit.text for hit in await engine.search("tomas", "dog")] == ["My dog is Rex"]
    with pytest.raises(NotFoundError):
        await engine.show("tomas", "t")
    for nobody in (None, "", "../tomas"):
        with pytest.raises(SettingError):
            await engine.sessions(nobody)


async def test_reads_see_new_and_growing_journals_without_being_told(engine, journal):
    live = journal("live", "One", end=False)
    age(journal("old", "Old"))
    for number in range(30):
        journal(f"s{number}", "Filler")
    assert len(await engine.sessions("default")) == 32
    append(live, message("m2", "Two"))
    journal("new", "Three")
    assert len((await engine.show("default", "live")).messages) == 2
    assert len(await engine.sessions("default")) == 33


async def test_a_settled_journal_is_not_read_again(engine, journal):
    journal("s", "One")

    async def settled():
        await engine.ingest()
        return not await engine.ingester.stale("default")

    assert await until(settled)


async def test_a_failure_before_the_commit_moves_neither_rows_nor_offset(
    engine, journal, monkeypatch
):
    async def fail(*_, **__):
        raise ConnectionResetError

    journal("s", "One")
    with monkeypatch.context() as patch, pytest.raises(MemoryUnavailableError):
        patch.setattr(sql, "save_cursors", fail)
        await engine.ingest()
    assert not await query(engine, "SELECT FROM messages UNION ALL SELECT FROM journals")
    assert await ingest(engine) == (1, 1, 0)


async def test_two_engines_at_once_add_each_message_once(open_engine, journal):
    texts = [f"Line {number}" for number in range(1500)]
    journal("a", *texts)
    journal("b", *texts)

    async def run():
        async with open_engine() as engine:
            return await engine.ingest(), await stored(engine, "a")

    (one, first), (other, second) = await asyncio.gather(run(), run())
    assert (one.sessions + other.sessions, one.messages + other.messages) == (2, 3000)
    assert first == second == texts


@pytest.mark.parametrize("seed", range(4))
async def test_any_mix_of_file_operations_stores_each_complete_line_once(engine, journal, seed):
    chance = random.Random(seed)
    texts = [f"Café {number}" for number in range(60)]
    whole = session_bytes("s", *texts)
    folder, expected = journal("s", end=False).parent, 0
    for step in range(60):
        path, new = chance.choice(sorted(folder.iterdir())), folder / f"{step}.jsonl"
        size = path.stat().st_size
        match chance.choice(["grow", "grow", "grow", "rename", "copy", "link", "cut", "replace"]):
            case "grow":
                append(path, whole[size : size + chance.randrange(900)])
            case "rename":
                path.rename(new)
            case "copy":
                shutil.copy(path, new)
            case "link":
                os.link(path, new)
            case "cut":
                os.truncate(path, chance.randrange(size + 1))
            case "replace":
                new.write_bytes(whole[: chance.randrange(size + 2000)])
                new.replace(path)
        if chance.random() < 0.6:
            assert (await engine.ingest()).rejected == 0
            contents = {str(file): file.read_bytes() for file in folder.iterdir()}
            expected = max(expected, *(data.count(b"\n") - 1 for data in contents.values()))
            assert await stored(engine, "s") == texts[:expected]
            offsets = dict(await query(engine, "SELECT path, offset_bytes FROM journals"))
            assert all(offsets[name] == data.rfind(b"\n") + 1 for name, data in contents.items())
    shutil.rmtree(folder)
    assert await ingest(engine) == (0, 0, 0)
    assert len(await stored(engine, "s")) == min(expected, 60) > 0
