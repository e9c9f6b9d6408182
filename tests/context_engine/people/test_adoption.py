"""`default`'s history becomes a named user's, and the commands around that."""

import json
import os
import pty
import subprocess

import pytest

from context_engine.errors import AnnieError
from context_engine.memory.backup import dump_daily
from context_engine.reach import Reach, published
from context_engine.transfer import adoption
from tests.fixtures.engine import ANNIE, append, query, session_bytes
from transcripts import locks


@pytest.fixture
async def history(engine, client, journal):
    """Journals, a note, a memory, a dump and something forgotten, all of them default's."""
    journal("bees", "I keep bees", "The safe opens with marzipan")
    path = journal("odd", "From Windows")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"torn\n")
    append(path, session_bytes("joined", "A second session in one file"))
    await client.put("/api/notes", json={"path": "/memories/hive.md", "text": "Two hives"})
    await client.post("/api/memories", json={"text": "The queen is called Beatrix"})
    await client.post("/api/forget", json={"matching": "marzipan", "confirm": True})
    await dump_daily(engine.settings, engine.database)
    assert await engine.search("default", "bees")


async def check_adopted(engine, home):
    assert {session.id for session in await engine.sessions("mira")} == {"bees", "odd", "joined"}
    assert [hit.text for hit in await engine.search("mira", "bees")] == ["I keep bees"]
    curated = str(await engine.memory.dump("mira"))
    assert "Two hives" in curated and "Beatrix" in curated
    assert await query(engine, "SELECT user_id, raw FROM rejects") == [("mira", b"torn\n")]
    assert await query(engine, "SELECT FROM audit WHERE user_id = 'mira' AND action = 'forget'")
    assert await engine.search("default", "bees") == await engine.sessions("default") == []
    assert not await adoption.has_history(engine, "default")
    assert [path.name for path in home.glob("dumps/*")] == ["mira"]
    assert not list(home.glob("transcripts/.*"))
    assert {path.stat().st_mode & 0o77 for path in home.glob("transcripts/mira/*")} == {0}


async def test_all_of_the_history_moves_and_what_was_forgotten_stays_so(
    engine, history, home, journal
):
    await adoption.adopt(engine, "mira")
    await check_adopted(engine, home)
    # With only the folder left, an old copy of a journal still brings nothing back.
    journal("bees", "I keep bees", "The safe opens with marzipan", user="mira")
    await query(engine, "DELETE FROM users")
    await engine.ingest()
    assert [m.text for m in (await engine.show("mira", "bees")).messages] == ["I keep bees"]


@pytest.mark.parametrize("step", ["_move_rows", "_rewrite"])
async def test_an_adoption_that_was_cut_short_is_reported_and_finished(
    engine, history, home, monkeypatch, step
):
    def fail(*_):
        raise KeyError

    with monkeypatch.context() as patch, pytest.raises(KeyError):
        patch.setattr(adoption, step, fail)
        await adoption.adopt(engine, "mira")
    await engine.ingest()
    assert "annie users adopt mira" in str(await engine.checks())
    with pytest.raises(AnnieError, match="users adopt mira"):
        await adoption.adopt(engine, "tomas")
    await adoption.adopt(engine, "mira")
    await check_adopted(engine, home)


async def test_adoption_waits_for_calls_and_never_mixes_two_histories(engine, journal, monkeypatch):
    monkeypatch.setattr(adoption, "CLOSING_SECONDS", 0.1)
    with pytest.raises(AnnieError, match="no history"):
        await adoption.adopt(engine, "mira")
    journal("hers", "Hello", user="mira")
    with locks.shared(journal("live", "Hello", end=False)):
        with pytest.raises(AnnieError, match="mira has a history already"):
            await adoption.adopt(engine, "mira")
        with pytest.raises(AnnieError, match="in a call"):
            await adoption.adopt(engine, "tomas")
    assert [session.id for session in await engine.sessions("default")] == ["live"]


async def test_the_commands_add_list_and_revoke(engine, journal, annie):
    journal("bees", "I keep bees")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\n")
    command = [*ANNIE, "users", "add", "mira", "--url", "https://Annie.example/"]
    first = subprocess.run(command, stdin=terminal, capture_output=True, text=True, timeout=300)
    os.close(keyboard), os.close(terminal)
    assert first.returncode == 0, first.stderr
    token, link = [word for word in first.stdout.split() if "annie_" in word]
    assert engine.people.grant(token).user == "mira"
    assert "█" in first.stdout
    assert await engine.people.redeem(link.removeprefix("https://annie.example/#sign-in="))
    assert [session.id for session in await engine.sessions("mira")] == ["bees"]

    assert "--user mira" in annie("sessions").stderr
    with published(engine.settings.home, Reach("http://0.0.0.0:8123", "", "")):
        shown = annie("users", "link", "mira", "--json")
    assert json.loads(shown.stdout)["link"].startswith("http://127.0.0.1:8123/#")
    assert not shown.stderr
    await query(engine, "DELETE FROM tokens WHERE kind = 'code'")

    second = json.loads(annie("users", "add", "mira", "--read-only", "--json").stdout)
    assert second.keys() == {"user", "token"} and engine.people.grant(second["token"]).read_only
    listed = json.loads(annie("users", "list", "--json").stdout)
    assert [one["kind"] for one in listed] == ["token", "browser", "token"]
    assert annie("users", "revoke", "mira", "--id", listed[2]["id"]).returncode == 0
    assert engine.people.grant(token) and not engine.people.grant(second["token"])
    assert annie("users", "revoke", "nobody").returncode == 1
