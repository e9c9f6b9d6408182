"""What code answers from memory: with a weak model, and about earlier talks."""

import pytest

from tests.fixtures.skills import NOTHING, reply, talking

NOT_TOLD = "You haven't told me, as far as I can find."


@pytest.fixture
async def engine(open_engine):
    async with open_engine(ANNIE_RECALL_MS="0") as engine:
        yield engine


async def test_a_weak_model_is_not_asked_about_the_user_or_the_world(engine):
    async with talking(engine, weak=True) as conversation:
        assert await reply(conversation, "What's my name?") == NOT_TOLD
        for text in ["My name is Priya. I live in Hull.", "My brother is called Dev."]:
            await reply(conversation, text)
        assert await reply(conversation, "What's my name?") == (
            "Today you told me: “My name is Priya.”"
        )
        assert await reply(conversation, "What's my sister's name?") == NOT_TOLD
        for _ in range(2):
            assert await reply(conversation, "Remind me of my dentist's name.") == NOT_TOLD
    await engine.ingest()
    await engine.derive()
    async with talking(engine, weak=True) as conversation:
        assert "Dev" in await reply(conversation, "Do you remember what my brother is called?")
        assert "Hull" in await reply(conversation, "Where do I live?")
        assert await reply(conversation, "What car do I drive?") == NOT_TOLD
        await reply(conversation, "We moved to York last week.")
        assert "York" in await reply(conversation, "Where do I live?")
        for text in ["Will it rain tomorrow?", "What's in the news?", "How much does gold cost?"]:
            assert "can't look up" in await reply(conversation, text)
        for text in ["How do I boil an egg?", "Lovely weather today.", "What should I cook?"]:
            assert await reply(conversation, text) == NOTHING
    async with talking(engine) as conversation:
        assert await reply(conversation, "Where do I live?") == NOTHING


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("Remember that I'm allergic to peanuts.", "Saved"),
        ("Remember my locker is 417.", "Saved"),
        ("Remind me to call my mum in ten minutes.", "I'll remind you"),
        ("Tell me what's on my shopping list.", "Your shopping list"),
        ("Tell me a joke about my cat.", NOTHING),
        ("Tell me I look nice.", NOTHING),
        ("Do you remember my locker number?", NOT_TOLD),
    ],
)
async def test_evidence_takes_only_questions_that_are_left_for_the_model(engine, text, answer):
    async with talking(engine, weak=True) as conversation:
        assert (await reply(conversation, text)).startswith(answer)


async def test_she_tells_what_she_knows_and_what_was_said_last_time(engine):
    async with talking(engine) as conversation:
        assert "don't remember" in await reply(conversation, "What did we talk about last time?")
        await reply(conversation, "My name is Priya, and I keep bees.")
        await reply(conversation, "My password is hunter2-Xq7.")
    await engine.ingest()
    await engine.derive()
    async with talking(engine) as conversation:
        last = await reply(conversation, "What did we talk about last time?")
        assert last.startswith("We last talked today.") and "bees" in last and "hunter" not in last
        await reply(conversation, "Remember that my locker is 471.")
        known = await reply(conversation, "What do you know about me?")
        assert known.count("Priya") == known.count("471") == 1
    async with talking(engine, user="other") as conversation:
        assert "haven't told" in await reply(conversation, "What do you know about me?")
