"""What a skill is, and how a conversation's skills take their turns."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from transcripts.records import Address


@dataclass(frozen=True)
class Said:
    """A message of the user's."""

    address: Address
    text: str
    after_reply: bool = True
    """Whether the message before it had been answered, so that this one can be a yes to that."""


@dataclass(frozen=True)
class Result:
    """What came of a request."""

    say: str = ""
    """Fixed words, which are the whole reply."""
    note: str = ""
    """What the model is told."""


class Skill(Protocol):
    async def hear(self, said: Said) -> Result | None:
        """Carry out the request, or return None if it is not this skill's. Never raises."""


class Skills:
    """Offers each message to the skills in order, until one takes it."""

    def __init__(self, skills: Sequence[Skill]) -> None:
        self._skills = skills
        self._waiting: list[Said] = []
        self._results: list[Result] = []
        self._work: asyncio.Task[None] | None = None

    def add(self, address: Address, text: str) -> None:
        self._waiting.append(Said(address, text, after_reply=not self._work and not self._waiting))

    async def run(self) -> list[Result]:
        """The result of each message since the last run. A barge-in ends only the wait for it."""
        while self._waiting:
            if not self._work or self._work.done():
                self._work = asyncio.create_task(self._next())
            await asyncio.shield(self._work)
        results, self._results, self._work = self._results, [], None
        return results

    async def _next(self) -> None:
        try:
            for skill in self._skills:
                if result := await skill.hear(self._waiting[0]):
                    return self._results.append(result)
            return self._results.append(Result())
        finally:
            del self._waiting[0]
