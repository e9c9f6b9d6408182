"""Calls over `/ws`: turns, hang-ups, dropped links and resuming."""

import asyncio
import gc
import json

import asyncpg
import psutil
import pytest

from context_engine.errors import AnnieError
from tests.fakes.serving import Reply
from tests.waiting import until
from voice.call import switchboard
from voice.clients.rtvi.client import Client, Frame

SPEECH = {"hearing": True, "ANNIE_TTS": "local"}
BULK = "The tide tables run on and on. " * 8000


def lines(records):
    return [(record["role"], record["text"]) for record in records]


def drop(call):
    call.socket.transport.abort()


def events(call):
    seen = []
    call.on_message = seen.append
    return seen


async def test_every_turn_lands_once_even_the_one_before_hanging_up(serve, claude, say, run_annie):
    claude.turns.default = "Good."
    annie = await serve(**SPEECH)
    async with annie.call(greet=True) as call:
        await call.speak(say("Yes, please."))
        await call.speak(say("Yes, please."))
        await call.stream(say("Book the doctor for Monday."))
    expected = ["hi, it's annie", "yes, please", "good", "yes, please", "good"]
    journal = await annie.journal(call, "message")
    stored = await asyncio.to_thread(run_annie, "show", call.info["id"], as_json=True)
    assert lines(stored["messages"]) == lines(journal)
    *earlier, last = [message["text"].lower().rstrip(".") for message in journal]
    assert [text.replace(",", "") for text in earlier] == [t.replace(",", "") for t in expected]
    assert "doctor for monday" in last


async def test_an_interrupted_reply_holds_only_what_was_played(serve, claude, say):
    padding = "It is a long crossing, with a fine view of the islands and the open sea. " * 3
    claude.say(f"The ferry leaves at nine. {padding}Tickets cost twelve euros.")
    annie = await serve(**SPEECH)
    async with annie.call() as call:
        seen = events(call)
        await call.send("send-text", {"content": "When is the ferry?"})
        await until(lambda: {"text": "nine."} in [event.get("data") for event in seen])
        await call.speak(say("Wait, which ferry is that?"))
    reply = (await annie.journal(call, "message"))[1]
    assert reply["interrupted"] and reply["text"].startswith("The ferry leaves at nine.")
    assert "twelve" not in reply["text"] + claude.streamed[-1].prompt
    assert reply["text"] in claude.streamed[-1].prompt


async def test_a_reply_interrupted_before_any_audio_is_not_saved(serve, claude):
    claude.say(Reply("Too late.", delay=30), "Fine.")
    annie = await serve(ANNIE_TTS="local")
    async with annie.call() as call:
        await call.send("send-text", {"content": "One."})
        await until(lambda: claude.streamed)
        await call.type("Two.")
    assert [m["text"] for m in await annie.journal(call, "message")] == ["One.", "Two.", "Fine."]


async def test_a_noise_that_cuts_a_reply_off_leaves_no_question_open(
    serve, claude, say, monkeypatch
):
    async def nothing(self, utterance):
        return "".join(["" async for _ in utterance.chunks()])

    monkeypatch.setattr("voice.speech.local.WhisperHearing.transcribe", nothing)
    claude.say(Reply("Too late.", delay=30), "At nine.")
    async with (await serve(hearing=True, ANNIE_STALL_SECONDS="60")).call() as call:
        await call.send("send-text", {"content": "When is the ferry?"})
        await until(lambda: claude.streamed)
        assert (await call.speak(say("Hello there."))).reply == "At nine."


async def test_words_typed_in_a_rush_before_hanging_up_all_land(serve, claude):
    annie, texts = await serve(), [f"Line {n}" for n in range(10)]
    async with annie.call() as call:
        for text in texts:
            await call.send("send-text", {"content": text})
    assert [m["text"] for m in await annie.journal(call, "message") if m["role"] == "user"] == texts


