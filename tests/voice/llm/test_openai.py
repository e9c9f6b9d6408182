import json

import pytest

from context_engine.errors import AnnieError, SettingError
from context_engine.models.asking import language_model
from context_engine.models.client import ModelError, RefusalError
from context_engine.store.usage import cost_usd
from tests.fakes.serving import Reply
from tests.waiting import until

CALLS = [("search_memory", {"query": "ferry"}), ("search_memory", {"query": "tides"})]
PRICED = {"ANNIE_PRICE_INPUT": 2, "ANNIE_PRICE_OUTPUT": 8}


async def test_a_call_with_a_greeting_tools_and_a_rolling_summary(serve, openai):
    openai.window = openai.listed[0]["max_model_len"] = 4096
    openai.say(Reply("Looking.", tools=CALLS), "At nine.")
    openai.jobs.default = "The ferry is at nine."
    annie = await serve(ANNIE_GREETING="Hello there.")
    async with annie.call(greet=True) as call:
        assert (await call.type("When is the ferry?")).reply == "Looking. At nine."
        for _ in range(12):
            await call.type("The tide tables run on and on. " * 25)
        await until(lambda: any("Summarise" in one.last_text for one in openai.requests))
        while "The ferry is at nine." not in openai.streamed[-1].prompt:
            await call.type("And?")
    assert not openai.rejected and len(await annie.journal(call, "tool")) == 2
    trace = next(one for one in await annie.journal(call, "trace") if one.get("tools"))
    assert (trace["backend"], trace["model"]) == ("openai", openai.model)
    assert trace["iterations"][0]["input_tokens"] == openai.streamed[0].tokens


async def test_any_history_makes_a_valid_request(openai, start):
    talk = await start()
    call = {"id": "a", "type": "function", "function": {"name": "fare", "arguments": "{}"}}
    talk.context.add(
        {"role": "assistant", "content": "Hi."},
        {"role": "assistant", "tool_calls": [call], "thinking": []},
        {"role": "tool", "tool_call_id": "lost", "content": "Its call is gone."},
        {"role": "developer", "content": "A note."},
        {"role": "user", "content": " "},
    )
    assert await talk.say("Half a pair: \ud83d") == ("I heard you.", [])


@pytest.mark.parametrize(
    "labels",
    [None, lambda n: {"id": f"c{n}"}, lambda n: {"index": 0, "id": f"c{n}"}, lambda n: {}],
    ids=["in fragments", "no index", "one index", "neither"],
)
async def test_tool_calls_are_joined_however_they_stream(openai, start, labels):
    if labels:
        openai.fragments = lambda tools: [
            labels(n) | {"function": {"name": name, "arguments": json.dumps(given)}}
            for n, (name, given) in enumerate(tools)
        ]
    openai.say(Reply(tools=CALLS))
    assert await (await start()).say() == ("", CALLS)


async def test_garbled_arguments_run_nothing(openai, start):
    openai.fragments = lambda tools: [{"index": 0, "function": {"name": "a", "arguments": '{"x'}}]
    with pytest.raises(ModelError, match="garbled"):
        await (await start()).say()


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("max_tokens", "'max_tokens' is not supported. Use 'max_completion_tokens' instead."),
        ("stream_options", "Unknown parameter: 'stream_options'."),
        ("temperature", "'temperature' does not support 0.3 with this model."),
        ("tools", '"auto" tool choice requires --enable-auto-tool-choice'),
    ],
)
async def test_a_field_that_the_server_refuses_is_sent_once(openai, start, field, message):
    openai.refuses = {field: message}
    talk = await start()
    for _ in range(2):
        assert await talk.say() == ("I heard you.", [])
    assert len(openai.rejected) == 1 and talk.turn.usage["input_tokens"] > 0
    assert ("no tools" in talk.lines) == (field == "tools")
    assert openai.streamed[0].body.keys() & {"max_tokens", "max_completion_tokens"}


@pytest.mark.parametrize("obeys", [True, False])
async def test_a_model_that_thinks_is_asked_not_to(openai, start, obeys):
    openai.thinks = True
    openai.refuses = {} if obeys else {"reasoning_effort": "Reasoning is mandatory here."}
    talk = await start()
    assert await talk.say() == ("I heard you.", [])
    assert ("thinks before each answer" in talk.lines) == (not obeys)


