"""Erasing in a call: what she asks, what counts as a yes, and what is left."""

import pytest

from tests.fixtures.forgetting import whereabouts
from tests.fixtures.skills import NOTHING, reply, talking


@pytest.mark.parametrize(
    ("said", "gone", "kept"),
    [
        (
            ["I'm seeing a therapist called Ysolde.", "Delete the memory about my therapist."],
            ["Ysolde", "therapist"],
            [],
        ),
        (
            [
                "Her landline is 555-0142.",
                "Dial 5550142 from the hall.",
                "It's five five five, oh one four two.",
                "Mine is 555-0143.",
                "Forget the number 555 0142.",
            ],
            ["0142", "one four two"],
            ["555-0143"],
        ),
        (
            [
                "Will is my ex from Dundee.",
                "I will buy oat milk.",
                "Will it rain?",
                "Forget everything about Will.",
            ],
            ["Dundee"],
            ["oat milk", "Will it rain"],
        ),
        (
            ["I met Bill in Perth.", "I paid the bill.", "Bill me later.", "Please forget Bill."],
            ["Perth"],
            ["paid the bill", "Bill me later"],
        ),
        (
            [
                "Remember that my gate number is 55319846.",
                "I keep bees.",
                "Change my gate number to 77024613.",
                "Forget the number 77024613.",
            ],
            ["55319846", "77024613"],
            ["bees"],
        ),
        (
            [
                "The weather in Oban was foul.",
                "I keep bees.",
                "Forget everything about the weather.",
            ],
            ["Oban"],
            ["bees"],
        ),
        (["I keep bees.", "I keep bees.", "I owe Ravi money.", "Forget that."], ["Ravi"], ["bees"]),
        (
            [
                "Remember that my sister lives in Austin.",
                "No, I meant Boston.",
                "Forget everything about Boston.",
            ],
            ["Austin", "Boston"],
            [],
        ),
    ],
)
async def test_she_says_what_would_go_and_then_only_that_goes(engine, said, gone, kept):
    async with talking(engine) as call:
        question = [await reply(call, text) for text in said][-1]
        assert question.endswith("Shall I?") and any(word in question for word in gone)
        assert "gone" in await reply(call, "Yes.")
    await engine.ingest()
    assert await whereabouts(engine, *gone) == set()
    assert all([await whereabouts(engine, words) for words in kept])


async def test_her_example_is_no_earlier_request_to_forget(engine):
    async with talking(engine) as call:
        await reply(call, "Forget everything about my allotment.")
        await reply(call, "My allotment flooded.")
        assert "flooded" in await reply(call, "Forget everything about my allotment.")


async def test_only_a_plain_yes_straight_after_erases_and_a_secret_is_not_read_out(engine):
    async with talking(engine) as call:
        await reply(call, "My PIN is 4821.")
        assert "4821" not in await reply(call, "Forget that.")
        assert await reply(call, "Oh, right.") == await reply(call, "Yes.") == NOTHING
    assert await whereabouts(engine, "PIN is 4821")


async def test_a_models_tool_only_brings_the_question(engine):
    async with talking(engine, language="fr") as call:
        await reply(call, "Ma psy s'appelle Ysolde.")
        call.heard("Je préfère que tu ne saches rien d'elle.")
        await call.skills.run()
        forget = {tool.name: tool for tool in call.skills.tools()}["forget"]
        assert "Ma psy s'appelle Ysolde" in await forget.run({"about": "Ysolde"})
        call.played(call.skills.last.say)
        assert await whereabouts(engine, "Ysolde")
        assert "C'est fait" in await reply(call, "Oui.")
    await engine.ingest()
    assert await whereabouts(engine, "Ysolde") == set()
