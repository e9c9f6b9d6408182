"""The clock, sums, units and the talk itself, with a model that does nothing."""

import inspect
import json
from datetime import datetime
from pathlib import Path

import pytest

from context_engine.asker import Asker
from context_engine.language import templates
from context_engine.language.catalogue import LANGUAGES, data
from tests.fixtures.skills import NOTHING, ZONE, reply
from voice.skills.skills import installed
from voice.skills.units import ALSO, _registry

CASES = json.loads((Path(__file__).parents[3] / "scripts/everyday_cases/others.json").read_text())


@pytest.fixture(autouse=True)
def a_friday_evening(monkeypatch):
    monkeypatch.setattr(Asker, "now", lambda _: datetime(2027, 3, 12, 17, 5, tzinfo=ZONE))


async def test_the_benchmarks_requests_are_answered_and_its_look_alikes_are_not(converse):
    wrong = []
    async with converse() as conversation:
        for case in CASES:
            if case["kind"] != "talk":
                answer = [await reply(conversation, text) for text in case["say"]][-1]
                wanted = case.get("reply_has", [[NOTHING.lower()]])
                if not all(any(one in answer.lower() for one in some) for some in wanted):
                    wrong.append((case["say"], answer))
    assert not wrong


@pytest.mark.parametrize(
    ("language", "text", "answer"),
    [
        ("en", "What time is it in Tokyo?", "It's 10:05 AM on Saturday in Tokyo."),
        ("en", "How many days until Easter?", "16 days, until Sunday, 28 March."),
        ("en", "When is Christmas?", "That's Saturday, 25 December."),
        ("en", "What time is it in Narnia?", NOTHING),
        ("en", "What's 2 plus 3 times 4?", "2 plus 3 times 4 is 14."),
        ("en", "what is (2 + 3) * 4", "(2 + 3) * 4 is 20."),
        ("en", "What's 1000-387?", "1000-387 is 613."),
        ("en", "What's 10 divided by 3?", "10 divided by 3 is about 3.3333."),
        ("en", "What's 9 to the power of 999999999?", "That number is too big for me to say."),
        ("en", "Square root of minus 4", "That has no answer among the real numbers."),
        ("en", "Divide 9 into 81.", "That's 9."),
        ("en", "Increase 80 by 10 percent.", "That's 88."),
        ("en", "What's 1.5 million over 3?", "1.5 million over 3 is 500,000."),
        ("en", "What's a 15% tip on a $60 bill?", "A 15% tip on a $60 bill is 9."),
        ("en", "Six foot two in centimetres.", "74 inches is about 188 centimetres."),
        ("en", "What time is it in Paris, Texas?", NOTHING),
        ("en", "What's 2/3 of 90?", "2/3 of 90 is 60."),
        ("en", "How many inches is a foot and a half?", "1.5 feet is 18 inches."),
        ("en", "12 inches in feet", "12 inches is 1 foot."),
        ("en", "A pint in millilitres?", "1 pint is about 473.2 millilitres, in US measures."),
        ("en-GB", "A pint in millilitres?", "1 imperial pint is about 568.3 millilitres."),
        ("en", "How many grams are in a cup of flour?", NOTHING),
        ("en", "What's 2 plus 2? What day is it?", "2 plus 2 is 4. It's Friday, 12 March 2027."),
        ("de", "Was ist sieben mal acht?", "Sieben mal acht ist 56."),
        ("de", "Wie spät ist es bitte?", "Es ist 17:05 Uhr."),
        ("de", "What time is it?", NOTHING),
        (
            "es",
            "¿Cuánto son 5 millas en kilómetros?",
            "5 millas son aproximadamente 8,05 kilómetros.",
        ),
        ("fr", "Combien font douze fois trois ?", "Douze fois trois, ça fait 36."),
        ("ja", "What time is it?", NOTHING),
    ],
)
async def test_an_answer_in_fixed_words(converse, language, text, answer):
    async with converse(language=language) as conversation:
        assert await reply(conversation, text) == answer


async def test_the_talk_itself(converse):
    async with converse(["Owls hunt at night."]) as conversation:
        assert await reply(conversation, "Say that again.") == "I haven't said anything yet."
        await reply(conversation, "Tell me about owls.")
        assert await reply(conversation, "Sorry, what did you say?") == "Owls hunt at night."
        assert await reply(conversation, "Stop.") == "Okay."
        assert "do sums" in await reply(conversation, "What can you do?")
        assert "can't reach my memory" in await reply(conversation, "What do you know about me?")
        assert await reply(conversation, "Bye, Annie.") == "Goodbye."
    assert len(conversation.shared.backend.asked) == 1


def test_every_template_parses_and_names_a_method():
    for skill in installed():
        for language in LANGUAGES:
            actions = {one.action for one in templates.load(language, skill.name)}
            actions |= {action for offer in skill.offers for action in offer.actions}
            assert all(inspect.iscoroutinefunction(getattr(skill, one)) for one in actions)


def test_every_unit_is_one_that_pint_knows():
    names = {name for one in LANGUAGES for name in data(one, "units")["lists"]["unit"]}
    assert names == set(data("en", "units")["lists"]["unit"])
    assert all(_registry().Unit(name) for name in names - {"degrees"} | set(ALSO["degrees"]))
