"""Typed messages that have ids."""

import json
import threading
from uuid import uuid4

import pytest

from tests.fakes.serving import Reply
from tests.waiting import until
from voice.clients.rtvi.client import Frame


async def send(call, id, text):
    message = {"label": "rtvi-ai", "type": "send-text", "id": id, "data": {"content": text}}
    await call.socket.send(Frame(message={"data": json.dumps(message)}).SerializeToString())


async def test_an_id_is_taken_once_even_by_the_session_that_continues(serve, claude):
    annie, id = await serve(), str(uuid4())
    async with annie.call() as first:
        for one in (id, id, "7", "7"):  # a client's own counter may repeat, and means nothing
            await send(first, one, "Yes.")
            await first.sync()
    said = [record["id"] for record in await annie.journal(first, "message")]
    assert (said[0], len(said)) == (id, 6)

    async with annie.call(resume=first.info["id"]) as second:
        await send(second, id, "Yes.")
        await second.sync()
    assert await annie.journal(second, "message") == []


@pytest.mark.parametrize("dropped", [True, False])
async def test_a_repeat_gets_the_answer_that_is_still_owed(serve, claude, dropped):
    annie, id, finish = await serve(), str(uuid4()), threading.Event()
    claude.say(Reply("Never sent.", hold=finish), "At last.")
    async with annie.call() as first:
        await send(first, id, "Are you there?")
        await until(lambda: len(claude.turns.queue) == 1)
        if dropped:
            first.socket.transport.abort()
    async with annie.call(resume=first.info["id"]) as second:
        await send(second, id, "Are you there?")
        exchange = await second.sync()
    finish.set()
    assert (exchange.heard, exchange.reply) == ([], "At last.")
    assert claude.streamed[-1].prompt.count("Are you there?") == 1
