"""The time here or elsewhere, the date, and the days until another."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, timedelta
from zoneinfo import ZoneInfo

from dateutil.easter import easter
from dateutil.rrule import rrulestr

from context_engine.language.catalogue import base
from context_engine.language.durations import read_duration
from context_engine.language.en.times import read_when
from context_engine.language.places import zone_at
from context_engine.language.saying import say_clock, say_date, time_words
from context_engine.language.templates import Reader, vocabulary
from context_engine.language.when import UnclearTime
from context_engine.language.wording import Slot
from voice.skills.skill import Offer, Result, Said, Skill


@dataclass(frozen=True)
class Place:
    name: str
    zone: ZoneInfo


def read_place(slot: Slot) -> Place | None:
    zone = zone_at(slot.text, slot.language)
    return Place(slot.text, zone) if zone else None


def next_holiday(rule: str, today: date) -> date:
    """`rule` is "easter", or the parts of a yearly RRULE."""
    if rule == "easter":
        return next(day for year in (0, 1) if (day := easter(today.year + year)) >= today)
    return next(iter(rrulestr(f"FREQ=YEARLY;{rule}", dtstart=today))).date()


class Clock(Skill):
    name = "clock"
    offers = (Offer("time_in", "The time in a city.", ["there"], {"place": "a large city"}),)

    def readers(self) -> Mapping[str, Reader]:
        days: dict[str, Reader] = {"day": self._read_day, "year": self._read_year}
        return days | {"place": read_place, "length": self._read_length}

    async def time(self, said: Said) -> Result:
        return Result(self.say("time", time=say_clock(self.asker.now(), self._language)))

    async def there(self, said: Said, place: Place) -> Result:
        here = self.asker.now()
        now = here.astimezone(place.zone)
        values = {"time": say_clock(now, self._language), "place": place.name}
        if now.date() == here.date():
            return Result(self.say("there", **values))
        weekday = time_words(self._language)["weekdays"][now.weekday()]
        return Result(self.say("there_on", weekday=weekday, **values))

    only_time, and_there = time, there

    async def later(self, said: Said, length: timedelta) -> Result:
        then = (self.asker.now().astimezone(UTC) + length).astimezone(self.asker.zone)
        return Result(self.say("later", time=say_clock(then, self._language)))

    async def today(self, said: Said) -> Result:
        return Result(self.say("today", day=say_date(self.asker.now(), self._language, year=True)))

    async def both(self, said: Said) -> Result:
        return Result(f"{(await self.time(said)).say} {(await self.today(said)).say}")

    async def which_day(self, said: Said, day: date) -> Result:
        other_year = day.year != self.asker.now().year
        return Result(self.say("day", day=say_date(day, self._language, year=other_year)))

    async def until(self, said: Said, day: date) -> Result | None:
        if (days := (day - self.asker.now().date()).days) <= 0:
            return None if days else Result(self.say("is_today"))
        return Result(self.say("until", count=days, day=say_date(day, self._language)))

    @property
    def _language(self) -> str:
        return base(self.asker.language)

    def _read_day(self, slot: Slot) -> date | None:
        today = (now := self.asker.now()).date()
        if near := vocabulary(slot.language, self.name, "near").get(slot.key):
            return today + timedelta(int(near))
        if rule := vocabulary(slot.language, self.name, "holiday").get(slot.key):
            return next_holiday(rule, today)
        if base(slot.language) == "en":
            with suppress(UnclearTime):
                when = read_when(slot.text, now)
                if not when.repeat and (when.all_day or when.at - now >= timedelta(hours=47)):
                    return when.at.date()
        return None

    def _read_year(self, slot: Slot) -> date | None:
        is_year = slot.key in vocabulary(slot.language, self.name, "year")
        return date(self.asker.now().year, 12, 31) if is_year else None

    def _read_length(self, slot: Slot) -> timedelta | None:
        seconds = read_duration(slot.text, base(slot.language))
        return timedelta(seconds=seconds) if seconds and seconds < 86_400 else None
