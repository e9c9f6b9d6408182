import json
from datetime import date, timedelta
from zoneinfo import ZoneInfo

import pytest

from context_engine.asker import Asker
from context_engine.errors import SettingError
from tests.fixtures.engine import START

UTC = ZoneInfo("UTC")
PROMISE = "I'll send the contract to the landlord."


@pytest.mark.parametrize("summarised", [False, True])
async def test_a_digest_holds_its_own_days_and_users_sessions(engine, journal, summarised):
    journal("wednesday", "I keep bees on the roof.", PROMISE)
    journal("sunday", "My boat needs paint.", at=START + timedelta(4))
    journal("monday", "I need to renew my passport.", at=START + timedelta(5))
    journal("greeting", ("assistant", "Hi."))
    journal("other", "I must feed the wasps.", user="tomas")
    if summarised:
        await engine.ingest()
        await engine.derive()

    day = await engine.digest("default", "day", "2026-03-04")
    assert [session.id for session in day.sessions] == ["wednesday"]
    assert "bees" in day.sessions[0].summary
    assert [(one.session, one.id, one.text) for one in day.promises] == [
        ("wednesday", "m2", PROMISE)
    ]

    week = await engine.digest("default", "week", "2026-03-04")
    assert (week.first, week.last) == (date(2026, 3, 2), date(2026, 3, 8))
    assert [session.id for session in week.sessions] == ["sunday", "wednesday"]
    assert len(week.promises) == 1


async def test_a_day_is_the_askers_own(engine, journal):
    journal("s", "I keep bees.")
    honolulu = ZoneInfo("Pacific/Honolulu")
    assert (await engine.digest(Asker("default", honolulu), "day", "2026-03-03")).sessions
    assert not (await engine.digest(Asker("default", honolulu), "day", "2026-03-04")).sessions
    with pytest.raises(SettingError, match="on should be a day"):
        await engine.digest("default", "day", "whenever")


def test_the_command_prints_the_digest(annie, journal, open_engine):
    journal("s", "I keep \x1b[31mbees.", PROMISE)
    printed = annie("digest", "--week", "--on", "2026-03-04").stdout
    assert "Monday 2026-03-02 to Sunday 2026-03-08" in printed
    assert f"Open promises\n  2026-03-04  You: {PROMISE}" in printed
    assert "\x1b" not in printed
    assert json.loads(annie("digest", "--on", "2026-02-01", "--json").stdout) == {
        "first": "2026-02-01",
        "last": "2026-02-01",
        "sessions": [],
        "promises": [],
    }
