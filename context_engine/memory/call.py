"""Curated memory as one call sees it."""

import asyncio
import json
import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any

from context_engine.asker import USER, Asker
from context_engine.errors import AnnieError, MemoryUnavailableError
from context_engine.language.en.credentials import holds_secret
from context_engine.language.en.statements import names
from context_engine.language.en.words import bare_words
from context_engine.memory import facts, gate, selection
from context_engine.memory.base import Memories
from context_engine.memory.records import Draft, Memory, Origin, Writer, Written
from context_engine.memory.rules import WordFilter, bans_tool, is_about
from context_engine.retry import describe
from context_engine.store import audit
from context_engine.store.queries import sql
from transcripts.records import Address
from transcripts.text import storable

log = logging.getLogger(__name__)

OPEN_SECONDS, WRITE_SECONDS = 3.0, 2.0
KEYTERMS, KEYTERM_FACTS = 50, 300
#: The arguments of a longer call are its content rather than an approach.
APPROACH_CHARS = 400
KEPT_OUTCOMES = 500
QUERY_CHARS = 1000
CHANGEABLE = 5000


class Call:
    """Knows what the user has said and whether outside text has come in, which the gate needs."""

    def __init__(self, store: Memories, asker: Asker, incognito: bool) -> None:
        self.asker, self.incognito = asker, incognito
        self.keyterms: list[str] = []
        """Names for the recogniser to favour, the latest first."""
        self.tainted = False
        """Whether an outside tool's result is in the context. Set it for a resumed call's."""
        self._store, self._user, self._scope = store, asker.user, asker.scope or None
        self._off = store.settings.memory == "off"
        self._rules: dict[str, str] = {}
        # Rules that could not be saved still hold for this call.
        self._passing_rules: dict[str, str] = {}
        self._numbers = count()
        self._opened = self._loaded = False
        self._said: dict[Address, str] = {}
        # The procedure last tried or offered, and whether that attempt has counted as a success.
        self._attempt: tuple[str, bool] | None = None

    @property
    def rules(self) -> str:
        """The standing instructions, for the system prompt."""
        return selection.rules_text(self._all_rules.values())

    @property
    def _all_rules(self) -> dict[str, str]:
        return self._rules | self._passing_rules

    async def open(self) -> None:
        """Load the rules and names, afresh each time. It has a deadline, and never raises."""
        if self.incognito and not self._opened:
            self._store.audit.later(
                replace(self.asker, actor="call", session=None), "incognito call"
            )
        self._opened = True
        try:
            async with asyncio.timeout(OPEN_SECONDS):
                await self._load()
        except Exception as error:
            log.warning("The rules could not be loaded: %s", describe(error))

    def allows_tool(self, name: str) -> bool:
        """Ask just before a tool runs: a no is logged as a violation."""
        broken = [id for id, rule in self._all_rules.items() if bans_tool(rule, name)]
        for id in broken:
            self._violation("tool", id)
        return not broken

    def word_filter(self) -> WordFilter:
        """A filter for one reply, which withholds and logs the words never to be said."""
        return WordFilter(self._all_rules, lambda id: self._violation("words", id))

    def heard(self, address: Address, text: str) -> None:
        """Take note of a user's message, which a later write may quote."""
        self._said[address] = text

    async def save(self, draft: Draft, by: Writer = "user", doubt: str | None = None) -> Written:
        """Put what the user asked to have kept through the gate. A rule holds from now on."""
        draft = replace(draft, scope=self._scope, at=self.asker.now())
        written = await self._store.add(self.asker, draft, replace(self.origin(by), doubt=doubt))
        if draft.kind == "rule" and written.id and written.outcome in ("saved", "merged"):
            self._rules[written.id] = draft.text
            await self.open()  # it may have ended another
        return written

    async def facts(self) -> list[Memory]:
        """What an order to change something could mean, newest first."""
        async with self._store.database.connection(self._user) as connection:
            known = {"scope": self._scope, "before": self.asker.now(), "limit": CHANGEABLE}
            found = sql.list_known(connection, user_id=self._user, **known)
            return [] if self._off else [Memory(**row) async for row in found]

    def follow(self, rule: str) -> None:
        """Hold to a rule that could not be saved, for this call."""
        self._passing_rules[f"unsaved-{next(self._numbers)}"] = rule

    def rules_about(self, matter: str = "", forbids: bool | None = None) -> dict[str, str]:
        """The rules in force, by id: those about something, or all."""
        rules = self._all_rules.items()
        return {id: rule for id, rule in rules if not matter or is_about(rule, matter, forbids)}

    async def lift(self, id: str) -> bool:
        """End a rule, and say whether that was allowed."""
        if self._passing_rules.pop(id, None):
            return True
        if self.incognito or (await self._store.close(self.asker, id, self.origin())).current:
            return False
        self._rules.pop(id, None)
        return True

    async def judge_attempt(self, worked: bool) -> None:
        """Count the user's word on the procedure that was last tried. It never raises."""
        store, user = self._store, self._user
        attempt, self._attempt = self._attempt, None
        if not attempt or (worked and attempt[1]):
            return
        if gate.judge(store.settings, self.origin(), "").outcome != "saved":
            return
        id, action = attempt[0], "confirm" if worked else "demote"
        try:
            async with asyncio.timeout(WRITE_SECONDS), store.writing(user) as connection:
                await sql.count_attempt(connection, user_id=user, id=id, ok=worked)
                await audit.record(
                    connection, user, "user", action, "saved", ids=[id], session=self.asker.session
                )
        except Exception as error:
            log.warning("A procedure's outcome was not saved: %s", describe(error))

    async def notes(self, input: dict[str, Any]) -> str:
        """Run a command of the memory tool. Failure raises `AnnieError`."""
        if self._off:
            raise AnnieError("Memory is switched off.")
        try:
            origin = self.origin("model")
            result = await self._store.notes.run(self.asker, input, origin)
        except MemoryUnavailableError:
            raise AnnieError(
                "Memory is unavailable just now, so nothing was read or saved. Tell the user so."
            ) from None
        return result.message

    def seal(self, value: Any) -> Any:
        """The memory tool's input or output as the journal should have it."""
        return self._store.seal.close_value(value)

    async def tool_ran(self, name: str, arguments: object, ok: bool) -> None:
        """Remember how an outside tool's call went. It has a deadline, and never raises."""
        origin, self.tainted, self._attempt = self.origin("tool"), True, None
        if self._off or self.incognito:
            return
        text = f"{name} {json.dumps(arguments, sort_keys=True, ensure_ascii=False, default=str)}"
        if len(text) > APPROACH_CHARS:
            return
        asked = list(self._said.items())[-1:]
        draft = Draft(
            text,
            "procedure",
            name,
            scope=self._scope,
            sources=[address for address, _ in asked],
            about=" ".join(said[-QUERY_CHARS:] for _, said in asked if not holds_secret(said)),
        )
        try:
            async with (
                asyncio.timeout(WRITE_SECONDS),
                self._store.writing(self._user) as connection,
            ):
                settings, user = self._store.settings, self._user
                result = await facts.save(
                    connection, settings, user, draft, origin, list(_values(arguments))
                )
                if result.id:
                    await sql.count_attempt(connection, user_id=user, id=result.id, ok=ok)
                    await sql.prune_outcomes(connection, user_id=user, kept=KEPT_OUTCOMES)
                    self._attempt = (result.id, ok)
        except Exception as error:
            log.warning("A tool's outcome was not saved: %s", describe(error))

    async def recalled(self, procedure: str | None) -> None:
        """Take note of a turn's recall, and of the procedure that it offered the model."""
        if not self._loaded:  # the database was down when the call began
            await self._load()
        if procedure:
            self._attempt = (procedure, False)

    def origin(self, by: Writer = "user") -> Origin:
        """What the gate should know of a write that is made now."""
        last = next(reversed(self._said), None)
        said = tuple(self._said.values())
        return Origin(by, self.asker.session, said, last and last[1], self.tainted, self.incognito)

    async def _load(self) -> None:
        if self._off:
            return
        user, scope = self._user, self._scope
        async with self._store.database.connection(user) as connection:
            rules = await selection.in_force(connection, user, scope, "rule")
            known = await selection.in_force(connection, user, scope, "fact", KEYTERM_FACTS)
        self._rules, self._loaded = {rule.id: rule.text for rule in reversed(rules)}, True
        terms = [
            term
            for memory in known
            for term in (memory.subject, memory.object, *names(memory.text))
            if term and term != USER
        ]
        self.keyterms = list(dict.fromkeys(terms))[:KEYTERMS]
        if rules or known:
            self._store.audit.later(self.asker, "load rules", self._rules)

    def _violation(self, what: str, rule: str) -> None:
        log.warning("The model was kept from breaking rule %s (%s).", rule, what)
        self._store.audit.later(self.asker, "break rule", [rule], "refused", what)


def _values(arguments: object) -> Iterator[str]:
    """The wording that a model chose in a tool's arguments. A short name comes from the schema."""
    if isinstance(arguments, dict):
        for name, value in arguments.items():
            if len(bare_words(str(name)).split()) > 3:
                yield str(name)
            yield from _values(value)
    elif isinstance(arguments, list):
        for value in arguments:
            yield from _values(value)
    elif arguments is not None and not isinstance(arguments, bool):
        yield storable(str(arguments))