@pytest.mark.parametrize(
    ("entry", "variables", "window"),
    [
        ({"meta": {"n_ctx": 6000, "n_ctx_train": 131_072}}, {}, 6000),
        ({"context_length": 7000}, {"ANNIE_OPENAI_CONTEXT": "5k"}, 5000),
        ({"max_model_len": 7000}, {"ANNIE_OPENAI_CONTEXT": "50k"}, 7000),
        ({}, {"ANNIE_OPENAI_CONTEXT": "8k"}, 8000),
        ({}, {}, 4096),
    ],
)
async def test_the_model_and_its_window_are_discovered(openai, start, entry, variables, window):
    openai.listed = [{"id": "text-embedding-small"}, {"id": openai.model} | entry]
    talk = await start(**variables)
    assert (talk.backend.model, talk.chat.thresholds["window"]) == (openai.model, window)
    assert ("set ANNIE_OPENAI_CONTEXT" in talk.lines) == (not entry and not variables)


async def test_a_server_with_no_list_needs_the_models_name(openai, start):
    openai.listed = None
    with pytest.raises(AnnieError, match="ANNIE_OPENAI_MODEL and OPENAI_BASE_URL"):
        await start()
    assert await (await start(ANNIE_OPENAI_MODEL=openai.model)).say() == ("I heard you.", [])


async def test_each_mistake_in_the_settings_is_named(openai, start):
    openai.listed.append({"id": "other"})
    with pytest.raises(SettingError, match=r"ANNIE_OPENAI_MODEL.*'other'"):
        await start()
    with pytest.raises(AnnieError, match=r"404.*ANNIE_OPENAI_MODEL"):
        await start(ANNIE_OPENAI_MODEL="absent")
    with pytest.raises(AnnieError, match="OPENAI_API_KEY") as caught:
        await start(OPENAI_API_KEY="hunter2")
    assert "hunter2" not in str(caught.value)
    openai.stop()
    with pytest.raises(AnnieError, match=r"connection failed.*OPENAI_BASE_URL"):
        await start()


@pytest.mark.parametrize(
    ("reply", "kind", "cause"),
    [
        (Reply(status=429), ModelError, "429"),
        (Reply("insufficient_quota", status=429), ModelError, "credit"),
        (Reply("Half", fault="error"), ModelError, "The engine died"),
        (Reply("Half", fault="break"), ModelError, "connection failed"),
        (Reply("Half", fault="no_end"), ModelError, "broke off"),
        (Reply("Half", fault="stall"), ModelError, "stalled"),
        (Reply(stop="content_filter"), RefusalError, "refusal"),
    ],
)
async def test_a_failed_reply_is_named_and_the_next_works(openai, start, reply, kind, cause):
    openai.say(reply)
    talk = await start(tools=(), ANNIE_STALL_SECONDS=1 if reply.fault == "stall" else 30)
    with pytest.raises(kind, match=cause):
        await talk.say()
    assert await talk.say() == ("I heard you.", [])


async def test_nothing_stray_in_the_environment_is_sent(openai, start, monkeypatch):
    openai.key = None
    monkeypatch.delenv("OPENAI_API_KEY")
    for name in ("ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "stray")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: stray\nAuthorization: Bearer stray")
    await (await start()).say()
    for request in [*openai.others, *openai.probes, *openai.requests]:
        assert "stray" not in str(request.headers) and "authorization" not in request.headers


async def test_the_cost_is_the_set_price_or_else_what_the_server_reports(openai, start):
    openai.cost = 0.0125
    talk = await start()
    await talk.say()
    assert cost_usd(talk.settings, talk.turn.usage) == 0.0125
    used = openai.streamed[0].usage
    assert talk.turn.context_tokens == used["prompt_tokens"] + used["completion_tokens"]
    talk = await start(**PRICED)
    await talk.chat.warm()
    await talk.say()
    price = (2 * used["prompt_tokens"] + 8 * used["completion_tokens"]) / 1e6
    assert cost_usd(talk.settings, talk.turn.usage) == pytest.approx(price)
    assert openai.requests == openai.streamed  # no request is paid for just to warm a cache


async def test_real_ollama_takes_a_turn_and_a_job_on_its_v1(
    real_ollama, start, open_engine, journal
):
    journal("s", "Hello")
    url = f"{real_ollama.host}/v1"
    talk = await start(
        LLM_BACKEND="openai", OPENAI_BASE_URL=url, ANNIE_OPENAI_MODEL=real_ollama.name
    )
    words, _ = await talk.say("What is your name?")
    assert words.strip() and talk.turn.usage["input_tokens"] > 20
    assert not talk.backend.takes_tools
    shape = {"type": "object", "properties": {"blue": {"type": "boolean"}}, "required": ["blue"]}
    async with open_engine() as engine, language_model(engine.settings, engine.database) as model:
        await engine.ingest()
        answer = await model.write("default", "test", "Answer in JSON.", "Is the sky blue?", shape)
    assert isinstance(json.loads(answer)["blue"], bool)
