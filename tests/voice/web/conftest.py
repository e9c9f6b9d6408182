"""One real server and one Chromium, whose microphone repeats a sentence, for all these tests."""

import os
import shutil
import socket
import sys
import tempfile
import wave
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from context_engine.http.listening import listen
from tests.fakes.anthropic import FakeClaude
from tests.fixtures.annie import QUICK, AnnieProcess
from tests.voice.web.helpers import HOST, SPOKEN, program
from tests.waiting import until

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--use-fake-ui-for-media-stream",
    "--use-fake-device-for-media-stream",
    "--allow-loopback-in-peer-connection",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP {HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# WebRTC leaves loopback out, and a test should need no other interface.
ANNIE = [
    sys.executable,
    "-c",
    "import aioice.ice, voice.cli\n"
    "aioice.ice.get_host_addresses = lambda **_: ['127.0.0.1']\n"
    "voice.cli.main()",
]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
def site():
    """The server, with local speech and a fake Claude, and the sockets that proxies may use."""
    home = Path(tempfile.mkdtemp(prefix="annie-page-")).resolve()
    home.chmod(0o711)
    with (
        FakeClaude() as claude,
        socket.create_server(("127.0.0.1", 0)) as secure,
        socket.create_server(("127.0.0.1", 0)) as plain,
    ):
        public = {
            "https": f"https://{HOST}:{secure.getsockname()[1]}",
            "http": f"http://{HOST}:{plain.getsockname()[1]}",
        }
        variables = claude.variables | {
            "ANNIE_HOME": str(home),
            "ANNIE_PUBLIC_URL": ", ".join(public.values()),
            "ANNIE_OLLAMA_PRIVATE": "on",
            "ANNIE_EMBEDDING_MODEL": "off",
            "ANNIE_DISTILL": "off",
            "ANNIE_BRIEFING_CHARS": "600",
            "ANNIE_RECALL_MS": "5000",
            "ANNIE_STALL_SECONDS": "120",
            "PYTHONPATH": str(Path(__file__).parents[3]),
        }
        process = AnnieProcess(home / "log", command=ANNIE, cwd=home, env=os.environ | variables)
        yield SimpleNamespace(
            url=process.url,
            home=home,
            claude=claude,
            public=public,
            sockets={"https": secure, "http": plain},
        )
        process.stop()
    shutil.rmtree(home, ignore_errors=True)


@pytest.fixture
def own_site(site, open_engine, configure, monkeypatch):
    """`async with own_site() as (url, engine)`: a text-only server with an empty memory."""
    from voice import server, services

    monkeypatch.setattr(services, "_engine_process", nullcontext)

    @asynccontextmanager
    async def own_site():
        settings = configure(**QUICK | site.claude.variables)
        with listen("127.0.0.1", 0) as listener:
            async with (
                open_engine() as engine,
                server.running(settings, listener, lambda _: None, hearing=False) as reach,
            ):
                yield reach.url, engine

    return own_site


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def browser(say, tmp_path_factory):
    recording = tmp_path_factory.mktemp("microphone") / "speech.wav"
    with wave.open(str(recording), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        # It plays in a loop, so a slow start misses nothing for good.
        file.writeframes(bytes(2 * 32_000) + say(SPOKEN) + bytes(6 * 32_000))
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(
            executable_path=program("chromium"),
            args=[*FLAGS, f"--use-file-for-fake-audio-capture={recording}"],
        )


@pytest_asyncio.fixture(loop_scope="session")
async def visit(site, browser):
    """`page = await visit("#/history")`. A script error or a broken policy fails the test."""
    contexts, faults = [], []

    async def visit(route="", *, url=site.url, before="", **options):
        defaults = {"ignore_https_errors": True, "locale": "en-GB", "timezone_id": "UTC"}
        contexts.append(context := await browser.new_context(**defaults | options))
        context.set_default_timeout(60_000)
        await context.add_init_script(
            "addEventListener('securitypolicyviolation', (e) => { throw Error(e.blockedURI) });"
            + before
        )
        page = await context.new_page()
        page.on("pageerror", faults.append)
        await page.goto(f"{url}/{route}")
        return page

    yield visit
    for context in contexts:
        await context.close()
    asking = await browser.new_context()

    async def hung_up():
        return not await (await asking.request.get(f"{site.url}/api/calls")).json()

    await until(hung_up)
    await asking.close()
    assert not faults
    assert not site.claude.rejected