async def test_the_next_call_is_briefed_on_the_one_that_just_ended(serve, claude):
    annie = await serve()
    async with annie.call(timezone="Asia/Kolkata") as first:
        await first.type("My dog is called Biscuit.")
    async with annie.call(user="tomas") as other:
        await other.type("Hello")
    assert "Biscuit" not in claude.streamed[-1].prompt
    async with annie.call() as second:
        await second.type("Hello")
    assert "Biscuit" in claude.streamed[-1].system
    assert (await annie.journal(first, "session"))[0]["started_at"].endswith("+05:30")
    assert "Biscuit" not in json.dumps(await annie.journal(second))


async def test_the_model_can_write_the_greeting(serve, claude):
    claude.say("Hello again. How is Biscuit?")
    annie = await serve(ANNIE_GREETING="auto")
    async with annie.call(greet=True) as call:
        pass
    assert lines(await annie.journal(call, "message")) == [("assistant", call.exchange.reply)]
    assert call.exchange.reply == "Hello again. How is Biscuit?"


async def test_twenty_drops_make_one_session(serve, claude):
    annie, session = await serve(), None
    for n in range(21):
        async with annie.call(greet=True, resume=session) as call:
            session = session or call.info["id"]
            await call.type(f"Turn {n}")
            if n < 20:
                drop(call)
    texts = [message["text"] for message in await annie.journal(call, "message")]
    assert texts[0] == "Hi, it's Annie."
    assert texts[1:] == [text for n in range(21) for text in (f"Turn {n}", "I heard you.")]
    assert len(list(annie.settings.transcripts.glob("*/*"))) == 1
    assert len({request.system for request in claude.streamed}) == 1


async def test_a_new_call_is_briefed_on_a_waiting_session_and_leaves_it_waiting(serve, claude):
    annie = await serve()
    async with annie.call() as phone:
        await phone.type("My dog is called Biscuit.")
        drop(phone)
    async with annie.call() as laptop:
        await laptop.type("Hello")
        assert "Biscuit" in claude.streamed[-1].system
        async with annie.call(resume=phone.info["id"]) as back:
            assert back.info["id"] == phone.info["id"]


async def test_waiting_sessions_neither_pile_up_nor_pass_the_limit_on_calls(serve, claude):
    annie, dropped = await serve(ANNIE_CALLS_PER_USER=1), []
    for _ in range(2):
        async with annie.call() as call:
            dropped.append(call)
            drop(call)
    async with annie.call():
        assert (await annie.journal(dropped[0], "end"))[0]["reason"] == "dropped"
        with pytest.raises(AnnieError, match="ANNIE_CALLS_PER_USER"):
            await annie.call(resume=dropped[1].info["id"]).__aenter__()


async def test_going_incognito_ends_the_recorded_call_and_a_continuation_is_taken_over(
    serve, claude
):
    annie = await serve()
    async with annie.call() as recorded:
        await recorded.type("My dog is called Biscuit.")
        again = {"resume": recorded.info["id"], "incognito": True}
        async with annie.call(**again) as first, annie.call(**again) as second:
            await until(lambda: recorded.ended and first.ended)
            assert (recorded.ended, first.ended) == ("replaced", "replaced")
            assert second.info["incognito"] and second.info["id"] == first.info["id"]
    assert (await annie.journal(recorded, "end"))[0]["reason"] == "replaced"


async def test_a_reconnect_replaces_a_half_open_connection(serve, claude):
    annie = await serve()
    async with annie.call() as old, annie.call(resume=old.info["id"]) as new:
        await until(lambda: old.ended)
        assert (old.ended, new.info["id"]) == ("replaced", old.info["id"])
        assert (await new.type("Still here?")).reply == "I heard you."
    assert (await annie.journal(new, "end"))[0]["reason"] == "hangup"


async def test_a_dropped_session_ends_when_nobody_returns(serve, claude, monkeypatch):
    monkeypatch.setattr(switchboard, "RECONNECT_SECONDS", 0.1)
    annie = await serve()
    async with annie.call() as call:
        drop(call)
    assert (await annie.journal(call, "end"))[0]["reason"] == "dropped"


