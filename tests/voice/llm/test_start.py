"""What a start finds out about the model, and what it says."""

import re
import sys
from pathlib import Path

import pytest

from context_engine.errors import AnnieError
from context_engine.models.client import ModelError
from context_engine.settings import MODELS
from tests.fakes.anthropic_rules import MODELS as CLAUDES
from tests.fakes.serving import Reply
from voice.llm import checks
from voice.overview import overview
from voice.turn import Turn

DOCS = Path(__file__).parents[3] / "docs" / "providers.md"


@pytest.mark.parametrize("thinking", ["off", "on"])
@pytest.mark.parametrize("models_api", [True, False])
async def test_every_claude_gets_fields_that_it_takes(claude, start, thinking, models_api):
    claude.models_api = models_api
    for model in CLAUDES:
        talk = await start(ANNIE_CLAUDE_MODEL=model, ANNIE_THINKING=thinking)
        assert not (models_api and claude.rejected)
        claude.rejected.clear()
        assert await talk.say() == ("I heard you.", [])
        for field in ("thinking", "output_config", "context_management"):
            assert claude.probes[-1].body.get(field) == claude.streamed[-1].body.get(field)
    assert len(claude.probes) == len(CLAUDES)


@pytest.mark.parametrize(
    ("model", "fields"),
    [
        ("claude-haiku-5-5", {"thinking": {"type": "disabled"}}),
        ("claude-sonnet-5-5", {"thinking": {"type": "between_tools"}}),
        ("claude-sonnet-5-6", {"output_config": {"effort": "low"}}),
    ],
)
async def test_thinking_is_as_far_down_as_the_model_allows(claude, start, model, fields):
    await (await start(ANNIE_CLAUDE_MODEL=model)).say()
    body = claude.streamed[0].body
    assert {key: body[key] for key in ("thinking", "output_config") if key in body} == fields


@pytest.mark.parametrize(
    ("fault", "remedy"),
    [
        ({"workspace": "wrkspc_1"}, "ANTHROPIC_WORKSPACE_ID.*one workspace"),
        ({"credit": False}, "credit and spend limit"),
        ({"lifecycle": "retired"}, "retired.*ANNIE_CLAUDE_MODEL"),
        ({"key": "another"}, "ANTHROPIC_API_KEY"),
    ],
)
async def test_what_would_fail_every_turn_stops_the_start_and_fails_the_doctor(
    claude, start, configure, fault, remedy
):
    vars(claude).update(fault)
    with pytest.raises(AnnieError, match=remedy):
        await start()
    (check,) = await checks(configure())
    assert not check.ok and re.search(remedy, check.remedy)


async def test_the_workspace_is_sent(claude, start):
    claude.workspace = "wrkspc_1"
    assert await (await start(ANTHROPIC_WORKSPACE_ID="wrkspc_1")).say() == ("I heard you.", [])


async def test_a_busy_cloud_does_not_stop_the_start_but_the_doctor_names_it(claude, start):
    claude.probing.default = Reply(status=529)
    talk = await start()
    assert "529" in talk.lines and await talk.say() == ("I heard you.", [])
    assert not (await checks(talk.settings))[0].ok


async def test_the_doctor_asks_a_model_of_your_own_too(server, configure):
    assert all(check.ok for check in await checks(configure())) and server.probes
    server.probing.default = Reply("Out of memory", status=500)
    assert "Out of memory" in (await checks(configure()))[-1].remedy


@pytest.mark.parametrize(("mode", "rolls"), [("server", False), ("background", True)])
async def test_each_mode_reads_its_own_capability(claude, start, mode, rolls):
    talk = await start(ANNIE_CLAUDE_MODEL="claude-made-up-1", ANNIE_COMPACT_MODE=mode)
    assert ("rolling summary" in talk.lines) == rolls


@pytest.mark.parametrize(
    ("reply", "retry", "notice"),
    [
        (Reply(fault="error", error_status=500), True, "again"),
        (Reply(status=503), True, "busy"),
        (Reply(status=429, retry_after=1), True, "busy"),
        (Reply(status=429, retry_after=30), False, "busy"),
        (Reply("You have reached your specified API usage limits.", status=400), False, "credit"),
        (Reply("Something new", status=400), False, "log says why"),
    ],
)
async def test_a_failure_is_tried_again_only_if_that_can_help(claude, start, reply, retry, notice):
    claude.say(reply)
    with pytest.raises(ModelError) as caught:
        await (await start()).say()
    assert caught.value.retry == retry and notice in caught.value.notice
    assert caught.value.wait == (reply.retry_after or 0.3)


