"""Timers: several at once, by name or by length."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from context_engine.agenda.changes import MAX_TIMER
from context_engine.agenda.listening import Ring
from context_engine.agenda.records import Item, Plan
from context_engine.errors import MemoryUnavailableError, SettingError
from context_engine.language import catalogue
from context_engine.language.saying import say_duration, say_list
from context_engine.language.templates import Reader
from context_engine.language.when import When, later
from context_engine.language.wording import Slot
from context_engine.memory.gate import RefusedError
from context_engine.memory.records import new_id
from voice.skills.planning import (
    Due,
    Planner,
    just_rang,
    longest,
    read_extra,
    read_length,
    word_set,
)
from voice.skills.skill import Offer, Result, Said, Scene

MAX_NAME_WORDS, MAX_LABEL_WORDS = 3, 8
SNOOZE_SECONDS = 300

_Act = Callable[[Said, list[Item]], Awaitable[Result]]


def _label(slot: Slot, most: int = MAX_LABEL_WORDS) -> str | None:
    """What a timer is for, without its article."""
    keys, words = slot.key.split(), slot.text.strip("\"“”'").split()
    if len(keys) > most or not word_set(slot.language, "timers", "never").isdisjoint(keys):
        return None
    if keys and keys[0] in word_set(slot.language, "timers", "articles"):
        words = words[1:]
    return " ".join(words) if any(map(str.isalpha, "".join(words))) else None


def _name(slot: Slot) -> str | None:
    keys = slot.key.split()
    if not word_set(slot.language, "timers", "no_name").isdisjoint(keys) or "," in slot.text:
        return None
    inner = word_set(slot.language, "timers", "articles").intersection(keys[1:])
    return None if inner else _label(slot, MAX_NAME_WORDS)


def _minutes(slot: Slot) -> float | None:
    """A length, where a bare number is minutes and a bare unit is one: "another minute"."""
    unit = slot.key in ("minute", "hour")
    words = f"1 {slot.text}" if unit else f"{slot.plain} minutes"
    return read_length(slot) or (read_length(Slot(words)) if unit or slot.plain.isdigit() else None)


def _compound(slot: Slot) -> str | None:
    """The name in one word such as "Nudeltimer"."""
    found = re.fullmatch(r"(?i)(\w{3,})timer", slot.text)
    return _name(Slot(found[1], slot.language)) if found else None


def _root(name: str) -> str:
    return name.lower().removesuffix("n")


def _unfit(slot: Slot) -> bool | None:
    """A length that no timer can have."""
    short = r"(?:-|minus |negative )[\d.]+(?: ?[a-z]+)?|0 [a-z]+"
    long = r"(?:an?|[\d,. ]+) (?:month|year|decade|centur(?:y|ie))s?"
    return bool(re.fullmatch(f"{short}|{long}", slot.plain)) or None


def title(language: str, name: str | None, secs: float | None) -> str:
    """Such as "pasta timer", with no article."""
    key = "timers.named" if name else "timers.unnamed"
    length = say_duration(secs or 0, language, before_noun=True)
    return catalogue.say(language, key, name=name, length=length)


class Timers(Planner):
    name = "timers"
    offers = (
        Offer(
            "timers",
            "Kitchen timers, which ring: start one, say the time left, add time, cancel.",
            ["start", "left", "extend", "cancel"],
            {"length": "In English, such as: 10 minutes", "name": "Optional, such as: pasta"},
        ),
    )

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self.rings: asyncio.Queue[Ring] = asyncio.Queue()
        """From the timers of an incognito call, which are kept here and nowhere else."""
        self._passing: dict[str, tuple[Item, asyncio.TimerHandle]] = {}

    def readers(self) -> Mapping[str, Reader]:
        lengths: dict[str, Reader] = {
            "length": read_length,
            "minutes": _minutes,
            "extra": read_extra,
        }
        return lengths | {"title": _name, "label": _label, "compound": _compound, "unfit": _unfit}

    async def close(self) -> None:
        for _, alarm in self._passing.values():
            alarm.cancel()

    async def running(self) -> list[Item]:
        """In the order in which they were set."""
        if self.scene.memory.incognito:
            found = [item for item, _ in self._passing.values()]
        else:
            found = [item for item in await self.items() if item.kind == "timer"]
        found = [item for item in found if self._left(item) > 0]
        return sorted(found, key=lambda item: item.said_at or self.now())

    async def start(
        self,
        said: Said,
        length: float | None = None,
        name: str = "",
        length2: float | None = None,
        name2: str = "",
    ) -> Result:
        async def answered(answer: Said) -> Result | None:
            secs = self.answer(answer, _minutes)
            return await self.start(answer, secs, name) if secs else None

        if not (length := length or longest(said.lead, self.asker.language, read_length)):
            return Result(self.say("how_long"), then=answered)
        if length2 and not name2 and "timers" not in said.text.lower():
            # "An hour and ten minutes" is one length, unlike "five minutes and ten minutes".
            whole = longest(said.text, self.asker.language, read_length)
            length, length2 = (whole, None) if whole == length + length2 else (length, length2)
        wanted = [(length, name), *([(length2, name2)] if length2 else [])]
        plans = [self._plan(called, secs, secs) for secs, called in wanted]
        words = [
            self.say("set_named" if called else "set", name=called, length=self._spoken(secs))
            for secs, called in wanted
        ]
        return await self._swap(said, [], plans, " ".join(words))

    async def left(self, said: Said, **which: Any) -> Result:
        timers = await self.running()
        found = self._chosen(timers, **which) if which else timers
        if not found:
            return self._none(timers)
        return Result(" ".join(map(self._status, found)), about=found, final=True)

    async def extend(self, said: Said, length: float, **which: Any) -> Result:
        if self._rang(said, which) and (result := await self.snooze(said, length)):
            return result
        return await self._retime(said, which, lambda item: (item, self._left(item) + length))

    async def shorten(self, said: Said, length: float, **which: Any) -> Result:
        return await self._retime(said, which, lambda item: (item, self._left(item) - length))

    async def change(self, said: Said, length: float, **which: Any) -> Result:
        return await self._retime(
            said, which, lambda item: (item.model_copy(update={"seconds": length}), length)
        )

    async def restart(self, said: Said, **which: Any) -> Result:
        if (due := self._rang(said, which)) and due.ring.seconds:
            return await self.extend(said, due.ring.seconds)
        return await self._retime(said, which, lambda item: (item, item.seconds or 0))

    async def cancel(self, said: Said, **which: Any) -> Result:
        async def act(said: Said, timers: list[Item]) -> Result:
            words = self.say("cancelled", count=len(timers), timer=self._title(timers[0]))
            return await self._swap(said, timers, [], words)

        if due := self._rang(said, which):
            await due.answer()
            return Result(self.say("reminders.okay"))
        return await self._on(said, which, act)

    async def snooze(self, said: Said, length: float = SNOOZE_SECONDS) -> Result | None:
        if not (due := self._rang(said, {})):
            return None
        await due.answer()
        return await self.start(said, length, due.ring.name or "")

    async def impossible(self, said: Said, **which: Any) -> Result:
        return Result(self.say("impossible", days=MAX_TIMER.days))

    async def pause(self, said: Said, **which: Any) -> Result:
        return Result(self.say("no_pause"))

    # The same in words that name no timer. These count only if there is such a timer.

    async def left_on(self, said: Said, **which: Any) -> Result | None:
        return await self.left(said, **which) if await self._exists(which) else None

    async def extend_that(self, said: Said, length: float, **which: Any) -> Result | None:
        if not await self._exists(which):
            return None
        return await self.extend(said, length, **self._that(said, which))

    async def shorten_that(self, said: Said, length: float, **which: Any) -> Result | None:
        return await self.shorten(said, length, **self._that(said, which))

    async def change_that(self, said: Said, length: float, **which: Any) -> Result | None:
        if not (said.last and said.last.about and await self._exists(which)):
            return None
        return await self.change(said, length, **self._that(said, which))

    async def cancel_that(self, said: Said, **which: Any) -> Result | None:
        if not await self._exists(which):
            return None
        return await self.cancel(said, **self._that(said, which))

    async def this_one(self, said: Said, **which: Any) -> Result | None:
        """The answer to "Which one?"."""
        if not (said.last and await self._exists(which)):
            return None
        return await self._on(said, which, said.last.about)

    async def time_it(self, said: Said) -> Result | None:
        """As in "The bread needs 35 minutes, can you time it?"."""
        secs = longest(said.lead, self.asker.language, read_length)
        return await self.start(said, secs) if secs else None

    start_another, left_of = start, left_on

    def _rang(self, said: Said, which: dict[str, Any]) -> Due | None:
        """The timer that has just rung, if that is the one meant."""
        if not (due := just_rang(said)) or due.ring.kind != "timer" or "place" in which:
            return None
        called = "name" not in which or self.named(which["name"], [due.ring.text], str)
        return due if called and which.get("lasting") in (None, due.ring.seconds) else None

    def _that(self, said: Said, which: dict[str, Any]) -> dict[str, Any]:
        about = said.last.about if said.last else None
        return which or ({"id": about[0].id} if isinstance(about, list) and len(about) == 1 else {})

    async def _exists(self, which: dict[str, Any]) -> bool:
        try:
            return bool(self._chosen(await self.running(), **which))
        except (MemoryUnavailableError, TimeoutError):
            return False

    def _chosen(
        self,
        timers: list[Item],
        name: str = "",
        lasting: float | None = None,
        place: str = "all",
        id: str = "",
    ) -> list[Item]:
        if name and (secs := read_length(Slot(name, self.asker.language))):
            name, lasting = "", secs
        if name:
            # In a compound, a word loses its ending: "Nudeltimer" is for "Nudeln".
            alike = [one for one in timers if _root(one.name or "") == _root(name)]
            timers = self.named(name, timers, lambda item: item.name or "") or alike
        timers = [one for one in timers if lasting in (None, one.seconds) and id in ("", one.id)]
        return timers if place == "all" else timers[int(place) :][:1]

    async def _on(self, said: Said, which: dict[str, Any], act: _Act) -> Result:
        """Act on the timers that are meant, asking which if that is unclear."""
        timers = await self.running()
        found = self._chosen(timers, **which)
        if not found:
            return self._none(timers)
        if len(found) == 1 or which.get("place") == "all":
            return await act(said, found)
        titles = say_list([self._title(one) for one in found], self.asker.language)
        return Result(
            self.say("which", timers=titles), about=act, final=True, action="timers.which"
        )

    async def _retime(
        self, said: Said, which: dict[str, Any], new: Callable[[Item], tuple[Item, float]]
    ) -> Result:
        async def act(said: Said, timers: list[Item]) -> Result:
            changed = [new(one) for one in timers]
            if any(left < 1 for _, left in changed):
                return Result(f"{self.say('too_short')} {self._status(timers[0])}", final=True)
            plans = [self._plan(one.name or "", one.seconds or 0, left) for one, left in changed]
            words = " ".join(self._status(one, left) for one, left in changed)
            return await self._swap(said, timers, plans, words)

        return await self._on(said, which, act)

    async def _swap(
        self, said: Said, old: Sequence[Item], plans: Sequence[Plan], words: str
    ) -> Result:
        """End some timers and start others, all or none."""

        async def undo() -> Result:
            back = [Plan(one.text, "timer", one.when, one.name, one.seconds) for one in old]
            result = await self._swap(said, new, back, self.say("reminders.undone"))
            return replace(result, undo=None)

        if self.scene.memory.incognito:
            for one in old:
                if one.id in self._passing:
                    self._passing.pop(one.id)[1].cancel()
            new = [self._keep(plan) for plan in plans]
        else:
            async with self.changing(said) as changes:
                for one in old:
                    await changes.cancel(one.id)
                added = [await changes.add(plan) for plan in plans]
                if refused := next((one for one in added if not one.item), None):
                    raise RefusedError(refused.message)
            new = [one.item for one in added if one.item]
        return Result(words, changed=True, undo=undo, about=new)

    def _keep(self, plan: Plan) -> Item:
        async def nothing() -> None:
            pass

        def ring() -> None:
            del self._passing[item.id]
            what = plan.text, due_at, plan.name, plan.seconds
            self.rings.put_nowait(Ring(item.id, "timer", *what, False, False, nothing))

        due_at = plan.when.at if plan.when else self.now()
        item = Item(
            id=new_id("f"),
            kind="timer",
            text=plan.text,
            due_at=due_at,
            all_day=False,
            repeat=None,
            state="open",
            name=plan.name,
            seconds=plan.seconds,
            said_at=self.now(),
        )
        self._passing[item.id] = item, asyncio.get_running_loop().call_later(self._left(item), ring)
        return item

    def _plan(self, name: str, length: float, left: float) -> Plan:
        if left > MAX_TIMER.total_seconds():
            raise SettingError(self.say("too_long", days=MAX_TIMER.days))
        text = title(self.asker.language, name, length)
        when = When(later(self.now(), timedelta(seconds=left)))
        return Plan(text[0].upper() + text[1:], "timer", when, name or None, length)

    def _none(self, timers: list[Item]) -> Result:
        if not timers:
            return Result(self.say("none"), final=True)
        words = " ".join([self.say("no_such"), *map(self._status, timers)])
        return Result(words, about=timers, final=True)

    def _left(self, timer: Item) -> float:
        return timer.due_at.timestamp() - self.now().timestamp() if timer.due_at else 0

    def _status(self, timer: Item, left: float | None = None) -> str:
        left = left or self._left(timer)
        spoken = self._spoken(round(left / 60) * 60 if left > 3600 else left)
        return self.say("left", timer=self._title(timer), left=spoken)

    def _title(self, timer: Item) -> str:
        return title(self.asker.language, timer.name, timer.seconds)

    def _spoken(self, secs: float) -> str:
        return say_duration(secs, self.asker.language)
