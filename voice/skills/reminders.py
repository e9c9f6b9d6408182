"""Reminders and alarms, and the answers to anything that has just rung."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from context_engine.agenda.records import Item, Plan
from context_engine.agenda.schedule import midnight
from context_engine.language.en.dates import find_dates
from context_engine.language.en.hours import PARTS_OF_DAY, clock_at
from context_engine.language.en.repeats import schedule_at, split_repeat
from context_engine.language.en.times import each_time, read_when
from context_engine.language.saying import say_day, say_duration, say_when
from context_engine.language.templates import Reader, vocabulary
from context_engine.language.when import UnclearTime, When, following, is_over, later
from context_engine.language.wording import Slot
from voice.skills.planning import Planner, just_rang, longest, read_extra, read_length, word_set
from voice.skills.skill import Offer, Result, Said

ALARM = "alarm"
SNOOZE_SECONDS = 600
#: "An alarm for five" is in the morning, unless five in the afternoon is this near.
SOON = timedelta(hours=3)

_Act = Callable[[Said, list[Item]], Awaitable[Result]]
_OPENS_A_TIME = re.compile(
    r"(?:at|by|around|in|on|after|every\w*|each|to(?:day|night|morrow)|this|next|later|first thing"
    r"|when it|the day after|(?:a|\w+) (?:week|fortnight)s? (?:on|from|to)|\w+days?|daily|nightly"
    r"|hourly|weekly|monthly|yearly|once)\b|.* from now$"
    r"|(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)"
)
# In "turn the oven on at five", the first word belongs to the task.
_PARTICLE = re.compile(r"(?:on|in|by|around|this) (?:at|in|on|by|around|to\w+|every|this|next)\b")
_WEEKDAY = re.compile(r"\b(?:mon|tues|wednes|thurs|fri|satur|sun)day\b", re.IGNORECASE)


@dataclass(frozen=True)
class Timing:
    """Words that say when, though the time may prove to be past or vague."""

    words: str


def _task(slot: Slot) -> str | None:
    keys = slot.key.split()
    opening, ending = (word_set(slot.language, "reminders", end) for end in ("opening", "ending"))
    return slot.text if keys and keys[0] not in opening and keys[-1] not in ending else None


def _rest(slot: Slot) -> str | None:
    """What goes on with the task after its time: "ring Sam at five about the van"."""
    return slot.text if slot.key.partition(" ")[0] in word_set("en", "reminders", "rest") else None


def _often(slot: Slot) -> Timing | None:
    """As in "a weekday alarm"."""
    repeat = vocabulary(slot.language, "reminders", "often").get(slot.key)
    return Timing(repeat) if repeat else None


def without_day(text: str, due_at: datetime | None) -> str:
    """A reminder's words, without the weekday that was added to them."""
    return (text.removesuffix(f" on {due_at:%A}") if due_at else text).rstrip(".")


def _all_of(results: list[Result | None]) -> Result:
    """Several results as one, which is undone as one."""
    done = [result for result in results if result]

    async def undo() -> Result:
        return [await result.undo() for result in done if result.undo][-1]

    changed = any(result.changed for result in done)
    words = " ".join(result.say for result in done)
    return replace(done[-1], say=words, changed=changed, undo=undo if changed else None)


