"""Memories and notes as a search shows them, and what memory says of the messages behind them."""

from collections.abc import Sequence
from datetime import datetime, tzinfo
from typing import NamedTuple

from context_engine.asker import USER
from context_engine.language.dating import day, speakers_zone
from context_engine.language.terms import is_english
from context_engine.language.text import clip
from context_engine.recall.hit import Hit
from context_engine.store.queries import Connection, Row, sql
from transcripts.records import Address

OUTDATED = "[since changed] "
_QUOTING = ("user", "extraction")
_SUCCESSOR_CHARS = 300


class Overtaken(NamedTuple):
    """Why a message no longer holds: as a mark to put before it, and as a remark in full."""

    mark: str
    remark: str
    #: The part of the profile that the memory was in, if that is known.
    topic: str | None


def memory_hit(row: Row, now: datetime, language: str, score: float = 0) -> Hit:
    """A row of `memories` as a hit."""
    zone = speakers_zone(row["timezone"], now.tzinfo)
    text, remark = row["text"], None
    if row["kind"] == "procedure":
        remark = _record(row)
        if row["status"] != "active":  # its arguments may come from outside, so they are left out
            text = f"the tool {row['subject']}"
    elif row["due_at"]:
        remark = f"{'on' if row['agenda'] == 'event' else 'due'} {_due(row, now.tzinfo)}"
        is_past = row["due_at"].astimezone(zone).date() < now.date() and not row["repeat"]
        remark += ", now past" * is_past
    elif row["kind"] == "loop":
        remark = "still to do"
    elif row["subject"] != USER:
        remark = f"about {row['subject']}"
    return Hit(
        session="",
        id=row["id"],
        at=row["valid_from"].astimezone(now.tzinfo),
        role="user" if row["origin"] in _QUOTING and not row["worded"] else "assistant",
        speaker=None,
        text=text,
        score=score,
        kind="memory",
        remark=remark,
        memory_kind="outcome" if row["origin"] == "tool" else row["kind"],
        said_at=row["valid_from"].astimezone(zone)
        if is_english(language) and not row["due_at"] and row["kind"] != "procedure"
        else None,
    )


async def overtaken(
    connection: Connection,
    user: str,
    scope: str | None,
    said: Sequence[Address],
    zone: tzinfo | None,
) -> dict[Address, Overtaken]:
    """Those of the messages whose memories have ended, or were rejected."""
    if not said:
        return {}
    sessions, messages = map(list, zip(*said, strict=True))
    found = sql.list_overtaken(
        connection, user=user, scope=scope, sessions=sessions, messages=messages
    )
    return {Address(row["session_id"], row["message_id"]): _why(row, zone) async for row in found}


def _why(row: Row, zone: tzinfo | None) -> Overtaken:
    if row["status"] == "rejected":
        return Overtaken("[rejected, not a fact] ", "the user has rejected this as a fact", None)
    since = f"since {day(row['valid_to'].astimezone(zone))}"
    if row["due_at"]:
        mark, remark = "[since moved] ", f"moved to {_due(row, zone)}"
    elif row["ending"] == "cancelled":
        mark, remark = "[since cancelled] ", f"cancelled {since}"
    elif row["was_planned"] and not row["successor"]:
        mark, remark = "[since done] ", f"done {since}"
    else:
        instead = f'; now: "{clip(row["successor"], _SUCCESSOR_CHARS)}"' if row["successor"] else ""
        mark, remark = OUTDATED, f"outdated {since}{instead}"
    if row["partly"]:
        mark, remark = f"[in part {mark[1:]}", f"in part {remark}"
    return Overtaken(mark, remark, row["topic"])


def when(at: datetime, all_day: bool) -> str:
    return f"{at:%A} {day(at)}" + ("" if all_day else f" at {at:%H:%M}")


def _due(row: Row, zone: tzinfo | None) -> str:
    # A whole day is the same day everywhere.
    at = row["due_at"].astimezone(speakers_zone(row["timezone"], zone) if row["all_day"] else zone)
    return when(at, row["all_day"]) + ", and it repeats" * bool(row["repeat"])


def _record(procedure: Row) -> str:
    if procedure["successes"] >= 2:  # as the SQL function search_shows has it
        return f"this has worked {procedure['successes']} times; check its result again"
    if procedure["failures"] and not procedure["successes"]:
        return "this failed when last tried, so prefer another way"
    return "not yet verified"
