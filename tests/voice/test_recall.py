"""Memory within a call."""

import asyncio
import json
import socket
from datetime import UTC, datetime, timedelta

import pytest

from context_engine.engine import Engine
from context_engine.recall.hit import Hit
from tests.fakes.serving import Reply
from transcripts.records import End, Message, Session
from transcripts.writer import JournalWriter
from voice.prompt import LATE, quoted

PATIENT = {"ANNIE_RECALL_MS": "5000", "ANNIE_BRIEFING_CHARS": "300", "ANNIE_TIMEZONE": "UTC"}
FACTS = ["My locker at the gym is number 417.", "My sister Odile keeps bees in Ghent."]


@pytest.fixture(autouse=True)
def earlier_talks(home):
    """Two facts from March, behind enough later talk to keep them out of the briefing."""
    chatter = [[f"Errand {n} was to sort shelf {n * 7} in the garage."] for n in range(12)]
    for n, texts in enumerate([FACTS, *chatter]):
        at = datetime(2025, 3, 4, 9, tzinfo=UTC) + timedelta(days=10 * n)
        header = Session(id=f"talk{n}", user="default", started_at=at)
        writer = JournalWriter(home / "transcripts", header)
        said = [Message(id=f"m{i}", at=at, role="user", text=t) for i, t in enumerate(texts)]
        writer.append([*said, End(at=at)])
        writer.close()


async def test_a_turn_recalls_a_dated_line_once_and_small_talk_none(serve, ollama):
    ollama.models[ollama.model] = ["completion"]
    annie = await serve(**PATIENT)
    async with annie.call() as call:
        assert (await call.type("Thanks, that's great.")).traces[0]["recall"]["status"] == "nothing"
        turn = await call.type("What is my locker number at the gym?")
        await call.type("Sorry, what was my gym locker number?")
    assert turn.traces[0]["recall"]["ids"][0] == "talk0/m0"
    assert f'On 4 March 2025, the user said: "{FACTS[0]}"' in ollama.streamed[1].last_text
    assert ollama.streamed[2].prompt.count("417") == 1
    assert "number 417" not in json.dumps(await annie.journal(call))


async def test_a_slow_model_gets_only_the_best_line_and_only_when_asked(serve, ollama):
    ollama.prompt_speed = 100
    async with (await serve(**PATIENT)).call() as call:
        await call.type("Remind me to oil the garage gate.")
        told = await call.type("I sorted a shelf in the garage.")
        asked = await call.type("Which shelf did I sort in the garage?")
        await call.type("When did I mention my locker at the gym?")
    assert told.traces[0]["recall"]["status"] == "skipped"
    note = ollama.streamed[-2].last_text
    assert len(asked.traces[0]["recall"]["ids"]) == note.count("The user said ") == 1
    assert "oil" not in note
    assert "On 4 March 2025, the user said" in ollama.streamed[-1].last_text


@pytest.mark.parametrize(
    ("days", "when"),
    [
        (0, "today"),
        (1, "yesterday"),
        (6, "on Thursday"),
        (7, "in March"),
        (340, "last year"),
        (500, "in 2024"),
    ],
)
def test_a_brief_line_has_a_rough_date(days, when):
    now = datetime(2026, 3, 11, 9, tzinfo=UTC)
    at = now - timedelta(days)
    hit = Hit(session="s", id="m", at=at, speaker=None, role="user", text="Hello.", score=1)
    assert quoted([hit], now, brief=True) == f'The user said {when}: "Hello."'


async def test_the_prefix_is_stable_and_the_clock_is_live(serve, claude, monkeypatch):
    class Clock(datetime):
        minute_now = 0

        @classmethod
        def now(cls, zone):
            return datetime(2026, 1, 5, 9, cls.minute_now, tzinfo=zone)

    monkeypatch.setattr("context_engine.asker.datetime", Clock)
    async with (await serve(**PATIENT)).call() as call:
        await call.type("What is my locker number at the gym?")
        Clock.minute_now = 20
        await call.type("Where does Odile keep her bees?")
    first, second = claude.streamed
    assert [first.body[key] for key in ("tools", "system")] == [
        second.body[key] for key in ("tools", "system")
    ]
    assert "09:00" in first.system and "417" in first.last_text
    assert "09:20" in second.last_text and "Ghent" in second.prompt


async def test_a_turn_that_compaction_dropped_comes_back(serve, claude, run_annie):
    annie = await serve(worker=True, ANNIE_COMPACT_TRIGGER="50k", **PATIENT)
    async with annie.call() as call:
        await call.type("The spare key is under the blue flowerpot.")
        await call.type("The tide tables run on and on. " * 8000)
        while "flowerpot" not in claude.streamed[-1].last_text:
            await call.type("Where is the spare key?")
    assert len(await annie.journal(call, "summary")) == 1


async def test_slow_recall_does_not_hold_the_reply(serve, claude, monkeypatch):
    monkeypatch.setattr(Engine, "recall", lambda *_, **__: asyncio.Event().wait())
    async with (await serve()).call() as call:
        turns = [await call.type("What is my locker number?") for _ in range(2)]
    assert [(t.reply, t.traces[0]["recall"]["status"]) for t in turns] == [
        ("I heard you.", "late")
    ] * 2
    assert all(LATE in request.last_text for request in claude.streamed)


async def test_with_the_database_down_the_call_is_recorded_and_lands_later(
    serve, claude, database_url, configure, run_annie
):
    claude.say(Reply(tools=[("search_memory", {"query": "locker"})]))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"postgresql://annie@127.0.0.1:{closed.getsockname()[1]}/annie"
        annie = await serve(ANNIE_DATABASE_URL=url, **PATIENT)
        async with annie.call() as call:
            turn = await call.type("My parrot is called Pickle.")
    assert (turn.reply, turn.traces[0]["recall"]["status"]) == ("I heard you.", "unavailable")
    assert "cannot reach your memory" in claude.streamed[0].system
    assert "Memory is unavailable" in claude.streamed[1].prompt
    await annie.journal(call)
    configure(ANNIE_DATABASE_URL=database_url)
    hits = await asyncio.to_thread(run_annie, "search", "parrot", as_json=True)
    assert hits[0]["text"] == "My parrot is called Pickle."


@pytest.mark.parametrize(
    ("arguments", "memory", "result"),
    [
        ({"query": "locker", "since": "2025-03-04", "until": "2025-03-04"}, "on", "number 417"),
        ({"query": "locker", "since": "2025-03-05"}, "on", "Nothing found"),
        ({"query": "submarine"}, "on", "Nothing found"),
        ({"query": "locker", "until": "whenever"}, "on", "until should be like"),
        ({"query": "locker"}, "off", "Memory is off"),
    ],
)
async def test_the_search_tool_says_what_it_found_or_why_not(
    serve, claude, arguments, memory, result
):
    claude.say(Reply(tools=[("search_memory", arguments)]))
    annie = await serve(ANNIE_MEMORY=memory, ANNIE_RECALL_MS="0", ANNIE_TIMEZONE="UTC")
    async with annie.call() as call:
        turn = await call.type("Did I mention a locker or a submarine?")
    assert result in (await annie.journal(call, "tool"))[0]["output"]
    assert turn.traces[0]["recall"]["status"] == ("skipped" if memory == "on" else "off")
    assert ("search_memory" in str(claude.streamed[0].body.get("tools"))) == (memory == "on")
