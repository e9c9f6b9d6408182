"""A tool call written as text is run or withheld, and all other text passes."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from context_engine.models.client import ModelError
from voice.llm.written import WrittenCalls

TOOLS = [
    {"name": "search_memory", "parameters": {"properties": {"query": {}}}},
    {"name": "memory", "parameters": {"properties": {"command": {}}}},
]
FOUND = ("search_memory", {"query": "the {old} boiler"})
GIVEN = '{"query": "the {old} boiler"}'
CALL = f'{{"name": "search_memory", "arguments": {GIVEN}}}'


def read(text, size, tools=TOOLS):
    written = WrittenCalls(tools)
    words = "".join(written.feed(text[at : at + size]) for at in range(0, len(text), size))
    return words + written.end(), written.calls


@pytest.mark.parametrize(
    "call",
    [
        CALL,
        CALL.replace("arguments", "parameters"),
        CALL.replace('"', "'"),
        f'{{\n  "parameters": {GIVEN},\n  "name": "search_memory"\n}}',
        f'{{"type": "function", "function": {CALL}}}',
        f'{{"tool_calls": [{{"id": "1", "function": {CALL}}}]}}',
        f'{{"tool": "search_memory", "args": {GIVEN}}}',
        f'{{"search_memory": {GIVEN}}}',
        '{"name": "search_memory", "query": "the {old} boiler"}',
        '{"name": "search_memory", "arguments": "{\\"query\\": \\"the {old} boiler\\"}"}',
        f"[{CALL}]",
        f"`{CALL}`",
        f"```json\n{CALL}\n```",
        f"```\n[\n  {CALL}\n]\n```",
        f"<tool_call>\n{CALL}\n</tool_call>",
        f"<tool_call>{CALL}",
        f"<|python_tag|>{CALL}",
        f"[TOOL_CALLS][{CALL}]",
        f"[TOOL_CALLS]search_memory[ARGS]{GIVEN}",
        f"<function=search_memory>{GIVEN}</function>",
        "<tool_call><function=search_memory>\n<parameter=query>\nthe {old} boiler\n</parameter>",
        f"search_memory({GIVEN})",
        f"search_memory: {GIVEN}",
        '[search_memory(query="the {old} boiler")]',
        "```python\nsearch_memory(query='the {old} boiler')\n```",
        f"{CALL} It was serviced in May.",
    ],
)
def test_a_call_is_run_and_only_the_words_before_it_are_spoken(call):
    for before in ("", "Let me look. "):
        for size in (1, 3, 1000):
            assert read(before + call, size) == (before, [FOUND])


@pytest.mark.parametrize("text", [f"[{CALL}, {CALL}]", f"{CALL}\n{CALL}", f"<tool_call>{CALL}" * 2])
def test_each_of_several_calls_is_run(text):
    assert read(text, 2) == ("", [FOUND, FOUND])


@pytest.mark.parametrize(
    "text",
    [
        CALL[:-9],
        '{"name": "search_memory", "arguments": {query: boiler}}',
        "<tool_call>search the boiler</tool_call>",
        'search_memory(query="boi',
        "search_memory(query=boiler)",
    ],
)
def test_a_call_that_cannot_be_read_is_withheld(text):
    assert read(text, 1) == read(text, 1000) == ("", [])


@pytest.mark.parametrize(
    "text",
    [
        'As JSON: {"name": "Ravi", "age": 41}. Anything else?',
        '{"name": "memory", "size": "8 GB"}',
        '{"memory": {"size": 8}}',
        '```json\n{"city": "Porto"}\n```',
        '[{"name": "eggs"}, {"name": "milk"}]',
        "The set {1, 2} and the list [3, 4], where 1 < 2.",
        "My memory (it's fine) uses search_memory, a tool.",
        "One memory(s) or more.",
        "x < function of y, and `code`",
        'A brace and a quote: {"',
        f"<think>Maybe {CALL}? No.</think>It is fine.",
        "I will search",
    ],
)
def test_a_look_alike_is_spoken_whole(text):
    assert read(text, 1) == read(text, 1000) == (text, [])


def test_ordinary_words_wait_for_nothing():
    written = WrittenCalls(TOOLS)
    for chunk in ["Sure", ",", " the", " ferry", " leaves", " at", " [nine]", " (really)", "."]:
        assert written.feed(chunk) == chunk


@settings(max_examples=200)
@given(st.lists(st.sampled_from([*"{}[]()\"'`<>:, \n\\=x", "name", "memory", "```", GIVEN])))
def test_how_a_reply_is_cut_into_chunks_changes_nothing(parts):
    text = "".join(parts)
    words, _ = whole = read(text, 10_000)
    assert read(text, 1) == whole and text.startswith(words)


async def test_the_chat_runs_a_written_call(server, start):
    server.say(f"One moment. {CALL}")
    assert await (await start()).say() == ("One moment. ", [FOUND])


async def test_with_no_tools_a_written_call_is_withheld_and_the_model_is_asked_again(server, start):
    server.say(CALL)
    with pytest.raises(ModelError, match="as text") as caught:
        await (await start(tools=())).say()
    assert caught.value.retry


async def test_in_a_call_it_is_neither_spoken_nor_recorded_as_speech(serve, ollama):
    ollama.say(CALL, "Nothing on the boiler.")
    annie = await serve()
    async with annie.call() as call:
        assert (await call.type("And the boiler?")).reply == "Nothing on the boiler."
    assert [record["name"] for record in await annie.journal(call, "tool")] == ["search_memory"]
    assert "{" not in "".join(record["text"] for record in await annie.journal(call, "message"))