async def test_resuming_starts_from_the_last_summary_even_on_the_other_backend(
    serve, claude, request
):
    claude.summaries.add("Locker 417, and tides.")
    annie = await serve(ANNIE_COMPACT_TRIGGER="50k")
    async with annie.call(scope="boat") as first:
        await first.type(BULK)
        await first.type("My cat is Olive.")
    await annie.journal(first)
    async with annie.call(resume=first.info["id"]) as second:
        await second.type("My hen is Pearl.")
    await annie.journal(second)

    ollama = request.getfixturevalue("ollama")
    annie = await serve(ANNIE_MEMORY="off")
    async with annie.call(resume=second.info["id"], greet=True) as third:
        await third.type("Where were we?")
    prompt = ollama.streamed[-1].prompt
    assert all(kept in prompt for kept in ("Locker 417", "Olive", "Pearl"))
    assert "tide tables" not in prompt
    (header,) = await annie.journal(third, "session")
    assert (header["continues"], header["scope"]) == (second.info["id"], "boat")
    assert len(await annie.journal(third, "message")) == 2


async def test_nobody_resumes_or_becomes_another_user(serve, claude):
    annie = await serve()
    async with annie.call(user="tomas") as call:
        for options in ({"resume": call.info["id"]}, {"resume": f"../tomas/{call.info['id']}"}):
            with pytest.raises(AnnieError, match="has no session"):
                await annie.call(**options).__aenter__()
        with pytest.raises(AnnieError, match="choose the user"):
            await Client.call(annie.url, user="tomas").__aenter__()


async def test_an_incognito_call_leaves_no_journal(serve, claude):
    annie = await serve()
    async with annie.call(incognito=True) as call:
        assert (await call.type("A secret.")).reply == "I heard you."
    assert not list(annie.settings.transcripts.glob("*/*"))


async def test_bad_frames_get_an_error_and_the_call_goes_on(serve, claude):
    async with (await serve()).call() as call:
        odd_audio = Frame(audio={"audio": b"x", "sample_rate": 16000, "num_channels": 1})
        for junk in ("text", b"\xff\xff", odd_audio, Frame(message={"data": "[1]"})):
            await call.socket.send(junk.SerializeToString() if isinstance(junk, Frame) else junk)
        for data in ({"content": " "}, {"content": "x" * 400_001}, None):
            await call.send("send-text", data)
        await call.send("send-file", {})
        assert len((await call.sync()).errors) == 8
        assert (await call.type("Hello \ud800")).reply == "I heard you."


async def test_calls_clean_up_after_themselves(serve, claude, monkeypatch):
    monkeypatch.setattr(switchboard, "RECONNECT_SECONDS", 0.1)
    claude.turns.default = Reply("One two three four five six.", gap=0.01)
    annie = await serve(hearing=True)

    async def calls(count):
        for n in range(count):
            async with annie.call() as call:
                if n % 2:
                    await call.type("Hello")
                else:
                    seen = events(call)
                    await call.send("send-text", {"content": "Hello"})
                    await until(lambda seen=seen: "bot-llm-text" in [e["type"] for e in seen])
                    drop(call)
            await annie.journal(call)

    def in_use():
        gc.collect()
        sessions = sum(
            type(thing).__name__ in ("Conversation", "Call") for thing in gc.get_objects()
        )
        # The pool's connections come and go, up to its limit.
        pooled = sum(
            type(thing) is asyncpg.Connection and not thing.is_closed()
            for thing in gc.get_objects()
        )
        assert pooled <= 10
        return len(asyncio.all_tasks()), psutil.Process().num_fds() - pooled, sessions

    await calls(4)
    before = in_use()
    await calls(50)
    await until(lambda: all(now <= then for now, then in zip(in_use(), before, strict=True)), 20)
