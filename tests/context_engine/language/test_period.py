from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from context_engine.errors import SettingError
from context_engine.language.period import period

NOW = datetime(2025, 4, 5, 10, tzinfo=ZoneInfo("America/Chicago"))


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("2025-03-09", "2025-03-09T00:00-06:00", "2025-03-10T00:00-05:00"),
        (" Yesterday ", "2025-04-04T00:00-05:00", "2025-04-05T00:00-05:00"),
        ("March", "2025-03-01T00:00-06:00", "2025-04-01T00:00-05:00"),
        ("2024", "2024-01-01T00:00-06:00", "2025-01-01T00:00-06:00"),
    ],
)
def test_named_days_count_in_full_in_the_users_zone(text, start, end):
    assert period(text, text, NOW) == (datetime.fromisoformat(start), datetime.fromisoformat(end))


def test_an_instant_is_local_unless_it_says_otherwise():
    start, end = period("2025-03-04T09:00", "2025-03-04T16:00Z", NOW)
    assert (end - start).total_seconds() == 3600


@pytest.mark.parametrize("text", ["soon", "03/04/2025", "2025-02-30", "9999-12-31", "not today"])
def test_anything_unclear_is_refused_by_name(text):
    with pytest.raises(SettingError, match="until should be like"):
        period(None, text, NOW)


def test_a_backwards_period_is_refused():
    with pytest.raises(SettingError, match="later than"):
        period("2025-03-05", "2025-03-04", NOW)
