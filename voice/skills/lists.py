"""Shopping lists and the like."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta

from context_engine.agenda.records import ListItem, Plan
from context_engine.errors import SettingError
from context_engine.language.amounts import scan
from context_engine.language.catalogue import data
from context_engine.language.en.credentials import holds_secret
from context_engine.language.en.vocabulary import SMALL_TALK_WORDS, STOP_WORDS
from context_engine.language.templates import Reader, vocabulary
from context_engine.language.wording import Slot, key_of, phrases
from voice.skills.planning import WAIT_SECONDS, Planner, word_set
from voice.skills.skill import Offer, Result, Said, Scene
from voice.skills.talk import quotation, said_day

MAX_NAME_WORDS, MAX_THING_WORDS = 3, 4
MAX_QUOTED = 4

_Lists = dict[str, list[ListItem]]
_WANTED = re.compile(
    r"\b(?:out of|low on|(?:need|needs)(?: to (?:buy|get))?|no more|last of the|finished the)"
    r" (.+?)(?: again)?$"
    r"|^(.+?)(?:'s| is| are| has| have)(?: \w+)??"
    r" (?:gone|run out|finished|empty|running (?:low|out))$",
    re.IGNORECASE,
)


def _words(language: str, kind: str) -> frozenset[str]:
    return word_set(language, "lists", kind)


def _name(slot: Slot) -> str | None:
    keys = slot.key.split()
    if known := vocabulary(slot.language, "lists", "known").get(slot.key):
        return known
    if len(keys) > MAX_NAME_WORDS or not _words(slot.language, "no_name").isdisjoint(keys):
        return None
    return slot.text.lower()


def _items(slot: Slot) -> list[str] | None:
    """The things that some words name, each without its article."""
    joints = data(slot.language, "lists").get("words", {})
    text = slot.text
    for pair in joints.get("pairs", ()):  # which are one thing
        text = re.sub(rf"(?i)\b{pair}\b", lambda found: found[0].replace(" ", "\0"), text)
    parts = re.split(rf"(?i)[,;]+\s|\.\s|\b(?:{joints.get('joints', 'and')})\s", text)
    items = []
    for words in filter(None, (part.split() for part in parts)):
        while len(words) > 1 and words[0].lower() in _words(slot.language, "articles"):
            del words[0]
        item = " ".join(words).replace("\0", " ")
        items += [item] if "," in slot.text else _parted(item, slot.language)
    return items or None


def _parted(item: str, language: str) -> list[str]:
    """Such as "milk eggs orange juice", as a recogniser may write three things."""
    words, keys = item.split(), key_of(item, language).split()
    known, things = vocabulary(language, "lists", "good"), list[str]()
    for kind, phrase in scan(keys, known) if len(words) == len(keys) else [(None, "")]:
        if not kind:
            return [item]
        text = " ".join(words.pop(0) for _ in phrase.split())
        # A plural ends a thing: "egg noodles" is one, and "eggs noodles" two.
        attached = kind == "head" and things and not things[-1].endswith("s")
        things.append(f"{things.pop()} {text}" if attached else text)
    return things


def _things(slot: Slot) -> list[str] | None:
    """As `_items`, unless they are pronouns: "put me on the list"."""
    if re.search(r"\w (?:no|sorry) \w", slot.text):  # which is a slip, and is read again as one
        return None
    if slot.key.endswith((" is", " are")):
        return None
    items = _items(slot) or []
    firsts = {Slot(item, slot.language).key.partition(" ")[0] for item in items}
    return items if items and firsts.isdisjoint(_words(slot.language, "nobody")) else None


def _goods(slot: Slot) -> list[str] | None:
    """Where no list is named, only a few plain nouns."""
    for item in (items := _things(slot)) or ():
        keys = Slot(item).key.split()
        grammar = STOP_WORDS - {"and", "of", "a", "up", "can"} | _words(slot.language, "verbs")
        if not 0 < len(keys) <= MAX_THING_WORDS or not grammar.isdisjoint(keys):
            return None
        if all(key in SMALL_TALK_WORDS or key.isdigit() for key in keys):
            return None
    return items


def _only_asks(text: str, language: str) -> bool:
    """Whether words about a list put nothing on it."""
    keys = key_of(text, language).split()
    asking = phrases(language, "asking", "evidence") | {"read", "show", "clear"}
    return {"add", "put"}.isdisjoint(keys) and ("?" in text or not asking.isdisjoint(keys[:1]))


class Lists(Planner):
    name = "lists"
    offers = (
        Offer(
            "lists",
            "The user's lists: add items, read a list, tick off or remove items, clear a list.",
            ["add", "read", "tick", "remove", "clear"],
            {"name": "The list, such as: shopping", "items": "Separated by commas"},
        ),
    )

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._latest = ""

    def readers(self) -> Mapping[str, Reader]:
        return {"title": _name, "items": _items, "things": _things, "goods": _goods}

    async def add(
        self, said: Said, items: Sequence[str] = (), name: str = "", more: Sequence[str] = ()
    ) -> Result:
        items = [*items, *more]

        async def answered(answer: Said) -> Result | None:
            given = self.answer(answer, _things) if "?" not in answer.text else None
            if not given or self.agrees(answer) is not None:
                return None
            return replace(await self.add(answer, given, name), action="lists.add")

        async def act(said: Said, name: str, _: _Lists) -> Result:
            if not items:
                return Result(self.say("what", name=name), then=answered)
            tasks = name == self.say("to_do") and not said.by_tool
            async with self.changing(said) as changes:
                added = [
                    # Each is a moment after the last, which keeps their order.
                    await changes.add(
                        Plan(text, "item", name=name, at=changes.now + timedelta(0, 0, n))
                    )
                    for n, text in enumerate(self._as_tasks(items) if tasks else items)
                ]
            words = [
                self.say(key, items=self.listed(texts), name=name, count=len(texts))
                for key, outcome in (("added", "saved"), ("there", "merged"))
                if (
                    texts := [one.item.text for one in added if one.item and one.outcome == outcome]
                )
            ]
            refusals = [result.say for one in added if (result := self.not_kept(one))]
            result = self.done(said, " ".join([*words, *refusals[:1]]), added, about=added)
            return result if words else Result(refusals[0], final=True)

        return await self._on(said, name, act)

    async def add_it(self, said: Said, name: str = "") -> Result | None:
        """As in "We're out of jam, put it on the list"."""
        earlier = [entry for entry in self.scene.context.entries if entry.get("role") == "user"]
        remark = said.lead or (str(earlier[-2].get("content")) if len(earlier) > 1 else "")
        wanted = _WANTED.search(remark[:200].rstrip(" .!"))
        items = wanted and _goods(Slot(wanted[1] or wanted[2], self.asker.language))
        return await self.add(said, items, name) if items else None

    async def add_more(self, said: Said, items: list[str]) -> Result | None:
        asks = said.text.rstrip().endswith("?") and not re.search(r"(?i)\b(add|put)\b", said.text)
        return None if asks else replace(await self.add(said, items), action="lists.add")

    async def swap(
        self, said: Said, items: list[str], wrong: list[str] | None = None
    ) -> Result | None:
        """Put right what was just added."""
        added = said.last.about if said.last else None
        if not wrong and isinstance(added, list) and added and added[-1].outcome == "saved":
            wrong = [added[-1].item.text]
        if not wrong or not (removed := await self.remove_it(said, wrong)):
            return None
        result = await self.add(said, items)
        return replace(result, say=f"{removed.say} {result.say}", changed=True, undo=None)

    async def read(self, said: Said, name: str = "") -> Result | None:
        usual = {"", self._latest, self.say("to_do"), *_words(self.asker.language, "shopping")}
        own = said.by_tool or re.search(r"(?i)\b(?:my|our)\b", said.text)
        if not (own or name in usual or name in await self._lists()):
            return None  # "What's on the wine list?"

        async def act(_: Said, name: str, lists: _Lists) -> Result:
            texts = [item.text for item in lists.get(name, ())]
            if not texts and (told := await self._told_before(name)):
                return Result(told, final=True)
            words = self.say("holds" if texts else "empty", name=name, items=self.listed(texts))
            return Result(words, final=True)

        return await self._on(said, name, act)

    async def shopping(self, said: Said) -> Result | None:
        return await self.read(said, self.say("shopping"))

    async def holds(self, said: Said, items: list[str], name: str = "") -> Result:
        async def act(_: Said, name: str, lists: _Lists) -> Result:
            found, missing = self._find(items, lists.get(name, []))
            there = [item.text for item in found]
            return Result(self._report(name, is_on=there, missing=missing), final=True)

        return await self._on(said, name, act)

    async def names(self, said: Said) -> Result:
        names = list(await self._lists())
        return Result(self.say("names" if names else "none", names=self.listed(names)), final=True)

    async def tick(self, said: Said, items: list[str], name: str = "") -> Result:
        return await self._end(said, items, name, "ticked")

    async def remove(self, said: Said, items: list[str], name: str = "") -> Result:
        return await self._end(said, items, name, "removed")

    async def clear(self, said: Said, name: str = "") -> Result:
        async def act(said: Said, name: str, lists: _Lists) -> Result:
            if not (ids := [item.id for item in lists.get(name, ())]):
                return Result(self.say("empty", name=name), final=True)
            async with self.changing(said) as changes:
                for id in ids:
                    await changes.cancel(id)
            return self.done(said, self.say("cleared", name=name, count=len(ids)), ended=ids)

        return await self._on(said, name, act)

    # The same in words that name no list. These count only if a list holds the things.

    async def tick_it(self, said: Said, items: list[str]) -> Result | None:
        return await self.tick(said, items) if self._holding(items, await self._lists()) else None

    async def remove_it(self, said: Said, items: list[str]) -> Result | None:
        return await self.remove(said, items) if self._holding(items, await self._lists()) else None

    async def remove_that(self, said: Said, name: str = "") -> Result | None:
        """What the remark before it names, or else what was added last."""
        among = (await self._lists()).get(name or self._latest, [])
        said_of = [item for item in among if self.named(item.text, [said.lead], str)]
        added = said.last and said.last.action == "lists.add" and not said.lead
        meant = said_of or (among[-1:] if added or "last" in said.text else [])
        return await self.remove(said, [item.text for item in meant], name) if meant else None

    got_it, read_it, clear_it = tick_it, read, clear

    async def _lists(self) -> _Lists:
        async with asyncio.timeout(WAIT_SECONDS):
            found = await self.scene.engine.agenda.lists(self.asker)
        return {one.name: one.items for one in found}

    async def _told_before(self, name: str) -> str:
        """What the user has said of a list that was never kept as one."""
        scene, language = self.scene, self.asker.language
        if scene.settings.memory == "off":
            return ""
        wanted = self.say("title", name=name)
        async with asyncio.timeout(WAIT_SECONDS):
            if await scene.engine.agenda.has_had_list(self.asker, name):
                return ""
            hits = await scene.engine.recall(self.asker, wanted)
        told = {
            hit.text: hit.at
            for hit in hits
            if hit.role == "user" and not (hit.speaker or (hit.session and hit.remark))
            if self.named(wanted, [hit.text], str) and not holds_secret(hit.text)
            if not _only_asks(hit.text, language)
        }
        lines = [
            self.say("evidence.told", day=said_day(self, told[text]), said=quotation(text))
            for text in sorted(told, key=told.__getitem__)[-MAX_QUOTED:]
        ]
        said = (line[0].upper() + line[1:] for line in lines)
        return " ".join([self.say("never_kept", name=name), *said]) if lines else ""

    async def _on(
        self, said: Said, name: str, act: Callable[[Said, str, _Lists], Awaitable[Result]]
    ) -> Result:
        """Act on the list that is meant, asking which if that is unclear."""

        def one_of(slot: Slot) -> str | None:
            found = self.named(re.sub(r" (?:list|one)$", "", slot.key), list(lists), str)
            return found[0] if len(found) == 1 else None

        async def answered(answer: Said) -> Result | None:
            chosen = self.answer(answer, one_of)
            return await self._on(answer, chosen, act) if chosen else None

        lists, shopping = await self._lists(), self.say("shopping")
        name = name.lower().removesuffix(" list")
        name = _name(Slot(name, self.asker.language)) or name
        alike = [one for one in lists if one in _words(self.asker.language, "shopping")]
        if name not in lists and name in _words(self.asker.language, "shopping") and alike:
            name = alike[0]
        name = name or self._latest or next(iter(alike), "")
        if not name and len(lists) > 1:
            return Result(self.say("which", names=self.listed(list(lists))), then=answered)
        self._latest = name or next(iter(lists), shopping)
        return await act(said, self._latest, lists)

    async def _end(self, said: Said, items: list[str], name: str, how: str) -> Result:
        async def act(said: Said, name: str, lists: _Lists) -> Result:
            found, missing = self._find(items, lists.get(name, []))
            words = self._report(name, **{how: [item.text for item in found]}, missing=missing)
            if not found:
                return Result(words, final=True)
            async with self.changing(said) as changes:
                for item in found:
                    await (changes.done if how == "ticked" else changes.cancel)(item.id)
            return self.done(said, words, ended=[item.id for item in found])

        return await self._on(said, name or self._holding(items, await self._lists()), act)

    def _holding(self, items: list[str], lists: _Lists) -> str:
        """The name of a list that holds some of these, the latest one first."""
        names = sorted(lists, key=lambda name: name != self._latest)
        return next((name for name in names if self._find(items, lists[name])[0]), "")

    def _find(self, items: list[str], among: list[ListItem]) -> tuple[list[ListItem], list[str]]:
        """The items that the words mean, and the words that mean no one item."""
        found, missing = {}, []
        for words in items:
            if len(fitting := self.named(words, among, lambda item: item.text)) == 1:
                found[fitting[0].id] = fitting[0]
            elif fitting:
                raise SettingError(
                    self.say("several", items=self.listed([one.text for one in fitting]))
                )
            else:
                missing.append(words)
        return list(found.values()), missing

    def _report(self, name: str, **texts: list[str]) -> str:
        return " ".join(
            self.say(key, name=name, items=self.listed(items), count=len(items))
            for key, items in texts.items()
            if items
        )

    def _as_tasks(self, items: Sequence[str]) -> Sequence[str]:
        """One word after a task belongs to it, as in "call Mum and Dad"."""
        if len(items) == 2 and " " in items[0] and " " not in items[1]:
            return [self.listed(items)]
        return items
