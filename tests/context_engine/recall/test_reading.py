"""How messages and questions are read: terms, dates and excerpts."""

from datetime import date, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from context_engine.language.en.dates import find_dates
from context_engine.language.en.words import terms, words
from context_engine.recall.excerpts import excerpt, highlights
from context_engine.recall.hit import Hit
from context_engine.recall.question import read

CHICAGO = ZoneInfo("America/Chicago")
WEDNESDAY = datetime(2025, 6, 11, 22, 30, tzinfo=CHICAGO)


def days(text, now=WEDNESDAY, **options):
    return [f"{found.first} {found.last}" for found in find_dates(text, now, **options)]


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("yesterday", "2025-06-10", "2025-06-10"),
        ("the day before yesterday", "2025-06-09", "2025-06-09"),
        ("last March", "2025-03-01", "2025-03-31"),
        ("last June", "2024-06-01", "2024-06-30"),
        ("on 3 May", "2025-05-03", "2025-05-03"),
        ("on the twenty-first of December", "2024-12-21", "2024-12-21"),
        ("May 3rd, 2021", "2021-05-03", "2021-05-03"),
        ("on 29 February", "2024-02-29", "2024-02-29"),
        ("2023-11-05", "2023-11-05", "2023-11-05"),
        ("on Friday", "2025-06-06", "2025-06-06"),
        ("last Wednesday", "2025-06-04", "2025-06-04"),
        ("last week", "2025-06-02", "2025-06-08"),
        ("last weekend", "2025-06-07", "2025-06-08"),
        ("three days ago", "2025-06-08", "2025-06-08"),
        ("last winter", "2024-12-01", "2025-02-28"),
        ("in 2019", "2019-01-01", "2019-12-31"),
    ],
)
def test_a_date_is_read_on_the_askers_calendar(text, first, last):
    assert days(f"What did I say {text}?") == [f"{first} {last}"]


@pytest.mark.parametrize("text", ["May I ask?", "We march on", "on 31 June", "a spring roll"])
def test_what_only_looks_like_a_date_is_none(text):
    assert days(text) == []


def test_a_statements_tense_chooses_between_the_last_friday_and_the_next():
    assert days("The dentist is on Friday", ahead=True) == ["2025-06-13 2025-06-13"]
    assert days("I saw the dentist on Friday", ahead=True) == ["2025-06-06 2025-06-06"]


def test_the_day_the_clocks_go_forward_has_23_hours():
    (period,) = read("yesterday", datetime(2025, 3, 10, 8, tzinfo=CHICAGO), "Annie").periods
    assert period.end - period.start == 23 * 3600
    assert list(period.days) == [date(2025, 3, 9).toordinal()]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Zoë", "ZOE"),
        ("Zoe\u0308", "zoë"),
        ("Łódź", "lodz"),
        ("Straße", "strasse"),
        ("QX-2291", "qx2291"),
        ("12,000", "12000"),
        ("Mira\u2019s", "mira"),
        ("bought", "buying"),
    ],
)
def test_spellings_of_one_word_give_the_same_terms(one, other):
    assert terms(one) == terms(other) != []


@pytest.mark.parametrize(
    ("text", "term", "is_name"),
    [
        ("Will rang", "will", True),
        ("how much does will owe me", "will", True),
        ("Will you ring?", "will", False),
        ("I will ring", "will", False),
        ("tickets for The Who", "who", True),
        ("Who has tickets?", "who", False),
        ("a trip to the US", "us", True),
    ],
)
def test_a_stop_word_is_kept_where_it_is_a_name(text, term, is_name):
    assert (term in terms(text)) is is_name


@given(st.text(), st.datetimes(timezones=st.just(CHICAGO)))
def test_any_text_can_be_read_at_any_time(text, now):
    for word in words(text):
        assert word.term.split() == [word.term]  # The index stores terms with spaces between.
        assert 0 <= word.start < word.end <= len(text)
    assert all(found.first <= found.last for found in find_dates(f"{text} next week", now))


@given(st.integers(0, 200), st.integers(0, 200), st.integers(30, 400))
def test_an_excerpt_fits_and_keeps_the_match(before, after, room):
    text = "so then " * before + "the beagle barked " + "and on " * after
    said = {"session": "s", "id": "m", "at": WEDNESDAY, "role": "user", "speaker": None}
    cut = excerpt(Hit(**said, text=text, score=0, spans=highlights(text, terms("beagles"))), room)
    assert len(cut.text) <= room
    assert [cut.text[start:end] for start, end in cut.spans] == ["beagle"]
