"""Carrying out a trusted model's checked proposals, in a transaction that has locked the user."""

from dataclasses import replace

from context_engine.agenda.changes import Changes
from context_engine.agenda.reading import agenda
from context_engine.agenda.records import Plan
from context_engine.distill.proposals import Checked, Known
from context_engine.distill.talk import Talk
from context_engine.errors import NotFoundError
from context_engine.language.en.topics import topics
from context_engine.memory import facts, gate
from context_engine.memory.records import Draft, Origin
from context_engine.settings import EngineSettings
from context_engine.store.queries import Connection, Row, rows, sql

FACTS_WEIGHED = 2000


async def known(connection: Connection, talk: Talk) -> list[Known]:
    """The profile, the agenda and the other facts, without what code quoted from this talk."""
    asker, began, ended = talk.asker, talk.time_of(talk.messages[0]), talk.messages[-1].at
    quoted = {row["id"] for row in await _quoted(connection, talk)}
    among = {"user_id": asker.user, "scope": asker.scope, "before": ended, "limit": FACTS_WEIGHED}
    found = [
        (not row["topic"], Known(row["id"], row["text"], row["valid_from"].astimezone(asker.zone)))
        async for row in sql.list_known(connection, **among)
    ]
    found += [
        (False, Known(item.id, item.text, item.said_at.astimezone(asker.zone), True, item.when))
        for item in await agenda(connection, asker, began)
        if item.kind != "timer" and item.said_at and item.said_at <= ended
    ]
    return [one for _, one in sorted(found, key=lambda pair: pair[0]) if one.id not in quoted]


async def apply(
    connection: Connection, settings: EngineSettings, talk: Talk, proposals: list[Checked]
) -> None:
    """Each proposal takes effect, waits for approval, or is logged as refused."""
    quoted = await _quoted(connection, talk)
    for checked in proposals if settings.memory in ("on", "review") else ():
        copies = [row for row in quoted if _is_copy(row, checked)]
        if checked.when and any(row["valid_to"] for row in copies):
            continue  # a later talk has moved it already
        step = _Step(connection, settings, talk, checked)
        if step.takes_effect:  # the model's words take the place of code's quotation
            ids = [row["id"] for row in copies if not row["valid_to"] and row["status"] == "active"]
            await sql.erase_memories(connection, user_id=talk.asker.user, id=ids)
        await step.run()


async def _quoted(connection: Connection, talk: Talk) -> list[Row]:
    found = sql.list_drawn_by_code(connection, user_id=talk.asker.user, session_id=talk.id)
    return await rows(found)


def _is_copy(row: Row, checked: Checked) -> bool:
    """Whether code has quoted the words on which a proposal rests, for the same purpose."""
    on_agenda = bool(row["agenda"]) or row["kind"] == "loop"
    if row["message_id"] != checked.message.id or not checked.text:
        return False
    if on_agenda != (checked.proposal.do in ("event", "todo", "move")):
        return False
    when, due_at = checked.when, row["due_at"]
    if when and due_at and due_at.astimezone(when.at.tzinfo).date() == when.at.date():
        return True
    quote, text = topics(checked.proposal.quote), topics(row["text"])
    return 2 * len(quote & text) > min(len(quote), len(text))


class _Step:
    def __init__(
        self, connection: Connection, settings: EngineSettings, talk: Talk, checked: Checked
    ) -> None:
        self._connection, self._settings, self._checked = connection, settings, checked
        self._user, self._to_annie = talk.asker.user, talk.to_annie
        self._origin = Origin("extraction", talk.id, doubt=checked.doubt)
        at, sources = talk.time_of(checked.message), [talk.address(checked.message)]
        self._changes = Changes(connection, settings, talk.asker, self._origin, at)
        self._plan = Plan(checked.text, "event", checked.when, at=at, sources=sources)
        topic = checked.proposal.topic or None
        self._draft = Draft(
            checked.text, scope=talk.asker.scope, at=at, sources=sources, topic=topic, worded=True
        )
        self.takes_effect = gate.judge(settings, self._origin, checked.text).outcome == "saved"

    async def run(self) -> None:
        do, when, old = self._checked.proposal.do, self._checked.when, await self._still_open()
        if not self._checked.text:
            return
        if do == "move" and when and old:
            if when != replace(old.when or when, repeat=when.repeat) or not old.when:
                await self._worded((await self._changes.move(old.id, when, self._plan)).id)
        elif do in ("event", "move") and when:
            await self._worded((await self._changes.add(self._plan)).id)
        elif do == "todo" and self._to_annie:
            await self._worded((await self._changes.add(replace(self._plan, kind="loop"))).id)
        elif old and old.on_agenda and self.takes_effect:
            await (self._changes.done if do == "done" else self._changes.cancel)(old.id)
        else:  # an ending that has to wait does so as the fact that tells of it
            draft = replace(self._draft, replaces=old.id if old else None)
            connection, user = self._connection, self._user
            written = await facts.save(connection, self._settings, user, draft, self._origin)
            if old and written.outcome == "merged" and self.takes_effect and written.id != old.id:
                ending = {"id": old.id, "by": written.id, "at": draft.at, "scope": draft.scope}
                await sql.end_memory(connection, user_id=user, **ending)

    async def _still_open(self) -> Known | None:
        """What the proposal ends, unless that has ended or been said again since."""
        if not (old := self._checked.old):
            return None
        try:
            memory = await facts.find(self._connection, self._user, old.id)
        except NotFoundError:
            return None
        return old if memory.current and memory.said_at <= self._checked.message.at else None

    async def _worded(self, id: str | None) -> None:
        fields = {"user_id": self._user, "id": id, "text": self._checked.text}
        await sql.mark_worded(self._connection, **fields)
