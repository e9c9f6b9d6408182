"""The agenda for commands, routes and MCP tools, which give their times in words."""

import re
from dataclasses import replace
from datetime import timedelta

from context_engine.agenda.records import Added, Item, Kind, Plan
from context_engine.agenda.store import Agenda
from context_engine.asker import Asker
from context_engine.errors import SettingError
from context_engine.language.durations import read_duration
from context_engine.language.en.times import read_when
from context_engine.language.period import period
from context_engine.language.when import DAY_CODES, When, following
from context_engine.limits import MAX_LABEL_CHARS
from context_engine.memory.gate import RefusedError
from context_engine.memory.records import Origin


async def items(
    agenda: Agenda, asker: Asker, since: str | None, until: str | None, all: bool
) -> list[Item]:
    start, end = period(since, until, agenda.now(asker))
    return await agenda.items(asker, since=start, until=end, all=all)


async def add(
    agenda: Agenda,
    asker: Asker,
    origin: Origin,
    text: str,
    at: str | None = None,
    repeat: str | None = None,
    kind: Kind = "reminder",
) -> Item:
    timed = at is not None or repeat is not None
    now = agenda.now(asker)
    when = read_when(_meant(at or "", kind), now, repeat=repeat) if timed else None
    plan = Plan(text, kind, when)
    if kind == "timer" and when:
        seconds = round(when.at.timestamp() - now.timestamp())
        plan = replace(plan, name=_timer_name(text), seconds=seconds)
    return _saved(await agenda.add(asker, plan, origin))


async def add_to_list(agenda: Agenda, asker: Asker, origin: Origin, name: str, text: str) -> Item:
    return _saved(await agenda.add(asker, Plan(text, "item", name=name), origin))


async def move(
    agenda: Agenda, asker: Asker, origin: Origin, id: str, at: str, repeat: str | None = None
) -> Item:
    """What the words leave out, such as the time of day, stays as it was. A repeat moves whole."""
    async with agenda.changing(asker, origin) as changes:
        old = await changes.get(id)
        when = read_when(_meant(at, old.kind), agenda.now(asker), repeat=repeat, like=old.when)
        if old.repeat and not when.repeat:
            when = replace(when, repeat=_carried(old.repeat, when))
        added = await changes.move(id, when)
    return _saved(added)


def _meant(at: str, kind: Kind) -> str:
    """For a timer, a bare number is minutes and no hour of the day."""
    bare = kind == "timer" and re.fullmatch(r"\s*(\d+([.,]\d+)?|[a-z -]+)\s*", at, re.IGNORECASE)
    counts = bare and read_duration(at) is None and read_duration(f"{at} minutes") is not None
    return f"in {at} minutes" if counts else at


def _timer_name(text: str) -> str | None:
    """Such as "pasta", of "Pasta timer". One that is called by its length has no name."""
    name = re.sub(r"\btimer$", "", text.strip().lower()).strip()[:MAX_LABEL_CHARS]
    return None if read_duration(name) else name or None


def _carried(rule: str, when: When) -> str:
    """The rule, changed if need be so that it falls on the new day."""
    at = when.at
    if "BY" not in rule or following(rule, at, at - timedelta(seconds=1)).date() == at.date():
        return rule
    for old, new in (
        (r"BYDAY=[A-Z]{2}(?=;|$)", f"BYDAY={DAY_CODES[at.weekday()]}"),
        (r"BYMONTHDAY=\d+(?=;|$)", f"BYMONTHDAY={at.day}"),
    ):
        if rule.count("BY") == 1 and re.search(old, rule):
            return re.sub(old, new, rule)
    raise SettingError("It does not repeat on that day. Give a new repeat, such as every Tuesday.")


def _saved(added: Added) -> Item:
    if added.item is None or added.outcome == "pending":
        raise RefusedError(added.message)
    return added.item
