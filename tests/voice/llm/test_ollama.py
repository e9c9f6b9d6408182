import itertools
import json
import threading
from contextlib import nullcontext

import pytest

from context_engine.models.client import ModelError
from tests.fakes.serving import Reply
from tests.waiting import until
from voice.context import CLEARED

FILLER = "The tide tables run on and on. " * 12
SMALL = {"ANNIE_OLLAMA_CONTEXT": "2048"}


@pytest.fixture(autouse=True)
def nothing_is_cut_or_rejected(ollama):
    yield
    assert (ollama.truncated, ollama.rejected) == ([], [])


def summary_requests(ollama):
    return [request for request in ollama.requests if "Summarise" in request.last_text]


def edits(call):
    return [edit["type"] for trace in call.exchange.traces for edit in trace.get("edits", ())]


async def test_ollama_gets_a_window_and_no_context_management(serve, ollama):
    annie = await serve()
    async with annie.call() as call:
        await call.type("The tide tables run on and on. " * 600)  # past Ollama's own 4,096
    (turn,) = ollama.streamed
    assert turn.tokens > 4096 and "context_management" not in turn.body
    assert {request.body["options"]["num_ctx"] for request in ollama.requests} == {8192}
    assert any("context_management): off" in line for line in annie.lines)


async def test_the_prompt_is_warmed_before_the_first_turn(serve, ollama):
    annie = await serve()
    async with annie.call() as call:
        warm_up = ollama.requests[-1]
        await call.type("Hello")
    (turn,) = ollama.streamed
    assert (warm_up.messages, warm_up.body["tools"]) == (turn.messages[:-1], turn.body["tools"])


@pytest.mark.parametrize(("speed", "chars"), [(120, "1,300"), (5000, "4,096")])
async def test_the_briefing_is_sized_to_the_reading_speed(serve, ollama, speed, chars):
    ollama.prompt_speed = speed
    assert any(f"up to {chars} characters" in line for line in (await serve()).lines)


async def test_a_model_without_tools_gets_none(serve, ollama):
    ollama.models[ollama.model] = ["completion"]
    async with (await serve()).call() as call:
        assert (await call.type("Hello")).reply == "I heard you."
    assert not ollama.streamed[0].body.get("tools")


async def test_every_dropped_turn_reaches_the_summariser(serve, ollama):
    ollama.jobs.default = lambda r: f"Locker {'417' if '417' in r.prompt else 'unknown'}."
    annie = await serve(**SMALL)
    texts = [f"Turn {n}. {FILLER}".strip() for n in range(1, 41)]
    texts[1] = "Turn 2. My locker is number 417."
    texts[29] = f"Turn 30. {FILLER * 15}Midpoint. {FILLER * 15}The question?"
    async with annie.call() as call:
        for text in texts:
            assert (await call.type(text)).reply == "I heard you."
            assert text[:8] in ollama.streamed[-1].last_text
            assert ollama.streamed[-1].last_text.endswith(text[-13:])
            assert "You are Annie" in ollama.streamed[-1].system

        def all_were_read():
            read = "".join(r.prompt for r in [*summary_requests(ollama), ollama.streamed[-1]])
            return "Midpoint." in read and all(f"Turn {n}." in read for n in range(1, 41))

        await until(all_were_read)
    summaries = await annie.journal(call, "summary")
    assert len(summaries) >= 3 and summaries[-1]["text"] == "Locker 417."
    messages = await annie.journal(call, "message")
    assert [m["text"] for m in messages if m["role"] == "user"] == texts


async def test_old_tool_results_go_before_any_turn(serve, ollama, monkeypatch):
    async def bulky(self, arguments):
        return FILLER * 6

    monkeypatch.setattr("voice.recall.Recall._search", bulky)
    looking = Reply(tools=[("search_memory", {"query": "tides"})])
    ollama.say(looking, "Low tide.", "You're welcome.")
    annie = await serve(**SMALL)
    async with annie.call() as call:
        await call.type("What are the tides?")
        assert ollama.streamed[-1].messages[-1]["tool_name"] == "search_memory"
        await call.type(f"Thanks. {FILLER * 2}")
    prompt = ollama.streamed[-1].prompt
    assert CLEARED in prompt and "What are the tides?" in prompt
    assert (await annie.journal(call, "tool"))[0]["output"] == FILLER * 6


async def test_a_weak_model_is_not_shown_what_was_answered_in_its_place(serve, ollama, monkeypatch):
    monkeypatch.setattr("context_engine.models.client.Client.weak", True)
    annie = await serve()
    async with annie.call() as call:
        await call.type("I keep bees.")
        assert "haven't told me" in (await call.type("What car do I drive?")).reply
        await call.type("Why is the sky blue?")
    said = [message["content"] for message in ollama.streamed[-1].messages]
    assert "I keep bees." in said[-3] and "sky" in said[-1]
    assert len(await annie.journal(call, "message")) == 6


async def test_speaking_cancels_the_summary(serve, ollama):
    never = threading.Event()
    ollama.jobs.default = lambda r: Reply("Tides.", hold=never if "Summar" in r.last_text else None)
    async with (await serve(**SMALL)).call() as call:
        while not summary_requests(ollama):
            await call.type(FILLER)
        assert (await call.type("Are you there?")).reply == "I heard you."
        await until(lambda: summary_requests(ollama)[0].abandoned)


@pytest.mark.parametrize("failure", [Reply(status=500), Reply()])
async def test_without_a_summary_turns_leave_the_window_but_not_the_journal(serve, ollama, failure):
    ollama.jobs.default = lambda request: failure if "Summarise" in request.last_text else "Hm"
    annie = await serve(**SMALL)
    async with annie.call() as call:
        while "drop_turns" not in edits(call):
            assert (await call.type(FILLER)).reply == "I heard you."
        await until(lambda: "summary failed" in json.dumps(call.exchange.traces))
    assert len(await annie.journal(call, "message")) == 2 * len(ollama.streamed)
    assert not await annie.journal(call, "summary")


async def test_a_dead_ollama_is_named_and_the_next_turn_works(serve, ollama):
    async with (await serve()).call() as call:
        ollama.stop()
        turn = await call.type("Hello?")
        assert "can't reach my language model" in turn.reply
        assert "OLLAMA_HOST" in turn.traces[0]["errors"][-1]
        ollama.start()
        assert (await call.type("And now?")).reply == "I heard you."


@pytest.mark.parametrize("at_work", [True, False])
async def test_a_model_that_is_slow_but_at_work_is_waited_for(ollama, start, monkeypatch, at_work):
    talk = await start(tools=(), ANNIE_STALL_SECONDS=1)
    talk.chat._client.tokens_per_second = 1e9
    work = itertools.count(step=at_work)
    monkeypatch.setattr("voice.llm.window_chat.Ollama.cpu_seconds", lambda _: next(work))
    ollama.say(Reply("At last.", delay=1.6 if at_work else 20))
    with nullcontext() if at_work else pytest.raises(ModelError, match="stalled"):
        assert await talk.say() == ("At last.", [])
