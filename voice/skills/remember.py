"""Keeping and changing what the user asks to: facts, things to do, and standing rules."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from context_engine.agenda.records import Plan
from context_engine.agenda.reopening import reopen
from context_engine.errors import MemoryUnavailableError
from context_engine.language.catalogue import base
from context_engine.language.correcting import changed, corrected
from context_engine.language.en import statements
from context_engine.language.en.credentials import holds_secret
from context_engine.language.en.topics import topics
from context_engine.language.grounds import rests_on
from context_engine.language.requests import READERS, MemoryRequest, kept, outcome, requests
from context_engine.language.templates import Reader
from context_engine.language.text import clip
from context_engine.memory.facts import TooLongError
from context_engine.memory.records import Draft, Memory, Written
from context_engine.memory.rules import reverses
from context_engine.retry import describe
from voice.context import role_of, text_of
from voice.skills.skill import Offer, Result, Said, Skill

log = logging.getLogger(__name__)

SAVE_SECONDS = 5.0
READ_BACK_CHARS = 200

TOOL = Offer(
    "remember",
    "Save a fact or a standing rule that the user asks you to keep, or change one that is saved.",
    ["save"],
    {
        "text": "one sentence that stands alone, in the user's own words where possible",
        "kind": "fact, or rule for how you should always behave",
        "replaces": "the words of the saved fact that the user wants changed, if any",
    },
)


class Remember(Skill):
    """Each change is read back from what was committed, and can be undone."""

    name, everyday, offers = "remember", False, (TOOL,)
    _before: Said | None = None
    _latest: Said | None = None

    def readers(self) -> dict[str, Reader]:
        return READERS

    async def observe(self, said: Said) -> None:
        self._before, self._latest = self._latest, said
        self.scene.memory.heard(said.address, said.text)
        worked = outcome(said.text, self.asker.language, self.scene.settings.name)
        if worked is not None:
            await self.scene.memory.judge_attempt(worked)

    async def hear(self, said: Said, **_: object) -> Result | None:
        last = said.last and said.last.action.startswith(self.name) and said.last.about
        if isinstance(last, Draft) and (result := await self._correct(last, said)):
            return result
        asked, others = requests(said.text, self.asker.language, self.scene.settings.name)
        results = [one for request in asked if (one := await self._carry_out(request, said))]
        if len(results) > 1:  # a question amid other words could not be answered
            results = [one for one in results if not one.then] or results[:1]
        if not results or results[0].then:
            return next(iter(results), None)
        result = _joined(results)
        adds = all(request.kind in ("fact", "loop") for request in asked)
        if adds and result.changed and any(one.endswith("?") for one in others):
            note = f"(Your memory answers: {result.say} Say so briefly, and answer the question.)"
            return replace(result, say="", note=note)
        return result

    # A message may hold several requests, so it is read whole whichever template found it.
    fact = labelled = that = this = mind = task = change = revise = hear
    rule = maybe = address = lift = allow = release = hear

    async def save(self, said: Said, text: str, kind: str = "", replaces: str = "") -> Result:
        """A model's call. It may add; but to end a fact it needs the user's yes."""
        is_rule = kind.lower() == "rule"
        draft = Draft(text, "rule" if is_rule else "fact", sources=[said.address], worded=True)
        wanted = set() if is_rule else topics(replaces)
        facts = await self.scene.memory.facts() if wanted else []
        old = max(facts, key=lambda fact: _overlap(wanted, topics(fact.text)), default=None)
        if not old or _overlap(wanted, topics(old.text)) < 0.5 or holds_secret(text):
            return await self._save(draft, by_tool=True)
        words = f"{self.say('fact', text=_short(text))} {self._replaces(old.text)}"
        return self._ask_to_edit(old, text, words)

    def _ask_to_edit(self, old: Memory, text: str, words: str) -> Result:
        question = self.say("replace", old=_short(old.text), new=_short(text))
        return self._ask(question, partial(self._edit, old, text, words))

    def _ask(self, question: str, act: Callable[[], Awaitable[Result]]) -> Result:
        async def answered(answer: Said) -> Result | None:
            if not (agreed := self.agrees(answer)):
                return None if agreed is None else Result(self.say("left"))
            return await act()

        return Result(question, then=answered)

    async def _carry_out(self, request: MemoryRequest, said: Said) -> Result | None:
        sources = [said.address]
        if request.kind == "lift":
            return await self._lift(request)
        if request.kind == "change":
            return await self._change(request, said)
        if not request.text:
            if not self._before or not (meant := self._claims(self._before.text)):
                return Result(self.say("nothing"))
            request, sources = kept(meant), [self._before.address, *sources]
        assert request.kind != "lift" and request.kind != "change"
        save = partial(self._save, Draft(request.text, request.kind, sources=sources))
        return self._ask(self.say("as_rule"), save) if request.unsure else await save()

    def _claims(self, message: str) -> str:
        language, name = self.asker.language, self.scene.settings.name
        asked, others = requests(message, language, name)
        english = base(language) == "en"
        told = [one for one in others if topics(one) and not one.endswith("?")]
        told = [one for one in told if not english or statements.is_claim(one)]
        return " ".join([*(one.text for one in asked if one.kind == "fact"), *told])

    async def _save(self, draft: Draft, *, by_tool: bool = False) -> Result:
        memory, engine = self.scene.memory, self.scene.engine
        rules = memory.rules_about()
        if draft.kind == "rule" and not by_tool:
            opposites = (id for id, rule in rules.items() if reverses(draft.text, rule))
            draft = replace(draft, replaces=next(opposites, None))
        doubt = "unrelated" if by_tool and not self._was_said(draft) else None
        written = await self._written(
            engine.agenda.add(self.asker, Plan(draft.text, sources=draft.sources), memory.origin())
            if draft.kind == "loop"
            else memory.save(draft, "model" if by_tool else "user", doubt)
        )
        if not (id := written.id) or written.outcome not in ("saved", "merged"):
            refusal = self._refusal(written)
            if draft.kind != "rule" or by_tool or written.reason in ("secret", "long"):
                return refusal
            memory.follow(draft.text)
            return replace(refusal, say=f"{refusal.say} {self.say('this_call')}")
        if written.outcome == "merged":
            return Result(self.say("known", text=_short(draft.text)), changed=True)

        ended = {old: rules[old] for old in rules.keys() - memory.rules_about().keys()}
        words = [
            self.say(draft.kind, text=_short(draft.text)),
            *map(self._replaces, ended.values()),
        ]
        undo = partial(self._restore, min(ended)) if ended else partial(self._unsave, id)
        about = replace(draft, replaces=id)
        return Result(" ".join(words), changed=True, undo=undo, about=about)

    def _was_said(self, draft: Draft) -> bool:
        """Whether a model's fact comes from this call: from the user, or from her last reply."""
        replies = (e for e in reversed(self.scene.context.entries) if role_of(e) == "assistant")
        said = [*self.scene.memory.origin().said, next(filter(None, map(text_of, replies)), "")]
        return draft.kind == "rule" or rests_on(draft.text, "\n".join(said), self.asker.language)

    async def _correct(self, saved: Draft, said: Said) -> Result | None:
        if not (
            better := corrected(
                saved.text, said.text, self.asker.language, self.scene.settings.name
            )
        ):
            return None
        if not better.text:
            return Result(self.say("unclear"), about=saved)
        async with asyncio.timeout(SAVE_SECONDS):
            old = await self.scene.engine.memory.get(self.asker, saved.replaces or "")
        words = self.say("corrected", old=better.old, new=better.new, text=_short(better.text))
        if not better.sure:
            return self._ask_to_edit(old, better.text, words)
        return await self._edit(old, better.text, words)

    async def _change(self, request: MemoryRequest, said: Said) -> Result | None:
        async with asyncio.timeout(SAVE_SECONDS):
            facts = await self.scene.memory.facts()
        change = request.thing, request.text, request.old, self.asker.language
        found = await asyncio.to_thread(
            lambda: [(fact, one) for fact in facts if (one := changed(fact.text, *change))]
        )
        if len(found) > 1:
            return Result(self.say("several", text=_short(found[0][0].text)))
        if not found:  # "change my flight to Monday" may be meant for a tool
            draft = Draft(request.otherwise, sources=[said.address])
            return await self._save(draft) if draft.text else None
        ((old, better),) = found
        words = self.say("changed", thing=request.thing, old=better.old, new=better.new)
        return await self._edit(old, better.text, words)

    async def _edit(self, old: Memory, text: str, words: str) -> Result:
        memory, store = self.scene.memory, self.scene.engine.memory
        if memory.incognito:
            return self._refusal(Written(outcome="refused", reason="incognito", message=""))
        written = await self._written(store.edit(self.asker, old.id, text, memory.origin()))
        if written.outcome not in ("saved", "merged"):
            return self._refusal(written)
        if old.kind == "rule":
            await memory.open()
        about = Draft(text, old.kind, replaces=written.id)
        return Result(words, changed=True, undo=partial(self._restore, old.id), about=about)

    async def _lift(self, request: MemoryRequest) -> Result | None:
        memory, results = self.scene.memory, []
        for id, rule in memory.rules_about(request.text, request.forbids).items():
            async with asyncio.timeout(SAVE_SECONDS):
                if not await memory.lift(id):
                    return Result(self.say("cannot_lift"))
            undo = None if id.startswith("unsaved") else partial(self._restore, id)
            results.append(Result(self.say("lifted", text=_short(rule)), changed=True, undo=undo))
        return _joined(results) if results else None

    async def _unsave(self, id: str) -> Result:
        memory, engine = self.scene.memory, self.scene.engine
        async with asyncio.timeout(SAVE_SECONDS):
            saved = await engine.memory.get(self.asker, id)
            end = engine.agenda.cancel if saved.kind == "loop" else engine.memory.close
            await end(self.asker, id, memory.origin())
        await memory.open()
        return Result(self.say("unsaved", text=_short(saved.text)), changed=True)

    async def _restore(self, id: str) -> Result:
        memory, engine = self.scene.memory, self.scene.engine
        async with asyncio.timeout(SAVE_SECONDS):
            old = await reopen(engine.memory, engine.agenda, self.asker, id, memory.origin())
        await memory.open()
        return Result(self.say("restored", text=_short(old.text)), changed=True)

    async def _written(self, write: Awaitable[Written]) -> Written:
        """A failure is a refusal too, since the user is told why."""
        try:
            async with asyncio.timeout(SAVE_SECONDS):
                return await write
        except TooLongError:
            return Written(outcome="refused", reason="long", message="")
        except (MemoryUnavailableError, TimeoutError) as error:
            log.warning("A memory was not saved: %s", describe(error))
            return Written(outcome="refused", reason="unreachable", message="")

    def _refusal(self, written: Written) -> Result:
        if written.outcome == "pending":
            return Result(self.say("held"), final=True)
        words = self.say("refused", reason=self.say(f"why_{written.reason}"))
        advice = [self.say("still_recorded")] * (written.reason == "secret")
        return Result(" ".join([words, *advice]), final=True)

    def _replaces(self, text: str) -> str:
        return self.say("replaces", text=_short(text))


def _short(text: str) -> str:
    return clip(text, READ_BACK_CHARS)


def _overlap(one: set[str], other: set[str]) -> float:
    return 2 * len(one & other) / (len(one) + len(other))


def _joined(results: Sequence[Result]) -> Result:
    """As one result, which is undone as one."""
    undos = [result.undo for result in reversed(results) if result.undo]

    async def undo() -> Result:
        return _joined([await one() for one in undos])

    return Result(
        " ".join(result.say for result in results),
        changed=any(result.changed for result in results),
        undo=undo if undos else None,
        about=results[-1].about,
    )
