"""A conversation's skills: giving each message to the one that it is for, and offering tools."""

import asyncio
import inspect
import logging
import pkgutil
from collections.abc import Awaitable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from itertools import islice
from typing import Any

from context_engine.errors import AnnieError, MemoryUnavailableError
from context_engine.language import catalogue, claims, templates
from context_engine.language.wording import MAX_CHARS, Slot, halves, phrases
from context_engine.retry import describe
from transcripts.records import Address
from voice import skills
from voice.skills.skill import Offer, Result, Said, Scene, Skill
from voice.tools import Tool
from voice.tools.arguments import mend

log = logging.getLogger(__name__)

MAX_NAME_WORDS = 3  # more free words than this may hide a second request
MAX_HALVES = 4  # places at which a message is tried as two requests


@cache
def installed() -> list[type[Skill]]:
    """Every skill in this package."""
    names = [f"{skills.__name__}.{one.name}" for one in pkgutil.iter_modules(skills.__path__)]
    return [
        kind
        for name in names
        for _, kind in inspect.getmembers(import_module(name), inspect.isclass)
        if issubclass(kind, Skill) and kind.__module__ == name and hasattr(kind, "name")
    ]


def load(language: str) -> None:
    """Parse the language's requests. Blocks the first time."""
    for name in (skill.name for skill in installed()):
        templates.load(language, name)
        for kind in catalogue.data(language, name).get("lists", ()):
            templates.vocabulary(language, name, kind)
    for kind in catalogue.data(language, "common").get("words", ()):
        phrases(language, kind)
    claims.load(language)


