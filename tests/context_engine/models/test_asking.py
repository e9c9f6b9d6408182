"""Jobs, on each provider."""

import subprocess
import sys

import pytest
from pydantic import BaseModel

from context_engine.models.asking import BadAnswerError, ModelError, language_model
from tests.fakes.serving import Reply


class Pet(BaseModel):
    species: str


@pytest.fixture(params=["claude", "ollama", "openai"])
def fake(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def fill(open_engine, journal):
    journal("s", "Hello")

    async def fill(**variables):
        async with (
            open_engine(**variables) as engine,
            language_model(engine.settings, engine.database) as model,
        ):
            await engine.ingest()
            return await model.fill("default", "test", "Name the pet.", "Biscuit barks.", Pet)

    return fill


async def test_the_object_is_taken_from_whatever_surrounds_it(fake, fill):
    fake.jobs.add('<think>{Hm}</think>Here:\n```json\n{"species": "dog"}\n```', "A dog.")
    assert await fill() == Pet(species="dog")
    with pytest.raises(BadAnswerError, match="JSON"):
        await fill()
    assert not fake.rejected and not fake.probes


async def test_a_failure_quotes_nothing_since_it_is_stored(fake, fill):
    fake.jobs.add(Reply("Cannot read 'Biscuit barks.'", status=400), Reply(status=400))
    with pytest.raises(ModelError, match="400") as caught:
        await fill()
    assert "Biscuit" not in str(caught.value)


async def test_claude_does_not_think_over_a_job(claude, fill):
    await fill()
    await fill(ANNIE_CLAUDE_MODEL="claude-opus-5-6")
    haiku, opus = (request.body for request in claude.requests)
    assert haiku["thinking"] == {"type": "disabled"}
    assert (opus["output_config"]["effort"], "format" in opus["output_config"]) == ("low", True)


async def test_the_schema_is_spelt_out_where_ollama_may_ignore_it(ollama, fill):
    await fill()
    ollama.models[ollama.model] = ["completion"]
    await fill()
    assert ["species" in request.system for request in ollama.requests] == [True, False]


async def test_the_schema_is_spelt_out_for_a_server_that_refuses_it(openai, fill):
    openai.refuses = {"response_format": "This type is unavailable."}
    openai.jobs.add('{"species": "dog"}')
    assert await fill() == Pet(species="dog")
    assert "species" in openai.requests[0].system


@pytest.mark.heavy
def test_reading_the_settings_loads_no_sdk(home):
    code = (
        "import sys; from voice.overview import Settings, overview; "
        "overview(Settings.load()); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"anthropic", "openai", "ollama", "pipecat", "mcp"} & set(loaded)
