"""No failure is silent, and none outlasts its turn."""

import errno
import time
from unittest.mock import AsyncMock

import pytest

from context_engine.errors import AnnieError
from context_engine.language.catalogue import say
from tests.fakes.serving import Reply
from tests.waiting import until
from transcripts.writer import JournalWriter
from voice.call import pipeline


def notice(key):
    return say("en", f"notices.{key}")


FAILURES = [
    ("claude", [Reply(status=429, retry_after=600)], "rate_limit_error"),
    ("claude", [Reply(status=529)] * 2, "overloaded_error"),
    ("claude", [Reply(status=401)], "ANTHROPIC_API_KEY"),
    ("claude", [Reply("The ferry leaves", fault="stall")], "stalled"),
    ("claude", [Reply("The ferry leaves", fault="break")], "connection failed"),
    ("claude", [Reply("The ferry leaves", fault="error")], "_error"),
    ("claude", [Reply("The ferry leaves", fault="no_end")], "broke off"),
    ("claude", [Reply(stop="refusal")], "refusal"),
    ("claude", [Reply()], "empty"),
    ("claude", [Reply("<think>Hm.</think> 🙂")], "empty"),
    ("claude", [Reply(tools=[("search_memory", {"query": "ferry"})])] * 8, "without answering"),
    ("ollama", [Reply(status=503)], "503"),
    ("ollama", [Reply("The ferry leaves", fault="stall")], "stalled"),
    ("ollama", [Reply("The ferry leaves", fault="error")], "error"),
    ("ollama", [Reply("The ferry leaves", fault="no_end")], "broke off"),
    ("ollama", [Reply()], "empty"),
]


@pytest.mark.parametrize("backend", ["claude", "ollama"])
async def test_a_failed_reply_gets_a_notice_and_the_next_turn_works(
    serve, request, caplog, backend
):
    model = request.getfixturevalue(backend)
    annie = await serve(ANNIE_STALL_SECONDS="2")
    for replies, cause in [failure[1:] for failure in FAILURES if failure[0] == backend]:
        model.say(*replies)
        caplog.clear()
        async with annie.call() as call:
            turn = await call.type("When is the ferry?")
            assert [notice[:5] for notice in turn.notices] == ["Sorry"], cause
            assert (await call.type("Try again.")).reply == "I heard you."
        assert cause in (await annie.journal(call, "trace"))[0]["errors"][-1]
        assert cause in caplog.text and "ferry" not in caplog.text
        answers = [m for m in await annie.journal(call, "message") if m["role"] == "assistant"]
        spoken = {m["text"]: m.get("interrupted", False) for m in answers}
        partial = {"The ferry leaves": True} if replies[0].fault else {}
        assert spoken == partial | {"I heard you.": False}
    assert not model.rejected


async def test_a_notice_is_spoken_aloud(serve, claude):
    claude.say(Reply("The ferry leaves", fault="stall"), Reply(status=429))
    async with (await serve(ANNIE_TTS="local", ANNIE_STALL_SECONDS="1")).call() as call:
        assert (await call.type("When is the ferry?")).reply.startswith("The ferry leaves Sorry")
        turn = await call.type("Try again.")
    assert "busy" in turn.reply and len(turn.audio) > 48_000 and turn.latency_ms is not None


async def test_one_overload_is_retried_unnoticed(serve, claude):
    claude.say(Reply(status=529), "At nine.")
    async with (await serve()).call() as call:
        assert (await call.type("When is the ferry?")).reply == "At nine."


async def test_a_refused_turn_leaves_the_prompt_but_not_the_journal(serve, claude):
    claude.say(Reply("Well, first", stop="refusal"))
    annie = await serve()
    async with annie.call() as call:
        await call.type("Something forbidden.")
        await call.type("The weather, then.")
    assert "forbidden" not in claude.streamed[-1].prompt
    assert "Well, first" not in claude.streamed[-1].prompt
    assert (await annie.journal(call, "message"))[0]["text"] == "Something forbidden."


@pytest.mark.parametrize(
    ("name", "value"), [("ANTHROPIC_API_KEY", "wrong"), ("ANNIE_CLAUDE_MODEL", "claude-none")]
)
async def test_a_bad_key_or_model_is_named_at_start(serve, claude, name, value):
    with pytest.raises(AnnieError, match=name):
        await serve(**{name: value})


async def test_a_quiet_call_ends_with_its_reason(serve, claude):
    annie = await serve(ANNIE_IDLE_MINUTES="0.02")
    async with annie.call() as call:
        await until(lambda: call.ended)
    assert (call.ended, call.exchange.reply) == ("idle", pipeline.IDLE)
    assert (await annie.journal(call, "end"))[0]["reason"] == "idle"


async def test_a_call_cut_by_sleep_ends_with_its_reason(serve, claude, monkeypatch):
    annie, wall_clock = await serve(), time.time
    async with annie.call() as call:
        monkeypatch.setattr(time, "time", lambda: wall_clock() + 3600)
        await until(lambda: call.ended)
    assert (await annie.journal(call, "end"))[0]["reason"] == "sleep"


async def test_annie_says_when_she_is_not_recording(serve, claude, monkeypatch):
    def full(self):
        raise OSError(errno.ENOSPC, "No space left on device")

    annie = await serve(ANNIE_SNAPSHOT_SECONDS="0.1")
    with monkeypatch.context() as patch:
        patch.setattr(JournalWriter, "_create", full)
        async with annie.call() as call:
            await until(lambda: call.exchange.notices == [notice("not_recording")])
            await call.type("Hold on to this.")
            patch.undo()
            await until(lambda: call.exchange.notices == [notice("recording_again")])
    assert (await annie.journal(call, "message"))[0]["text"] == "Hold on to this."


async def test_a_model_that_was_started_again_is_announced(serve, ollama, monkeypatch):
    annie = await serve()
    monkeypatch.setattr("context_engine.models.ollama.revive", AsyncMock(return_value=True))
    async with annie.call() as call:
        turn = await call.type("Hello?")
    assert "my model stopped" in turn.notices[0] and [*turn.replies.values()] == ["I heard you."]
    assert turn.traces[0]["errors"] == ["Ollama had stopped, and was started again"]


async def test_a_refusal_for_budget_costs_nothing(serve, claude, deepgram):
    annie = await serve(ANNIE_DAILY_BUDGET="0", ANNIE_TTS="deepgram")
    async with annie.call() as call:
        await until(lambda: call.ended)
    assert (call.ended, call.exchange.notices) == ("budget", [notice("budget_spent")])
    assert not any(call.exchange.audio) and not list(annie.settings.transcripts.glob("*/*"))


async def test_the_budget_warns_and_then_stops_spending(serve, claude):
    prices = {f"ANNIE_PRICE_{kind}": 0 for kind in ("INPUT", "CACHE_READ", "CACHE_WRITE")}
    claude.turns.default = "word " * 80  # 100 tokens, or ten cents
    annie = await serve(ANNIE_DAILY_BUDGET="0.95", ANNIE_PRICE_OUTPUT="1000", **prices)
    notices = []
    async with annie.call() as call:
        while not call.ended:
            notices += (await call.type("More, please.")).notices
    assert (notices, call.ended) == ([notice("budget_warning"), notice("budget_spent")], "budget")
    async with annie.call() as call:
        await call.type("And now?")
    assert (call.ended, len(claude.streamed)) == ("budget", 10)
