"""Forgetting, as the commands, the API and calls ask for it."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta

from context_engine.asker import Asker, name_of
from context_engine.errors import MemoryUnavailableError, SettingError
from context_engine.forget.account import account
from context_engine.forget.narrowing import select
from context_engine.forget.needle import Subject
from context_engine.forget.plan import Plan, Target
from context_engine.ingest.ingester import Ingester
from context_engine.language.en.dates import find_dates
from context_engine.language.en.given_names import is_also_a_word
from context_engine.language.en.topics import unframed
from context_engine.language.forgetting import ForgetRequest
from context_engine.memory.store import MemoryStore
from context_engine.store.queries import EVERYONE, rows, sql
from transcripts.ledger import Erased
from transcripts.phrases import plain
from transcripts.records import Address
from transcripts.text import storable

MAX_MATCHING_CHARS = 2000
EXPIRED_A_ROUND = 1000


class Forgetting:
    """Plans first, so that a person can see what would go."""

    def __init__(self, memory: MemoryStore, ingester: Ingester) -> None:
        self._settings, self._database, self._audit = memory.settings, memory.database, memory.audit
        self._ingester, self._keeper, self._asker = ingester, ingester.keeper, memory.asker

    async def plan(
        self,
        user: str | Asker,
        *,
        matching: str | None = None,
        whole_words: bool = False,
        messages: Iterable[Address] = (),
        session: str | None = None,
        memory: str | None = None,
        everything: bool = False,
    ) -> Plan:
        """What would go with exactly one of these. Raises `NotFoundError` for an unknown id."""
        messages = [Address(*map(storable, one)) for one in messages]
        given = [value is not None for value in (matching, session, memory)]
        if sum([*given, bool(messages), everything]) != 1:
            raise SettingError("Name one thing to forget: words, a session, a memory, or all.")
        if matching is not None and not 0 < len(plain(matching)) <= MAX_MATCHING_CHARS:
            raise SettingError(f"The words to forget need 1 to {MAX_MATCHING_CHARS:,} characters.")
        target = Target(
            matching=matching,
            whole_words=whole_words,
            messages=messages,
            sessions=[] if session is None else [storable(session)],
            memory=memory and storable(memory),
            everything=everything,
        )
        asker = await self._caught_up(user)
        plan = await self._plan(asker, target)
        shown = [item.id for item in plan.preview if item.kind != "note"]  # a path is content
        self._audit.later(asker, "preview forgetting", shown)
        return plan

    async def plan_spoken(
        self,
        user: str | Asker,
        request: ForgetRequest,
        asking: Address,
        *,
        previous: Address | None = None,
    ) -> Plan:
        """The plan for a request in the message `asking`. A bare "that" means `previous`."""
        asker = await self._caught_up(user)
        if request.everything:
            target = Target(everything=True)
        elif request.this_call:
            target = Target(sessions=[asking[0]])
        elif request.when:
            zone = asker.zone
            days = find_dates(request.when, asker.now())[0]
            start, last = (datetime.combine(day, time(), zone) for day in (days.first, days.last))
            target = Target(during=(start, last + timedelta(1)))
        elif request.about is None:
            meant = [previous] if previous and request.that != "own" else []
            target = Target(messages=meant if request.that == "previous" else [*meant, asking])
        elif request.literal:
            target = Target(matching=request.about, whole_words=True)
        elif Subject(request.about) or is_also_a_word(request.about):
            target = Target(matching=request.about, whole_words=True, about=request.about)
        else:  # small talk, such as "the weather", which is no subject but can be found as words
            target = Target(matching=unframed(request.about) or None, whole_words=True)
        target.asked = Address(*asking)
        return await self._plan(asker, target, spoken=request.about is not None)

    async def erase(self, plan: Plan) -> Plan:
        """Erase for good, and return what went, which includes what was added since the plan."""
        if not plan:
            return plan
        asker = await self._caught_up(plan.asker or plan.user)
        return await self._erase(await self._plan(asker, plan.target))

    async def expire(self, user: str | None = None) -> int:
        """Erase the sessions that ANNIE_RETENTION_DAYS has run out on, and return how many."""
        if not (days := self._settings.retention_days):
            return 0
        among = {"user_id": user, "before": datetime.now(UTC) - timedelta(days)}
        async with self._database.connection(user or EVERYONE) as connection:
            due = await rows(sql.list_expired(connection, limit=EXPIRED_A_ROUND, **among))
        count = 0
        for owner in sorted({row["user_id"] for row in due}):
            sessions = [row["session_id"] for row in due if row["user_id"] == owner]
            asker = await self._caught_up(owner)
            plan = await self._plan(asker, Target(sessions=sessions, expired=True))
            count += (await self._erase(plan)).counts.sessions
        return count + (await self.expire(user) if count == EXPIRED_A_ROUND else 0)

    async def erased(self, user: str) -> Erased:
        """All that the user's ledger covers."""
        return await self._keeper.read(user)

    async def enforce(self, user: str) -> None:
        """Apply the whole ledger again, after notes and memories were restored from a copy."""
        await self._keeper.enforce(user)

    async def _caught_up(self, user: str | Asker) -> Asker:
        await self._ingester.catch_up(name_of(user))
        return await self._asker(user)

    async def _plan(self, asker: Asker, target: Target, *, spoken: bool = False) -> Plan:
        user = asker.user
        ledger = self._keeper.ledger(user)
        chosen = await select(self._database, user, self._keeper.seal, ledger.path.parent, target)

        def choose() -> Plan:
            if spoken and chosen.is_only_the_request():
                return Plan()
            return account(chosen, user, ledger.salt(), asker.zone).model_copy(
                update={"asker": asker}
            )

        return await asyncio.to_thread(choose)

    async def _erase(self, plan: Plan) -> Plan:
        if not plan or not (erasure := plan.erasure):
            return plan
        # The others, besides titles, are lines that are no record and may belong to no session.
        anywhere = plan.target.everything or plan.counts.other > len(erasure.titles)
        await self._keeper.carry_out(plan.user, [erasure], by=plan.asker, anywhere=anywhere)
        with suppress(MemoryUnavailableError):  # it is erased, whatever happens now
            await self._ingester.catch_up(plan.user)
        return plan.model_copy(update={"erased": True})
