"""What is on today, and what is coming up."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from context_engine.agenda.records import Item
from context_engine.errors import MemoryUnavailableError
from context_engine.language.en.dates import find_dates
from context_engine.language.en.events import is_called
from context_engine.language.en.topics import topics
from context_engine.language.saying import say_day, say_when
from context_engine.language.templates import Reader, vocabulary
from context_engine.language.when import When
from context_engine.language.wording import Slot
from voice.skills.planning import MAX_SAID, Planner
from voice.skills.skill import Offer, Result, Said

MAX_AHEAD = 8
#: "This week" reaches at least so many days ahead, since on a Saturday it means the coming one.
MIN_WEEK_DAYS = 6


class Plans(Planner):
    name = "plans"
    offers = (
        Offer(
            "agenda",
            "Read the user's appointments, birthdays and reminders that lie ahead.",
            ["read"],
            {"days": "Optional, in English, such as: tomorrow, Friday, next week"},
        ),
    )

    def readers(self) -> Mapping[str, Reader]:
        return {"days": self._days, "event": _event}

    async def read(self, said: Said, days: tuple[date, date] | None = None) -> Result | None:
        if not said.by_tool and self._has_another_calendar():
            return None  # the model has both calendars
        now, language = self.now(), self.asker.language
        first, last = days or (now.date(), None)
        if last and first <= now.date() and (last - first).days == 6:
            last = max(last, now.date() + timedelta(MIN_WEEK_DAYS))
        since = max(now, datetime.combine(first, time(), now.tzinfo))
        until = datetime.combine(last + timedelta(1), time(), now.tzinfo) if last else None
        items = [item for item in await self.items(since, until) if item.kind != "timer"]
        if items:
            shown = items[: MAX_SAID if days else MAX_AHEAD]
            words = " ".join(map(self._line, shown))
            if more := len(items) - len(shown):
                words += " " + self.say("more", count=more)
        elif first == last:
            words = self.say("free", day=say_day(first, now.date(), language))
        else:
            words = self.say("free_then" if days else "nothing_ahead")
        if first <= now.date():
            undated = [one for one in await self.items() if one.kind == "reminder" and not one.when]
            if undated:
                words += " " + self.say("undated", items=self.listed([one.text for one in undated]))
        return Result(words)

    async def cancel(self, said: Said, name: str) -> Result | None:
        found = []
        with suppress(MemoryUnavailableError, TimeoutError):  # it may well be no event
            found = [i for i in await self.items() if i.kind == "event" and is_called(i.text, name)]
        if not found or self._has_another_calendar():
            return None
        lines = " ".join(map(self._line, found[:MAX_AHEAD]))
        if len(found) > 1:
            return Result(self.say("several", items=lines))
        async with self.changing(said) as changes:
            await changes.cancel(found[0].id)
        return self.done(said, self.say("cancelled", item=lines), ended=[found[0].id])

    def _has_another_calendar(self) -> bool:
        tools = self.scene.outside_tools
        return any("calendar" in f"{tool.name} {tool.description}".lower() for tool in tools)

    def _line(self, item: Item) -> str:
        assert item.due_at
        when = say_when(When(item.due_at, item.all_day), self.now(), self.asker.language)
        return f"{when[0].upper()}{when[1:]}: {item.text.rstrip('.!')}."

    def _days(self, slot: Slot) -> tuple[date, date] | None:
        now = self.now()
        words = vocabulary(slot.language, self.name, "near").get(slot.key, slot.text)
        if words.isdigit():
            return now.date(), now.date() + timedelta(int(words))
        phrase = f"on {words}"
        for found in find_dates(phrase, now, ahead=True):
            whole = phrase[: found.start] in ("", "on ", "on the ")
            if whole and phrase[found.end :] in (
                "",
                " morning",
                " afternoon",
                " evening",
                " night",
            ):
                return (found.first, found.last) if found.last >= now.date() else None
        return None


def _event(slot: Slot) -> str | None:
    """A name, and not what another skill keeps."""
    is_other = re.search(r"(?i)[,;.]|\b(?:timer|alarm|reminder|list)s?\b", slot.text)
    return slot.text if topics(slot.text) and not is_other else None
