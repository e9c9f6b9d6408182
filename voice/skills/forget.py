"""Erasing what the user asks to have forgotten, once they have heard what will go and agreed."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from context_engine.errors import AnnieError, MemoryUnavailableError, NotFoundError
from context_engine.forget.forgetting import Forgetting
from context_engine.forget.plan import Plan
from context_engine.language.en.forgetting import ForgetRequest, forget_request, yes_or_no
from context_engine.memory.call import Call
from context_engine.retry import describe
from transcripts.records import Address
from voice.skills.skill import Result, Said

log = logging.getLogger(__name__)

PLAN_SECONDS = 30

CONFIRM = "That would erase {} for good. Shall I?"
ERASED = "Done. It's gone from my memory, and from the transcripts too."
KEPT = "All right, I'll keep it."
NOTHING = "I found nothing like that to forget."
INCOGNITO = "This call isn't recorded, and can't change what I remember."
UNREACHABLE = "I haven't erased anything, because I can't reach my memory just now."
FAILED = "I haven't erased anything, because something went wrong. My log says what."
UNFINISHED = "I couldn't finish erasing that. Please check with the forget command later."


class Forget:
    """The erasure comes back to this conversation through the ledger, as anyone else's does."""

    def __init__(
        self, forgetting: Forgetting, memory: Call, flush: Callable[[], Awaitable[None]]
    ) -> None:
        """`flush` waits until the journal holds all that was said."""
        self._forgetting, self._memory, self._flush = forgetting, memory, flush
        self._previous: Address | None = None
        self._offered: Plan | None = None

    async def hear(self, said: Said) -> Result | None:
        offered, self._offered = self._offered, None
        previous, self._previous = self._previous, said.address
        if offered and said.after_reply and (agreed := yes_or_no(said.text)) is not None:
            return Result(await self._erase(offered) if agreed else KEPT)
        if request := forget_request(said.text):
            self._previous = previous
            return Result(await self._offer(request, said.address, previous))
        return None

    async def _offer(
        self, request: ForgetRequest, asking: Address, previous: Address | None
    ) -> str:
        if self._memory.incognito:
            return INCOGNITO
        try:
            async with asyncio.timeout(PLAN_SECONDS):
                await self._flush()
                plan = await self._forgetting.plan_spoken(
                    self._memory.asker, request, asking, previous=previous
                )
        except NotFoundError:
            return NOTHING
        except (AnnieError, OSError) as error:
            log.warning("Forgetting could not be planned: %s", describe(error))
            down = isinstance(error, MemoryUnavailableError | TimeoutError)
            return UNREACHABLE if down else FAILED
        self._offered = plan
        return CONFIRM.format(plan.describe()) if plan else NOTHING

    async def _erase(self, plan: Plan) -> str:
        try:
            await self._flush()
            await self._forgetting.erase(plan)
        except (AnnieError, OSError) as error:
            log.warning("Forgetting failed: %s", describe(error))
            return UNFINISHED
        self._previous = None
        return ERASED
