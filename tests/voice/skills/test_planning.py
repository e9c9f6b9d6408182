"""Timers, reminders and lists, asked for in a conversation and kept in a real agenda."""

import json
from datetime import datetime
from pathlib import Path

import pytest

from context_engine.language import templates
from tests.fixtures.skills import NOTHING, ZONE, reply, talking
from voice.llm.chat import ToolCalls

CASES = Path(__file__).parents[3] / "scripts/everyday_cases/agenda.json"
NOW = datetime(2027, 12, 8, 14, 10, 20, tzinfo=ZONE)  # a Wednesday


@pytest.fixture
async def engine(open_engine):
    async with open_engine(ANNIE_RECALL_MS="0") as engine:
        engine.agenda.clock = lambda: NOW
        yield engine


async def replies(engine, *texts, **options):
    async with talking(engine, **options) as conversation:
        return [await reply(conversation, text) for text in texts]


async def state(engine):
    """The seconds until each open item, its time of day, and the lists."""
    due = [
        item.due_at.astimezone(ZONE) for item in await engine.agenda.items("default") if item.due_at
    ]
    lists = {
        one.name: [i.text.lower() for i in one.items]
        for one in await engine.agenda.lists("default")
    }
    return (
        sorted((at - NOW).total_seconds() for at in due),
        sorted(f"{at:%H:%M}" for at in due),
        lists,
    )


async def test_the_benchmarks_own_cases_are_done_with_no_model(engine):
    wrong = []
    for case in json.loads(CASES.read_text()):
        said = await replies(engine, *case["say"])
        secs, times, lists = await state(engine)
        name, items = case.get("list", {"name": "", "items": []}).values()
        right = [
            secs == case.get("due_in_seconds", secs) and times == case.get("due_at", times),
            sorted(item for one in lists if name in one for item in lists[one]) == sorted(items),
            all(
                any(word in said[-1].lower() for word in any_of)
                for any_of in case.get("reply_has", ())
            ),
            "to_model" not in case or said == [NOTHING],
        ]
        if not all(right):
            wrong.append((case["say"], said, secs, times, lists))
        async with engine.database.connection("default") as connection:
            await connection.execute("DELETE FROM memories")
    assert not wrong


async def test_talk_that_only_looks_like_a_request_is_none(converse):
    talk = """That reminds me to be grateful.
    It was a reminder that life is short.
    This book I read last year reminds me to dream.
    Remind me how to poach an egg.
    Can you remind me who won?
    My timer is broken.
    The oven has a ten minute timer.
    If I say set a timer for five minutes, what happens?
    I've got five minutes.
    I should set an alarm more often.
    Was the alarm at seven or eight?
    Add a little salt to the water.
    Put yourself on the list.
    Paris is on my list.
    Make a list of reasons to move.
    Any plans coming up?
    What's on your mind today?
    What are you doing tomorrow?
    Stop the clocks.
    Seven.
    Milk too."""
    async with converse() as conversation:
        skills = conversation.skills.by_name
        readers = {
            name: skills[name].readers() for name in ("timers", "reminders", "lists", "plans")
        }
    taken = [line for line in talk.splitlines() if any(templates.matches(line, "en", readers))]
    assert taken == []


@pytest.mark.parametrize(
    ("language", "texts", "left"),
    [
        (
            "de",
            "Stell einen Timer auf zehn Minuten.|Noch fünf Minuten.|Lösche den Timer.",
            "15 Minuten",
        ),
        (
            "es",
            "Pon un temporizador de media hora.|¿Cuánto falta?|Cancela el temporizador.",
            "30 minutos",
        ),
        ("fr", "Mets un minuteur d'une heure.|Il reste combien ?|Annule le minuteur.", "une heure"),
    ],
)
async def test_timers_work_in_each_language_with_no_model(engine, language, texts, left):
    said = await replies(engine, *texts.split("|"), language=language)
    assert left in said[1] and NOTHING not in said
    assert {item.state for item in await engine.agenda.items("default", all=True)} == {"cancelled"}