class Skills:
    def __init__(self, scene: Scene, kinds: Sequence[type[Skill]] | None = None) -> None:
        self._scene, self._language = scene, scene.memory.asker.language
        self.by_name = {one.name: one(scene) for one in kinds or installed() if one.is_on(scene)}
        self._readers = {name: skill.readers() for name, skill in self.by_name.items()}
        scene.abilities = self.abilities(self._language)
        self.last: Result | None = None
        """What "that" refers to, until the user talks of something else."""
        self.by_tools: list[Result] = []
        """What the model's tool calls came to, since this was last emptied."""
        self._said: Said | None = None
        self._waiting: list[Said] = []
        self._results: list[Result] = []
        self._work: asyncio.Task[None] | None = None
        self._loading = asyncio.create_task(asyncio.to_thread(load, self._language))

    def abilities(self, language: str) -> list[str]:
        """Each skill's sentence `can`, if it has one."""
        able = [name for name in self.by_name if "can" in _sentences(name)]
        return [catalogue.say(language, f"{name}.can") for name in able]

    def tools(self) -> list[Tool]:
        return [
            Tool(offer.name, offer.description, _schema(offer), partial(self._call, skill, offer))
            for skill in self.by_name.values()
            for offer in skill.offers
        ]

    def may_take(self, text: str) -> bool:
        """Whether these words are likely to be answered with no model."""
        if self.last and self.last.then:
            return True
        return self._loading.done() and any(self._matches(text))

    def add(self, address: Address, text: str) -> None:
        previous = self._said.address if self._said else None
        self._said = Said(address, text, not self._work and not self._waiting, previous)
        self._waiting.append(self._said)

    async def run(self) -> list[Result]:
        """The result of each message since the last run. A barge-in ends only the wait for it."""
        while self._waiting:
            if not self._work or self._work.done():
                self._work = asyncio.create_task(self._next())
            await asyncio.shield(self._work)
        results, self._results, self._work = self._results, [], None
        return results

    async def close(self) -> None:
        await self.run()  # a request just before hanging up still counts
        await self._loading
        for skill in self.by_name.values():
            await skill.close()

    def _matches(self, text: str, after: str = "") -> Iterator[templates.Match]:
        after, name = after or (self.last.action if self.last else ""), self._scene.settings.name
        # What saves or erases a memory never rests on a guess.
        everyday = [subject for subject, skill in self.by_name.items() if skill.everyday]
        return templates.matches(
            text, self._language, self._readers, name=name, after=after, run_on=everyday
        )

    async def _next(self) -> None:
        try:
            await asyncio.wait([self._loading])
            result = await self._safely(self._take(replace(self._waiting[0], last=self.last)))
            self._results.append(result or Result())
            undo, acted = (
                self.last.undo if self.last else None,
                result and (result.changed or result.then),
            )
            if undo and not acted and self._only_thanks(self._waiting[0]):
                result = replace(result or Result(), undo=undo)
            self.last = result
        finally:
            del self._waiting[0]

    def _only_thanks(self, said: Said) -> bool:
        thanks = phrases(self._language, "thanks")
        return bool(Skill(self._scene).answer(said, lambda slot: slot.key in thanks or None))

    async def _take(self, said: Said) -> Result | None:
        for skill in self.by_name.values():
            await skill.observe(said)
        last = said.last
        if last and last.then and said.after_reply and (result := await last.then(said)):
            return _named(result, last.action)
        if result := await self._requests(said):
            return result
        for name, skill in self.by_name.items():
            if result := await skill.hear(said):
                return _named(result, name)
        return None

    async def _requests(self, said: Said) -> Result | None:
        """Carry out the request that a message makes, or each of several in turn."""
        for first, rest, ended in islice(halves(said.text, self._language), MAX_HALVES):
            if not ended and self._is_one(said.text):
                break
            match = next(self._matches(first), None)
            # In "Mondays and Thursdays at seven", all that follows is more of the time.
            if match and not ended and self._is_one(said.text, _free_words(match)):
                break
            # "And" after free words goes on with them: "remind me to go home and set the alarm".
            if not match or (
                not ended and any(first.endswith(str(v)) for v in match.slots.values())
            ):
                continue
            if any(self._matches(rest, f"{match.subject}.{match.action}")):
                if not (one := await self._request(replace(said, text=first))):
                    break
                self.last = one
                two = await self._safely(self._requests(replace(said, text=rest, last=one)))
                return _together(one, two) if two else one
        return await self._request(said)

    def _is_one(self, text: str, most: int = MAX_NAME_WORDS) -> bool:
        """Whether any "and" is part of one request, as in "five minutes and ten seconds"."""
        if not (match := next(self._matches(text), None)) or match.lead:
            return False
        return _free_words(match) <= most

    async def _request(self, said: Said) -> Result | None:
        tried = []
        for match in self._in_order(self._matches(said.text)):
            if match not in tried:
                tried.append(match)
                act = getattr(self.by_name[match.subject], match.action)
                if result := await act(replace(said, lead=match.lead), **match.slots):
                    return _named(result, f"{match.subject}.{match.action}")
        return None

    def _in_order(self, matches: Iterator[templates.Match]) -> Iterator[templates.Match]:
        """A skill that stands in for the model gets only what the model would."""
        later = []
        for match in matches:
            if self.by_name[match.subject].stands_in:
                later.append(match)
            else:
                yield match
        yield from later

    @property
    def stood_in(self) -> bool:
        """Whether the last message was answered in the model's place."""
        skill = self.last and self.by_name.get(self.last.action.partition(".")[0])
        return bool(skill and skill.stands_in)

    async def _call(self, skill: Skill, offer: Offer, arguments: dict[str, Any]) -> str:
        action = str(arguments.get("action")) if len(offer.actions) > 1 else offer.actions[0]
        if action not in offer.actions:
            raise AnnieError(f"Nothing was done. `action` is one of {', '.join(offer.actions)}.")
        if not self._said:
            raise AnnieError("Nothing was done, since the user has asked for nothing yet.")
        act, slots = getattr(skill, action), {}
        for name, parameter in list(inspect.signature(act).parameters.items())[1:]:
            given = arguments.get(name) if name in offer.slots else None
            if text := _as_text(given):
                slots[name] = self._read(skill, name, text)
                if slots[name] is None:
                    raise AnnieError(f"Nothing was done. `{name}` is unclear: {offer.slots[name]}")
            elif parameter.default is parameter.empty and parameter.kind != parameter.VAR_KEYWORD:
                raise AnnieError(f"Nothing was done. `{name}` is needed.")
        said = replace(self._said, last=self.last, by_tool=True)
        if not (result := await self._safely(act(said, **slots))):
            raise AnnieError("Nothing was done, since nothing here fits that.")
        self.last = _named(result, f"{skill.name}.{action}")
        self.by_tools.append(self.last)
        return f"{result.say} {result.note}".strip()

    def _read(self, skill: Skill, kind: str, text: str) -> Any:
        """A model may write an argument in English, whatever the language of the call."""
        readers = self._readers[skill.name]
        if kind in readers and len(text) > MAX_CHARS:
            return None
        slots = [Slot(text, language) for language in (self._language, "en")]
        values = (templates.read(skill.name, kind, slot, readers) for slot in slots)
        return next((value for value in values if value is not None), None)

    async def _safely(self, work: Awaitable[Result | None]) -> Result | None:
        try:
            return await work
        except Exception as error:  # whatever went wrong, the user hears that it was not done
            expected = isinstance(error, AnnieError | TimeoutError)
            log.warning("A skill failed: %s", describe(error), exc_info=not expected)
            key = "refused" if expected else "failed"
            if isinstance(error, MemoryUnavailableError | TimeoutError):
                key = "unreachable"
            return Result(catalogue.say(self._language, f"common.{key}", reason=error), final=True)


def _sentences(subject: str) -> dict[str, Any]:
    return dict(catalogue.data("en", subject).get("sentences", {}))


def _free_words(match: templates.Match) -> int:
    free = [value for value in match.slots.values() if isinstance(value, str | list)]
    return sum(len(str(value).split()) for value in free)


def _as_text(given: object) -> str:
    """A model may give several things as a list, or as the text of one."""
    if isinstance(given, str) and given.lstrip().startswith("["):
        given = mend(given, {"type": "array"})
    if isinstance(given, list):
        return ", ".join(filter(None, map(_as_text, given)))
    return "" if given is None else str(given).strip()


def _named(result: Result, action: str) -> Result:
    return replace(result, action=result.action or action)


def _together(one: Result, two: Result) -> Result:
    return replace(
        two,
        say=f"{one.say} {two.say}".strip(),
        note=f"{one.note} {two.note}".strip(),
        changed=one.changed or two.changed,
        undo=two.undo or one.undo,
    )


def _schema(offer: Offer) -> dict[str, Any]:
    slots = {name: {"type": "string", "description": text} for name, text in offer.slots.items()}
    if len(offer.actions) == 1:
        return {"type": "object", "properties": slots}
    action = {"action": {"type": "string", "enum": list(offer.actions)}}
    return {"type": "object", "properties": action | slots, "required": ["action"]}
