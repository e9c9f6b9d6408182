"""What calls and jobs used, and what it is estimated to cost."""

from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from context_engine.settings import EngineSettings
from context_engine.store.queries import Connection, sql

_TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


class Day(BaseModel):
    """One user's use on one calendar day. The totals include the jobs."""

    day: date
    turns: int = 0
    jobs: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    stt_minutes: float = 0
    tts_minutes: float = 0
    cost_usd: float = 0
    jobs_cost_usd: float = 0


def amount(values: object, name: str) -> float:
    """A figure from a trace, or 0 if there is none: any program may write a trace, in any shape."""
    value = values.get(name) if isinstance(values, Mapping) else None
    return value if isinstance(value, int | float) and 0 < value < 1e12 else 0


def cost_usd(settings: EngineSettings, usage: Mapping[str, Any]) -> float:
    """The price of a turn or a job on the services in effect. What runs locally is free."""
    figures = {name: amount(usage, name) for name in usage}
    return sum(provider.cost_usd(figures) for provider in settings.providers)


def midnight(zone: ZoneInfo, days: int = 0) -> datetime:
    """The start of the day that lies `days` from today."""
    return datetime.combine(datetime.now(zone).date() + timedelta(days), time(), zone)


async def spent_today(connection: Connection, zone: ZoneInfo) -> float:
    return float(
        await sql.total_spending(connection, since=midnight(zone), until=midnight(zone, 1))
    )


async def by_day(connection: Connection, user: str, zone: ZoneInfo, days: int | None) -> list[Day]:
    """The days with any use, newest first: all of them, or those among the last `days`."""
    found: dict[date, Day] = {}
    since = midnight(zone, 1 - days) if days else datetime(2, 1, 1, tzinfo=zone)
    async for row in sql.list_spending(connection, user_id=user, since=since):
        when = row["at"].astimezone(zone).date()
        day = found.get(when) or found.setdefault(when, Day(day=when))
        usage, cost = row["usage"], amount(dict(row), "cost_usd")
        for name in _TOKENS:
            setattr(day, name, getattr(day, name) + int(amount(usage, name)))
        day.stt_minutes += amount(usage, "stt_seconds") / 60
        day.tts_minutes += amount(usage, "tts_seconds") / 60
        day.cost_usd += cost
        if row["job"]:
            day.jobs += 1
            day.jobs_cost_usd += cost
        day.turns += row["turn"]
    return sorted(found.values(), key=lambda day: day.day, reverse=True)
