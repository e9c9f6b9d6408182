"""A conversation by itself: no transport, no server, and a database that is not there."""

import asyncio
from contextlib import aclosing

from context_engine.models.client import ModelError
from tests.fixtures.annie import read_journal
from tests.fixtures.skills import ZONE, turn
from voice.conversation.events import Hold, Notice, Traced
from voice.llm.chat import Delay, ToolCalls
from voice.tools import Tool


def journal(conversation, type):
    path = conversation.shared.settings.transcripts / "default" / f"{conversation.id}.jsonl"
    return [record for record in read_journal(path) if record["type"] == type]


def said(conversation):
    return [
        (one["text"], one.get("interrupted", False)) for one in journal(conversation, "message")
    ]


async def test_a_turn_is_answered_recorded_and_traced_in_the_askers_zone(converse):
    async with converse([Delay(), "**At** ", "nine."]) as conversation:
        assert await turn(conversation, "When is the ferry?") == [Hold(), "At nine."]
    assert said(conversation) == [("When is the ferry?", False), ("At nine.", False)]
    assert journal(conversation, "session")[0]["timezone"] == ZONE.key
    assert ZONE.key in conversation.shared.backend.system
    news = [conversation.news.get_nowait() for _ in range(conversation.news.qsize())]
    assert [one.fields["reply"] for one in news if isinstance(one, Traced)] == ["m2"]


async def test_only_what_was_played_is_kept(converse, monkeypatch):
    monkeypatch.setattr("voice.prompt.clock", lambda *_: "")  # or a new minute would add a note
    async with converse(["At nine, ", "from the north quay."], ["Fine."]) as conversation:
        conversation.heard("When is the ferry?")
        async with aclosing(conversation.answer()) as parts:
            await anext(parts)
        conversation.played("At", interrupted=True)
        conversation.interrupted()
        await turn(conversation, "And the bus?")
    assert conversation.shared.backend.asked[-1] == ["When is the ferry?", "At", "And the bus?"]
    assert said(conversation)[1:] == [("At", True), ("And the bus?", False), ("Fine.", False)]
    assert "interrupted_ms" in journal(conversation, "trace")[0]["timings"]


async def test_words_come_before_their_tool_and_its_result_before_the_answer(converse):
    async def tide(arguments):
        return f"High at {arguments['port']}"

    asks = ["Let me see.", ToolCalls([("c1", "tide", {"port": "Leith"})])]
    tool = Tool("tide", "The tide.", {"type": "object"}, tide, outside=True)
    async with converse(asks, ["It is high."], tools=[tool]) as conversation:
        assert await turn(conversation, "The tide?") == ["Let me see.", "It is high."]
    assert conversation.shared.backend.asked[1] == [
        "The tide?",
        "Let me see.",
        None,
        "High at Leith",
    ]


async def test_a_tool_that_is_cut_short_still_has_a_result(converse):
    started = asyncio.Event()

    async def slow(arguments):
        started.set()
        await asyncio.Event().wait()

    tool = Tool("slow", "Slow.", {"type": "object"}, slow, outside=True)
    async with converse([ToolCalls([("c1", "slow", {})])], tools=[tool]) as conversation:
        answering = asyncio.create_task(turn(conversation, "Go."))
        await started.wait()
        answering.cancel()
        await asyncio.wait([answering])
        conversation.interrupted()
        assert conversation.owes_answer
    assert [one["output"][:9] for one in journal(conversation, "tool")] == ["Cancelled"]


async def test_a_failure_is_tried_again_only_before_any_words(converse):
    down = ModelError("down", "Sorry.", retry=True, wait=0)
    async with converse([down], ["Yes."], ["Well, yes ", down]) as conversation:
        assert await turn(conversation, "One.") == ["Yes."]
        assert await turn(conversation, "Two.") == ["Well, yes", Notice("Sorry.")]
    assert said(conversation)[-1] == ("Well, yes", True)


async def test_a_skill_that_speaks_leaves_the_model_unasked(converse):
    async with converse() as conversation:
        assert await turn(conversation, "Remember that I keep bees.") == [
            "I haven't saved that, because I can't reach my memory just now."
        ]
        assert await turn(conversation, "Forget that.") == [
            "I haven't erased anything, because I can't reach my memory just now."
        ]
    assert not conversation.shared.backend.asked
