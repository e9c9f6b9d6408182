"""The pure decisions: what is speakable, where it is cut, and how long a pause is."""

import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pipecat.audio.turn.base_turn_analyzer import EndOfTurnState

from voice.speech.clauses import MAX_CHARS, hurried_cut, next_cut, words
from voice.speech.speakable import SpeakableText
from voice.speech.turns import (
    DOUBT_SECONDS,
    FINISHED_SECONDS,
    THINKING_SECONDS,
    TurnEnd,
    wait_seconds,
)


def speakable(*chunks):
    text = SpeakableText()
    return "".join(map(text.feed, chunks)) + text.feed("", last=True)


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("<think>hm</think>**Two** ideas: [soup](link) 🍲 at -5 °C", "Two ideas: soup at -5 °C"),
        ("<THINK>a < b\n</Think>\n\nYes", "Yes"),
        ("Yes <think>never closed", "Yes"),
        ("# Plan\n\n- *one*\n* __two__\n> ~~three~~\n---\nend", "Plan\none\ntwo\nthree\nend"),
        ("Run `ls`:\n```bash\nls -l\n```", "Run ls: \nls -l\n"),
        ("See ![a cat](http://x/a_(b).png) or [1].", "See a cat or 1."),
        ("Soup 🍲. We 👩‍👩‍👧 ❤️ it 🇵🇹!", "Soup. We it!"),
        ("| a | b |\n|---|:-:|\n| 1 | 2 |", "a b\n1 2"),
        ("<b>Hot</b><br>tea\x1b\x00", "Hot\ntea"),
        ("***Really*** (_yes_)", "Really (yes)"),
    ],
)
def test_markup_is_dropped(written, spoken):
    assert speakable(written).split() == spoken.split()
    assert speakable(*written) == speakable(written)


@pytest.mark.parametrize(
    "text",
    [
        "2 * 3 is 6, 2*3 too, and 2 ** 3 is 8",
        "snake_case and a*b and items[0]",
        "a < b > c, x<y, <3",
        "-5 °C, ~20 km, #1, C#, 50% & €3",
        "Wow! می‌خواهم 那只猫",
        "ends with <",
    ],
)
def test_ordinary_text_is_untouched(text):
    assert speakable(*text) == text


@pytest.mark.parametrize("text", ["Hello", "Of course,", "Yes!", "Done. ", "a < b", "2 * 3", "-5"])
def test_nothing_is_held_that_cannot_be_a_marker(text):
    assert SpeakableText().feed(text) == text


MARKS = [*"*_~`[]()!<>#-|:. \na1🍲", "<think>", "</think>", "<b>", "```", "---"]


@given(st.lists(st.sampled_from(MARKS), max_size=40).map("".join), st.integers(1, 7))
def test_chunking_changes_nothing(text, size):
    chunks = [text[at : at + size] for at in range(0, len(text), size)]
    assert speakable(*chunks) == speakable(text)


@pytest.mark.parametrize(
    ("text", "first", "piece"),
    [
        ("Of course,", True, "Of course,"),
        ("Of course, it is. And", False, "Of course, it is."),
        ("It costs 1,", True, ""),
        ("It costs 1,200.50 at 9:30 ", True, ""),
        ("Ask Dr. J. Lee e.g. today. ", True, "Ask Dr. J. Lee e.g. today."),
        ("So do I. And", False, "So do I."),
        ("1. Milk\n2", False, "1. Milk"),
        ("好的。那", False, "好的。"),
        ("... ", True, ""),
    ],
)
def test_text_is_cut_at_a_clause_first_and_at_sentences_later(text, first, piece):
    assert text[: next_cut(text, first=first)] == piece


@given(st.text("ab ,.\n猫", min_size=MAX_CHARS + 1, max_size=400), st.booleans())
def test_long_text_is_always_cut(text, first):
    assert 0 < next_cut(text, first=first) <= MAX_CHARS + 1


@given(st.text("ab1 ,.\n猫。"))
def test_words_add_up_to_the_text_in_order(text):
    placed = words(text)
    assert "".join(word for word, _ in placed) == text.rstrip()
    places = [0, *(place for _, place in placed), 1]
    assert places == sorted(set(places))


@pytest.mark.parametrize(
    ("text", "sounds_finished", "seconds"),
    [
        ("Book the vet.", True, FINISHED_SECONDS),
        ("Who rang?", False, FINISHED_SECONDS),
        ("What is it called?", True, FINISHED_SECONDS),
        ("Have you heard of?", False, DOUBT_SECONDS),
        ("Book the vet.", False, DOUBT_SECONDS),
        ("The new neighbour is called.", False, THINKING_SECONDS),
        ("I went to see", False, THINKING_SECONDS),
        ("I was thinking about", True, THINKING_SECONDS),
        ("Remind me of.", True, DOUBT_SECONDS),
        ("I need milk and.", True, THINKING_SECONDS),
        ("Let me think...", True, THINKING_SECONDS),
        ("We chose plan A.", True, FINISHED_SECONDS),
    ],
)
def test_the_transcript_is_a_second_opinion_on_a_pause(text, sounds_finished, seconds):
    assert wait_seconds(text, sounds_finished=sounds_finished) == seconds


@pytest.mark.parametrize(
    ("text", "piece"),
    [
        ("The moon is", ""),
        ("The moon is a rock that", "The moon is a rock"),
        ("Big red double decker buses never stop", "Big red double decker buses never"),
        ("It costs about 1 000 000 or 2 000", ""),
        ("Well, it is a rock that", "Well,"),
    ],
)
def test_a_slow_clause_is_cut_between_phrases_and_never_inside_a_number(text, piece):
    assert text[: hurried_cut(text)] == piece


@pytest.mark.parametrize(
    ("text", "piece"),
    [
        ("Yes, I", ""),
        ("Yes. I", "Yes."),
        ("Well, it is a rock that", "Well, it is a rock"),
        ("Yes, I do, since", "Yes, I do,"),
    ],
)
def test_a_slow_models_opening_is_long_enough_to_leave_no_gap(text, piece):
    assert text[: hurried_cut(text, long=True)] == piece


@pytest.mark.parametrize(
    ("text", "seconds", "finished", "wait"),
    [
        ("What time is it?", 2, None, FINISHED_SECONDS),
        ("No.", 2, 0.05, DOUBT_SECONDS),
        ("Did you ever see the one from there?", 5, 0.05, THINKING_SECONDS),
        ("Did you ever see the one from there?", 5, 0.4, FINISHED_SECONDS),
        ("We had a problem.", 5, 0.9, FINISHED_SECONDS),
        ("We had a problem.", 8, 0.9, DOUBT_SECONDS),
        ("We had a problem and", 8, None, THINKING_SECONDS),
    ],
)
async def test_a_longer_turn_is_judged_by_its_sound_too(text, seconds, finished, wait):
    state = EndOfTurnState.COMPLETE if (finished or 0) > 0.5 else EndOfTurnState.INCOMPLETE
    judge = AsyncMock(return_value=(state, SimpleNamespace(probability=finished)))
    turn = TurnEnd(Mock(analyze_end_of_turn=judge), None, None, english=True)
    turn._text, turn._audio = text, bytes(seconds * 32_000)
    assert await turn._wait_seconds(0) == wait and judge.called == bool(finished)


async def test_a_verdict_that_is_late_holds_no_turn_open():
    turn = TurnEnd(Mock(analyze_end_of_turn=asyncio.Event().wait), None, None, english=True)
    turn._text = "We had a problem."
    assert await turn._wait_seconds(0) == DOUBT_SECONDS
