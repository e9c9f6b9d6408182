import asyncio
import json
import random
import threading

import anthropic
import pytest

from tests.fakes.serving import Reply
from tests.waiting import until
from voice.call.responder import HOLDING_PHRASE
from voice.llm import claude_wire

BULK = "The tide tables run on and on. " * 2200  # about 17,000 tokens
SEARCH = ("search_memory", {"query": "ferry"})
LOW_TRIGGER = {"ANNIE_COMPACT_TRIGGER": "50k"}


@pytest.fixture(autouse=True)
def nothing_is_rejected(claude):
    yield
    assert [request.error for request in claude.rejected] == []


def blocks(request, type):
    return [b for message in request.messages for b in message["content"] if b["type"] == type]


def uncached(value):
    return json.loads(json.dumps(value).replace(', "cache_control": {"type": "ephemeral"}', ""))


async def test_every_turn_carries_context_management_and_caching(serve, claude):
    annie = await serve()
    async with annie.call() as call:
        await call.type("Hello")
        await call.type("Hello again")
    assert len(claude.streamed) == 2
    for request in claude.streamed:
        clearing, compaction = request.body["context_management"]["edits"]
        assert clearing == {
            "type": "clear_tool_uses_20250919",
            "trigger": {"type": "input_tokens", "value": 50_000},
            "keep": {"type": "tool_uses", "value": 5},
            "clear_at_least": {"type": "input_tokens", "value": 5000},
        }
        assert (compaction["type"], compaction["trigger"]["value"]) == ("compact_20260112", 80_000)
        for kept in ("topics", "promise", "emotional state", "open questions"):
            assert kept in compaction["instructions"]
        betas = request.headers["anthropic-beta"].split(",")
        assert betas == ["context-management-2025-06-27", "compact-2026-01-12"]
        assert "cache_control" in request.body["system"][0]
        assert "cache_control" in request.messages[-1]["content"][-1]


async def test_what_config_shows_is_what_is_sent(serve, claude, run_annie):
    annie = await serve(
        ANNIE_COMPACT_TRIGGER="120k",
        ANNIE_COMPACT_INSTRUCTIONS="Keep the recipes.",
        ANNIE_CLEAR_TOOLS_TRIGGER="9,000",
        ANNIE_CLEAR_TOOLS_KEEP="2",
    )
    async with annie.call() as call:
        await call.type("Hello")
    sent = claude.streamed[0].body["context_management"]
    assert (
        sent == (await asyncio.to_thread(run_annie, "config", as_json=True))["context_management"]
    )
    clearing, compaction = sent["edits"]
    assert (clearing["trigger"]["value"], clearing["keep"]["value"]) == (9000, 2)
    assert compaction["trigger"]["value"] == 120_000
    assert compaction["instructions"].startswith("Keep the recipes.")


@pytest.mark.parametrize(
    "model",
    [
        "claude-haiku-5-5",
        "claude-sonnet-5-5",
        "claude-opus-5-5",
        "claude-sonnet-4-6",
        "claude-haiku-4-5",
    ],
)
def test_any_history_makes_a_valid_request(claude, model):
    call = {"id": "toolu_1", "function": {"name": "fare", "arguments": "{}"}}
    history = [
        {"role": "assistant", "content": "Hi, it's Annie."},
        {"role": "user", "content": " "},
        {"role": "user", "content": "What is the fare?"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "toolu_lost", "content": "Its call is gone."},
        {"role": "user", "content": ""},
        {"role": "assistant", "content": "Let me"},
    ]
    with anthropic.Anthropic(api_key=claude.key, base_url=claude.url) as client:
        client.beta.messages.create(
            model=model,
            max_tokens=4096,
            messages=claude_wire.messages(history),
        )
    (request,) = claude.requests
    assert request.messages[-1]["role"] == "user"
    assert [block["is_error"] for block in blocks(request, "tool_result")] == [True]


