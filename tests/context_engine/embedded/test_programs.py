import socket
import subprocess
import sys

import pytest

from context_engine.embedded.ollama_server import program
from context_engine.embedded.postgres import POSTGRES
from context_engine.embedded.programs import install, is_installed
from tests.waiting import until

pytestmark = pytest.mark.heavy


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
    assert not list(settings.cache.glob("programs/*/conda-meta/pgvector-*"))


async def test_programs_that_an_earlier_release_installed_are_used_as_they_are(tmp_path, capsys):
    for folder in ("postgresql-18", "ollama-cpu", "ollama-cuda", "ollama-metal"):
        (tmp_path / "programs" / folder).mkdir(parents=True)
    assert await install(POSTGRES, tmp_path) == tmp_path / "programs/postgresql-18/bin"
    assert is_installed(program(), tmp_path)
    assert not capsys.readouterr().err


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
    assert "AnnieError: PostgreSQL 18 is not in the cache" in result.stderr
    assert "ANNIE_DATABASE_URL" in result.stderr
