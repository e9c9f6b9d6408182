"""Curated memory as one call sees it."""

import asyncio
import json
import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple
from zoneinfo import ZoneInfo

from context_engine.distill.extractive import topics
from context_engine.errors import AnnieError, MemoryUnavailableError, SettingError
from context_engine.language.en.credentials import holds_secret
from context_engine.language.en.requests import Request, corrected, requests, verdict
from context_engine.language.en.statements import names, own_claims
from context_engine.memory import facts, gate, selection
from context_engine.memory.records import USER, Draft, Origin, Writer, Written, storable
from context_engine.memory.rules import WordFilter, bans_tool, is_about
from context_engine.memory.selection import Relevant
from context_engine.recall.hit import Hit
from context_engine.retry import describe
from context_engine.store import audit
from context_engine.store.database import sql
from transcripts.records import Address

if TYPE_CHECKING:
    from context_engine.memory.store import MemoryStore

log = logging.getLogger(__name__)

OPEN_SECONDS, WRITE_SECONDS = 3.0, 2.0
KEYTERMS, KEYTERM_FACTS = 50, 300
#: The arguments of a longer call are its content rather than an approach.
APPROACH_CHARS = 400
KEPT_OUTCOMES = 500
QUERY_CHARS = 1000

CANNOT_SAVE = "I couldn't save that, because I can't reach my memory just now."
STILL_RECORDED = " It is still in the transcript, unless you say: forget that."


@dataclass(frozen=True)
class Heard:
    """What came of a request. Unless all was saved, `say` is the truth for code to speak."""

    note: str
    say: str | None = None
    rules_changed: bool = False

    @property
    def failed(self) -> bool:
        return self.say is not None


class _Asked(NamedTuple):
    request: Request
    sources: list[Address]
    replaces: str | None = None


