"""Every word of a schedule is heeded, or she says that it wasn't."""

from datetime import datetime, timedelta

import pytest

from context_engine.agenda.ringing import Ringer
from context_engine.language.en.times import read_when
from context_engine.language.when import following
from tests.fixtures.skills import ZONE, reply, talking
from tests.voice.skills.test_planning import NOW, replies
from voice.llm.chat import ToolCalls

# Model-written. It is Wednesday, 8 December, at 2:10 PM.
SAID = """
remind me to take antibiotics every 8 hours for 5 days => every 8 hours, starting today at 10:10 PM, until Monday, 13 December: Take antibiotics.
remind me to take my pills every day at 8am and 8pm => every day at 8 AM: Take my pills. & every day at 8 PM: Take my pills.
remind me to feed the neighbour's cat at 7am, 1pm and 6pm on weekdays => weekday at 7 AM & weekday at 1 PM & weekday at 6 PM
remind me to stretch every weekday except Friday at 10am => every Monday, Tuesday, Wednesday and Thursday at 10 AM: Stretch.
remind me every day at 10am to stretch except on weekends => every weekday at 10 AM: Stretch.
remind me to take out the trash Mondays and Thursdays at 7pm => every Monday and Thursday at 7 PM: Take out the trash.
remind me to walk every day for two weeks at 7pm => every day at 7 PM, until Tuesday, 21 December: Walk.
remind me at 7pm to walk every day until Friday => every day at 7 PM, until Friday, 10 December: Walk.
remind me to drink every hour until 6pm => until 6 PM: Drink.
remind me to water the fern every Monday at 9 for 3 times => until Monday, 27 December
for the next three days, remind me to rest at 9pm => every day at 9 PM, until Friday, 10 December
remind me to call mum at 5pm London time => tomorrow at 9 AM: Call mum.
remind me to join the call tomorrow at 3pm Eastern => tomorrow at 12 PM: Join the call.
remind me to floss twice a day at 8am and 9pm => every day at 8 AM: Floss. & every day at 9 PM: Floss.
set an alarm for 6 and 6:30 on weekdays => weekday at 6 AM & weekday at 6:30 AM
remind me to floss twice a day at 8am => I haven't set it
remind me to walk at 7pm for two weeks => I haven't set it
remind me every day at 7pm to run except when it rains => I haven't set it
remind me to do the weekly shop at 5pm => today at 5 PM: Do the weekly shop.
remind me every day at 7pm to walk for 20 minutes => every day at 7 PM: Walk for 20 minutes.
remind me to walk for 20 minutes every day at 7pm => every day at 7 PM: Walk for 20 minutes.
remind me to stretch for 5 minutes every hour => every hour, starting today at 3:10 PM: Stretch for 5 minutes.
remind me tomorrow at 9 to book a hotel for two weeks => tomorrow at 9 AM: Book a hotel for two weeks.
set an alarm for 6 on weekdays | cancel tomorrow's alarm => won't ring tomorrow. It rings next on Friday
set an alarm for 6 on weekdays | skip tomorrow's alarm | undo that | what's on tomorrow => Tomorrow at 6 AM
set an alarm for 6 on weekdays | don't wake me tomorrow => won't ring tomorrow
set an alarm for 6 on weekdays | skip the next alarm => won't ring tomorrow
set an alarm for 6 on weekdays | cancel my alarm for Monday => only its next day
set an alarm for 6 on weekdays | cancel my 6 am alarm => I've cancelled it
set an alarm for 6 tomorrow | skip tomorrow's alarm => I've cancelled it
what is 10 plus 10 | what is minus 4 times 2 => is -8.
what is 10 plus 10 | what's minus 3 squared => 9.
what is 10 plus 10 | minus 4 | halve that => That's 8.
What is 24/7 => Hm.
set a timer for -5 minutes => from one second
set a timer for 900 years => to 366 days
add half and half to the shopping list => added half and half to
add salt and vinegar crisps to my shopping list | remove salt and vinegar crisps from my shopping list => taken salt and vinegar crisps off
"""  # noqa: E501


@pytest.fixture
async def engine(open_engine):
    async with open_engine(ANNIE_RECALL_MS="0") as engine:
        engine.agenda.clock = lambda: NOW
        yield engine


async def test_what_she_says_back(engine):
    wrong = []
    for line in SAID.strip().splitlines():
        asked, _, wanted = line.partition(" => ")
        *_, said = await replies(engine, *asked.split(" | "))
        if not all(part in said for part in wanted.split(" & ")):
            wrong.append((asked, said))
        if "haven't set" in said:
            assert not await engine.agenda.items("default")
        async with engine.database.connection("default") as connection:
            await connection.execute("DELETE FROM memories")
    assert not wrong, "\n".join(map(str, wrong))


async def test_a_repeat_rings_until_its_end(engine):
    await replies(engine, "remind me to walk every day at 7pm for three days")
    rang = set()
    for days in range(1, 6):
        engine.agenda.clock = lambda days=days: NOW + timedelta(days)
        await Ringer(engine.agenda).ring("default/")
        [item] = await engine.agenda.items("default", all=True)
        rang.add(item.rang_at.astimezone(ZONE).day)
    assert rang == {8, 9, 10} and item.due_at.astimezone(ZONE).day == 10


def test_a_repeat_that_starts_in_a_skipped_hour_keeps_its_time():
    when = read_when("2027-03-14T02:30", datetime(2027, 3, 1, tzinfo=ZONE), repeat="daily")
    assert f"{following(when.repeat, when.at, when.at):%d %H:%M}" == "15 02:30"


@pytest.mark.parametrize(
    ("language", "texts", "wanted"),
    [
        ("de", ["Stell mir bitte einen Nudeltimer für acht Minuten"], "8 Minuten gestellt: Nudel"),
        ("de", ["Reistimer auf 9 Minuten", "Lösch den Reistimer"], "„Reis“ gelöscht"),
        ("es", ["Avísame en un cuarto de hora"], "en 15 minutos"),
        ("es", ["Temporizador de 9 minutos para el arroz", "¿Cuánto le queda al arroz?"], "9"),
    ],
)
async def test_other_languages(engine, language, texts, wanted):
    assert wanted in (await replies(engine, *texts, language=language))[-1]


async def test_things_that_have_an_and_in_them(engine):
    await replies(engine, "add half and half to the shopping list")
    await replies(engine, "add salt and vinegar crisps to my shopping list")
    await replies(engine, "add mac and cheese and eggs to my shopping list")
    [found] = await engine.agenda.lists("default")
    texts = {item.text for item in found.items}
    assert texts == {"half and half", "salt and vinegar crisps", "mac and cheese", "eggs"}


@pytest.mark.parametrize("items", [["kiwi", "lime"], "['kiwi', 'lime']"])
async def test_a_model_may_give_items_as_a_list(engine, items):
    call = ToolCalls([("call", "lists", {"action": "add", "items": items})])
    async with talking(engine, [call]) as conversation:
        assert "added kiwi and lime to" in await reply(conversation, "See to it.")


async def test_a_list_that_was_only_talked_of_is_not_called_empty(engine):
    ask = "What's on my shopping list?"
    assert "empty" in (await replies(engine, ask, "My shopping list so far is figs and rye."))[0]
    await engine.ingest()
    await engine.derive()
    told, *_, cleared = await replies(
        engine, ask, "Add tea to my shopping list", "Clear my shopping list", ask
    )
    assert "figs and rye" in told and "What's" not in told
    assert "empty" in cleared
