"""The gate, the timeout and the size cap."""

import asyncio
import logging

import pytest

from context_engine.errors import AnnieError
from voice.tools import Tool, Toolbox

ORIGINS = [("web", "read"), ("Files", "write.all"), ("Files", "read"), ("web", "files/x")]
OUTSIDE = ["Files__read", "Files__write_all", "web__files_x", "web__read"]


@pytest.mark.parametrize(
    ("allow", "deny", "expected"),
    [
        ("", "", ["memory", *OUTSIDE]),
        ("files/*", "", ["memory", "Files__read", "Files__write_all"]),
        ("read", "", ["memory", "Files__read", "web__read"]),
        (" 'web__read' , FILES/write.all,", "", ["memory", "Files__write_all", "web__read"]),
        ("files/*", "write*", ["memory", "Files__read"]),
        ("", "web; memory", ["Files__read", "Files__write_all"]),
        ("*", "*", []),
        (",", "", ["memory"]),
    ],
)
async def test_only_what_the_gate_allows_is_offered_or_run(configure, allow, deny, expected):
    ran = []

    def tool(name, origin=None):
        async def run(_):
            ran.append(name)
            return "done"

        return Tool(name.replace(".", "_").replace("/", "_"), "", {}, run, bool(origin), origin)

    tools = [*(tool("__".join(origin), origin) for origin in ORIGINS), tool("memory")]
    box = Toolbox(configure(ANNIE_TOOLS_ALLOW=allow, ANNIE_TOOLS_DENY=deny), tools)
    assert [tool.name for tool in box.tools] == expected
    for name in ("memory", *OUTSIDE, "read", "made_up"):
        outcome = await box.call(name, {})
        assert (outcome.decision == "allowed") == (name in expected) != outcome.error
    assert len(ran) == len(expected)


@pytest.fixture
def call(configure):
    async def call(result, arguments=None, **variables):
        async def run(_):
            if isinstance(result, Exception):
                raise result
            return await result() if callable(result) else result

        box = Toolbox(configure(**variables), [Tool("t", "", {}, run)])
        return await box.call("t", arguments or {})

    return call


@pytest.mark.parametrize(
    ("result", "text", "error"),
    [
        (" \n", "The tool returned nothing.", False),
        ("a\0b\ud800", "a\ufffdb\ufffd", False),
        (AnnieError("No such city."), "No such city.", True),
        (AnnieError(), "The tool failed, giving no reason.", True),
        (TimeoutError(), "The tool failed with TimeoutError.", True),
    ],
    ids=["blank", "unstorable", "failure", "blank failure", "crash"],
)
async def test_every_result_is_text_that_can_be_sent(call, result, text, error):
    outcome = await call(result)
    assert (outcome.text, outcome.error) == (text, error)


async def test_a_long_result_is_cut_and_says_so(call):
    assert (await call("x" * 200, ANNIE_TOOL_CHARS=200)).text == "x" * 200
    cut = (await call("x" * 5000, ANNIE_TOOL_CHARS=200)).text
    assert len(cut) == 200 and cut.startswith("xxx") and "5,000 characters" in cut


async def test_a_slow_tool_times_out_and_a_cancelled_call_stays_cancelled(call):
    running = asyncio.create_task(call(asyncio.Event().wait))
    await asyncio.sleep(0)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    outcome = await call(asyncio.Event().wait, ANNIE_TOOL_SECONDS=0.1)
    assert outcome.error and "0.1 seconds" in outcome.text and outcome.ms >= 99


async def test_arguments_that_are_not_an_object_never_reach_the_tool(call):
    assert "JSON object" in (await call("ran", ["x"])).text


async def test_the_log_has_decisions_and_stray_patterns_but_no_arguments(call, caplog):
    caplog.set_level(logging.INFO)
    await call(KeyError("marzipan"), {"word": "marzipan"})
    await call("ran", {"word": "marzipan"}, ANNIE_TOOLS_DENY="t,typo")
    for line in ("'t': allowed", "KeyError", "'t': denied", "'typo' matches no tool"):
        assert line in caplog.text
    assert "marzipan" not in caplog.text
