from zoneinfo import ZoneInfo

import pytest

from context_engine.distill.summary import ModelSummary, summarise
from context_engine.language.en.topics import shorten
from context_engine.memory.extractive import extract
from context_engine.models.asking import tokens
from context_engine.store.history import Said
from tests.fixtures.engine import START


def said(*pairs):
    return [
        Said(id=f"m{n}", at=START, role=role, speaker=None, text=text, interrupted=False)
        for n, (role, text) in enumerate(pairs, 1)
    ]


TALK = said(
    ("assistant", "Hello! I'll gladly help."),
    ("user", "Hi. The boiler broke and I feel worn out. Ravi charges 90 euros."),
    ("assistant", "Sorry to hear it. I can remind you about the invoice."),
    ("user", "Thanks."),
    ("user", "I'll phone him tomorrow. Is the warranty still valid?"),
)


async def digest(messages=TALK, room=1000, asked=None, **notes):
    async def ask(text):
        if asked is not None:
            asked.append(text)
        blank = {"title": "", "summary": "", "mood": "", "promises": [], "questions": []}
        return ModelSummary(**blank | notes)

    return await summarise(messages, ask, room=room, zone=ZoneInfo("UTC"), name="Annie")


def test_an_extract_quotes_the_user_and_skips_small_talk():
    result = extract(TALK)
    assert result.text == f"“{TALK[1].text}” “{TALK[4].text}”"
    assert result.title == "The boiler broke and I feel worn out."
    assert [(loop.kind, loop.text) for loop in result.loops] == [
        ("question", "Is the warranty still valid?"),
    ]


def test_shortening_keeps_the_telling_sentences():
    text = "Oh well. My locker is 417. Yes, okay, sure, thanks a lot. My bike is green."
    assert shorten(text, 40 + 5) == "My locker is 417. … My bike is green."


async def test_a_faithful_summary_is_kept():
    summary = "The user's boiler broke. They will phone Ravi on 5 March 2026 about his 90 euro fee."
    result = await digest(title="Boiler Repair", summary=summary, mood="worn out")
    assert (result.title, result.text, result.mood) == ("Boiler Repair", summary, "worn out")
    assert not result.extractive


@pytest.mark.parametrize(
    "invented",
    [
        "The boiler broke and Ravi charges 900 euros.",
        "The boiler broke in Paris.",
        "The user is planning a holiday with their family.",
    ],
)
async def test_what_the_model_invents_is_dropped(invented):
    assert (await digest(summary=f"The boiler broke. {invented}")).text == "The boiler broke."
    result = await digest(title="Holiday", summary=invented, mood="happy")
    assert result == extract(TALK)


async def test_a_loop_must_quote_a_real_sentence():
    result = await digest(
        promises=["Annie: i can remind you about the invoice", "I will pay for a new boiler", ""],
        questions=["Ravi charges 90 euros."],
    )
    assert {(loop.id, loop.text) for loop in result.loops} == {
        ("m3", "I can remind you about the invoice."),
        ("m5", "Is the warranty still valid?"),
    }


async def test_a_long_session_is_read_whole_in_parts_that_fit():
    texts = [f"Crate K{n}X holds plums." for n in range(200)] + ["团" * 900]
    asked = []
    result = await digest(
        said(*(("user", text) for text in texts)), 200, asked, summary="Crates hold plums. " * 99
    )
    assert max(map(tokens, asked)) <= 200
    assert all("".join(asked).count(text) == 1 for text in texts[:-1])
    assert "".join(asked).count("团") == 900
    assert "Crate K" not in asked[-1]
    assert result.text == "Crates hold plums."