@pytest.mark.parametrize(
    ("texts", "answer"),
    [
        ("the bread needs 35 minutes can you time it", "Timer set for 35 minutes."),
        ("I must ring the bank at 3, remind me.", "I'll remind you today at 3 PM"),
        ("Set a weekday alarm for 6:30.", "every weekday at 6:30 AM"),
        ("Wake me at six.|What time are you waking me?", "tomorrow at 6 AM"),
        ("Wake me at six.|Don't wake me up tomorrow.", "I've cancelled it"),
        ("Set a timer for ten minutes.|Not ten, fifteen.", "15 minutes left"),
        ("Set a timer for ten minutes.|Never mind, stop it.", "I've cancelled"),
        ("add milk eggs orange juice to the list", "milk, eggs and orange juice"),
        ("It's 30 degrees Celsius outside, what is that in Fahrenheit?", "86 degrees"),
        ("How much should I tip on 80 dollars at 20 percent?", "That's 16."),
        ("Remind me to row on Monday at 9.|What's on this week?", "Row"),
        ("Count down two and a half minutes for me.", "Timer set for 2 minutes and 30 seconds."),
        ("Set a timer for 3 hours and 10 minutes", "Timer set for 3 hours and 10 minutes."),
        ("Set a 1 hour and 10 minute timer.", "Timer set for 1 hour and 10 minutes."),
        ("Timer for two minutes and five seconds.", "Timer set for 2 minutes and 5 seconds."),
        ("Set a timer for 5 minutes and 10 minutes.", "5 minutes. Timer set for 10 minutes."),
        ("Set two timers for an hour and 10 minutes.", "1 hour. Timer set for 10 minutes."),
        ("Timer for 5 minutes and 30 seconds for the eggs.", "5 minutes and 30 seconds: eggs."),
        ("Add jam to the list and set a timer for an hour.", "list. Timer set for 1 hour."),
        ("What was his name, remind me.", NOTHING),
    ],
)
async def test_a_request_may_lean_on_the_words_before_it(engine, texts, answer):
    assert answer in (await replies(engine, *texts.split("|")))[-1]


async def test_a_reminder_is_kept_though_her_question_is_not_answered(engine):
    said = await replies(engine, "Remind me to oil the gate next week.", "Who wrote Emma?")
    assert said[0].startswith("I'm not sure which day") and said[1] == NOTHING
    (item,) = await engine.agenda.items("default")
    assert (item.kind, item.text, item.due_at) == ("reminder", "Oil the gate", None)
    assert "With no time: Oil the gate" in (await replies(engine, "What's on today?"))[0]


async def test_a_corrected_weekday_replaces_the_old_one(engine):
    await replies(engine, "Remind me to pay Ola on Friday at 5.", "Sorry, I meant Saturday.")
    (item,) = await engine.agenda.items("default")
    assert (item.text, f"{item.due_at.astimezone(ZONE):%a %H}") == ("Pay Ola on Saturday", "Sat 17")


async def test_a_passed_time_is_asked_for_again(engine):
    said = await replies(engine, "Set an alarm for today at 9 am.", "Tomorrow at nine.")
    assert said == ["That time has passed. At what time?", "Your alarm will ring tomorrow at 9 AM."]


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ("Timer for 5 minutes.", "Add 2 minutes."),
        ("Timer for 5 minutes.", "Cancel the timer."),
        ("Wake me at 6.", "Make it 7."),
        ("Add tea and jam to the list.", "Clear the list."),
    ],
)
async def test_a_change_can_be_taken_back(engine, first, then):
    async with talking(engine) as conversation:
        await reply(conversation, first)
        before = await state(engine)
        await reply(conversation, then)
        assert await state(engine) != before
        await conversation.skills.last.undo()
    assert await state(engine) == before


async def test_the_models_tools_run_the_same_code_and_code_words_the_reply(engine):
    def call(tool, **arguments):
        return [ToolCalls([("call", tool, arguments)])]

    responses = [
        call("timers", action="start", length="3 minutes", name="tea"),
        call("reminders", action="add", text="Ring Ola", time="2027-12-09T09:00"),
        call("lists", action="add", items="jam, tea", name="Shopping list"),
    ]
    async with talking(engine, *responses) as conversation:
        said = [await reply(conversation, "See to it.") for _ in responses]
    assert said == [
        "Timer set for 3 minutes: tea.",
        "I'll remind you tomorrow at 9 AM: Ring Ola.",
        "I've added jam and tea to your shopping list.",
    ]
    assert await state(engine) == ([180, 67780], ["09:00", "14:13"], {"shopping": ["jam", "tea"]})


async def test_with_the_database_down_she_says_that_she_could_not(converse):
    async with converse() as conversation:
        for text in ("Timer for 5 minutes.", "Wake me at six.", "Add tea to my shopping list."):
            assert "can't reach my memory" in await reply(conversation, text)
        assert await reply(conversation, "How long is left?") == NOTHING


async def test_an_incognito_call_gets_a_timer_and_stores_nothing(engine):
    texts = "Timer for 5 minutes.", "Add a minute.", "Wake me at six.", "Add tea to my list."
    said = await replies(engine, *texts, incognito=True)
    assert "6 minutes left" in said[1] and all("off the record" in one for one in said[2:])
    assert await engine.agenda.items("default", all=True) == []


async def test_with_memory_off_only_what_rings_is_kept(open_engine):
    async with open_engine(ANNIE_MEMORY="off") as engine:
        said = await replies(engine, "Add tea to my list.", "Remind me to stretch.", "In an hour.")
        assert "switched off" in said[0] and said[1] == "When should I remind you?"
        assert [item.text for item in await engine.agenda.items("default")] == ["Stretch"]
