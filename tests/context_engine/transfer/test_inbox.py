"""What is dropped in the inbox is imported whole and once, and stays the user's."""

import asyncio
import json
import os

import pytest

from context_engine.errors import MemoryUnavailableError
from context_engine.transfer import inbox
from context_engine.transfer.convert import Converter
from tests.fixtures.engine import append, query, working
from tests.fixtures.exports import chat, chatgpt, jsonl, vtt, zipped
from tests.waiting import until


@pytest.fixture
def folder(home, monkeypatch):
    monkeypatch.setattr(inbox, "SETTLE_SECONDS", 0.05)
    (home / "inbox").mkdir()
    return home / "inbox"


async def texts(engine, user="default"):
    rows = await query(engine, "SELECT text FROM messages WHERE user_id = $1", user)
    return sorted(text for (text,) in rows)


async def test_the_worker_imports_a_drop_once_and_says_what_happened(open_engine, folder):
    export = zipped({"conversations.json": [chatgpt("a", "I keep bees.", "Lovely.")]})
    async with open_engine(ANNIE_DISTILL="off") as engine, working(engine):
        for name in ("export.zip", "export (1).zip"):
            (folder / name).write_bytes(export)
            await until((folder / "_reports" / f"{name}.txt").exists)
        assert await texts(engine) == ["I keep bees.", "Lovely."]
        assert await inbox.sweep(engine) == []
    assert "New messages: 2." in (folder / "_reports/export.zip.txt").read_text()
    assert "Already here: 1." in (folder / "_reports/export (1).zip.txt").read_text()
    assert (folder / "export.zip").read_bytes() == export


async def test_a_file_that_is_still_open_is_not_read(engine, folder):
    whole = vtt("<v Mira>We leave on the fourteenth.").encode()
    with (folder / "slow.vtt").open("wb", buffering=0) as file:
        file.write(whole[:-8])
        assert await inbox.sweep(engine) == []
        file.write(whole[-8:])
    (folder / "next.json.crdownload").write_text(json.dumps(chat("Not yet.")))
    await inbox.sweep(engine)
    assert await texts(engine) == ["We leave on the fourteenth."]


@pytest.mark.parametrize(
    "whole",
    [
        json.dumps([chatgpt("a", "A", "B"), chatgpt("b", "C", "D")]).encode(),
        json.dumps(chat("A", "B", "C", "D")).encode(),
        jsonl(chat("A", "B", "C", "D")).encode(),
        zipped({"a.json": chat("A", "B", "C", "D")}),
    ],
    ids=["export", "list", "lines", "zip"],
)
async def test_a_copy_that_stalls_and_resumes_is_completed(engine, folder, whole):
    size = len(whole) // 4 + 1
    for start in range(0, len(whole), size):
        append(folder / "slow", whole[start : start + size])
        await inbox.sweep(engine)
    assert await texts(engine) == ["A", "B", "C", "D"]
    report = (folder / "_reports/slow.txt").read_text()
    assert report.startswith("Imported at") and " for default: slow\n" in report


async def test_an_unknown_file_is_reported_once_and_kept(engine, folder):
    name = os.fsdecode(b"caf\xe9\x1b[2J.csv")
    (folder / name).write_text("a,b\n")
    assert [report.ok for report in await inbox.sweep(engine)] == [False]
    assert await inbox.sweep(engine) == []
    report = folder / "_reports" / f"{name}.txt"
    assert "unknown format" in report.read_text()
    assert "\x1b" not in report.read_text()
    report.unlink()
    assert len(await inbox.sweep(engine)) == 1
    assert (folder / name).read_text() == "a,b\n"


async def test_a_folder_with_an_at_sign_is_that_users_inbox(engine, folder):
    for name in ("@mira", "@not a user", "mira"):
        (folder / name).mkdir()
        (folder / name / "a.json").write_text(json.dumps(chat(name)))
    assert len(await inbox.sweep(engine, "mira")) == 1
    await inbox.sweep(engine)
    assert await query(engine, "SELECT user_id, text FROM messages ORDER BY 1") == [
        ("default", "mira"),
        ("mira", "@mira"),
    ]


async def test_a_drop_waits_out_an_outage(engine, folder, outage):
    (folder / "a.json").write_text(json.dumps(chat("Hello.")))
    async with outage():
        with pytest.raises(MemoryUnavailableError):
            await inbox.sweep(engine)
    await inbox.sweep(engine)
    assert await texts(engine) == ["Hello."]


def counted(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given, **more: calls.append(1) or real(*given, **more))
    return calls


async def test_loose_files_share_their_scans_and_an_odd_one_stops_no_other(
    engine, folder, monkeypatch
):
    for n in range(40):
        (folder / f"{n}.json").write_text(json.dumps(chat(f"Line {n}.")))
    scans = counted(monkeypatch, engine.ingester, "stale")
    looks = counted(monkeypatch, inbox.psutil, "process_iter")
    assert [report.messages for report in await inbox.sweep(engine)] == [1] * 40
    assert (len(scans), len(looks)) == (2, 1)

    convert = Converter.convert
    monkeypatch.setattr(
        Converter, "convert", lambda *given: 1 / 0 if given[2] == "odd.json" else convert(*given)
    )
    for name in ("before", "odd", "then"):
        (folder / f"{name}.json").write_text(json.dumps(chat(name)))
    await inbox.sweep(engine)
    assert {"before", "odd", "then"}.intersection(await texts(engine)) == {"before", "then"}
    assert "a fault in Annie" in (folder / "_reports/odd.json.txt").read_text()


async def test_a_finished_inbox_is_left_alone_until_a_name_changes(engine, folder, monkeypatch):
    monkeypatch.setattr(inbox, "SCAN_REST_RATIO", 1e9)
    (folder / "@mira").mkdir()
    scans, glances = counted(monkeypatch, inbox, "_new"), counted(monkeypatch, inbox, "_times")
    watching = asyncio.create_task(inbox.watch(engine))
    await until(lambda: len(glances) > 5)
    assert len(scans) == 1
    (folder / "@mira/a.json").write_text(json.dumps(chat("Hello.")))
    await until(lambda: texts(engine, "mira"))
    watching.cancel()
