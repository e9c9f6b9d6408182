"""Peers that stop reading or sending, with no close."""

import asyncio
import socket
import sys
from contextlib import AsyncExitStack
from urllib.parse import urlsplit

import httpx
import pytest

from context_engine.http import links
from context_engine.http.listening import listen
from tests.waiting import until
from voice.call import pipeline


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(links, "PROBE_SECONDS", 1)
    monkeypatch.setattr(links, "DEAD_SECONDS", 2)


async def stall(call, claude):
    """Stop reading, and have far more sent than the kernel holds."""
    transport = call.socket.transport
    transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
    transport.pause_reading()
    for n in range(1, 13):
        await call.send("client-message", {"t": "x" * 390_000 + str(n)})  # which the error quotes
    await call.send("send-text", {"content": "Are you there?"})
    await until(lambda: claude.streamed)


async def test_a_stalled_link_is_resumed_without_waiting_for_it(serve, claude, monkeypatch):
    monkeypatch.setattr(links, "DEAD_SECONDS", 600)
    monkeypatch.setattr(pipeline, "LAST_WORDS_SECONDS", 600)
    annie = await serve()
    async with asyncio.timeout(60), annie.call() as old:
        await stall(old, claude)
        async with annie.call(resume=old.info["id"]) as new:
            assert new.info["id"] == old.info["id"]
            assert (await new.type("Hello again.")).reply == "I heard you."
        old.socket.transport.abort()


async def test_a_stalled_link_frees_its_line_and_its_session_waits(serve, claude, impatient):
    annie = await serve()
    async with annie.call() as old, httpx.AsyncClient(trust_env=False) as web:

        async def free():
            return (await web.get(f"{annie.url}/api/calls")).json() == []

        old.socket.transport.pause_reading()
        await until(free)
        old.socket.transport.abort()
    async with annie.call(resume=old.info["id"]) as new:
        assert new.info["id"] == old.info["id"]


async def test_in_a_crowd_every_socket_is_still_read_to_its_end(serve, claude):
    annie = await serve()
    async with AsyncExitStack() as stack:
        calls = [await stack.enter_async_context(annie.call()) for _ in range(links.CROWD)]
        for text in ("Hello.", "word " * 70_000, "Goodbye for good."):
            answers = await asyncio.gather(*(call.type(text) for call in calls))
            assert all(answer.reply for answer in answers)
    await until(lambda: not links._WebSocket._open)


async def test_a_request_that_stops_arriving_is_aborted(serve, claude, impatient):
    url = urlsplit((await serve()).url)
    head = f"Host: {url.netloc}\r\nContent-Type: application/json\r\n"

    async def stop_after(sent):
        reader, writer = await asyncio.open_connection(url.hostname, url.port)
        writer.write(sent.encode())
        await asyncio.wait_for(asyncio.gather(reader.read(), return_exceptions=True), 60)
        writer.close()

    body = f"POST /api/agenda HTTP/1.1\r\n{head}Content-Length: 9\r\n\r\n{{"
    await asyncio.gather(*map(stop_after, ["", "GET /healthz HT", body]))


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's socket options")
def test_any_server_on_a_listener_gives_up_a_peer_that_does_not_read(impatient):
    with listen("127.0.0.1", 0) as listener, socket.create_connection(listener.getsockname()):
        served, _ = listener.accept()
        with served, pytest.raises(TimeoutError, match="Connection timed out"):
            served.settimeout(60)
            while True:
                served.send(bytes(65536))
