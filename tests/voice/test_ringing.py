"""What falls due in a live call, and what was missed before it."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

from context_engine.agenda.records import Plan
from context_engine.agenda.ringing import Ringer
from context_engine.language.when import When
from context_engine.memory.records import Origin
from tests.fakes.serving import Reply
from tests.waiting import until
from voice.call.chime import chime
from voice.clients.talk import session as talk


async def fall_due(engine, text="Feed the cat", kind="reminder", ago=0, repeat=None, **plan):
    """Add something whose time has come, and do the worker's part."""
    at = datetime.now(UTC) - timedelta(seconds=ago)
    added = await engine.agenda.add(
        "default", Plan(text, kind, When(at, repeat=repeat), **plan), Origin("cli")
    )
    ringer = Ringer(engine.agenda)
    for due, run in ((ringer.rings_due, ringer.ring), (ringer.sends_due, ringer.send)):
        for key in await due():
            await run(key)
    return added.id


async def states(engine):
    return sorted(item.state for item in await engine.agenda.items("default", all=True))


async def becomes(engine, *expected):
    async with asyncio.timeout(20):
        while await states(engine) != list(expected):
            await asyncio.sleep(0.05)


def own_messages(call):
    seen = []
    call.on_message = lambda m: seen.append(m["data"]) if m["type"] == "server-message" else None
    return seen


async def test_it_waits_for_the_reply_and_the_model_learns_of_it(serve, claude, engine):
    claude.say(Reply("Paris.", delay=1), "Yes.")
    annie = await serve()
    async with annie.call() as call:
        seen, asking = own_messages(call), asyncio.create_task(call.type("Capital of France?"))
        await until(lambda: claude.streamed)
        id = await fall_due(engine)
        await asking
        await becomes(engine, "rang")
        await call.type("Did I hear something?")
    due = {"type": "due", "id": id, "kind": "reminder", "text": "Feed the cat"}
    assert [one.get("text") for one in seen].index("Paris.") < seen.index(due)
    assert "Feed the cat" in claude.streamed[-1].prompt
    assert "Feed the cat" not in json.dumps(await annie.journal(call, "message"))


async def test_a_barge_in_loses_nothing(serve, claude, engine):
    claude.turns.default = "Yes."
    annie = await serve(ANNIE_TTS="local")
    async with annie.call() as call:
        seen = own_messages(call)
        await fall_due(engine)
        await until(lambda: len(call.exchange.audio) > len(chime()) / 2)
        assert chime().startswith(bytes(call.exchange.audio[:4000]))
        await call.type("Hang on, are you there?")
        assert await states(engine) == ["open"]
        await becomes(engine, "rang")
    assert [one["type"] for one in seen].count("due") == 2


async def test_stop_and_snooze_answer_what_rang_and_nothing_else(serve, claude, engine):
    annie = await serve()
    async with annie.call() as call:

        async def after_ring(text, *what, **plan):
            call.exchange.rang.clear()
            await fall_due(engine, *what, **plan)
            await until(lambda: call.exchange.rang)
            return (await call.type(text)).reply

        await call.type("Set a rice timer for an hour.")
        assert (
            await after_ring("Stop the timer.", "Tea", "timer", name="tea", seconds=60) == "Okay."
        )
        assert "2 minutes: egg" in await after_ring("Two more minutes.", "Egg", "timer", name="egg")
        alarm = {"name": "alarm", "repeat": "FREQ=DAILY"}
        assert await after_ring("Turn off the alarm.", "Alarm", **alarm) == "Okay."
        assert await after_ring("Snooze.") == "I'll ring again in 10 minutes."
    still = [item.text for item in await engine.agenda.items("default") if item.state == "open"]
    assert still == ["Egg timer", "Feed the cat", "Rice timer", "Alarm"] and not claude.streamed


async def test_what_nobody_got_is_said_first_and_once(serve, claude, engine, monkeypatch, capsys):
    claude.turns.default = "Hello."
    await fall_due(engine, ago=7200)
    assert await states(engine) == ["missed"]
    annie = await serve()
    monkeypatch.setattr(talk, "find", lambda home: annie.reach)
    options = {"out": None, "as_json": True, "user": "default", "resume": None}
    replies = []
    for _ in range(2):
        await talk.talk(annie.settings, ["Hi"], None, **options)
        replies.append(json.loads(capsys.readouterr().out)["turns"][0]["reply"])
    assert replies[0].startswith("You missed this") and "Feed the cat. Hello." in replies[0]
    assert replies[1] == "Hello."


async def test_an_incognito_timer_rings_and_keeps_a_quiet_call_open(serve, claude, engine):
    annie = await serve(ANNIE_IDLE_MINUTES="0.015")
    async with annie.call(incognito=True) as call:
        await call.type("Set a timer for three seconds.")
        await until(lambda: call.ended)
    assert (call.exchange.rang, call.ended) == (["Your 3 second timer is done."], "idle")
    assert await states(engine) == []
