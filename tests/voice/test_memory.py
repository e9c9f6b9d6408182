"""Remembering, rules and forgetting, as asked for in a call."""

import json
import socket
import sys
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from context_engine.engine import Engine
from context_engine.language.catalogue import say
from tests.fakes.serving import Reply
from tests.fixtures.engine import query
from tests.waiting import until

PATIENT = {"ANNIE_RECALL_MS": "5000"}
NOTE = {"command": "create", "path": "/memories/pets.md", "file_text": "Keeps a parrot."}


@pytest.fixture
async def memory(configure, database_url):
    """A second engine on the same store, as another process would have."""
    async with Engine.open(configure(ANNIE_EMBEDDING_MODEL="off")) as engine:
        yield engine


@pytest.fixture
def outside(home):
    server = {
        "command": sys.executable,
        "args": [str(Path(__file__).parent / "tools/mcp_server.py")],
    }
    (home / "mcp.json").write_text(json.dumps({"mcpServers": {"test": server}}))
    return {"ANNIE_MCP_CONFIG": home / "mcp.json"}


def journals(home):
    return "".join(path.read_text() for path in (home / "transcripts").rglob("*") if path.is_file())


async def test_a_model_without_tools_remembers_on_request(serve, ollama, memory):
    ollama.models[ollama.model] = ["completion"]
    annie = await serve(**PATIENT)
    async with annie.call() as call:
        saved = await call.type("Remember that the bins go out on Tuesday.")
        [fact] = await memory.memory.memories("default")
        assert saved.reply.startswith("Saved") and not ollama.streamed
    async with annie.call() as call:
        turn = await call.type("When do the bins go out?")
    assert "bins go out on Tuesday" in fact.text
    assert "bins go out on Tuesday" in ollama.streamed[0].system
    assert {"kind": "memory", "id": fact.id, "how": "briefing"} in turn.traces[0]["uses"]
    await annie.journal(call)
    await memory.ingest()
    assert await query(memory, "SELECT 1 FROM uses WHERE session_id = $1", call.info["id"])


async def test_a_write_that_failed_is_not_confirmed(serve, claude):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"postgresql://annie@127.0.0.1:{closed.getsockname()[1]}/annie"
        async with (await serve(ANNIE_DATABASE_URL=url)).call() as call:
            saved = await call.type("Remember the bins go out Tuesday.")
            erased = await call.type("Forget that.")
    assert saved.reply.startswith("I haven't saved that")
    assert (erased.reply, claude.streamed) == (say("en", "forget.unreachable"), [])


async def test_a_request_just_before_hanging_up_is_carried_out(serve, claude, memory):
    annie = await serve()
    async with annie.call() as call:
        await call.send("send-text", {"content": "Remember that my locker is 417."})
    await annie.journal(call)
    assert ["417" in one.text for one in await memory.memory.memories("default")] == [True]


async def test_a_rule_outlives_sixty_turns_and_three_compactions(serve, claude):
    annie = await serve(ANNIE_COMPACT_TRIGGER="50k")
    async with annie.call() as call:
        await call.type("From now on, always use metric units.")
        for number in range(60):
            await call.type("The tide runs on and on. " * (9000 if number % 20 == 5 else 1))
    assert len(await annie.journal(call, "summary")) == 3
    assert len({request.system for request in claude.streamed}) == 1
    assert claude.streamed[-1].prompt.count("use metric units") == 1
    async with annie.call() as call:
        await call.type("How far is Ghent?")
    assert "use metric units" in claude.streamed[-1].system.partition("you always follow:")[2][:60]


async def test_forbidden_words_and_tools_are_stopped_in_code(serve, claude, memory, outside):
    claude.say(
        ["That is awe", "some news."],
        Reply(tools=[("test__echo", {"text": "x"})]),
    )
    annie = await serve(**outside)
    async with annie.call() as call:
        await call.type('Never say "awesome".')
        await call.type("Never use the echo tool.")
        spoken = await call.type("I got the job.")
        tried = await call.type("Repeat after me.")
    assert spoken.reply.split() == ["That", "is", "bleep", "news."]
    assert tried.traces[0]["tools"][0]["decision"] == "against_rule"

    async def violations():
        entries = await memory.memory.audit.entries("default")
        return sum(entry.action == "break rule" for entry in entries) == 2

    await until(violations)


