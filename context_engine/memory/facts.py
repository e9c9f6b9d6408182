"""Saving memories: repeats merge, and only a key or a link to it ends an earlier one.

Each function works in the caller's transaction, which has locked the user.
"""

import hashlib
import json
from dataclasses import replace
from datetime import datetime
from typing import get_args

from context_engine.asker import USER
from context_engine.errors import NotFoundError, SettingError
from context_engine.language.dating import dated
from context_engine.language.en import statements
from context_engine.language.en.topics import topics
from context_engine.limits import MAX_LABEL_CHARS
from context_engine.memory import gate
from context_engine.memory.records import (
    MAX_TEXT_CHARS,
    Draft,
    Kind,
    Memory,
    Origin,
    Written,
    new_id,
)
from context_engine.memory.rules import MAX_RULE_CHARS, rule_key
from context_engine.settings import EngineSettings
from context_engine.store import audit
from context_engine.store.queries import Connection, Row, sql
from transcripts.text import storable

MAX_MEMORIES = 100_000
#: Rules are in every request, so they cannot grow without bound.
MAX_RULES = 100


class TooLongError(SettingError):
    """A part of a memory is over its limit."""


async def save(
    connection: Connection,
    settings: EngineSettings,
    user: str,
    draft: Draft,
    origin: Origin,
    added: list[str] | None = None,
) -> Written:
    """Put a draft through the gate, store what it allows, and log the decision."""
    draft = _prepared(draft, origin, datetime.now(settings.zone()))
    words = " ".join(filter(None, (draft.subject, draft.key, draft.object, draft.text)))
    verdict = gate.judge(settings, origin, words, [draft.text] if added is None else added)
    if verdict.outcome == "refused":
        result = gate.written(*verdict)
    else:
        result = await _store(connection, user, draft, origin, verdict)
    await audit.record(
        connection,
        user,
        origin.by,
        f"write {draft.kind}",
        result.outcome,
        ids=[result.id],
        reason=result.reason,
        session=origin.session,
    )
    return result


def _prepared(draft: Draft, origin: Origin, now: datetime) -> Draft:
    def tidy(name: str, text: str | None, most: int = MAX_LABEL_CHARS) -> str | None:
        if len(text or "") > most:
            raise TooLongError(f"A {draft.kind}'s {name} can have {most:,} characters at most.")
        return " ".join(storable(text or "").split()) or None

    if draft.kind not in get_args(Kind):
        raise SettingError(f"A memory's kind is one of {', '.join(get_args(Kind))}.")
    most = MAX_RULE_CHARS if draft.kind == "rule" else MAX_TEXT_CHARS
    if not (text := tidy("text", draft.text, most)):
        raise SettingError("A memory needs some text.")
    subject, key = tidy("subject", draft.subject) or USER, tidy("key", draft.key)
    if not key and draft.kind == "rule" and origin.by != "mcp":
        key = rule_key(text)
    return replace(
        draft,
        text=text,
        subject=subject,
        key=key and key.casefold(),
        object=tidy("object", draft.object),
        scope=draft.scope or None,
        at=draft.at or now,
    )


def _gist(draft: Draft, origin: Origin) -> str:
    assert draft.at
    if origin.by in ("tool", "mcp"):  # programs mean exactly what they write
        value = draft.text
    else:
        value = statements.wording(dated(draft.text, draft.at))
    parts = [draft.kind, draft.subject, draft.key, draft.object, draft.scope, value]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