class Call:
    """Knows what the user has said and whether outside text has come in, which the gate needs."""

    def __init__(
        self,
        store: "MemoryStore",
        user: str,
        session: str,
        scope: str | None,
        zone: ZoneInfo,
        incognito: bool,
    ) -> None:
        self.keyterms: list[str] = []
        """Names for the recogniser to favour, the latest first."""
        self.tainted = False
        """Whether an outside tool's result is in the context. Set it for a resumed call's."""
        self._store, self._user, self._session, self._scope = store, user, session, scope or None
        self._zone, self._incognito = zone, incognito
        self._off = store.settings.memory == "off"
        self._rules: dict[str, str] = {}
        # Rules that could not be saved still hold for this call.
        self._passing_rules: dict[str, str] = {}
        self._opened = self._loaded = False
        self._said: dict[Address, str] = {}
        # The procedure last tried or offered, and whether that attempt has counted as a success.
        self._attempt: tuple[str, bool] | None = None
        # The fact that the user's last message saved, which the next one may put right.
        self._saved: tuple[str, Draft] | None = None

    @property
    def rules(self) -> str:
        """The standing instructions, for the system prompt."""
        return selection.rules_text(self._all_rules.values())

    @property
    def _all_rules(self) -> dict[str, str]:
        return self._rules | self._passing_rules

    def reading(self) -> AbstractContextManager[None]:
        """Put the block's reads down to this call in the audit log."""
        return audit.acting(None if self._incognito else "call", self._session)

    async def open(self) -> None:
        """Load the rules and names, afresh each time. It has a deadline, and never raises."""
        if self._incognito and not self._opened:
            with audit.acting("call"):
                self._store.audit.later(self._user, "incognito call")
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

    async def heard(self, address: Address, text: str) -> Heard | None:
        """Act on a user's message. None means that it asked nothing of memory."""
        if self._said.get(address) == text:
            return None
        earlier = [item for item in self._said.items() if item[0] != address][-1:]
        self._said[address] = text
        if (attempt := self._attempt) and (worked := verdict(text)) is not None:
            self._attempt = None
            if not (worked and attempt[1]):
                await self._confirm(attempt[0], worked)
        asked: list[_Asked] = []
        saved, self._saved = self._saved, None
        if saved and (better := corrected(saved[1].text, text)):
            asked.append(_Asked(Request("fact", better), [*saved[1].sources, address], saved[0]))
        for request in requests(text, self._store.settings.name):
            if request.text:
                asked.append(_Asked(request, [address]))
            for source, before in earlier if not request.text else ():
                asked += [
                    _Asked(Request("fact", claim), [source, address])
                    for claim in own_claims(before)
                ]
        if not asked:
            return None
        rules = self.rules
        results = await self._carry_out(asked)
        notes = " ".join(note for note, _ in results if note)
        say = next((say for _, say in results if say), None)
        return Heard(f"({notes})", say, self.rules != rules) if notes else None

    async def notes(self, input: dict[str, Any]) -> str:
        """Run a command of the memory tool. Failure raises `AnnieError`."""
        if self._store.settings.backend != "claude":
            return await self._run_notes(input)
        from context_engine.memory.claude_tool import NotesTool

        return await NotesTool(self._run_notes).call(input)

    def seal(self, value: Any) -> Any:
        """The memory tool's input or output as the journal should have it."""
        return self._store.seal.close_value(value)

    async def tool_ran(self, name: str, arguments: object, ok: bool, outside: bool) -> None:
        """Remember how an outside tool's call went. It has a deadline, and never raises."""
        if not outside:
            return
        origin, self.tainted, self._attempt = self._origin("tool"), True, None
        if self._off or self._incognito:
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

    async def relevant(
        self, text: str, hits: Sequence[Hit] = (), known: Collection[str] = ()
    ) -> Relevant:
        """The memories that bear on a turn, apart from the `known` ids, and the outdated hits."""
        if self._off:
            return Relevant()
        if not self._loaded:  # the database was down when the call began
            await self._load()
        user, scope, now = self._user, self._scope, datetime.now(self._zone)
        recalled = [(hit.session, hit.id) for hit in hits]
        async with self._store.database.connection(user) as connection:
            found = await selection.matching(
                connection, user, scope, text[-QUERY_CHARS:], known, now
            )
            outdated = await selection.outdated(connection, user, scope, recalled, now)
        # A memory that is only a copy of words in the prompt would say them twice.
        present = {(hit.session, hit.id): hit.text for hit in hits}
        present.update(list(self._said.items())[-1:])
        fresh = [
            (memory, item)
            for memory, item in found
            if memory.kind == "procedure"
            or not any(
                topics(memory.text) <= topics(present[source])
                for source in memory.addresses
                if source in present
            )
        ]
        for memory, _ in reversed(fresh):
            if memory.kind == "procedure" and memory.origin != "tool":
                self._attempt = (memory.id, False)
        if fresh:
            with self.reading():
                self._store.audit.later(user, "recall memories", [item.id for _, item in fresh])
        return Relevant([item for _, item in fresh], outdated)

    def _origin(self, by: Writer) -> Origin:
        last = next(reversed(self._said), None)
        said = tuple(self._said.values())
        return Origin(by, self._session, said, last and last[1], self.tainted, self._incognito)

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
            with self.reading():
                self._store.audit.later(user, "load rules", self._rules)

    async def _carry_out(self, asked: list[_Asked]) -> list[tuple[str, str | None]]:
        """For each request, a note for the model and, if it was not saved, words for the user."""
        results: list[tuple[str, str | None]] = []
        deadline = asyncio.get_running_loop().time() + WRITE_SECONDS
        for request, sources, replaces in asked:
            try:
                async with asyncio.timeout_at(deadline):
                    note, say = await self._one(request, sources, replaces)
            except SettingError:
                note = say = "I couldn't save that, because it is too long."
            except Exception as error:
                log.warning("A memory was not saved: %s", describe(error))
                note = say = CANNOT_SAVE
            if say and request.kind == "rule" and not holds_secret(request.text):
                self._passing_rules[f"unsaved-{len(self._said)}-{len(results)}"] = request.text
                note = f"{note} The rule holds for this call only."
            results.append((note, say))
        return results

    async def _one(
        self, request: Request, sources: list[Address], replaces: str | None
    ) -> tuple[str, str | None]:
        store, user, origin = self._store, self._user, self._origin("user")
        kind = "rule" if request.kind == "lift" else request.kind
        draft = Draft(
            request.text,
            kind,
            scope=self._scope,
            at=datetime.now(self._zone),
            sources=sources,
            replaces=replaces,
        )
        if request.kind == "lift":
            before = self._all_rules
            self._passing_rules = {
                id: rule
                for id, rule in self._passing_rules.items()
                if not is_about(rule, draft.text)
            }
            if not (meant := [id for id, rule in before.items() if is_about(rule, draft.text)]):
                return "", None
            if not self._incognito:
                async with store.writing(user) as connection:
                    for id in await facts.close_matching(
                        connection, store.settings, user, draft, origin
                    ):
                        self._rules.pop(id, None)
            if self._rules.keys() & meant:
                return (
                    "The rule could not be lifted here.",
                    "I can't lift that rule from this call.",
                )
            return "That rule has been lifted.", None
        result = await store.add(user, draft, origin)
        if result.outcome not in ("saved", "merged"):
            return result.message, _spoken(result)
        if kind == "fact" and result.id:
            self._saved = (result.id, draft)
        if kind == "rule" and result.id:
            self._rules[result.id] = draft.text
            await self.open()  # it may have ended another
        return f"The user's {kind} is saved in your memory. Confirm that briefly.", None

    async def _confirm(self, id: str, worked: bool) -> None:
        store, user = self._store, self._user
        if gate.judge(store.settings, self._origin("user"), "").outcome != "saved":
            return
        try:
            async with asyncio.timeout(WRITE_SECONDS), store.writing(user) as connection:
                await sql.count_attempt(connection, user_id=user, id=id, ok=worked)
                action = "confirm" if worked else "demote"
                await audit.record(
                    connection, user, "user", action, "saved", ids=[id], session=self._session
                )
        except Exception as error:
            log.warning("A procedure's outcome was not saved: %s", describe(error))

    async def _run_notes(self, input: dict[str, Any]) -> str:
        if self._off:
            raise AnnieError("Memory is switched off.")
        try:
            with self.reading():
                origin = self._origin("model")
                result = await self._store.notes.run(self._user, input, origin, scope=self._scope)
        except MemoryUnavailableError:
            raise AnnieError(
                "Memory is unavailable just now, so nothing was read or saved. Tell the user so."
            ) from None
        return result.message

    def _violation(self, what: str, rule: str) -> None:
        log.warning("The model was kept from breaking rule %s (%s).", rule, what)
        with self.reading():
            self._store.audit.later(self._user, "break rule", [rule], "refused", what)


def _spoken(result: Written) -> str:
    reason = result.reason or "review"
    advice = STILL_RECORDED if reason == "secret" else ""
    return f"I haven't saved that, because {gate.REASONS[reason]}.{advice}"


def _values(arguments: object) -> Iterator[str]:
    """The wording that a model chose in a tool's arguments. A short name comes from the schema."""
    if isinstance(arguments, dict):
        for name, value in arguments.items():
            if len(gate.plain(str(name)).split()) > 3:
                yield str(name)
            yield from _values(value)
    elif isinstance(arguments, list):
        for value in arguments:
            yield from _values(value)
    elif arguments is not None and not isinstance(arguments, bool):
        yield storable(str(arguments))
