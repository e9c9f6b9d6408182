"""Drawing memories from an ended session. Each is a sentence that the user really said.

Code finds the plain cases. A model may point at more sentences, but never words a memory.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from zoneinfo import ZoneInfo

from context_engine.language.dating import speakers_zone
from context_engine.language.en import statements
from context_engine.language.en.requests import requests
from context_engine.language.en.topics import is_promise, topics
from context_engine.memory import facts
from context_engine.memory.extractive import SessionSummary, is_quote_of
from context_engine.memory.records import Draft, Kind, Origin
from context_engine.memory.rules import is_about
from context_engine.settings import EngineSettings
from context_engine.store.history import Said
from context_engine.store.queries import Connection, Row, rows, sql
from transcripts.records import Address

#: Families of models that pick too many wrong sentences for their choice to go unseen.
WEAK_MODELS = ("smollm",)
#: A memory that turns up late is checked against this much of what was said after it.
LATER_SESSIONS, LATER_MESSAGES = 300, 200


class Reading:
    """What one session says, in order. `zone` is the user's, for a session that names none."""

    def __init__(
        self, settings: EngineSettings, session: Row, messages: Sequence[Said], zone: ZoneInfo
    ) -> None:
        self._settings, self._id, self._scope = settings, session["session_id"], session["scope"]
        self._zone = speakers_zone(session["timezone"], zone)
        # Orders and errands in an import were meant for somebody else, at some other time.
        self._to_annie = session["source"] in (None, "voice")
        writable = settings.memory in ("on", "review")
        self._said = [message for message in messages if writable and message.role == "user"]
        self._origin = Origin("extraction", self._id)
        # What to do with each draft: save it, end what it reports, or save it if it corrects.
        self._steps: list[tuple[str, Draft]] = []

    def by_code(self) -> "Reading":
        """Find requests, facts that one has only one of, promises, and reports of a change."""
        for message in self._said:
            for kind, text in requests(message.text, self._settings.name):
                if kind == "lift":
                    self._step("end", message, text, "rule")
                elif text:
                    self._step("save", message, text, kind)
            for claim in self._claims(message):
                if is_promise(claim):
                    self._step("save", message, claim, "loop")
                    continue
                if statements.reports_done(claim):
                    self._step("end", message, claim, "loop")
                for part in statements.clauses(claim):
                    if statements.keyed(part):
                        self._step("save", message, part, "fact")
                    elif statements.signals_change(part):
                        self._step("correct", message, part, "fact")
        return self

    def by_model(self, digest: SessionSummary, model: str) -> "Reading":
        """Take the user's own claims that a model has quoted, whole and as they were said."""
        weak = any(name in model.lower() for name in WEAK_MODELS)
        self._origin = replace(self._origin, weak=weak)
        promised = {loop.text for loop in digest.loops if loop.kind == "promise" and not weak}
        for message in self._said:
            for claim in self._claims(message):
                if is_promise(claim):
                    continue
                if any(is_quote_of(quote, claim) for quote in digest.facts):
                    for part in statements.clauses(claim):
                        self._step("save", message, part, "fact")
                elif claim in promised:
                    self._step("save", message, claim, "loop")
        return self

    async def save(self, connection: Connection, user: str) -> None:
        """Put what was found through the gate. The caller has locked the user."""
        settings, origin = self._settings, self._origin
        for step, draft in self._steps:
            if step == "end":
                await facts.close_matching(connection, settings, user, draft, origin)
            elif step == "save" or await _corrects(connection, user, draft):
                written = await facts.save(connection, settings, user, draft, origin)
                if written.outcome == "saved" and written.id:
                    await self._end_if_overtaken(connection, user, written.id, draft)

    def _claims(self, message: Said) -> Iterator[str]:
        for claim in statements.own_claims(message.text):
            if topics(claim) and not any(requests(claim, self._settings.name)):
                yield claim

    def _step(self, step: str, message: Said, text: str, kind: Kind) -> None:
        if (kind == "fact" or self._to_annie) and len(text) <= facts.MAX_RULE_CHARS:
            draft = _draft(text, kind, self._scope, self._id, message, self._zone)
            self._steps.append((step, draft))

    async def _end_if_overtaken(
        self, connection: Connection, user: str, id: str, draft: Draft
    ) -> None:
        """Sessions are read in any order, so what ends a memory may have been read before it."""
        later = sql.list_later_mentions(
            connection,
            user_id=user,
            session_id=self._id,
            scope=self._scope,
            at=draft.at,
            patterns=[f"%{term[:4]}%" for term in topics(draft.text)],
            sessions=LATER_SESSIONS,
            limit=LATER_MESSAGES,
        )
        for row in await rows(later):
            message = Said(**row)
            for text in self._endings(draft, message.text):
                end = _draft(text, draft.kind, self._scope, row["session_id"], message, self._zone)
                if draft.kind == "fact":
                    await facts.save(connection, self._settings, user, end, self._origin)
                else:
                    await facts.close(connection, self._settings, user, id, end, self._origin)
                return

    def _endings(self, memory: Draft, message: str) -> Iterable[str]:
        if memory.kind == "rule":
            asked = requests(message, self._settings.name)
            return (text for kind, text in asked if kind == "lift" and is_about(memory.text, text))
        ends = statements.completes if memory.kind == "loop" else statements.outdates
        claims = (c for c in statements.own_claims(message) if len(c) <= facts.MAX_RULE_CHARS)
        return (claim for claim in claims if ends(claim, memory.text))


def _draft(
    text: str, kind: Kind, scope: str | None, session: str, message: Said, zone: ZoneInfo
) -> Draft:
    at = message.at.astimezone(zone)
    return Draft(text, kind, scope=scope, at=at, sources=[Address(session, message.id)])


async def _corrects(connection: Connection, user: str, draft: Draft) -> bool:
    rivals = await facts.rivals(connection, user, draft.kind, draft.scope, topics(draft.text))
    return any(statements.outdates(draft.text, rival["text"]) for rival in rivals)
