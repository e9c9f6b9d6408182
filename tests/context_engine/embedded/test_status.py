import os
import shutil

import pytest

from context_engine.embedded import checks
from context_engine.embedded.status import chat_checks
from tests.fakes.ollama import FakeOllama


async def failures(settings):
    found = await checks(settings) + chat_checks(settings)
    return {check.name: check.remedy for check in found if not check.ok}


async def test_a_fresh_machine_is_told_what_is_missing_and_nothing_is_written(configure, home):
    found = await failures(configure(ANNIE_CACHE=home / "cache", ANNIE_OLLAMA_MODEL="135m"))
    assert set(found) == {"PostgreSQL 18", "Ollama", "Chat model"}
    assert not list(home.iterdir())


async def test_an_installed_machine_passes(configure, postgres_url, real_ollama):
    assert await failures(configure(ANNIE_OLLAMA_MODEL="135m")) == {}


async def test_a_configured_ollama_is_asked_for_its_model(configure):
    with FakeOllama() as fake:
        settings = configure(**fake.variables, ANNIE_DATABASE_URL="postgresql:///mine")
        assert await failures(settings) == {}
        assert set(await failures(configure(ANNIE_OLLAMA_MODEL="absent"))) == {"Chat model"}
    assert "OLLAMA_HOST" in (await failures(settings))["Ollama"]


async def test_a_full_disk_is_named(configure, home, monkeypatch):
    nearly_full = shutil.disk_usage(home)._replace(free=100_000_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: nearly_full)
    found = await failures(configure(ANNIE_CACHE=home / "cache"))
    assert "ANNIE_HOME" in found["Home"]
    assert "ANNIE_CACHE" in found["Cache"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root changes user")
async def test_root_is_told_of_a_home_that_postgres_cannot_enter(configure, home):
    home.chmod(0o700)
    assert "chmod o+x" in (await failures(configure()))["Home"]
