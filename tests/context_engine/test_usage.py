from datetime import UTC, date, datetime

import pytest

from context_engine.models.claude import used
from context_engine.store.usage import cost_usd
from tests.fixtures.engine import append, line

USED = {
    "input_tokens": 1_000_000,
    "output_tokens": 100_000,
    "cache_read_tokens": 10_000_000,
    "cache_write_tokens": 2_000_000,
    "stt_seconds": 600,
    "tts_chars": 2000,
}


def test_only_cloud_services_cost_and_prices_are_settings(configure):
    assert cost_usd(configure(), USED) == 0
    assert cost_usd(configure(ANTHROPIC_API_KEY="k"), USED) == pytest.approx(
        0.1 + 0.05 + 0.1 + 0.25
    )
    settings = configure(DEEPGRAM_API_KEY="k", ANNIE_PRICE_INPUT=3, ANNIE_PRICE_STT=0.01)
    assert cost_usd(settings, USED) == pytest.approx(3.4 + 0.1 + 0.06)


async def test_days_are_the_users_and_the_bill_is_everyones(open_engine, journal):
    now = datetime.now(UTC)
    path = journal("s", "Hello")
    for id, at in enumerate(["2025-03-05T03:30:00Z", "2025-03-05T04:00:00Z", now]):
        append(path, line(type="trace", id=f"r{id}", at=at, usage=USED, cost_usd=0.25))
    append(journal("t", user="tomas"), line(type="trace", id="r", at=now, cost_usd=2))
    async with open_engine(ANNIE_TIMEZONE="America/Chicago") as engine:
        await engine.ingest()
        today, march = await engine.usage("default")
        assert (march.day, march.turns, march.cost_usd) == (date(2025, 3, 4), 2, 0.5)
        assert (march.input_tokens, march.stt_minutes) == (2_000_000, 20)
        assert await engine.usage("default", days=2) == [today]
        assert await engine.spent_today() == 2.25


async def test_traces_of_any_shape_count_for_nothing(engine, journal):
    path = journal("s")
    for id, odd in enumerate(["much", [1], {"input_tokens": "many"}, -5, None, 10**400, 1e-320]):
        append(path, line(type="trace", id=str(id), at=datetime.now(UTC), usage=odd, cost_usd=odd))
    (day,) = await engine.usage("default")
    assert (day.turns, day.input_tokens, day.cost_usd) == (7, 0, pytest.approx(0))
    assert await engine.spent_today() == 0


@pytest.mark.parametrize(
    ("model", "usd"),
    [("haiku-5-5", 0.6), ("haiku-4-5-20251001", 6), ("sonnet-5-6", 12), ("opus-5-6", 24)],
)
def test_prices_follow_the_model(configure, model, usd):
    settings = configure(ANTHROPIC_API_KEY="k", ANNIE_CLAUDE_MODEL=f"claude-{model}")
    usage = {"input_tokens": 1_000_000, "output_tokens": 1_000_000}
    assert cost_usd(settings, usage) == pytest.approx(usd)


@pytest.mark.parametrize(("cached", "times"), [(90_000, 1), (90_001, 5)])
def test_a_long_prompt_costs_haiku_five_times_as_much(configure, cached, times):
    usage = used({"input_tokens": 10_000, "cache_read_input_tokens": cached, "output_tokens": 200})
    usd = (10_000 * 0.1 + cached * 0.01 + 200 * 0.5) / 1e6
    assert cost_usd(configure(ANTHROPIC_API_KEY="k"), usage) == pytest.approx(times * usd)