class Reminders(Planner):
    name = "reminders"
    offers = (
        Offer(
            "reminders",
            "Reminders and alarms, which ring: add, list, move, cancel, skip once, or mark done.",
            ["add", "alarm", "listing", "move", "cancel", "skip", "finish", "snooze"],
            {
                "text": "What it is about, in the user's words",
                "time": "In English, such as: tomorrow at 9 am, in 20 minutes, every Monday at 7",
            },
        ),
    )

    _day_was_named = False

    def readers(self) -> Mapping[str, Reader]:
        readers: dict[str, Reader] = {"time": self._time, "when": self._when, "length": read_length}
        readers |= {"wait": self._wait, "extra": read_extra, "often": _often, "hour": self._hour}
        return {**readers, "task": _task, "rest": _rest}

    async def add(
        self,
        said: Said,
        text: str = "",
        time: Timing | None = None,
        day: Timing | None = None,
        more: str = "",
    ) -> Result | None:
        if day and time and not (time := self._time(Slot(f"{day.words} {time.words}"))):
            return None
        text = f"{text} {more}".strip() or said.lead
        time = time or longest(said.lead, self.asker.language, self._when)
        if not text and not time:
            return Result(self.say("what"), then=self._take_task)
        if time:
            text, time, unread = self._whole(said, text, time, more)
            if unread:
                return self._unread(unread, self._take_time(text, None, unread))
        return await self._set(said, text or self.say("untitled"), time or day)

    async def alarm(
        self,
        said: Said,
        time: Timing | None = None,
        day: Timing | None = None,
        text: str = "",
        waking: bool = False,
    ) -> Result | None:
        async def answered(answer: Said) -> Result | None:
            given = self.answer(answer, self._time)
            return await self.alarm(answer, given, keep, text, waking) if given else None

        if day and time:
            time = self._time(Slot(f"{day.words} {time.words}")) or time
        time, keep = time or day or longest(said.lead, self.asker.language, self._when), None
        if time:
            text, time, unread = self._whole(said, text, time)
            if unread:
                return self._unread(unread, answered)
            if len(times := self._each(time)) > 1:
                return _all_of([await self.alarm(said, one, None, text, waking) for one in times])
        try:
            when = time and read_when(time.words, self.now())
            if time and when and (waking or when.repeat or when.at - self.now() > SOON):
                when = read_when(time.words, self.now(), waking=True)
        except UnclearTime as unclear:
            return Result(self.say(unclear.why) + " " + self.say("what_time"), then=answered)
        if not time or not when or when.all_day or not self._has_clock(time):
            keep = time
            return Result(self.say("what_time"), then=answered)
        return await self._store(said, Plan(text or self.say("alarm_text"), when=when, name=ALARM))

    async def of_that(self, said: Said) -> Result | None:
        """As in "I must ring the bank at three, remind me"."""
        timed = longest(said.lead, self.asker.language, self._when)
        return await self.add(said) if timed or not said.lead else None

    async def waking(self, said: Said) -> Result:
        return await self.listing(said, kind=ALARM)

    async def sleep_in(self, said: Said, **which: Any) -> Result | None:
        return await self.cancel_that(said, kind=ALARM, **which)

    async def alarms(self, said: Said, time: Timing, second: Timing) -> Result | None:
        if both := self._time(Slot(f"{time.words} and {second.words}")):
            return await self.alarm(said, both)
        one = await self.alarm(said, time)
        return _all_of([one, await self.alarm(said, second)]) if one and one.changed else one

    async def before(self, said: Said, length: float) -> Result | None:
        """As in "I have a meeting at three, remind me ten minutes before"."""
        time = longest(said.lead, self.asker.language, self._when)
        if not time or (when := read_when(time.words, self.now())).all_day:
            return None
        return await self._set(
            said, said.lead, Timing(later(when.at, -timedelta(0, length)).isoformat())
        )

    async def wake(self, said: Said, **slots: Any) -> Result | None:
        return await self.alarm(said, **slots, waking=True)

    async def another(self, said: Said, time: Timing, text: str = "") -> Result | None:
        if not (last := self._last(said)):
            return None
        if last.when and last.repeat and not text and self._is_hour(time):
            when = read_when(time.words, self.now(), like=replace(last.when, all_day=True))
            return await self._store(said, Plan(last.text, when=when, name=last.name))
        if last.name == ALARM:
            return await self.alarm(said, time, text=text)
        return await self.add(said, text or self._words(last), time)

    async def listing(self, said: Said, **which: Any) -> Result:
        found = self._chosen(await self._all(), **which)
        if not found:
            return Result(self.say(f"no_{which.get('kind', 'reminder')}"), final=True)
        words = self.say("have", count=len(found), items=self.listed([*map(self._told, found)]))
        return Result(words, about=found[0] if len(found) == 1 else None, final=True)

    async def move(self, said: Said, time: Timing, **which: Any) -> Result:
        async def act(said: Said, items: list[Item]) -> Result:
            return await self._set(said, self._words(items[0]), time, items[0])

        return await self._on(said, which, act)

    async def delay(self, said: Said, length: float, **which: Any) -> Result:
        async def act(said: Said, items: list[Item]) -> Result:
            old = items[0]
            if not old.when or old.all_day:
                return Result(self.say("ask_when"), then=self._take_time(self._words(old), old))
            start = max(old.when.at, self.now()) if length > 0 else old.when.at
            when = replace(old.when, at=later(start, timedelta(seconds=length)))
            if when.at <= self.now():
                return Result(self.say("past"), final=True, about=old)
            return await self._store(said, Plan(old.text, when=when), old)

        return await self._on(said, which, act)

    async def advance(self, said: Said, length: float, **which: Any) -> Result:
        return await self.delay(said, -length, **which)

    async def cancel(self, said: Said, **which: Any) -> Result:
        day = self._day(which.get("at"))
        if day and _WEEKDAY.fullmatch(which["at"].words) and not re.search("['’]s", said.text):
            found = self._chosen(await self._all(), **which)  # "my Monday alarm" may be all of it
            day = day if any(re.search(",|DAILY", one.repeat or "") for one in found) else None
        return await (self.skip(said, **which) if day else self._end(said, which, "cancelled"))

    async def skip(self, said: Said, **which: Any) -> Result:
        """Call off one day of a repeat, or what rings only once."""

        async def one_day(said: Said, item: Item) -> Result:
            if not item.repeat or not item.when:
                return await self._end(said, {"id": item.id}, "cancelled")
            if (day := self._day(which.get("at")) or midnight(item.when.at)) > item.when.at:
                next_time = self._spoken(replace(item.when, repeat=None))
                return Result(self.say("only_next", when=next_time), final=True)

            async def undo() -> Result:
                async with self.changing(said) as changes:
                    await changes.reopen(item.id)
                    await changes.skip(item.id, self.now())
                return Result(self.say("undone"), changed=True)

            async with self.changing(said) as changes:
                left = await changes.skip(item.id, day + timedelta(1) - timedelta.resolution)
            words = self.say("skipped", day=say_day(day.date(), self.now().date(), language))
            if left.when and left.state != "cancelled":
                words += " " + self.say("next", when=self._spoken(replace(left.when, repeat=None)))
            return Result(words, changed=True, undo=undo)

        async def act(said: Said, items: list[Item]) -> Result:
            return _all_of([await one_day(said, item) for item in items])

        language = self.asker.language
        return await self._on(said, which, act)

    async def finish(self, said: Said, **which: Any) -> Result:
        return await self._end(said, which, "finished")

    async def dismiss(self, said: Said) -> Result:
        words = self.say("okay")
        if (due := just_rang(said)) and not due.answered:
            await due.answer()
            if due.ring.kind == "reminder" and due.ring.name != ALARM:  # they may not know what
                words = self.say("stopped", text=without_day(due.ring.text, due.ring.due_at))
        return Result(words, about=due, action="reminders.rang")

    async def snooze(
        self, said: Said, length: float | None = None, time: Timing | None = None
    ) -> Result | None:
        now, due = self.now(), just_rang(said)
        if due and due.ring.kind == "timer":
            return None
        until = later(now, timedelta(seconds=length or SNOOZE_SECONDS))
        if time:
            until = read_when(time.words, now, like=When(now)).at
        rang = [] if due else [one for one in await self._all() if self._rang_lately(one)]
        if not due and not rang:
            return Result(self.say("nothing_rang"), final=True)
        id = due.ring.id if due else max(rang, key=lambda one: one.rang_at or now).id
        if due:
            await due.answer()
        async with self.changing(said) as changes:
            added = await changes.snooze(id, until)
        words = self.say("snoozed", when=self._spoken(When(until)))
        return self.not_kept(added) or self.done(said, words, [added], about=added.item)

    # The same for "that". These count only straight after a reminder was set, read or rung.

    async def move_that(self, said: Said, time: Timing) -> Result | None:
        last = self._last(said)
        return await self._set(said, self._words(last), time, last) if last else None

    async def turn_that(self, said: Said, half: str) -> Result | None:
        if not (last := self._last(said)) or not last.due_at or last.all_day:
            return None
        clock = f"{last.due_at:%I:%M} {half}"
        if not (self._day_was_named or last.repeat):  # so it was chosen for the wrong half
            clock = f"{read_when(clock, self.now()).at:%Y-%m-%d} at {clock}"
        return await self.move_that(said, Timing(clock))

    async def delay_that(self, said: Said, length: float) -> Result | None:
        last = self._last(said)
        return await self.delay(said, length, id=last.id) if last else None

    async def advance_that(self, said: Said, length: float) -> Result | None:
        return await self.delay_that(said, -length)

    async def cancel_that(self, said: Said, **which: Any) -> Result | None:
        if which:
            found = self._chosen(await self._all(), **which)
            return await self.cancel(said, **which) if found else None
        last = self._last(said)
        return await self.cancel(said, id=last.id) if last else None

    async def finish_that(self, said: Said) -> Result | None:
        due, last = just_rang(said), self._last(said)
        if due and (due.ring.kind == "timer" or due.ring.name == ALARM):
            return await self.dismiss(said)
        id = due.ring.id if due else last and last.id
        return await self.finish(said, id=id) if id else None

    snooze_that = snooze

    def _time(self, slot: Slot) -> Timing | None:
        words = slot.text.lower()
        if waits := word_set(slot.language, "reminders", "waiting"):
            first, _, rest = words.removeprefix("dentro ").partition(" ")
            if secs := read_length(Slot(rest if first in waits else words, slot.language)):
                return Timing(f"in {round(secs)} seconds")
        if slot.key in PARTS_OF_DAY or slot.key.endswith((" about", " the", " for")):
            return None  # a greeting, or words that belong to what follows
        return Timing(words) if self._each(Timing(words)) else None

    def _each(self, time: Timing) -> list[Timing]:
        """The one or several times that the words give, or none if any cannot be read."""

        def is_readable(words: str) -> bool:
            try:
                read_when(words, self.now())
            except UnclearTime as unclear:
                return unclear.why != "unreadable"
            return True

        if is_readable(time.words):
            return [time]
        several = each_time(time.words)
        return [*map(Timing, several)] if several[1:] and all(map(is_readable, several)) else []

    def _whole(
        self, said: Said, text: str, time: Timing, more: str = ""
    ) -> tuple[str, Timing, str]:
        """The task and its time, once any schedule is out of the task, and what is left unread."""
        repeats = bool(split_repeat(time.words)[0])
        at = schedule_at(text, repeats=repeats)
        if at is None and more and schedule_at(more, repeats=True) == 0:
            at = len(text) - len(more)
        left = "" if at is None or said.lead == text else text[at:]
        if not left and said.lead != text and schedule_at(said.lead, repeats=repeats) == 0:
            left, at = "" if said.lead.lower() in time.words else said.lead, None
        if left and (whole := self._time(Slot(f"{time.words} {left}"))):
            return re.sub(r"(?i),? (?:on|and)$", "", text[:at].strip(" ,")), whole, ""
        return text, time, left

    def _unread(self, words: str, then: Callable[[Said], Awaitable[Result | None]]) -> Result:
        return Result(f"{self.say('unread', words=words)} {self.say('ask_when')}", then=then)

    def _day(self, time: Timing | None) -> datetime | None:
        """The start of the one day that the words name, if they do."""
        if not time or split_repeat(time.words)[0]:
            return None
        found = find_dates(f"on {time.words}", self.now(), ahead=True)
        if not found or found[0].first != found[0].last:
            return None
        return datetime.combine(found[0].first, datetime.min.time(), self.now().tzinfo)

    def _is_hour(self, time: Timing) -> bool:
        """Whether it is one time of day, and no more."""
        words = re.sub(r"^(?:at|for) ", "", time.words)
        return (clock_at(words) or (None, -1))[1] == len(words)

    def _when(self, slot: Slot) -> Timing | None:
        """Beside a task, only words that can be nothing but a time."""
        words, clock = slot.text.lower(), clock_at(slot.text)
        is_time = _OPENS_A_TIME.match(words) or (clock and clock[0].plain)
        return self._time(slot) if is_time and not _PARTICLE.match(words) else None

    def _hour(self, slot: Slot) -> Timing | None:
        return time if (time := self._when(slot)) and self._has_clock(time) else None

    def _wait(self, slot: Slot) -> Timing | None:
        secs = read_length(slot)
        return Timing(f"in {slot.text}") if secs and secs < 86400 else None

    def _has_clock(self, time: Timing) -> bool:
        """Whether it has more than a part of the day, which would do for a reminder."""
        try:
            read_when(f"{time.words} at 9", self.now())
        except UnclearTime as unclear:
            return unclear.why == "unreadable"
        return False

    async def _take_task(self, answer: Said) -> Result | None:
        if "?" in answer.text or self.agrees(answer) is not None:
            return None
        text = re.sub(r"(?i)^(?:to|about|that) ", "", answer.text.strip(" .!"))
        if time := longest(text, self.asker.language, self._when):
            text = re.sub(re.escape(time.words), "", text, flags=re.IGNORECASE).strip(" ,")
        return await self.add(answer, text, time)

    def _take_time(
        self, text: str, old: Item | None, unread: str = ""
    ) -> Callable[[Said], Awaitable[Result | None]]:
        async def answered(answer: Said) -> Result | None:
            if time := self.answer(answer, self._time):
                task, time, left = self._whole(answer, text, time)
                if left and not unread:  # asked twice, they mean the words as part of the task
                    return self._unread(left, self._take_time(text, old, left))
                return await self._set(answer, task or text, time, old)
            return None

        return answered

    async def _set(
        self, said: Said, text: str, time: Timing | None, old: Item | None = None
    ) -> Result:
        """Set a reminder, or move `old`. It is kept even if she has to ask for its time."""
        if time and (times := self._each(time))[1:]:
            first = await self._set(said, text, times[0], old)
            return _all_of([first, *[await self._set(said, text, one) for one in times[1:]]])
        when, trouble = None, ""
        try:
            waking = bool(old and old.name == ALARM)
            like = old.when if old else None
            when = read_when(time.words, self.now(), like=like, waking=waking) if time else None
        except UnclearTime as unclear:
            trouble = self.say(unclear.why) + " "
        if old and not when:
            return Result(
                trouble + self.say("ask_when"), about=old, then=self._take_time(text, old)
            )
        # `annie memory list` shows only the words, so they keep a weekday that was named.
        by_weekday = _WEEKDAY.search(time.words if time else "") or (
            old and old.text.rstrip(".") != text
        )
        dated = f"{text} on {when.at:%A}" if when and by_weekday and not when.repeat else text
        dated = text if old and old.name == ALARM else dated
        return await self._store(said, Plan(dated[0].upper() + dated[1:], when=when), old, trouble)

    async def _store(
        self, said: Said, plan: Plan, old: Item | None = None, trouble: str = ""
    ) -> Result:
        self._day_was_named = bool(find_dates(said.text, self.now()))
        async with self.changing(said) as changes:
            if old and plan.when:
                added = await changes.move(old.id, plan.when, plan)
            else:
                added = await changes.add(plan)
        if added.reason in ("off", "read-only") and not plan.when:  # with a time, it may be set
            return Result(trouble + self.say("ask_when"), then=self._take_time(plan.text, None))
        if (refusal := self.not_kept(added)) or not (item := added.item):
            return refusal or Result()
        ended = [old.id] if old and old.id != item.id else []
        result = self.done(said, trouble + self._confirmed(item), [added], ended, item)
        if item.when and not item.all_day:
            return result
        question = self.say("what_time" if item.when else "ask_when")
        then = self._take_time(self._words(item), item)
        return replace(result, say=f"{result.say} {question}", then=then)

    async def _end(self, said: Said, which: dict[str, Any], how: str) -> Result:
        async def act(said: Said, items: list[Item]) -> Result:
            if due := just_rang(said):
                await due.answer()
            async with self.changing(said) as changes:
                for item in items:
                    await (changes.cancel if how == "cancelled" else changes.done)(item.id)
            words = self.say(how, count=len(items), item=self._told(items[0]))
            return self.done(said, words, ended=[item.id for item in items])

        return await self._on(said, which, act)

    async def _on(self, said: Said, which: dict[str, Any], act: _Act) -> Result:
        """Act on the reminders that are meant, asking which if that is unclear."""

        def one_of(slot: Slot) -> list[Item] | None:
            words = re.sub(r"(?i)^(?:the )?(?:one (?:about |to |for )?)?| one$", "", slot.text)
            if words.lower() in ("both", "all", "both of them", "all of them"):
                return found
            if words.lower() in (places := {"first": 0, "second": 1, "last": -1}):
                return [found[places[words.lower()]]]
            time = self._time(Slot(words))
            chosen = self._chosen(found, at=time) if time else self._chosen(found, text=words)
            return chosen if len(chosen) == 1 else None

        async def answered(answer: Said) -> Result | None:
            chosen = self.answer(answer, one_of)
            return await act(answer, chosen) if chosen else None

        found, last, due = (
            self._chosen(await self._all(), **which),
            self._last(said),
            just_rang(said),
        )
        if not found:
            return Result(self.say("no_such"), final=True)
        if not which.get("every"):
            meant = due.ring.id if due else last and last.id
            ahead = [one for one in found if one.state == "open"]
            found = [one for one in found if one.id == meant] or ahead or found
        if len(found) == 1 or which.get("every"):
            return await act(said, found)
        return Result(
            self.say("which", items=self.listed([*map(self._told, found)])), then=answered
        )

    async def _all(self) -> list[Item]:
        return [item for item in await self.items() if item.kind != "timer"]

    def _chosen(
        self,
        items: list[Item],
        kind: str = "",
        text: str = "",
        at: Timing | None = None,
        id: str = "",
        every: str = "",
    ) -> list[Item]:
        if id:
            return [item for item in items if item.id == id]
        if at:
            items = [item for item in items if self._is_at(item, at)]
        if text:
            items = self.named(text, items, self._words)
        else:  # an alarm that has rung is over, and what nobody asked for is no reminder
            items = [item for item in items if item.kind == "reminder"]
            items = [item for item in items if item.name != ALARM or item.state == "open"]
        fitting = [item for item in items if (item.name == ALARM) == (kind == ALARM)]
        return fitting if every or (kind == ALARM and not (text or at)) else fitting or items

    def _is_at(self, item: Item, at: Timing) -> bool:
        try:
            when = read_when(at.words, self.now(), like=item.when)
        except UnclearTime:
            return False
        if item.due_at and item.repeat and (day := self._day(at)):
            turn = following(item.repeat, item.due_at, day - timedelta.resolution)
            falls = turn.date() == day.date() and not is_over(item.repeat, turn)
            return falls and (turn == when.at or not self._has_clock(at))
        if item.due_at and not self._has_clock(at):
            return when.at.date() == item.due_at.date()
        return when.at == item.due_at

    def _rang_lately(self, item: Item) -> bool:
        return bool(item.rang_at and self.now() - item.rang_at < timedelta(hours=1))

    def _last(self, said: Said) -> Item | None:
        about = said.last.about if said.last else None
        return about if isinstance(about, Item) else None

    def _words(self, item: Item) -> str:
        return without_day(item.text, item.due_at)

    def _spoken(self, when: When) -> str:
        secs = when.at.timestamp() - self.now().timestamp()
        # Only a time that was given as a wait falls between two minutes.
        if (when.at.second or when.at.microsecond) and not when.repeat and 0 < secs < 86400:
            rounded = round(secs / 30) * 30 if secs > 120 else secs
            return self.say("in", length=say_duration(rounded, self.asker.language))
        return say_when(when, self.now(), self.asker.language)

    def _confirmed(self, item: Item) -> str:
        text = self._words(item)
        if not item.when:
            return self.say("kept", text=text)
        key = "alarm_set" if item.name == ALARM else "set"
        if text in (self.say("untitled"), self.say("alarm_text")):
            key += "_bare"
        return self.say(key, when=self._spoken(item.when), text=text)

    def _told(self, item: Item) -> str:
        text = self._words(item)
        return f"{text} {self._spoken(item.when)}" if item.when else text
