"""The Anthropic fake, held to the service's rules through the real SDK."""

import anthropic
import pytest

from tests.fakes.anthropic import Reply
from tests.fakes.anthropic_rules import BETAS, CLEAR_THINKING, CLEAR_TOOLS, COMPACT

MARK = {"cache_control": {"type": "ephemeral"}}
LONG = "word " * 50_000
SUMMARIZE = {"type": "summarize"}


def user(*content):
    return {"role": "user", "content": [text(c) if isinstance(c, str) else c for c in content]}


def assistant(*content):
    return user(*content) | {"role": "assistant"}


def text(words):
    return {"type": "text", "text": words}


def use(name):
    return {"type": "tool_use", "id": name, "name": "look", "input": {}}


def result(name, content="found"):
    return {"type": "tool_result", "tool_use_id": name, "content": content}


def edits(*listed):
    return {"context_management": {"edits": list(listed)}}


def trigger(kind, value):
    return {"type": kind, "trigger": {"type": "input_tokens", "value": value}}


def echo(message):
    return assistant(*(block.to_dict() for block in message.content))


@pytest.fixture
def client(claude):
    with anthropic.Anthropic(api_key=claude.key, base_url=claude.url, max_retries=0) as client:
        yield client


@pytest.fixture
def ask(client):
    def ask(*messages, stream=True, betas=BETAS, timeout=60, **fields):
        request = {
            "model": "claude-haiku-5-5",
            "max_tokens": 4096,
            "messages": list(messages) or [user("Hello")],
            "betas": list(betas),
            "timeout": timeout,
            "extra_body": {"thinking": {"type": "disabled"}} | fields,
        }
        if not stream:
            return client.beta.messages.create(**request)
        with client.beta.messages.stream(**request) as events:
            return events.get_final_message()

    return ask


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"mood": "glad"}, "Extra inputs"),
        ({"betas": ["made-up"]}, "anthropic-beta"),
        ({"temperature": 0}, "temperature"),
        ({"betas": []} | edits(trigger(COMPACT, 80_000)), "requires the beta"),
        (edits(trigger(COMPACT, 49_999)), "at least 50000"),
        ({"model": "claude-haiku-4-5"} | edits({"type": COMPACT}), "does not support"),
        (edits({"type": CLEAR_THINKING}), "requires thinking"),
        (edits({"type": CLEAR_TOOLS}, {"type": CLEAR_THINKING}), "first edit"),
        ({"model": "claude-sonnet-5-5"}, "disabled is not supported"),
        ({"thinking": {"type": "enabled", "budget_tokens": 2000}}, "enabled is not supported"),
        ({"messages": [user(" \n")]}, "non-whitespace"),
        ({"messages": [user()]}, "non-empty"),
        ({"messages": [user("a"), assistant("b")]}, "end with a user"),
        ({"messages": [user("a"), assistant(use("t")), user("b")]}, "needs one result"),
        ({"messages": [user("a"), assistant(use("t")), user("b", result("t"))]}, "come first"),
        ({"messages": [user(result("t"))]}, "without its"),
        ({"messages": [user(*[text("a") | MARK] * 5)]}, "maximum of 4"),
        ({"tools": [{"name": "a.b", "input_schema": {"type": "object"}}]}, "bad name"),
        ({"compaction": SUMMARIZE} | edits(), "cannot be combined"),
        ({"compaction": SUMMARIZE, "messages": [user("a"), assistant(use("t"))]}, "last `tool"),
    ],
)
def test_a_bad_request_is_rejected_for_its_own_reason(claude, ask, fields, reason):
    with pytest.raises(anthropic.BadRequestError, match=reason):
        ask(**fields)
    assert (len(claude.rejected), claude.requests) == (1, [])


def test_a_wrong_key_or_model_is_rejected(client, ask):
    with pytest.raises(anthropic.AuthenticationError):
        client.with_options(api_key="other").models.list()
    with pytest.raises(anthropic.NotFoundError):
        ask(model="claude-none")


def test_the_models_api_fits_the_sdk_types(client):
    models = {
        model.id: type(model).model_validate(model.to_dict()) for model in client.beta.models.list()
    }
    assert models["claude-haiku-5-5"].capabilities.compaction.supported
    old = client.beta.models.retrieve("claude-haiku-4-5").capabilities
    assert not old.context_management.compact_20260112.supported


def test_a_job_leaves_the_queue_of_turns_alone(claude, ask):
    claude.say(Reply("Let me look.", tools=[("a", {"x": 1}), ("b", {})]))
    assert ask(stream=False).content[0].text == "Noted."
    said, first, second = ask().content
    assert (said.text, first.input, second.name) == ("Let me look.", {"x": 1}, "b")


