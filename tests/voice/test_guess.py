"""Replies that begin during the user's pause."""

import json

import pytest

from tests.fakes.serving import Reply
from tests.waiting import until
from transcripts import locks

QUIET = bytes(12_800)
NOTE = {"command": "create", "path": "/memories/vet.md", "file_text": "Wants the vet."}


@pytest.fixture
def listening(serve, deepgram):
    return lambda **variables: serve(hearing=True, ANNIE_RECALL_MS="5000", **variables)


@pytest.mark.parametrize("speculate", ["on", "off"])
@pytest.mark.parametrize("backend", ["claude", "ollama"])
async def test_a_right_guess_is_the_reply(listening, deepgram, say, request, backend, speculate):
    model = request.getfixturevalue(backend)
    deepgram.hear("Is it raining?")
    annie = await listening(ANNIE_PAUSE_SECONDS="1.5", ANNIE_SPECULATE=speculate)
    async with annie.call() as call:
        turn = await call.speak(say("Is it raining?"))
    [trace] = turn.traces
    assert (turn.heard, turn.reply, len(model.streamed)) == (["Is it raining?"], "I heard you.", 1)
    assert trace.get("guess") == ("kept" if speculate == "on" else None)
    if speculate == "on":
        stages = [trace["timings"][f"{stage}_ms"] for stage in ("heard", "recalled", "confirmed")]
        assert stages == sorted(stages)
        assert trace["recall"]["ms"] >= stages[1] - stages[0]
    assert len(trace["iterations"]) == 1 and trace["usage"]["output_tokens"]


async def test_a_wrong_guess_is_paid_for_and_leaves_no_other_mark(listening, deepgram, say, claude):
    claude.say(Reply("Guessed words.", tools=[("memory", NOTE)]))
    deepgram.hear("Book the vet.", "On Friday.")
    annie = await listening(ANNIE_PAUSE_SECONDS="3")
    async with annie.call() as call:
        await call.stream(say("Book the vet.") + QUIET)
        await until(lambda: claude.streamed)
        turn = await call.speak(say("On Friday."))
    assert (turn.heard, turn.reply) == (["Book the vet. On Friday."], "I heard you.")
    assert "Guessed" not in claude.streamed[-1].prompt + json.dumps(await annie.journal(call))
    assert not await annie.journal(call, "tool")
    wasted, *_, kept = await annie.journal(call, "trace")
    assert (wasted["guess"], wasted.get("reply"), kept["guess"]) == ("discarded", None, "kept")
    assert wasted["cost_usd"] > 0 and "timings" not in wasted


async def test_a_kept_guess_runs_its_tool_and_survives_a_failure(listening, deepgram, say, claude):
    claude.say(Reply(status=529), Reply(tools=[("memory", NOTE)]))
    deepgram.hear("Book the vet.")
    annie = await listening(ANNIE_PAUSE_SECONDS="1.5")
    async with annie.call() as call:
        turn = await call.speak(say("Book the vet."))
    assert (turn.reply, turn.traces[0]["guess"]) == ("I heard you.", "kept")
    assert len(await annie.journal(call, "tool")) == 1


async def test_names_from_memory_reach_the_recogniser(listening, deepgram, claude):
    annie = await listening()
    async with annie.call() as call:
        await call.type("Remember that my sister is called Odile.")
    async with annie.call():
        await until(lambda: len(deepgram.listeners) == 2)
    assert deepgram.listeners[1].query["keyterm"] == ["Odile"]


async def test_words_typed_during_the_pause_follow_the_spoken_ones(
    listening, deepgram, say, claude
):
    deepgram.hear("Book the vet.")
    annie = await listening(ANNIE_PAUSE_SECONDS="3")
    async with annie.call() as call:
        await call.stream(say("Book the vet.") + QUIET * 2)
        await until(lambda: claude.streamed)
        await call.type("Actually the barber.")
    said = [message["text"] for message in await annie.journal(call, "message")]
    assert said == ["Book the vet.", "Actually the barber.", "I heard you."]


async def test_a_local_model_reads_long_speech_before_it_ends(listening, deepgram, say, ollama):
    start = "I went down to the harbour this morning and"
    deepgram.hear(start)
    annie = await listening(ANNIE_PAUSE_SECONDS="3")
    async with annie.call() as call:
        await call.stream(say("Book the vet.") + QUIET)
        await until(lambda: any(request.last_text.endswith(start) for request in ollama.requests))
        assert not ollama.streamed
        deepgram.hear("bought some fish.")
        await call.speak(say("On Friday."))
    assert [request.last_text.splitlines()[-1] for request in ollama.streamed] == [
        f"{start} bought some fish."
    ]


@pytest.mark.parametrize("words", ["Book the vet.", ""])
async def test_bulk_work_is_held_only_until_the_answer(
    listening, deepgram, say, claude, home, words
):
    deepgram.hear(words)
    async with (await listening()).call() as call:
        await call.stream(say("Book the vet."))
        await until(lambda: locks.is_held(home / "turns.lock"))
        await call.stream(QUIET)
        await until(lambda: not locks.is_held(home / "turns.lock"))
        assert bool(claude.streamed) == bool(words)


async def test_bulk_work_is_held_while_the_model_writes(serve, deepgram, claude, home):
    claude.say(Reply("Well, " + "it goes on and on. " * 200, gap=0.1))
    async with (await serve(ANNIE_TTS="deepgram")).call() as call:
        await call.send("send-text", {"content": "Tell me a story."})
        await until(lambda: len(call.exchange.audio) > 24_000)
        assert locks.is_held(home / "turns.lock")
    await until(lambda: not locks.is_held(home / "turns.lock"))


async def test_the_turn_stays_open_while_the_reply_has_nothing_to_say(
    listening, deepgram, say, claude, monkeypatch
):
    monkeypatch.setattr("voice.speech.turns.DOUBT_SECONDS", 30)
    claude.turns.default = Reply("I heard you.", delay=3)
    deepgram.hear("Could you tell me?")
    async with (await listening()).call() as call:
        await call.stream(say("Book the vet.") + QUIET)
        await until(lambda: claude.streamed)
        await call.stream(QUIET * 2)
        deepgram.hear("Is it raining?")
        turn = await call.speak(say("Is it raining?"))
    assert (turn.heard, turn.reply) == (["Could you tell me? Is it raining?"], "I heard you.")
