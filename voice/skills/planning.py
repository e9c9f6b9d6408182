"""What the skills for timers, reminders and lists share: the agenda, and what has just rung."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from context_engine.agenda.changes import Changes
from context_engine.agenda.listening import Ring
from context_engine.agenda.records import Added, Item
from context_engine.language.catalogue import data
from context_engine.language.durations import read_duration
from context_engine.language.en.words import stem
from context_engine.language.saying import say_list
from context_engine.language.wording import Slot, key_of
from context_engine.memory import gate
from context_engine.memory.records import Origin
from voice.skills.skill import Result, Said, Skill

T = TypeVar("T")

WAIT_SECONDS = 3.0
#: Of a long list, she says this many and counts the rest.
MAX_SAID = 30


@dataclass
class Due:
    """A ring that a call has taken on."""

    ring: Ring
    answered: bool = False

    async def answer(self) -> None:
        """The user has had it."""
        if not self.answered:
            self.answered = True
            await self.ring.ack()


def just_rang(said: Said) -> Due | None:
    return said.last.about if said.last and isinstance(said.last.about, Due) else None


def read_length(slot: Slot) -> float | None:
    return read_duration(slot.text, slot.language)


def read_extra(slot: Slot) -> float | None:
    """A length such as "two more minutes"."""
    return read_length(slot) if {"more", "extra"} & set(slot.key.split()) else None


def word_set(language: str, subject: str, kind: str) -> frozenset[str]:
    """One of the lists under `[words]` in a skill's file."""
    return frozenset(data(language, subject).get("words", {}).get(kind, "").split())


def longest(text: str, language: str, reader: Callable[[Slot], T | None]) -> T | None:
    """What a reader makes of the longest stretch of a remark that it can read."""
    words = re.findall(r"[^\s,]+", text)
    for size in range(min(len(words), 10), 0, -1):
        for start in range(len(words) - size + 1):
            if value := reader(Slot(" ".join(words[start : start + size]), language)):
                return value
    return None


class Planner(Skill):
    def now(self) -> datetime:
        return self.scene.engine.agenda.now(self.asker)

    async def items(
        self, since: datetime | None = None, until: datetime | None = None
    ) -> list[Item]:
        async with asyncio.timeout(WAIT_SECONDS):
            return await self.scene.engine.agenda.items(self.asker, since=since, until=until)

    @asynccontextmanager
    async def changing(self, said: Said) -> AsyncIterator[Changes]:
        memory = self.scene.memory
        origin = Origin(
            "model" if said.by_tool else "user",
            self.asker.session,
            said=[said.text],
            message=said.address[1],
            tainted=memory.tainted,
            incognito=memory.incognito,
        )
        async with (
            asyncio.timeout(WAIT_SECONDS),
            self.scene.engine.agenda.changing(self.asker, origin) as changes,
        ):
            yield changes

    def done(
        self,
        said: Said,
        words: str,
        added: Sequence[Added] = (),
        ended: Sequence[str] = (),
        about: object = None,
    ) -> Result:
        """A committed change, with the way to take it back."""

        async def undo() -> Result:
            async with self.changing(said) as changes:
                for one in added:
                    if one.id and one.outcome == "saved":
                        await changes.cancel(one.id)
                for id in ended:
                    await changes.reopen(id)
            return Result(self.say("reminders.undone"), changed=True)

        return Result(words, changed=True, undo=undo, about=about)

    def not_kept(self, added: Added) -> Result | None:
        """What to say if the gate refused a plan, or holds it."""
        if added.outcome in ("saved", "merged"):
            return None
        key = "reminders.held" if added.outcome == "pending" else "reminders.not_kept"
        reason = gate.REASONS.get(added.reason or "", added.message)
        return Result(self.say(key, reason=reason), final=True)

    def listed(self, texts: Sequence[str]) -> str:
        more = len(texts) - MAX_SAID
        rest = [self.say("reminders.more", count=more)] if more > 0 else []
        return say_list([*texts[:MAX_SAID], *rest], self.asker.language)

    def named(self, words: str, candidates: Sequence[T], text: Callable[[T], str]) -> list[T]:
        """Those that are called just so, or else those that hold every one of the words."""
        language = self.asker.language
        small = word_set(language, "timers", "articles")

        def terms(said: str) -> set[str]:
            return {stem(key) for key in key_of(said, language).split() if key not in small}

        wanted = terms(words)
        found = [one for one in candidates if wanted and wanted <= terms(text(one))]
        return [one for one in found if terms(text(one)) == wanted] or found