async def _store(
    connection: Connection, user: str, draft: Draft, origin: Origin, verdict: gate.Verdict
) -> Written:
    sources = {
        "session_id": [session for session, _ in draft.sources],
        "message_id": [message for _, message in draft.sources],
    }
    if draft.sources and await sql.any_source_forgotten(connection, user_id=user, **sources):
        return gate.written("refused", "forgotten")
    gist, held = _gist(draft, origin), verdict.outcome == "pending"
    terms = sorted(topics(_findable(draft)))
    names = ("kind", "text", "subject", "key", "scope", "at")
    fields = {name: getattr(draft, name) for name in names}
    found = sql.find_twins(connection, user_id=user, gist=gist, **fields, **sources)
    twins = [
        twin
        async for twin in found
        if not statements.differ(twin["text"], draft.text)
        # An ending that has to wait needs a row of its own to wait in.
        if not (held and draft.replaces) or twin["replaces"] == draft.replaces
    ]
    is_request = origin.by == "user" and not draft.replaces
    for known in twins:
        # A job that reads a message again must not undo what was decided about it since.
        if known["same_source"] and (origin.by == "extraction" or is_request):
            if known["status"] != "pending" or held:
                return _as_it_stands(known)
        elif known["status"] == "rejected" and origin.by not in (*gate.OWNER, "user"):
            return gate.written("refused", "rejected")

    if twin := next((t for t in twins if t["mergeable"] and t["id"] != draft.replaces), None):
        id = twin["id"]
        result = _as_it_stands(twin) if held or twin["status"] == "active" else None
        if not held or twin["status"] == "pending":
            await sql.repeat_memory(connection, user_id=user, id=id, at=draft.at, terms=terms)
        if draft.key and not held:
            await sql.give_key(connection, user_id=user, id=id, key=draft.key)
    else:
        size = await sql.count_memories(connection, user_id=user, rule=draft.kind == "rule")
        if held and size["pending"] >= gate.MAX_PENDING:
            return gate.written("refused", "backlog")
        if size["total"] >= MAX_MEMORIES or (size["rules"] >= MAX_RULES and not draft.replaces):
            return gate.written("refused", "full")
        id, result = new_id("f"), None
        await sql.add_memory(
            connection,
            user_id=user,
            id=id,
            kind=draft.kind,
            text=draft.text,
            subject=draft.subject,
            key=draft.key,
            object=draft.object,
            scope=draft.scope,
            origin=origin.by,
            reason=verdict.reason,
            at=draft.at,
            timezone=getattr(draft.at and draft.at.tzinfo, "key", None),
            gist=gist,
            terms=terms,
            topic=draft.topic,
            worded=draft.worded,
        )
    if draft.sources:
        await sql.add_memory_sources(connection, user_id=user, id=id, **sources)
    if draft.replaces and not (held and twin and twin["status"] == "active"):
        await sql.set_replaces(connection, user_id=user, id=id, replaces=draft.replaces)
    if not held:
        await activate(connection, user, id)
    return result or gate.written(*verdict, id)


def _as_it_stands(twin: Row) -> Written:
    if twin["status"] == "rejected":
        return gate.written("refused", "rejected")
    if twin["status"] == "pending":
        return gate.written("pending", twin["reason"], twin["id"])
    return gate.written("merged", None, twin["id"])


def _findable(draft: Draft) -> str:
    subject = "" if draft.subject == USER else draft.subject
    extra = (subject, draft.key, draft.topic, draft.object, draft.about)
    return " ".join(filter(None, (draft.text, *extra)))


async def activate(connection: Connection, user: str, id: str) -> None:
    """Bring a memory into force, in place of the one that it names and of its key's last value."""
    new = await sql.activate_memory(connection, user_id=user, id=id)
    if old := new["replaces"]:
        ending = {"id": old, "by": id, "at": new["said_at"], "scope": new["scope"]}
        await sql.end_memory(connection, user_id=user, **ending)
        if new["origin"] != "extraction":  # an edit, and not news that the item is over
            await sql.inherit_schedule(connection, user_id=user, old=old, new=id)
    if new["key"]:
        await sql.order_values(
            connection, user_id=user, subject=new["subject"], key=new["key"], scope=new["scope"]
        )


async def close(
    connection: Connection,
    settings: EngineSettings,
    user: str,
    id: str,
    said: Draft,
    origin: Origin,
) -> bool:
    """End a memory as of `said.at`, with nothing in its place. An ending cannot be held."""
    verdict = gate.judge(settings, origin, "")
    allowed = verdict.outcome == "saved"
    if allowed and not await sql.end_memory(
        connection, user_id=user, id=id, by=None, at=said.at, scope=said.scope
    ):
        return False
    await audit.record(
        connection,
        user,
        origin.by,
        "close",
        "saved" if allowed else "refused",
        ids=[id],
        reason=verdict.reason,
        session=origin.session,
    )
    return allowed


async def reopen(
    connection: Connection, settings: EngineSettings, user: str, id: str, origin: Origin
) -> None:
    """Undo an ending. What an order or a model put in its place ends."""
    verdict = gate.judge(settings, origin, "")
    if verdict.outcome != "saved":
        raise gate.RefusedError(gate.written("refused", verdict.reason).message)
    await sql.reopen_memory(connection, user_id=user, id=id)
    await audit.record(
        connection, user, origin.by, "reopen", "saved", ids=[id], session=origin.session
    )


async def find(connection: Connection, user: str, id: str) -> Memory:
    async for row in sql.find_memories(connection, user_id=user, ids=[storable(id)]):
        return Memory(**row)
    raise NotFoundError(f"{user} has no memory {id[:40]!r}. `annie memory list --all` lists them.")
