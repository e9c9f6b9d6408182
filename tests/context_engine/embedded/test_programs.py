import socket
import subprocess
import sys

import pytest

from context_engine.embedded.postgres import POSTGRES
from context_engine.embedded.programs import install, is_installed
from tests.waiting import until


async def test_a_killed_install_heals_when_two_starts_follow(
    configure, home, holder, strict_umask, capfd
):
    settings = configure(ANNIE_CACHE=home / "a cache é")
    first = await holder()
    await until(lambda: list(settings.cache.glob("programs/*/downloads/packages/*/info")), 300)
    await first.kill()
    assert not is_installed(POSTGRES, settings.cache)
    capfd.readouterr()

    holders = [
        await holder(),
        await holder(
            before="settings = settings.model_copy(update=dict(home=settings.home / 'other'))"
        ),
    ]
    assert len({await each.address() for each in holders}) == 2
    for each in holders:
        await each.leave()
    assert capfd.readouterr().err.count("Downloading PostgreSQL") == 1
    assert not list(settings.cache.glob("programs/*.partial"))


async def test_once_installed_no_downloader_is_imported(configure, holder):
    await install(POSTGRES, configure().cache)
    warm = await holder(before="sys.modules.update(rattler=None, httpx=None, ollama=None)")
    await warm.address()
    await warm.leave()


@pytest.fixture
def no_network(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for name in ("HTTPS_PROXY", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{closed.getsockname()[1]}")
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        yield


def test_with_no_network_the_program_and_the_setting_are_named(home, no_network):
    script = (
        "import asyncio, pathlib; from context_engine.embedded import postgres, programs\n"
        "asyncio.run(programs.install(postgres.POSTGRES, pathlib.Path('cache').absolute()))"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "AnnieError: PostgreSQL 18 with pgvector is not in the cache" in result.stderr
    assert "ANNIE_DATABASE_URL" in result.stderr