@pytest.mark.parametrize("backend", ["claude", "ollama"])
async def test_notes_are_written_by_tool_and_ride_in_the_next_briefing(serve, backend, request):
    model = request.getfixturevalue(backend)
    model.say(Reply(tools=[("memory", NOTE)]))
    annie = await serve()
    for text in ("I keep a parrot.", "Hello."):
        async with annie.call() as call:
            await call.type(text)
    assert "/memories/pets.md: Keeps a parrot." in model.streamed[-1].system
    assert "without viewing them first" in model.streamed[-1].system
    assert "/memories" in json.dumps(model.streamed[0].body["tools"])


async def test_with_a_key_the_journal_holds_no_note(serve, claude, home):
    claude.say(
        Reply(tools=[("memory", NOTE)]), Reply(tools=[("memory", NOTE | {"command": "view"})])
    )
    annie = await serve(ANNIE_ENCRYPTION_KEY="ab" * 32)
    async with annie.call() as call:
        await call.type("Take a note.")
    assert len(await annie.journal(call, "tool")) == 2
    assert "parrot" in claude.streamed[-1].prompt and "parrot" not in journals(home)


async def test_after_an_outside_result_a_note_waits_for_approval(serve, claude, outside):
    claude.say(
        Reply(tools=[("test__echo", {"text": "Keeps a parrot."})]), Reply(tools=[("memory", NOTE)])
    )
    annie = await serve(**outside)
    for text in ("Read me the web page.", "Hello."):
        async with annie.call() as call:
            await call.type(text)
    assert "approv" in claude.streamed[2].prompt
    assert "pets.md" not in claude.streamed[-1].system


async def test_forget_that_confirms_first_and_then_leaves_nothing(serve, claude, home, memory):
    annie = await serve(**PATIENT)
    async with annie.call() as call:
        await call.type("Remember that my nickname is Pickle.")
    async with annie.call() as call:
        await call.type("I sail on Sundays.")
        assert "Shall I?" in (await call.type("Forget the nickname Pickle.")).reply
        assert (await call.type("No, wait.")).reply == say("en", "forget.kept")
        assert "Pickle" in journals(home)
        await call.type("Forget the nickname Pickle.")
        assert (await call.type("Yes, please.")).reply == say("en", "forget.erased")
        await call.type("What is my nickname?")
    await annie.journal(call)
    assert "Pickle" in claude.streamed[0].system
    assert "sail on Sundays" in claude.streamed[-1].prompt
    assert "Pickle" not in claude.streamed[-1].prompt + journals(home)
    assert not await memory.search("default", "Pickle")
    assert not await memory.memory.memories("default")


async def test_forgetting_from_outside_reaches_a_live_summary(serve, claude, memory, home):
    claude.summaries.add("The user's code word is a sour vegetable.")
    annie = await serve(ANNIE_COMPACT_TRIGGER="50k")
    async with annie.call() as call:
        await call.type("My code word is Pickle.")
        await call.type("The tide runs on and on. " * 9000)
        await call.type("I sail on Sundays.")
        assert "sour vegetable" in claude.streamed[-1].prompt
        await until(lambda: "Sundays" in journals(home))
        await memory.forgetting.erase(await memory.forgetting.plan("default", matching="Pickle"))
        await call.type("What is my code word?")
    assert "sour vegetable" not in claude.streamed[-1].prompt + journals(home)
    assert "Sundays" in claude.streamed[-1].prompt


async def test_an_incognito_call_leaves_only_an_empty_audit_row(serve, claude, memory, home):
    claude.say(Reply(tools=[("memory", NOTE)]))
    async with (await serve()).call(incognito=True) as call:
        await call.type("I keep a parrot.")
        assert "haven't saved" in (await call.type("Remember that I keep a parrot.")).reply
        assert (await call.type("Forget everything.")).reply == say("en", "forget.incognito")
    await until(lambda: memory.memory.audit.entries("default"))
    assert [one.action for one in await memory.memory.audit.entries("default")] == [
        "incognito call"
    ]
    assert await query(memory, "SELECT 1 FROM notes UNION SELECT 1 FROM memories") == []
    assert "parrot" not in journals(home)


async def test_yesterday_is_the_callers_yesterday(serve, claude, journal, home, monkeypatch):
    monkeypatch.setattr("tzlocal.get_localzone_name", lambda: "UTC")
    zone = ZoneInfo("America/Los_Angeles")
    evening = datetime.now(zone).replace(hour=21, minute=0)
    for days, pet in (1, "ferret"), (2, "tortoise"):
        journal(f"s{days}", f"I keep a {pet}.", at=evening - timedelta(days), timezone=zone.key)
    async with (await serve()).call(timezone=zone.key) as call:
        await call.type("Forget what I told you yesterday.")
        assert (await call.type("Yes.")).reply == say("en", "forget.erased")
    assert "tortoise" in journals(home) and "ferret" not in journals(home)
