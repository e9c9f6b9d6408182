"""Adding, moving, ending and reopening items, in a transaction that has locked the user."""

import hashlib
import json
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Literal, get_args

from context_engine.agenda import schedule
from context_engine.agenda.records import Added, Item, Kind, Plan
from context_engine.asker import USER, Asker
from context_engine.errors import NotFoundError, SettingError
from context_engine.language.en.topics import topics
from context_engine.language.when import When, following, is_over
from context_engine.limits import MAX_LABEL_CHARS
from context_engine.memory import gate
from context_engine.memory.records import MAX_TEXT_CHARS, Origin, Outcome, new_id
from context_engine.settings import EngineSettings
from context_engine.store import audit
from context_engine.store.queries import Connection, Row, rows, sql
from transcripts.phrases import plain
from transcripts.records import Address
from transcripts.text import storable

MAX_OPEN = 20_000
MAX_TIMER = timedelta(days=366)
YEARS = range(1900, 3000)
_STORED_AS = {"reminder": "loop", "event": "fact"}


@dataclass(frozen=True)
class Changes:
    """One writer's changes to one user's agenda. Each goes through the gate, and is logged."""

    connection: Connection
    settings: EngineSettings
    asker: Asker
    origin: Origin
    now: datetime

    async def add(self, plan: Plan) -> Added:
        """Store a plan, unless it is there already. A refusal is an outcome, not an error."""
        return await self._write(self._prepared(plan), None)

    async def move(self, id: str, when: When, plan: Plan | None = None) -> Added:
        """Give an item a new time, under a new id. The old one stays, as cancelled.

        A repeat is kept unless `when` has its own. `plan` gives new words, and where they are from.
        """
        old = await self._open(id)
        if (kind := schedule.kind_of(old)) == "item":
            raise SettingError("An item of a list has no time.")
        if kind == "loop" and self.origin.by != "extraction":
            kind = "reminder"
        plan = replace(
            plan or Plan(old["text"]),
            kind=kind,
            when=replace(when, repeat=when.repeat or old["repeat"]),
            name=old["object"],
            seconds=old["seconds"],
        )
        return await self._write(self._prepared(plan), old)

    async def snooze(self, id: str, until: datetime) -> Added:
        """Have something ring again. A repeat goes on as it was."""
        old = await self._find(id)
        if not old["repeat"] and not old["valid_to"]:
            return await self.move(id, When(until))
        plan = Plan(old["text"], schedule.kind_of(old), When(until), old["object"], old["seconds"])
        added = await self.add(plan)
        if added.id:
            await sql.copy_sources(self.connection, user_id=self.asker.user, old=id, new=added.id)
        return added

    async def done(self, id: str) -> Item:
        """Tick something off. Of a repeat, that is today's turn only."""
        row = await self._open(id)
        await self._allow("close", row)
        spent = schedule.rings(schedule.kind_of(row)) and not row["ring_at"]
        if not row["repeat"] or spent:
            await self._end(id)
        elif row["ring_at"]:
            today = schedule.midnight(self.now.astimezone(schedule.zone_of(row)))
            answered = row["delivery"] not in (None, "rang") or (
                row["rang_at"] and row["rang_at"] >= today
            )
            early = not answered and row["due_at"] < today + timedelta(1)
            due_at, ring_at = schedule.next_ring(row, row["ring_at"] if early else self.now)
            await self._schedule(row, due_at, ring_at, row["delivery"] and "rang")
            if not ring_at:
                await self._end(id)
        return await self.get(id)

    async def skip(self, id: str, until: datetime) -> Item:
        """Have a repeat ring next after this time. With no turn left, it is cancelled."""
        row = await self._open(id)
        await self._allow("skip", row)
        due_at, ring_at = schedule.next_ring(row, until, afresh=True)
        if ring_at:
            await self._schedule(row, due_at, ring_at, row["delivery"] and "rang")
        else:
            await self._end(id, "cancelled")
        return await self.get(id)

    async def cancel(self, id: str) -> Item:
        """Call something off, with all its repeats, or take an item off its list."""
        await self._allow("cancel", await self._open(id))
        await self._end(id, "cancelled")
        return await self.get(id)

    async def reopen(self, id: str) -> Item:
        """Undo a tick, a cancellation or a move. A time that has passed since does not ring."""
        row = await self._find(id)
        if row["valid_to"]:
            if row["kind"] == "timer" and row["due_at"] <= self.now:
                raise SettingError("That timer has run out. Set a new one.")
            await self._allow("reopen", row)
            await sql.reopen_item(self.connection, user_id=self.asker.user, id=id, at=self.now)
            if row["ring_at"] or row["delivery"]:
                due_at, ring_at = schedule.next_ring(row, self.now)
                await self._schedule(row, due_at, ring_at, row["delivery"] and "rang")
        elif row["repeat"] and row["ring_at"] and row["ring_at"] > self.now:
            due_at, ring_at = schedule.next_ring(row, self.now, afresh=True)
            if ring_at and ring_at < row["ring_at"]:  # a turn was ticked off before it rang
                await self._allow("reopen", row)
                await self._schedule(row, due_at, ring_at, row["delivery"])
        return await self.get(id)

    async def get(self, id: str) -> Item:
        return schedule.item_of(await self._find(id), self.asker.zone)

    def _prepared(self, plan: Plan) -> Plan:
        if plan.kind not in get_args(Kind):
            raise SettingError("An item is a timer, a reminder, an event or a loop.")
        text = _tidy("text", plan.text, MAX_TEXT_CHARS)
        name, when = _tidy("name", plan.name or "", MAX_LABEL_CHARS), plan.when
        if not text:
            raise SettingError("An item needs some text.")
        if plan.kind == "item" and not (name := name.lower().removesuffix(" list")):
            raise SettingError("A list needs a name.")
        if plan.kind == "timer" and not when:
            if not 0 < (plan.seconds or 0) <= MAX_TIMER.total_seconds():
                raise SettingError(f"A timer needs a length, of {MAX_TIMER.days} days at most.")
            when = When(self.now.astimezone(UTC) + timedelta(seconds=plan.seconds or 0))
        if when:
            when = self._local(when, schedule.rings(plan.kind))
            if when.repeat and plan.kind == "timer":
                raise SettingError("A timer cannot repeat. Set a reminder.")
        elif plan.kind == "event":
            raise SettingError("An event needs a date.")
        session, message = self.origin.session, self.origin.message
        sources = plan.sources or ([Address(session, message)] if session and message else [])
        at = plan.at or self.now
        return replace(plan, text=text, name=name or None, when=when, at=at, sources=sources)

    def _local(self, when: When, rings: bool) -> When:
        if when.at.year not in YEARS:
            raise SettingError(f"A date must lie between {YEARS[0]} and {YEARS[-1]}.")
        if not hasattr(when.at.tzinfo, "key"):  # an offset says nothing of summer time
            zone = self.asker.zone
            at = when.at.replace(tzinfo=zone) if when.all_day else when.at.astimezone(zone)
            when = replace(when, at=at)
        if when.repeat:
            later = following(when.repeat, when.at, when.at)  # which refuses a bad rule
            if is_over(when.repeat, when.at):
                raise SettingError("That repeat ends before then. Give it a new one.")
            if when.all_day and rings and schedule.ring_time(when.at, True) <= self.now:
                return replace(when, at=later)
        return when

    def _judge(self, kind: Kind, timed: bool, words: str, added: list[str] | None) -> gate.Verdict:
        settings = self.settings
        asked = self.origin.by in ("user", "model")
        # An order to ring is no memory. Nor can a timer or a list wait for approval.
        if (asked and timed and schedule.rings(kind)) or (
            kind in ("timer", "item") and settings.memory == "review"
        ):
            settings = settings.model_copy(update={"memory": "on"})
        verdict = gate.judge(settings, self.origin, words, added)
        if verdict.outcome == "pending" and kind in ("timer", "item"):
            return gate.Verdict("refused", verdict.reason)
        return verdict

    async def _write(self, plan: Plan, old: Row | None) -> Added:
        words = f"{plan.name or ''} {plan.text}".strip()
        quoted = [plan.name or ""] if plan.kind == "timer" else [plan.text]
        verdict = self._judge(plan.kind, bool(plan.when), words, None if old else quoted)
        outcome: Outcome = verdict.outcome
        reason, id = verdict.reason, None
        if outcome != "refused":
            outcome, reason, id = await self._store(plan, old, verdict)
        await self._log(f"{'move' if old else 'write'} {plan.kind}", outcome, id, reason)
        written = gate.written(outcome, reason, id)
        return Added(**written.model_dump(), item=await self.get(id) if id else None)

    async def _store(
        self, plan: Plan, old: Row | None, verdict: gate.Verdict
    ) -> tuple[Outcome, str | None, str | None]:
        connection, user = self.connection, self.asker.user
        sources = {
            "session_id": [session for session, _ in plan.sources],
            "message_id": [message for _, message in plan.sources],
        }
        if plan.sources and await sql.any_source_forgotten(connection, user_id=user, **sources):
            return "refused", "forgotten", None
        id, held = new_id("f"), verdict.outcome == "pending"
        scope = old["scope"] if old else self.asker.scope
        gist = _gist(plan, scope, id)
        like = await rows(sql.list_like_items(connection, user_id=user, gist=gist, **sources))
        if twin := next((row for row in like if self._covers(row, plan, gist, old)), None):
            if twin["status"] == "rejected":
                return "refused", "rejected", None
            if twin["status"] == "pending":
                return "pending", twin["reason"], twin["id"]
            id, verdict = twin["id"], gate.Verdict("saved")
        else:
            size = await sql.count_open_items(connection, user_id=user)
            if size["open"] >= MAX_OPEN and not old:
                return "refused", "full", None
            if held and size["pending"] >= gate.MAX_PENDING:
                return "refused", "backlog", None
            await self._insert(id, plan, scope, gist, old, verdict)
        await sql.add_memory_sources(connection, user_id=user, id=id, **sources)
        if old and old["id"] != id and not held:
            await self._end(old["id"], by=id)
        if old and old["text"] == plan.text:
            await sql.copy_sources(connection, user_id=user, old=old["id"], new=id)
        return "merged" if twin else verdict.outcome, verdict.reason, id

    def _covers(self, row: Row, plan: Plan, gist: str, old: Row | None) -> bool:
        """Whether a stored item makes the plan needless."""
        same, drawn = row["gist"] == gist, self.origin.by == "extraction"
        # Reading a talk adds nothing to what a request in it did, and undoes no later decision.
        if drawn and row["same_source"]:
            released = not row["due_at"] and plain(row["text"]) == plain(plan.text)
            if same or (not old and (released or row["origin"] != "extraction")):
                return True
        if not same or row["valid_to"] or (row["status"] != "active" and not drawn):
            return False
        if row["status"] == "active" and row["delivery"] and not row["repeat"]:
            return False
        return drawn or schedule.kind_of(row) == plan.kind

    async def _insert(
        self, id: str, plan: Plan, scope: str | None, gist: str, old: Row | None, by: gate.Verdict
    ) -> None:
        when, ring_at = plan.when, None
        if when and schedule.rings(plan.kind):
            ring_at = schedule.ring_time(when.at, when.all_day)
            if when.all_day and not when.repeat and ring_at <= self.now:
                ring_at = None  # "today", asked for in the afternoon
        await sql.add_item(
            self.connection,
            user_id=self.asker.user,
            id=id,
            kind=_STORED_AS.get(plan.kind, plan.kind),
            agenda=plan.kind if plan.kind in _STORED_AS else None,
            text=plan.text,
            subject=plan.name if plan.kind == "item" else USER,
            object=None if plan.kind == "item" else plan.name,
            scope=scope,
            status="pending" if by.outcome == "pending" else "active",
            origin=self.origin.by,
            reason=by.reason,
            at=plan.at,
            timezone=getattr(when and when.at.tzinfo, "key", self.asker.zone.key),
            replaces=old and old["id"],
            gist=gist,
            terms=sorted(topics(f"{plan.text} {plan.name or ''}")),
            due_at=when and when.at,
            all_day=bool(when and when.all_day),
            repeat=when and when.repeat,
            starts=when.at.replace(tzinfo=None) if when and when.repeat else None,
            seconds=plan.seconds,
            ring_at=ring_at,
        )

    async def _find(self, id: str) -> Row:
        user, scope = self.asker.user, self.asker.scope
        row: Row | None = await sql.find_item(
            self.connection, user_id=user, id=storable(id), scope=scope
        )
        if row:
            return row
        raise NotFoundError(
            f"{user} has no item {id[:40]!r}. `annie agenda --all` and `annie lists` show them."
        )

    async def _open(self, id: str) -> Row:
        row = await self._find(id)
        if row["status"] != "active":
            raise SettingError(f"{id} has not been approved. See `annie memory pending`.")
        if row["valid_to"]:
            raise SettingError(f"{id} is over already. `annie agenda` shows what is open.")
        return row

    async def _allow(self, action: str, row: Row) -> None:
        """An ending cannot be held, so whatever is not saved at once is refused."""
        verdict = self._judge(schedule.kind_of(row), bool(row["due_at"]), "", None)
        if verdict.outcome != "saved":
            raise gate.RefusedError(gate.written("refused", verdict.reason).message)
        await self._log(action, "saved", row["id"])

    async def _end(
        self, id: str, ending: Literal["cancelled"] | None = None, by: str | None = None
    ) -> None:
        user = self.asker.user
        await sql.end_item(self.connection, user_id=user, id=id, at=self.now, ending=ending, by=by)

    async def _schedule(
        self, row: Row, due_at: datetime, ring_at: datetime | None, delivery: str | None
    ) -> None:
        times = {"due_at": due_at, "ring_at": ring_at, "rang_at": row["rang_at"], "now": self.now}
        await sql.schedule_item(
            self.connection, user_id=self.asker.user, id=row["id"], delivery=delivery, **times
        )

    async def _log(
        self, action: str, outcome: str, id: str | None, reason: str | None = None
    ) -> None:
        by, session = self.origin.by, self.origin.session
        await audit.record(
            self.connection,
            self.asker.user,
            by,
            action,
            outcome,
            ids=[id],
            reason=reason,
            session=session,
        )


def _tidy(part: str, text: str, most: int) -> str:
    if len(text) > most:
        raise SettingError(f"An item's {part} can have {most:,} characters at most.")
    return " ".join(storable(text).split())


def _gist(plan: Plan, scope: str | None, id: str) -> str:
    """Equal for plans that say the same. Two timers never do."""
    when = plan.when and [plan.when.at.timestamp(), plan.when.all_day, plan.when.repeat]
    parts = [plain(plan.text).rstrip(".!"), plan.name, scope, when, plan.kind == "timer" and id]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