def test_scripted_failures_reach_the_client(claude, ask):
    claude.say(Reply(status=429), Reply("So", fault="error"), Reply("So", fault="break"))
    claude.say(Reply(fault="stall"), Reply("So", fault="no_end"), Reply(stop="refusal"), Reply())
    with pytest.raises(anthropic.RateLimitError):
        ask()
    with pytest.raises(anthropic.APIStatusError, match="overloaded_error"):
        ask()
    with pytest.raises(Exception, match=r"incomplete|Connection"):
        ask()
    with pytest.raises(Exception, match="timed out"):
        ask(timeout=1)
    assert [ask().stop_reason for _ in range(3)] == [None, "refusal", "end_turn"]


def test_thinking_must_come_back_unchanged_in_the_same_conversation(claude, ask):
    on = {"thinking": {"type": "adaptive"}}
    claude.say(Reply("Yes.", thinking="Hmm."))
    reply = echo(ask(user("a"), **on))
    ask(user(text("a") | MARK), reply, user("b"), **on)
    with pytest.raises(anthropic.BadRequestError, match="different conversation"):
        ask(user("changed"), reply, user("b"), **on)
    reply["content"][0]["thinking"] = "Edited."
    with pytest.raises(anthropic.BadRequestError, match="signature"):
        ask(user("a"), reply, user("b"), **on)


def test_old_tool_results_are_cleared_past_the_trigger(claude, ask):
    history = [user("a")]
    for name in "pqrst":
        history += [assistant(use(name)), user(result(name, name * 4000))]
    assert not ask(*history, **edits(trigger(CLEAR_TOOLS, 9000))).context_management.applied_edits
    reply = ask(*history, **edits(trigger(CLEAR_TOOLS, 4000)))
    [edit], request = reply.context_management.applied_edits, claude.requests[-1]
    assert edit.cleared_tool_uses == 2
    assert reply.usage.input_tokens == request.sent_tokens - edit.cleared_input_tokens
    assert "qqqq" not in request.prompt and "rrrr" in request.prompt


def test_compaction_repeats_until_a_real_summary_is_sent_back(claude, ask):
    compact = edits(trigger(COMPACT, 50_000))
    claude.summaries.add(None, "They said a word.")
    history = [user(LONG)]
    history += [echo(ask(*history, **compact)), user("b")]
    assert history[1]["content"][0]["content"] is None
    reply = ask(*history, **compact)
    assert reply.content[0].content == "They said a word."
    assert [step.type for step in reply.usage.iterations] == ["compaction", "message"]
    assert reply.usage.input_tokens < 100 < 50_000 < reply.usage.iterations[0].input_tokens
    assert [b.type for b in ask(*history, echo(reply), user("c"), **compact).content] == ["text"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_signed_summary_must_come_back_first_and_unchanged(claude, ask, stream):
    claude.summaries.add(None, Reply(status=529))
    assert ask(compaction=SUMMARIZE, stream=stream).content == []
    with pytest.raises(anthropic.APIStatusError, match="compaction_unavailable"):
        ask(compaction=SUMMARIZE, stream=stream)
    [block] = echo(ask(user("a"), assistant("b"), compaction=SUMMARIZE, stream=stream))["content"]
    ask(assistant(block | MARK), user("c"))
    for reason, messages, fields in [
        ("block_misplaced", [user("a"), assistant(block), user("c")], {}),
        ("content_mismatch", [assistant(block | {"content": "x"}), user("c")], {}),
        ("signature_invalid", [assistant(block | {"signature": "x"}), user("c")], {}),
        ("nothing_to_summarize", [assistant(block)], {"compaction": SUMMARIZE}),
        ("only one", [assistant(block, block), user("c")], {}),
        ("cannot run", [assistant(block), user("c")], edits({"type": COMPACT})),
    ]:
        with pytest.raises(anthropic.BadRequestError, match=reason):
            ask(*messages, **fields)


def test_the_cache_serves_only_an_unchanged_prefix_that_is_long_enough(ask):
    def cached(*messages, **fields):
        usage = ask(*messages, **fields).usage
        return usage.cache_read_input_tokens, usage.cache_creation_input_tokens

    first, later = text("a" * 4000), [assistant("bbbb"), user(text("cccc") | MARK)]
    assert cached(user(text("short") | MARK)) == (0, 0)
    assert cached(user(first | MARK)) == (0, 1000)
    assert cached(user(first), *later) == (1000, 2)
    assert cached(user(first), *later, system="new") == (0, 1003)
