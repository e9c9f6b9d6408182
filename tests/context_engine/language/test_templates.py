"""What is set aside round a request, and how templates fit what is left."""

import random

import pytest

from context_engine.language import catalogue, templates, wording
from context_engine.language.amounts import read_amount, say_amount
from context_engine.language.wording import Slot

FILE = {
    "alone": ["drop"],
    "exact": ["drop"],
    "rules": {"list": "[the|my] list"},
    "glue": {"some": "a an one of those"},
    "requests": {
        "add": ["add {what} to <list>"],
        "wait": ["wait {amount} minute[s] [for {what}]", "wait {what}"],
        "take": ["take {some} {amount} pills"],
        "drop": ["drop it", "that's all"],
        "more": ["{what} as well"],
        "many": ["mix {a} {b} {c} {d} {e} {f} up"],
    },
    "after": {"more": ["sample.add"]},
}


@pytest.fixture(autouse=True)
def sample(monkeypatch):
    def data(language, subject):
        return (
            FILE if (language, subject) == ("en", "sample") else catalogue.data(language, subject)
        )

    monkeypatch.setattr(templates, "data", data)


def best(text, language="en", after=""):
    readers = {"sample": {"amount": read_amount}}
    match = next(templates.matches(text, language, readers, name="Annie", after=after), None)
    return match and (match.action, *match.slots.values())


@pytest.mark.parametrize(
    ("text", "what"),
    [
        ("Hey Annie, could you please add figs to my list? Thanks, Annie!", "figs"),
        ("ADD Joey's C++ book, size 2.5 to the list", "Joey's C++ book, size 2.5"),
        ("um add, uh, crème fraîche to the the list please", "crème fraîche"),
        ("Add a, add a Bora Bora map to the list.", "a Bora Bora map"),
        ("Add peaches, no wait, plums to the list.", "plums"),
        ("Add peaches to the list, no, plums.", "plums"),
        ("Add figs, dates, sorry, nuts to the list.", "figs, nuts"),
        ("Add figs, no, add dates, I mean, nuts to the list.", "nuts"),
        ("Add salt, no added sugar jam to the list.", "salt, no added sugar jam"),
        ("We have guests tonight. Add wine to the list.", "wine"),
        ("Add wine to the list, we have guests.", "wine"),
        ("Add two eggs to the list.", "two eggs"),
    ],
)
def test_a_slot_keeps_the_users_spelling_and_nothing_else(text, what):
    assert best(text) == ("add", what)


@pytest.mark.parametrize(
    "text",
    [
        "Wait twenty-six minutes.",
        "wait five no twenty six minutes",
        "Wait 5 minutes, no, 26.",
        "Wait 5 minutes. Actually, make that 26 minutes.",
    ],
)
def test_the_match_with_the_least_free_text_wins_and_numbers_can_be_corrected(text):
    assert best(text) == ("wait", 26)


@pytest.mark.parametrize(
    "text",
    [
        "I never add figs to the list.",
        "Don't add figs to the list.",
        "She said, add figs to the list.",
        "If it rains, add boots to the list.",
        "Are figs in season? Add figs to the list.",
        "Add figs to the list, I'm kidding.",
        "Add figs to the listing.",
        "That was a long day. Drop it.",
        "Plums as well.",
        "",
        "?!",
    ],
)
def test_only_a_whole_request_is_taken(text):
    assert best(text) is None


def test_a_follow_up_needs_its_action_and_a_template_its_language():
    assert best("Plums as well.", after="sample.add") == ("more", "Plums")
    assert best("That is all") == best("that’s all") == ("drop",)
    assert best("Add figs to the list.", "de") is best("Add figs to the list.", "ja") is None


def test_glue_is_passed_over_only_where_it_must_be():
    assert best("Take those two pills.") == best("Take two pills.") == ("take", 2)
    assert best("Take one and a half pills.") == ("take", 1.5)
    assert best("Take his two pills.") is None


def test_an_exact_request_may_have_nothing_before_it():
    assert (best("Drop it, please."), best("So drop it.")) == (("drop",), None)


def test_lost_commas_are_guessed_only_where_that_is_asked_for():
    text, subjects = "we have guests add wine to the list", {"sample": {}}
    (guessed, *_) = templates.matches(text, "en", subjects, run_on=subjects)
    assert (guessed.lead, guessed.slots) == ("we have guests", {"what": "wine"})
    assert best(text) is None


def test_work_is_bounded_however_many_ways_a_text_splits():
    assert best("mix a b c d e f up")
    assert best("mix " + " ".join(f"w{n}" for n in range(100)) + " up") is None
    assert best("add " + "figs " * 100_000 + "to the list") is None


def test_no_text_raises():
    pieces = "no wait um I mean add to the list 5 six a , . ? ' \" - \u0301 ß İ ٣ ½ \x00 \ud800"
    choices, chance = [*pieces.split(" "), " "], random.Random(14)
    for _ in range(1500):
        text = chance.choice([" ", ", ", ""]).join(chance.choices(choices, k=chance.randint(1, 12)))
        for one in wording.wordings(text, "en", "Annie"):
            assert all(0 <= at <= len(one.words) for at in (*one.starts, *one.ends)), text
        list(templates.matches(text, "en", {"sample": {}}, run_on=["sample"]))


@pytest.mark.parametrize(
    ("text", "language", "value"),
    [
        ("a hundred and five", "en", 105),
        ("two and a half", "en", 2.5),
        ("2 1/2", "en", 2.5),
        ("1½", "en", 1.5),
        ("three quarters of a", "en", 0.75),
        ("one and a half million", "en", 1_500_000),
        ("minus forty", "en", -40),
        ("1,200.5", "en", 1200.5),
        ("1.200,5", "de", 1200.5),
        ("deux virgule cinq", "fr", 2.5),
        ("two and two", "en", None),
        ("six fifteen", "en", None),
        ("1/0", "en", None),
    ],
)
def test_amounts(text, language, value):
    assert read_amount(Slot(text, language)) == value


def test_an_amount_that_is_rounded_says_so():
    said = [say_amount(one, "en") for one in (1200, 1234567, 0.1 + 0.2, 1 / 3, 0.00001234)]
    assert said == ["1200", "1,234,567", "0.3", "about 0.3333", "about 0.000012"]
    assert say_amount(12345.5, "de") == "12345,5"
