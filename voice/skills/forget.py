"""Erasing what the user asks to have forgotten, once they have heard what will go and agreed."""

import asyncio
import logging
from contextlib import suppress
from functools import partial
from itertools import chain, filterfalse

from context_engine.errors import AnnieError, MemoryUnavailableError, NotFoundError
from context_engine.forget.plan import Plan
from context_engine.ingest.keeper import PostponedError
from context_engine.language.catalogue import is_fixed
from context_engine.language.en.credentials import holds_secret
from context_engine.language.en.topics import topics
from context_engine.language.forgetting import (
    READERS,
    ForgetRequest,
    forget_request,
    is_day,
    yes_or_no,
)
from context_engine.language.saying import say_list
from context_engine.language.templates import Reader
from context_engine.language.text import clip
from context_engine.retry import describe
from transcripts.records import Address
from voice.skills.skill import Offer, Result, Said, Skill

log = logging.getLogger(__name__)

LOOK_UP_SECONDS, PLAN_SECONDS = 2, 30
QUOTE_CHARS = 90

TOOL = Offer(
    "forget",
    "Erase something from memory and the transcripts for good, only when the user asks for that. "
    "The user is then told what would go, and asked.",
    ["erase"],
    {
        "about": "the name, number or few words that all of it holds, as the user said them",
        "extent": "instead of `about`: last (their previous message), call, everything, or a day",
    },
)


class Forget(Skill):
    """The erasure comes back to this conversation through the ledger, as anyone else's does."""

    name, everyday, offers = "forget", False, (TOOL,)
    _previous: Address | None = None
    _asked: Address | None = None
    _message = ""

    def readers(self) -> dict[str, Reader]:
        return READERS

    async def observe(self, said: Said) -> None:
        self._message = said.text  # whole, though a template may fit only a part
        # "Forget that", said twice, means the same message both times.
        if not said.previous or said.previous != self._asked:
            self._previous = said.previous

    async def hear(self, said: Said, **_: object) -> Result | None:
        request = forget_request(self._message, self.asker.language, self.scene.settings.name)
        if not request or (request.if_saved and not await self._is_saved(request.about or "")):
            return None
        return await self._offer(request, said)

    # Whether a template's words are an order depends on what was said around them.
    that = everything = call = day = word = topic = bare = own = it = hear

    async def erase(self, said: Said, about: str = "", extent: str = "") -> Result:
        extents = {
            "last": ForgetRequest(),
            "call": ForgetRequest(this_call=True),
            "everything": ForgetRequest(everything=True),
        }
        request = ForgetRequest(about) if about else extents.get(extent.lower())
        if not request and not is_day(extent):
            return Result(note="Nothing was erased. Give `about` or `extent`.")
        return await self._offer(request or ForgetRequest(when=extent), said)

    async def _is_saved(self, about: str) -> bool:
        with suppress(AnnieError, TimeoutError):
            async with asyncio.timeout(LOOK_UP_SECONDS):
                facts = await self.scene.memory.facts()
            return any(set() < topics(about) <= topics(fact.text) for fact in facts)
        return False

    async def _offer(self, request: ForgetRequest, said: Said) -> Result:
        self._asked = said.address
        if self.scene.memory.incognito:
            return self._reply("incognito")
        try:
            async with asyncio.timeout(PLAN_SECONDS):
                await self.scene.flush()
                plan = await self.scene.engine.forgetting.plan_spoken(
                    self.asker, request, said.address, previous=self._previous
                )
        except NotFoundError:
            return self._reply("nothing")
        except (AnnieError, OSError) as error:
            log.warning("Forgetting could not be planned: %s", describe(error))
            down = isinstance(error, MemoryUnavailableError | TimeoutError)
            return self._reply("unreachable" if down else "failed")
        if not plan:
            return self._reply("nothing")
        what = self._what(request, plan, said)
        question = self.say("confirm", counts=self._counts(plan), what=what)
        return Result(question, then=partial(self._answered, plan))

    async def _answered(self, plan: Plan, said: Said) -> Result | None:
        if not (agreed := yes_or_no(said.text, self.asker.language)):
            return None if agreed is None else self._reply("kept")
        self._asked, self._previous = said.address, None
        try:
            await self.scene.flush()
            await self.scene.engine.forgetting.erase(plan)
        except PostponedError:
            return Result(self.say("postponed"), changed=True)
        except (AnnieError, OSError) as error:
            log.warning("Forgetting failed: %s", describe(error))
            return self._reply("unfinished")
        return Result(self.say("erased"), changed=True)

    def _reply(self, key: str) -> Result:
        return Result(self.say(key), final=True)

    def _counts(self, plan: Plan) -> str:
        counts = plan.counts
        kinds = {k: n for k, n in counts if n and k not in ("records", "other")}
        kinds = kinds or {"other": counts.records + counts.other}
        return say_list([self.say(k, count=n) for k, n in kinds.items()], self.asker.language)

    def _what(self, request: ForgetRequest, plan: Plan, said: Said) -> str:
        """What it is about, and one thing that would go. A secret is not said aloud."""
        if request.everything or request.this_call:
            return self.say("everything" if request.everything else "call")
        items = [item for item in plan.preview if item.kind in ("memory", "note", "message")]
        # The request itself would go too, but is no example.
        texts = [item.text for item in items if item.id != str(said.address)]
        text = next(chain(filterfalse(self._is_about_forgetting, texts), texts), "")
        quote = "" if holds_secret(text) else clip(text, QUOTE_CHARS).rstrip(".")
        if request.when:
            what = self.say("day", day=request.when)
        elif request.about and not holds_secret(request.about):
            what = self.say("about", about=clip(request.about, QUOTE_CHARS))
        else:
            return self.say("quote", text=quote) if quote else self.say("last")
        return self.say("example", what=what, text=quote) if quote else what

    def _is_about_forgetting(self, text: str) -> bool:
        """Whether it is an earlier request, or her own fixed words, and so a poor example."""
        return is_fixed(text, self.asker.language) or bool(
            forget_request(text, self.asker.language)
        )
