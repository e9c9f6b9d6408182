"""Dates, times, lengths and repeats: read from speech, and said back."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from context_engine.language.durations import read_duration
from context_engine.language.en.dates import find_dates
from context_engine.language.en.events import find_events, moved
from context_engine.language.en.times import read_when
from context_engine.language.saying import say_duration, say_when
from context_engine.language.when import UnclearTime, When, following

LONDON = ZoneInfo("Europe/London")
NOW = datetime(2027, 12, 8, 14, 10, tzinfo=LONDON)  # a Wednesday
WORDS = """every other the first last of month Monday weekdays to at 0 7 31st 99 half past noon
    in a week weeks after ago February tonight pm and from now day 9999-12-31"""


def table(text):
    return [[cell.strip() for cell in line.split("|")] for line in text.strip().splitlines()]


def shown(when):
    at = f"{when.at:%m-%d}" if when.all_day else f"{when.at:%m-%d %H:%M}"
    return f"{at} {when.repeat or ''}".strip()


@pytest.mark.parametrize(
    ("text", "days"),
    table("""
    She's got to have her scan on the sixth of January | 2028-01-06
    I got a letter, and the hearing is on 6 January | 2028-01-06
    My uncle died on the sixth of January | 2027-01-06
    I'm worn out, on Monday I ran ten miles | 2027-12-06
    I went to Ravi's on Monday | 2027-12-06
    The shop is closed on Monday | 2027-12-13
    It has hurt since Monday | 2027-12-06
    I've booked a massage, Monday the twenty seventh at ten | 2027-12-27
    It is on Tuesday the 27th |
    It is on Friday the 6th of January |
    It is on Thursday, January 6 | 2028-01-06
    They land on the 31st | 2027-12-31
    They landed on the 30th | 2027-11-30
    Rent goes up on the 1st. | 2028-01-01
    It is due on the twenty 1st of December | 2027-12-21
    It is the 3rd of next month | 2028-01-03
    The fair is a week on Friday | 2027-12-17
    The fair is two weeks from tomorrow | 2027-12-23
    The fair is a week tomorrow | 2027-12-16
    The fair is Friday week | 2027-12-17
    The fair is the Friday after next | 2027-12-17
    The fair is the day after tomorrow | 2027-12-10
    The fair is three days before the 20th of December | 2027-12-17
    The fair is the Monday after 1 January | 2028-01-03
    The fair is the first Monday in March | 2028-03-06
    The fair is the last Friday of next month | 2028-01-28
    The fair is next week on Tuesday | 2027-12-14
    The fair is in a fortnight | 2027-12-22
    The fair is in two weeks and three days | 2027-12-25
    The fair was a year ago today | 2026-12-08
    The fair was a week ago on Monday | 2027-11-29
    The fair is on New Year's Eve | 2027-12-31
    I'm away for two weeks from Friday | 2027-12-10
    We wed on May the third, nineteen ninety-four | 1994-05-03
    It ends on 3 May twenty thirty one | 2031-05-03
    It began on 3 May two thousand and five | 2005-05-03
    Come at 5:30 March 3rd | 2028-03-03
    It ends on 12/25/2027 | 2027-12-25
    It ends on 03/04/2028 |
    Got the big scan on the sixth of January |
    The fair is the Friday before the wedding |
    The fair is the following Friday |
    The fair is in a week and a half |
    I swim every Friday |
    I swim twice a week on Friday |
    I finished it in two days |
    We live on the 4th floor |
    It worked on the first try |
    I prefer the second. |
    The first may be better |
    """),
)
def test_a_date_is_the_one_meant_or_none(text, days):
    found = find_dates(text, NOW, ahead=True)
    assert [(str(one.first), str(one.last)) for one in found] == [(d, d) for d in days.split()]


@pytest.mark.parametrize(
    ("language", "text", "secs"),
    table("""
    en | two and a half minutes | 150
    en | an hour and ten | 4200
    en | an hour and a half | 5400
    en | half an hour | 1800
    en | three quarters of an hour | 2700
    en | a hundred and twenty seconds | 120
    en | twenty-five minute | 1500
    en | 1 hour, 10 minutes | 4200
    en | 1.5 hours | 5400
    en | 2 1/2 mins | 150
    en | 32nd | 30
    en | 1h30m | 5400
    en | a couple of minutes | 120
    en | ten |
    en | minutes |
    en | 0 minutes |
    en | a few minutes |
    en | ten minutes two hours |
    en | ten minutes of fame |
    de | anderthalb Stunden | 5400
    de | eine Viertelstunde | 900
    de | einer halben Stunde | 1800
    de | zweieinhalb Minuten | 150
    de | eine Stunde und fünfundzwanzig Minuten | 5100
    es | hora y media | 5400
    es | un cuarto de hora | 900
    es | treinta y cinco minutos | 2100
    fr | une demi-heure | 1800
    fr | trois quarts d'heure | 2700
    fr | 1h30 | 5400
    fr | vingt et une minutes | 1260
    fr | deux minutes et demie | 150
    """),
)
def test_a_length_of_time(language, text, secs):
    assert read_duration(text, language) == (int(secs) if secs else None)


@settings(derandomize=True)
@given(st.integers(1, 400_000), st.sampled_from(["en", "de", "es", "fr"]))
def test_a_length_that_she_says_reads_back(secs, language):
    assert read_duration(say_duration(secs, language), language) == secs


@pytest.mark.parametrize(
    ("text", "when"),
    table("""
    half past four in the morning | 12-09 04:30
    quarter to six | 12-08 17:45
    quarter to one | 12-09 12:45
    5.50am | 12-09 05:50
    six fifteen a.m. | 12-09 06:15
    at 630 pm | 12-08 18:30
    seven oh five tomorrow | 12-09 07:05
    noon | 12-09 12:00
    midnight | 12-09 00:00
    12 am | 12-09 00:00
    tonight at 8 | 12-08 20:00
    tonight at 1 | 12-09 01:00
    at nine | 12-08 21:00
    at two | 12-09 14:00
    tomorrow at three | 12-09 15:00
    tomorrow morning | 12-09 09:00
    eight o'clock in the morning | 12-09 08:00
    Wednesday at 9 am | 12-15 09:00
    on the first at half two | 01-01 14:30
    at 9 on the 20th | 12-20 09:00
    Friday | 12-10
    in three days at 17:00 | 12-11 17:00
    in two weeks | 12-22
    a week from now | 12-15
    in an hour's time | 12-08 15:10
    ninety minutes from now | 12-08 15:40
    2028-01-04 | 01-04
    2028-01-04T09:00+01:00 | 01-04 08:00
    every weekday at seven | 12-09 07:00 FREQ=WEEKLY;BYDAY=MO,TU,WE,TH,FR
    at 7 pm Monday to Friday | 12-08 19:00 FREQ=WEEKLY;BYDAY=MO,TU,WE,TH,FR
    every other Monday | 12-13 FREQ=WEEKLY;INTERVAL=2;BYDAY=MO
    on Tuesdays and Thursdays at 6 | 12-09 18:00 FREQ=WEEKLY;BYDAY=TU,TH
    on Sunday evenings | 12-12 18:00 FREQ=WEEKLY;BYDAY=SU
    on the first of each month | 01-01 FREQ=MONTHLY;BYMONTHDAY=1
    monthly on the 31st at 9 | 12-31 09:00 FREQ=MONTHLY;BYMONTHDAY=-1
    the last Friday of every month | 12-31 FREQ=MONTHLY;BYDAY=-1FR
    every 2 hours | 12-08 16:10 FREQ=HOURLY;INTERVAL=2
    every night at ten | 12-08 22:00 FREQ=DAILY
    every year on 2 March | 03-02 FREQ=YEARLY
    """),
)
def test_a_whole_phrase_gives_one_time(text, when):
    assert shown(read_when(text, NOW)) == when


@pytest.mark.parametrize(
    ("text", "why"),
    table("""
    next week | vague
    Monday or Tuesday | vague
    today at 9 am | past
    2020-01-01 | past
    at 25:00 | unreadable
    31 June | unreadable
    Tuesday the 27th | unreadable
    when I get home | unreadable
    every 0 minutes | unreadable
    at five or six | unreadable
    """),
)
def test_an_unclear_time_says_why(text, why):
    with pytest.raises(UnclearTime) as raised:
        read_when(text, NOW)
    assert raised.value.why == why


def test_a_new_time_keeps_what_it_leaves_out():
    old = read_when("Friday at 8 pm", NOW)
    assert shown(read_when("nine", NOW, like=old)) == "12-10 21:00"
    assert shown(read_when("Saturday", NOW, like=old)) == "12-11 20:00"
    assert shown(read_when("six", NOW, waking=True)) == "12-09 06:00"
    assert shown(read_when("9 am", NOW, repeat="FREQ=DAILY")) == "12-09 09:00 FREQ=DAILY"


def test_a_repeat_keeps_the_wall_clock_and_comes_once_when_the_clocks_change():
    first = datetime(2027, 3, 27, 1, 30, tzinfo=LONDON)

    def after(*utc):
        return following("FREQ=DAILY", first, datetime(*utc, tzinfo=UTC)).isoformat()

    assert after(2027, 3, 27, 12) == "2027-03-28T02:30:00+01:00"
    assert after(2027, 3, 28, 12) == "2027-03-29T01:30:00+01:00"
    assert after(2027, 10, 31, 0, 30) == "2027-11-01T01:30:00+00:00"


@pytest.mark.parametrize(
    ("text", "language", "said"),
    table("""
    tomorrow at 9 | en | tomorrow at 9 AM
    Friday at 15:15 | en | on Friday, 10 December at 3:15 PM
    every weekday at seven | en | every weekday at 7 AM
    every other Thursday | en | every 2 weeks on Thursday, starting tomorrow
    the first Monday of each month | de | jeden Monat am ersten Montag
    tomorrow at 1 am | es | mañana a la 1:00
    every Monday and Friday at 18:30 | fr | chaque lundi et vendredi à 18 h 30
    """),
)
def test_a_time_is_said_back(text, language, said):
    assert say_when(read_when(text, NOW), NOW, language) == said


@settings(derandomize=True, max_examples=300)
@given(
    st.lists(
        st.sampled_from(WORDS.split()),
        max_size=7,
    )
)
def test_any_words_give_a_time_ahead_or_a_reason(words):
    find_events(" ".join(["My birthday is", *words]), NOW)
    try:
        when = read_when(" ".join(words), NOW)
    except UnclearTime:
        return
    assert when.at.date() >= NOW.date() and say_when(when, NOW)


@pytest.mark.parametrize(
    ("text", "whens"),
    table("""
    I've got the dentist on the 14th at 3. | 12-14 15:00
    Mum's birthday is the 2nd of March. | 03-02 FREQ=YEARLY
    Dinner with Ola is on Friday at 8. | 12-10 20:00
    My flight is on Friday at 6. | 12-10
    The vet is on Monday at ten, and my exam is on Tuesday. | 12-13 10:00, 12-14
    Ravi's coming on the 20th, half past four. | 12-20 16:30
    I saw the dentist on Monday. |
    Is the dentist on Monday? |
    I might see the dentist on Monday. |
    The party isn't on Friday. |
    If it rains, the match is on Sunday. |
    The dentist is on Monday or Tuesday. |
    I'm going to the dentist next week. |
    Tomorrow is another day. |
    I'm so tired today. |
    Remind me about the dentist on Monday. |
    """),
)
def test_only_a_sure_statement_is_an_event(text, whens):
    assert ", ".join(shown(event.when) for event in find_events(text, NOW)) == whens


@pytest.mark.parametrize(
    ("text", "when"),
    table("""
    The dentist has been moved to Friday at 4. | 12-17 16:00
    They moved the dentist from Tuesday to the 20th. | 12-20
    The dentist rang, it's Thursday instead, same time. | 12-16 15:00
    The dentist is now at 5 pm. | 12-14 17:00
    They cancelled tomorrow, so it's now the 21st at ten. | 12-21 10:00
    The dentist is on Friday. |
    My sister's dentist has been moved to Friday. |
    The vet has been moved to Friday. |
    The dentist might be moved to Friday. |
    Has the dentist been moved to Friday? |
    The dentist has moved to Leeds. |
    """),
)
def test_only_plain_news_of_the_same_event_moves_it(text, when):
    old = When(datetime(2027, 12, 14, 15, tzinfo=LONDON))
    new = moved("I've got the dentist on the 14th at 3.", old, text, NOW.replace(day=13))
    assert (shown(new) if new else "") == when
