"""One real server and one Chromium, whose microphone repeats a sentence, for all these tests."""

import itertools
import os
import shutil
import socket
import sys
import tempfile
import wave
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from context_engine.engine import Engine
from context_engine.settings import EngineSettings
from tests.fakes.anthropic import FakeClaude
from tests.fixtures.annie import AnnieProcess
from tests.voice.web.helpers import HOST, SPOKEN, program

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--use-fake-ui-for-media-stream",
    "--use-fake-device-for-media-stream",
    "--allow-loopback-in-peer-connection",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP {HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
WAIT_MS = int(os.environ.get("PAGE_WAIT_MS", "60000"))
# WebRTC leaves loopback out, and a test should need no other interface.
ANNIE = [
    sys.executable,
    "-c",
    "import aioice.ice, voice.cli\n"
    "aioice.ice.get_host_addresses = lambda **_: ['127.0.0.1']\n"
    "voice.cli.main()",
]
expect.set_options(timeout=WAIT_MS)
_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def server():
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
            variables=variables,
            public=public,
            sockets={"https": secure, "http": plain},
        )
        process.stop()
    shutil.rmtree(home, ignore_errors=True)


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def beside(server):
    """An engine on the server's home, as a command has."""
    with mock.patch.dict(os.environ, server.variables):
        settings = EngineSettings.load()
    async with Engine.open(settings) as engine:
        yield engine


@pytest_asyncio.fixture(loop_scope="session")
async def site(server, beside):
    """The server, and a new `user` with an empty account and a `token`."""
    user = f"user{next(_numbers)}"
    token = await beside.people.add(user)
    return SimpleNamespace(**vars(server), engine=beside, user=user, token=token)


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
    """`page = await visit("#/history")`, signed in. A script or policy error fails the test.

    Each visit is a browser of its own, unless it is a tab `beside` another page.
    """
    contexts, faults = [], []

    async def visit(route="", *, url=site.url, before="", token=site.token, beside=None, **options):
        if not (context := beside and beside.context):
            defaults = {"ignore_https_errors": True, "locale": "en-GB", "timezone_id": "UTC"}
            defaults["service_workers"] = "block"
            contexts.append(context := await browser.new_context(**defaults | options))
            context.set_default_timeout(WAIT_MS)
            if token:
                await context.add_cookies(
                    [{"name": "annie", "value": token, "url": url, "httpOnly": True}]
                )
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
    site.claude.turns.queue.clear()
    assert not faults
    assert not site.claude.rejected