@pytest.mark.parametrize("mode", ["server", "background"])
async def test_compaction_keeps_everything_and_ends(serve, claude, mode):
    seen = []

    def summarise(request):
        seen.append(json.dumps(request.dropped or request.seen))
        return (
            f"<summary>Summary {len(seen)}: locker {'417' if '417' in seen[-1] else '?'}</summary>"
        )

    claude.summaries.default = summarise
    annie = await serve(ANNIE_COMPACT_MODE=mode, **LOW_TRIGGER)
    texts = [f"Turn {n}. {BULK[:6000]}" for n in range(1, 81)]
    texts[1], texts[29] = "Turn 2. My locker is number 417.", f"Turn 30. {BULK * 4}"
    async with annie.call() as call:
        for text in texts:
            assert (await call.type(text)).reply == "I heard you."
    journal = await annie.journal(call)

    last = claude.streamed[-1]
    (block,) = blocks(last, "compaction")
    assert "locker 417" in block["content"]
    assert last.messages[0]["content"][0]["type"] == "compaction"
    for n in range(1, 81):
        assert sum(f"Turn {n}." in text for text in [*seen, last.prompt]) == 1
    summaries = [record for record in journal if record["type"] == "summary"]
    assert 2 <= len(summaries) == len(seen) <= 4
    assert summaries[0]["text"] == "Summary 1: locker 417"
    messages = [record["text"] for record in journal if record["type"] == "message"]
    assert messages == [said.strip() for text in texts for said in (text, "I heard you.")]
    traces = [record for record in journal if record["type"] == "trace"]
    passes = [one["type"] for trace in traces for one in trace.get("iterations", ())]
    assert (passes.count("compaction"), passes.count("message")) == (len(seen), 80)


async def test_a_holding_phrase_covers_server_compaction_and_is_no_turn(serve, claude):
    annie, held = await serve(**LOW_TRIGGER), []
    async with annie.call() as call:
        call.on_message = lambda message: held.append(message.get("data"))
        assert (await call.type(BULK * 4)).reply == "I heard you."
    assert {"type": "hold", "text": HOLDING_PHRASE} in held
    assert HOLDING_PHRASE not in json.dumps(await annie.journal(call))


@pytest.mark.parametrize("mode", ["server", "background"])
async def test_a_null_summary_drops_nothing(serve, claude, mode):
    claude.summaries.default = None
    annie = await serve(ANNIE_COMPACT_MODE=mode, **LOW_TRIGGER)
    async with annie.call() as call:
        await call.type("My locker is number 417.")
        await call.type(BULK * 4)
        errors = []
        while not errors:
            errors = [e for t in (await call.type("And?")).traces for e in t.get("errors", ())]
        await call.type("Still there?")
    assert "history is kept" in errors[0]
    assert "417" in claude.streamed[-1].prompt
    assert not await annie.journal(call, "summary")


async def test_the_talk_goes_on_during_background_compaction(serve, claude):
    claude.summaries.add(Reply("The tides.", hold=(release := threading.Event())))
    annie = await serve(ANNIE_COMPACT_MODE="background", **LOW_TRIGGER)
    async with annie.call() as call:
        await call.type(BULK * 4)
        await until(lambda: any(request.kind == "summary" for request in claude.requests))
        assert (await call.type("Meanwhile, my cat is Olive.")).reply == "I heard you."
        release.set()
        while not blocks(claude.streamed[-1], "compaction"):
            await call.type("And?")
    last = claude.streamed[-1]
    assert "Olive" in last.prompt and "tide tables" not in last.prompt
    assert [edit["type"] for edit in last.body["context_management"]["edits"]] == [
        "clear_tool_uses_20250919"
    ]


@pytest.mark.parametrize("models_api", [True, False])
async def test_a_model_without_compaction_gets_a_rolling_summary(serve, claude, models_api):
    claude.models_api = models_api
    claude.jobs.default = "<summary>Tides, and locker 417.</summary>"
    annie = await serve(ANNIE_CLAUDE_MODEL="claude-haiku-4-5", **LOW_TRIGGER)
    async with annie.call() as call:
        for text in ["My locker is number 417.", BULK * 3, "Go on."]:
            assert (await call.type(text)).reply == "I heard you."

        async def folded():  # which takes two summaries, if the first came before "Go on."
            await until(lambda: any(trace.get("edits") for trace in call.exchange.traces))
            await asyncio.sleep(0.2)
            await call.type("And?")
            return "tide tables" not in claude.streamed[-1].prompt

        await until(folded)
    assert "Tides, and locker 417." in claude.streamed[-1].prompt
    told = json.dumps([annie.lines, await annie.journal(call, "trace")])
    assert told.count("has no compaction") == 1
    assert sum(r.method == "POST" for r in claude.rejected) == (0 if models_api else 3)
    claude.rejected.clear()