async def test_a_tools_argument_may_be_slow_to_come(claude, start):
    claude.say(Reply(tools=[("search_memory", {})], gap=0.6))
    talk = await start(ANNIE_STALL_SECONDS=0.5)
    assert await talk.say() == ("", [("search_memory", {})])


async def test_reasoning_that_claude_no_longer_accepts_is_dropped(claude, start):
    claude.say(Reply(tools=[("search_memory", {})], thinking="Hm."))
    talk = await start(ANNIE_CLAUDE_MODEL="claude-sonnet-5-6")
    talk.context.add(asked := {"role": "user", "content": "Look."})
    (wanted,) = [item async for item in talk.chat.reply(Turn())]
    talk.context.add(wanted.entry())
    talk.context.stand_in(asked, {"role": "user", "content": "Edited."})
    with pytest.raises(ModelError) as caught:
        await anext(talk.chat.reply(Turn()))
    assert caught.value.retry and await talk.say() == ("I heard you.", [])


@pytest.mark.parametrize("speed", [100, 3000])
@pytest.mark.parametrize("recurrent", [False, True])
async def test_annie_reads_ahead_only_if_the_cache_works(ollama, start, recurrent, speed):
    ollama.recurrent, ollama.prompt_speed = recurrent, speed
    talk = await start()
    await talk.chat.warm([{"role": "user", "content": "When is"}])
    assert talk.backend.reads_ahead == bool(ollama.requests) == (not recurrent)
    assert ("does not read ahead" in talk.lines) == recurrent
    assert max(probe.tokens for probe in ollama.probes) < min(512, speed)


@pytest.mark.parametrize(("count", "weak"), [(None, False), (10**9, True), (3 * 10**9, False)])
async def test_a_model_is_weak_only_if_it_is_known_to_be_small(server, start, count, weak):
    server.parameters, server.listed = count, [{"id": server.model, "meta": {"n_params": count}}]
    assert (await start()).backend.weak == weak


async def test_a_model_that_will_not_stop_thinking_is_named_and_given_room(ollama, start):
    ollama.always_thinks = True
    talk = await start()
    assert await talk.say() == ("I heard you.", []) and "thinks before each answer" in talk.lines
    assert ollama.streamed[0].body["options"]["num_predict"] > 2000


@pytest.mark.parametrize(
    ("variables", "does", "warning"),
    [
        ({}, "past 80,000 tokens waits", None),
        ({"ANNIE_COMPACT_MODE": "background"}, "beside the call", None),
        ({"ANNIE_COMPACT_MODE": "off", "ANNIE_CLEAR_TOOLS_TRIGGER": "90k"}, "is full", None),
        ({"ANNIE_CLEAR_TOOLS_TRIGGER": "90k"}, "waits", "not below ANNIE_COMPACT_TRIGGER"),
        ({"ANNIE_COMPACT_MODE": "off", "ANNIE_COMPACT_TRIGGER": "60k"}, "off", "does nothing"),
        ({"LLM_BACKEND": "ollama"}, "rolling summary", None),
        ({"LLM_BACKEND": "openai", "ANNIE_COMPACT_MODE": "off"}, "rolling", "MODE does nothing"),
        ({"ANNIE_CLAUDE_MODEL": "claude-new", "ANNIE_DAILY_BUDGET": 1}, "waits", "no price"),
    ],
)
def test_config_says_what_compaction_will_do(configure, variables, does, warning):
    line, *warnings = overview(configure(ANTHROPIC_API_KEY="k", **variables))["notes"]
    assert line.startswith("Compaction") and does in line
    assert [warning in one for one in warnings] == ([True] if warning else [])


async def test_the_provider_in_the_docs_takes_a_call(serve, tmp_path, monkeypatch):
    (code,) = re.findall(r"(?s)```python\n(.*?)```", DOCS.read_text())
    (tmp_path / "parrot.py").write_text(code)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.setitem(MODELS.homes, "parrot", "parrot:Parrot")
    async with (await serve(LLM_BACKEND="parrot")).call() as call:
        assert (await call.type("Pieces of eight.")).reply.endswith("Pieces of eight.")
