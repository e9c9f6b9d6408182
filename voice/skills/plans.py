"""What is on today, and what is coming up."""

from collections.abc import Mapping
from datetime import date, datetime, time, timedelta

from context_engine.agenda.records import Item
from context_engine.language.en.dates import find_dates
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
        return {"days": self._days}

    async def read(self, said: Said, days: tuple[date, date] | None = None) -> Result | None:
        outside = " ".join(f"{tool.name} {tool.description}" for tool in self.scene.outside_tools)
        if not said.by_tool and "calendar" in outside.lower():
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
