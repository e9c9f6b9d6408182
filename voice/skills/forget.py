"""What the user asks of memory during a call: to remember, to follow a rule, or to forget."""

import asyncio
import logging

from context_engine.engine import Engine
from context_engine.errors import AnnieError
from context_engine.forget.plan import Plan
from context_engine.language.en.forgetting import Request, forget_request, yes_or_no
from context_engine.memory.call import Call, Heard
from context_engine.retry import describe
from transcripts.records import Address, Message
from voice.context import Entry, role_of, text_of
from voice.recorder import Recorder

log = logging.getLogger(__name__)

PLAN_SECONDS = 30
CONFIRM = "That would erase {} for good. Shall I?"
ERASED = "Done. It's gone from my memory, and from the transcripts too."
KEPT = "All right, I'll keep it."
NOTHING = "I found nothing like that to forget."
INCOGNITO = "This call isn't recorded, and can't change what I remember."
UNREACHABLE = "I haven't erased anything, because I can't reach my memory just now."
UNFINISHED = "I couldn't finish erasing that. Please check with the forget command later."
NO_RULES = "The user has no standing instructions now."
INSTEAD = "(This replaces any earlier standing instructions.) "


class Curator:
    """Code, not the model, carries these requests out, so they work with any model."""

    def __init__(self, engine: Engine, user: str, memory: Call, recorder: Recorder) -> None:
        self.instructed = ""
        """The rules that the system prompt holds."""
        self._forgetting, self._user = engine.forgetting, user
        self._memory, self._recorder = memory, recorder
        self._work: list[asyncio.Task[Heard]] = []
        self._in_order = asyncio.Lock()
        self._previous: Address | None = None
        self._offered: Plan | None = None
        self._restated: Entry = None

    def hear(self, message: Message) -> None:
        """Start on a user's message. Neither a barge-in nor a hang-up stops the work."""
        address = (self._recorder.session_id, message.id)
        answered = not self._work  # else no question of ours can have been heard
        self._work.append(asyncio.create_task(self._act(address, message.text, answered)))

    async def results(self) -> list[Heard]:
        """What has come of each message since the last time of asking."""
        while not all(task.done() for task in self._work):
            await asyncio.wait(self._work)
        done, self._work = self._work, []
        return [task.result() for task in done]

    def tell_model(self, results: list[Heard]) -> None:
        """Note the results, and the rules if they have changed, before the user's last words.

        The system prompt stays as it is, so changed rules are stated again whenever compaction has
        taken their note away.
        """
        entries: list[Entry] = self._recorder.context.messages
        notes = [{"role": "developer", "content": heard.note} for heard in results if heard.note]
        present = any(entry is self._restated for entry in entries)
        stated = text_of(self._restated) if present else self.instructed or NO_RULES
        if (rules := self._memory.rules or NO_RULES) != stated.removeprefix(INSTEAD):
            self._restated = {"role": "developer", "content": INSTEAD + rules}
            notes.insert(0, self._restated)
        at = len(entries) - (bool(entries) and role_of(entries[-1]) == "user")
        entries[at:at] = notes

    async def _act(self, address: Address, text: str, answered: bool) -> Heard:
        async with self._in_order:
            offered, self._offered = self._offered, None
            previous, self._previous = self._previous, address
            if offered and answered and (agreed := yes_or_no(text)) is not None:
                return Heard("", await self._erase(offered) if agreed else KEPT)
            if request := forget_request(text):
                self._previous = previous
                return Heard("", await self._offer(request, address, previous))
            return await self._memory.heard(address, text) or Heard("")

    async def _offer(self, request: Request, asking: Address, previous: Address | None) -> str:
        if self._recorder.incognito:
            return INCOGNITO
        try:
            async with asyncio.timeout(PLAN_SECONDS):
                await self._recorder.flush()
                plan = await self._forgetting.plan_spoken(
                    self._user, request, asking, previous=previous
                )
        except (AnnieError, OSError) as error:
            log.warning("Forgetting could not be planned: %s", describe(error))
            return UNREACHABLE
        self._offered = plan
        return CONFIRM.format(plan.describe()) if plan else NOTHING

    async def _erase(self, plan: Plan) -> str:
        try:
            await self._recorder.flush()
            with self._memory.reading():
                await self._forgetting.erase(plan)
        except (AnnieError, OSError) as error:
            log.warning("Forgetting failed: %s", describe(error))
            return UNFINISHED
        self._previous = None
        return ERASED
