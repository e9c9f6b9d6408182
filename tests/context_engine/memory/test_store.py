"""Memory for its owner: the commands, the routes, the audit log, and a copy that comes back."""

import json
from datetime import UTC, datetime

import asyncpg
import httpx
import pytest
from typer.testing import CliRunner

from context_engine.agenda.records import Plan
from context_engine.cli import app
from context_engine.errors import AnnieError
from context_engine.http.app import create_app
from context_engine.language.when import When
from context_engine.memory.records import Draft, Origin
from context_engine.transfer.exporting import export_folder
from context_engine.transfer.importing import import_paths
from tests.fixtures.engine import query

OWNER = Origin("cli")
NOTE = {"command": "create", "path": "/memories/tea.md", "file_text": "Likes jasmine"}


def test_the_commands_add_list_decide_and_account(configure, database_url, journal):
    def run(*arguments):
        settings = configure(ANNIE_EMBEDDING_MODEL="off", ANNIE_MEMORY="review")
        return CliRunner().invoke(app, arguments, obj=settings, catch_exceptions=False).stdout

    def data(*arguments):
        return json.loads(run(*arguments, "--json"))

    for colour in ("red", "[bold]blue"):
        assert "Saved" in run("memory", "add", colour, "--subject", "car", "--key", "colour")
    with pytest.raises(AnnieError, match="never kept"):
        run("memory", "add", "My password is hunter2")
    listed = [(m["text"], m["subject"], m["current"]) for m in data("memory", "list", "--all")]
    assert listed == [("[bold]blue", "car", True), ("red", "car", False)]
    assert "[bold]blue" in run("memory", "list")

    journal("s", "I live in Ghent.", "I work at Acme.")
    run("ingest")
    ghent, acme = data("memory", "pending")
    assert "review mode" in run("memory", "pending")
    run("memory", "approve", ghent["id"])
    run("memory", "reject", acme["id"])
    assert [m["text"] for m in data("memory", "list")] == ["[bold]blue", "I live in Ghent."]
    assert data("memory", "notes") == []
    (red,) = [m for m in data("memory", "list", "--all") if m["text"] == "red"]
    assert data("memory", "reopen", red["id"])[0]["current"]
    assert [m["text"] for m in data("memory", "list")] == ["red", "I live in Ghent."]

    log = run("audit")
    assert all(word in log for word in ("list memories", "approve", "secret", ghent["id"]))
    assert not any(word in log for word in ("Ghent", "blue", "hunter2", "engine"))


async def test_the_routes_change_memory_and_explain_a_refusal(engine):
    transport = httpx.ASGITransport(create_app(engine))
    async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1/api") as client:

        async def call(method, path, status=200, /, **fields):
            place = "params" if method in ("GET", "DELETE") else "json"
            response = await client.request(method, path, **{place: fields})
            assert response.status_code == status, response.text
            return response.json()

        old = await call("POST", "/memories", text="Oil the gate", kind="loop")
        assert (await call("POST", "/memories", text="oil the gate!", kind="loop"))["id"] == old[
            "id"
        ]
        new = await call("PATCH", f"/memories/{old['id']}", text="Paint the gate")
        assert not (await call("POST", f"/memories/{new['id']}/close"))["current"]
        history = await call("GET", f"/memories/{new['id']}/history")
        assert [m["text"] for m in history] == ["Oil the gate", "Paint the gate"]
        assert (await call("POST", f"/memories/{new['id']}/reopen"))["current"]
        await call("POST", f"/memories/{new['id']}/close")
        await call("POST", "/memories/f0/reopen", 404)
        assert await call("GET", "/memories") == await call("GET", "/memories/pending") == []

        assert "password" in (await call("POST", "/memories", 422, text="PIN: 4821"))["detail"]
        await call("POST", "/memories", 400, text=" ")
        await call("POST", "/memories", 400, text="x" * 4001)
        await call("POST", "/memories", text="a\0b", subject="\0", key="\0")
        await call("PATCH", f"/memories/{old['id']}", 400, text="Again")
        await call("POST", "/memories/%00/approve", 404)

        await call("PUT", "/notes", path="/memories/a.md", text="One")
        await call("PUT", "/notes", 422, path="/memories/a.md", text="PIN: 4821")
        assert [note["text"] for note in await call("GET", "/notes")] == ["One"]
        await call("DELETE", "/notes", 400, path="/memories")
        await call("DELETE", "/notes", path="/memories/a.md")
        assert len(await call("GET", "/notes/versions", path="/memories/a.md")) == 2
        assert {entry["actor"] for entry in await call("GET", "/audit")} == {"api"}