async def test_thinking_goes_back_with_its_tool_call_and_is_never_spoken(serve, claude):
    claude.say(Reply("Let me look.", tools=[SEARCH], thinking="Hm, a ferry."), "No ferry.", "Bye.")
    annie = await serve(ANNIE_THINKING="on")
    async with annie.call() as call:
        assert (await call.type("When is the ferry?")).reply == "Let me look. No ferry."
        await call.type("Thanks.")
    last = claude.streamed[-1]
    assert last.body["context_management"]["edits"][0]["type"] == "clear_thinking_20251015"
    assert [b["type"] for b in last.messages[1]["content"]] == ["thinking", "text", "tool_use"]


async def test_parallel_tool_calls_all_get_a_result_and_clearing_is_traced(serve, claude):
    claude.say(Reply(tools=[SEARCH, ("no_such_tool", {}), ("search_memory", {})]), "Nothing.")
    annie = await serve(ANNIE_CLEAR_TOOLS_TRIGGER="10", ANNIE_CLEAR_TOOLS_KEEP="1")
    async with annie.call() as call:
        assert (await call.type("When is the ferry?")).reply == "Nothing."
    results = blocks(claude.streamed[-1], "tool_result")
    assert [result.get("is_error", False) for result in results] == [False, True, True]
    assert len(await annie.journal(call, "tool")) == 3
    (trace,) = await annie.journal(call, "trace")
    assert [tool["decision"] for tool in trace["tools"]] == ["allowed", "unknown", "allowed"]
    assert trace["edits"][0]["cleared_tool_uses"] == 2
    assert (trace["reply"], len(trace["iterations"])) == ("m2", 2)
    assert trace["cost_usd"] > 0


async def test_each_request_begins_with_the_last_one(serve, claude):
    claude.say("One.", Reply("Looking.", tools=[SEARCH]), "Two.", "Three.")
    annie = await serve()
    async with annie.call() as call:
        for text in (BULK, "The ferry?", "Thanks."):
            turn = await call.type(text)
    for before, after in zip(claude.streamed, claude.streamed[1:], strict=False):
        assert uncached(after.messages)[: len(before.messages)] == uncached(before.messages)
    assert turn.traces[0]["usage"]["cache_read_tokens"] > 15_000


@pytest.mark.parametrize("mode", ["server", "background"])
@pytest.mark.parametrize("seed", [1, 2])
async def test_any_mix_of_mishaps_keeps_requests_valid_and_each_turn_once(
    serve, claude, mode, seed
):
    chance = random.Random(seed)
    replies = [
        Reply("Very well."),
        Reply("Looking.", tools=[SEARCH, SEARCH], thinking="Hm."),
        Reply(tools=[SEARCH], thinking="Hm."),
        Reply("A slow answer, word by word.", gap=0.01),
        Reply(),
        Reply(status=429),
        Reply("Half of", fault="break"),
        Reply("Half of", fault="error"),
        Reply("I would", stop="refusal"),
    ]
    claude.say(*chance.choices(replies, k=150))
    claude.summaries.add(*chance.choices(["So far.", "So far.", None], k=50))
    annie = await serve(
        ANNIE_COMPACT_MODE=mode,
        ANNIE_THINKING=str(seed % 2),
        ANNIE_CLEAR_TOOLS_TRIGGER="20k",
        **LOW_TRIGGER,
    )
    texts = [f"Turn {n}. {BULK * (chance.random() < 0.3)}".strip() for n in range(60)]
    async with annie.call() as call:
        for text in texts:
            if chance.random() < 0.4:  # the next turn interrupts this one
                await call.send("send-text", {"content": text})
                await asyncio.sleep(chance.random() * 0.05)
            else:
                assert (await call.type(text)).reply
    messages = {record["id"]: record for record in await annie.journal(call, "message")}
    assert [m["text"] for m in messages.values() if m["role"] == "user"] == texts
    assert not [m for m in messages.values() if "Sorry" in m["text"] or "moment" in m["text"]]
    assert await annie.journal(call, "summary")
