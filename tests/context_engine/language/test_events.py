"""Appointments as people type and say them, beyond the plain forms in test_times.py."""

from datetime import UTC, datetime

import pytest

from context_engine.language.dating import dated
from context_engine.language.en.events import find_events, moved
from context_engine.language.when import When

NOW = datetime(2026, 3, 4, 10, tzinfo=UTC)  # a Wednesday


@pytest.mark.parametrize(
    ("said", "day"),
    [
        ("The fair is a week on Friday.", "03-13"),
        ("We're having the neighbours over on Sunday.", "03-08"),
        ("um so the closing on the house is march twenty seventh", "03-27"),
        ("dentist appt tues at 3", "03-10"),
        ("My flight's on Mon at 7am", "03-09"),
        ("physio on 25/3", "03-25"),
        ("The boiler man is coming on the 30th between 8 and 12.", "03-30"),
        ("got an interview on the 17th", "03-17"),
        ("ive got the vet on friday", "03-06"),
        ("have a haircut on 17th at 3", "03-17"),
        ("got my test results on Monday", None),
        ("got a parking ticket on the 17th", None),
        ("I can't believe my driving test is on the 19th.", "03-19"),
        ("I've got the dentist on Friday, any tips for nerves?", "03-06"),
        ("It's my dad's 70th on Saturday.", "03-07"),
        ("I was born on May 2nd, 1985.", "05-02"),
        ("The dentist is on Friday, isn't it?", None),
        ("I have the doctor on 3/10", None),
        ("I've got the dentist on Monday the 17th.", None),
        ("We rely on sat nav for the trip.", None),
        ("It's going to rain on Friday.", None),
        ("The shop is closed on Sunday.", None),
        ("Tomorrow is Thursday.", None),
        ("My class is Monday nights.", None),
        ("The hearing got bumped to March 20th.", "03-20"),
        ("Signed up for March 20th, ten-forty, at the blood bank.", "03-20"),
        ("I drove to Friday's match.", None),
        ("I worked from Monday to Tuesday on my review.", None),
        ("Found out the recital's March 20th.", "03-20"),
        ("Meeting the notary on Monday.", "03-09"),
        ("Meeting the notary on Monday was dull.", None),
        ("Got a man fixing the roof Monday.", "03-09"),
        ("Got a letter this morning.", None),
        ("Stitches come out ten days from today.", "03-14"),
        ("We've a wedding on Saturday and I haven't a hat.", "03-07"),
        ("My exam is on Friday, and Dad won't let anyone forget it.", "03-06"),
        ("Forget the exam on Friday.", None),
        ("My essay is due Sunday at midnight.", "03-08"),
        ("We will have been married ten years on 2 April.", "04-02"),
        ("I'd love to be in Rome on 2 April.", None),
    ],
)
def test_only_a_sure_day_makes_an_event(said, day):
    assert [f"{event.when.at:%m-%d}" for event in find_events(said, NOW)] == [day] * bool(day)


@pytest.mark.parametrize(
    ("said", "hour"),
    [
        ("My scan is March 20th, ten-forty.", "10:40"),
        ("The plumber is coming on Friday between nine and noon.", "09:00"),
        ("My scan is March 20th, two floors up.", "00:00"),
    ],
)
def test_an_event_has_the_time_at_which_it_starts(said, hour):
    assert [f"{event.when.at:%H:%M}" for event in find_events(said, NOW)] == [hour]


@pytest.mark.parametrize(
    ("said", "moves"),
    [
        ("my dentist is on the 19th now", True),
        ("I had to move the dentist, it's on the 19th.", True),
        ("Dentist is the 19th, not the 12th.", True),
        ("The dentist called. They've moved it to the 19th.", True),
        ("my daughters dentist got moved to the 19th", False),
        ("They tried to move the dentist to the 19th.", False),
        ("The garage called. They've moved it to the 19th.", False),
        ("I've got another dentist appointment on the 19th now.", False),
    ],
)
def test_a_move_needs_the_same_occasion_and_a_sign_of_change(said, moves):
    old = When(datetime(2026, 3, 12, 9, 30, tzinfo=UTC))
    new = moved("I've got the dentist on the 12th.", old, said, NOW)
    assert (new and new.at.day) == (19 if moves else None)


def test_a_weekday_said_on_that_day_is_not_spelt_out():
    assert dated("Can I do Wednesday instead", NOW) == "Can I do Wednesday instead"


@pytest.mark.parametrize(
    ("said", "day"),
    [
        ("The staff meeting has been moved to 18 March.", None),
        ("The meeting with the school has been moved to 18 March.", None),
        ("The bank meeting has been moved to 18 March.", 18),
        ("The meeting has moved to Friday.", 13),
        ("Actually the meeting is on Thursday.", 12),
        ("They brought the meeting forward to Friday.", 6),
        ("The meeting is postponed to Monday.", 16),
        ("The meeting has moved to Sunday.", 11),  # the 8th or the 15th
    ],
)
def test_a_move_is_of_the_very_event_and_its_weekday_is_near_the_old_date(said, day):
    old = When(datetime(2026, 3, 11, tzinfo=UTC), all_day=True)
    new = moved("I have a meeting with the bank on 11 March.", old, said, NOW)
    assert (new and new.at.day) == day