async def test_the_audit_log_only_grows_until_its_entries_expire(engine):
    await engine.memory.add("default", Draft("I keep bees"), OWNER)
    for statement in ("UPDATE audit SET actor = 'x'", "DELETE FROM audit", "TRUNCATE audit"):
        with pytest.raises(asyncpg.RaiseError, match="append-only"):
            await query(engine, statement)
    await query(
        engine,
        "INSERT INTO audit (user_id, at, actor, action, outcome, ids) "
        "VALUES ('default', now() - interval '31 days', 'cli', 'search', 'read', '{}')",
    )
    await engine.memory.audit.expire(30)
    assert [e.action for e in await engine.memory.audit.entries("default")] == ["write fact"]
    assert await engine.memory.audit.entries("tomas") == []


async def test_an_export_restores_memory_once_and_not_what_was_forgotten_since(
    open_engine, journal, home
):
    journal("s", "I live in Ghent.", "I have moved to Porto.")
    async with open_engine(ANNIE_ENCRYPTION_KEY="k" * 16) as engine:
        await engine.ingest()
        await engine.derive()
        await engine.memory.add("default", Draft("They call me Pickle"), OWNER)
        await engine.memory.notes.run("default", NOTE, OWNER)
        await export_folder(engine, "default", home / "copy")
        assert "jasmine" in (home / "copy/memory.json").read_text()

        copy = {home / "copy": "copy"}
        assert [(await import_paths(engine, "tomas", copy)).memories for _ in "12"] == [4, 0]
        await engine.derive()
        both = [await engine.memory.dump(user, decrypted=True) for user in ("default", "tomas")]
        assert both[0] == both[1]

        await engine.forgetting.erase(await engine.forgetting.plan("default", matching="Pickle"))
        await import_paths(engine, "default", copy)
        assert "Pickle" not in str(await engine.memory.dump("default"))
        with pytest.raises(AnnieError, match=r"damaged at memories\.0"):
            await engine.memory.restore("default", {"memories": [{"id": 1}]})


async def test_an_addition_ends_nothing_and_only_a_true_repeat_merges(engine):
    texts = ["I know C++", "I know C#", "I know C", "It is -5 outside", "It is 5 outside"]
    texts += ["My daughter's name is Julie", "My daughter's name is July", "I no longer know C"]
    added = await engine.memory.add_all("default", map(Draft, [*texts, "i know c++."]), OWNER)
    assert [one.outcome for one in added] == ["saved"] * len(texts) + ["merged"]
    assert {m.text for m in await engine.memory.memories("default")} == set(texts)


async def test_a_fact_that_a_released_pattern_ended_merges_and_reopens_beside_the_other(engine):
    texts = ["My email is ilse@example.org.", "My email is down again."]
    real, _ = [await engine.memory.add("default", Draft(t, key="email"), OWNER) for t in texts]
    await query(engine, "UPDATE memories SET origin = 'extraction'")
    assert (await engine.memory.add("default", Draft(texts[1]), OWNER)).outcome == "merged"
    await engine.memory.reopen("default", real.id, OWNER)
    assert {m.text for m in await engine.memory.memories("default")} == set(texts)


async def test_new_words_for_a_loop_keep_its_date(engine):
    when = When(datetime(2099, 5, 1, 9, tzinfo=UTC))
    old = await engine.agenda.add("default", Plan("Ring the vet", when=when), OWNER)
    await engine.memory.edit("default", old.id, "Ring the vet about Miso", OWNER)
    (item,) = await engine.agenda.items("default")
    assert (item.text, item.due_at, item.kind) == ("Ring the vet about Miso", when.at, "reminder")
