"""Which memories go into a prompt, and in what words."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from context_engine.asker import USER
from context_engine.language.dating import dated, day, speakers_zone
from context_engine.language.en.statements import pattern
from context_engine.language.en.topics import topics
from context_engine.language.text import clip
from context_engine.memory.extractive import lapsed
from context_engine.memory.records import PROVEN, Kind, Memory
from context_engine.store.queries import Connection, rows, sql
from transcripts.records import Address

RULES = "The user's standing instructions, which you always follow:"
OUTDATED = "[since changed] "

LINE_CHARS = 500
CANDIDATES, FOUND, FOUND_CHARS = 40, 5, 1000

_ASKS_FOR_LOOPS = pattern(
    r"\b(?:what|anything)\b.* (?:need|have|meant|supposed|promised?|got|left) to do\b"
    r"|\bmy (?:to.?do list|to.?dos|reminders)\b"
)


class Recalled(NamedTuple):
    """A memory as the model should read it. Scores run from 0 to 1."""

    id: str
    line: str
    score: float


@dataclass(frozen=True)
class Relevant:
    """What bears on a turn, and a remark for each recalled message that no longer holds."""

    memories: list[Recalled] = field(default_factory=list)
    outdated: dict[Address, str] = field(default_factory=dict)


def line(memory: Memory, now: datetime) -> str:
    """One dated line. What the user said stays in their own words."""
    assert isinstance(now.tzinfo, ZoneInfo)
    zone = speakers_zone(memory.timezone, now.tzinfo)
    said = memory.valid_from.astimezone(zone)
    text = clip(memory.text, LINE_CHARS)
    if memory.kind == "procedure":
        if memory.status != "active":  # its arguments may come from outside, so they are left out
            text = f"the tool {memory.subject}"
        if memory.successes >= PROVEN:
            return f"This has worked {memory.successes} times; check its result again: {text}"
        if memory.failures and not memory.successes:
            return f"This failed when last tried, so prefer another way: {text}"
        return f"Not yet verified: {text}"
    text = dated(text, said, now.astimezone(zone).date())
    if memory.kind == "loop":
        return f"To do, since {day(said)}: {text}"
    if memory.origin in ("user", "extraction"):
        return f'On {day(said)} the user said: "{text}"'
    about = "" if memory.subject == USER else f", about {memory.subject}"
    return f"Saved on {day(said)}{about}: {text}"


def has_lapsed(memory: Memory, now: datetime) -> bool:
    """A promise made in passing ages out. What the user asked to be reminded of does not."""
    if (memory.kind, memory.origin) != ("loop", "extraction"):
        return False
    assert isinstance(now.tzinfo, ZoneInfo)
    zone = speakers_zone(memory.timezone, now.tzinfo)
    return lapsed(memory.text, memory.said_at.astimezone(zone), now.astimezone(zone).date())


def rules_text(rules: Collection[str]) -> str:
    return "\n".join([RULES, *(f"- {rule}" for rule in rules)]) if rules else ""


async def in_force(
    connection: Connection, user: str, scope: str | None, kind: Kind, limit: int | None = None
) -> list[Memory]:
    """The current memories that a scope sees, newest first."""
    found = sql.list_in_force(connection, user_id=user, scope=scope, kind=kind, limit=limit)
    return [Memory(**row) async for row in found]


async def outdated(
    connection: Connection, user: str, scope: str | None, said: Sequence[Address], now: datetime
) -> dict[Address, str]:
    """For each of the messages that a later one has overtaken, what holds now."""
    remarks = {}
    for address, memory, successor in await drawn_from(connection, user, scope, said):
        if memory.valid_to:
            when = day(memory.valid_to.astimezone(now.tzinfo))
            state = "done" if memory.kind == "loop" and not successor else "outdated"
            instead = f'; now: "{clip(successor, LINE_CHARS)}"' if successor else ""
            remarks[address] = f"{state} since {when}{instead}"
    return remarks


async def drawn_from(
    connection: Connection, user: str, scope: str | None, said: Sequence[Address]
) -> list[tuple[Address, Memory, str | None]]:
    if not said:
        return []
    sessions, messages = map(list, zip(*said, strict=True))
    found = sql.list_drawn_from(
        connection, user_id=user, scope=scope, session_id=sessions, message_id=messages
    )
    return [
        (Address(row["session_id"], row["message_id"]), Memory(**row), row["successor"])
        async for row in found
    ]


async def matching(
    connection: Connection,
    user: str,
    scope: str | None,
    text: str,
    known: Collection[str],
    now: datetime,
) -> list[tuple[Memory, Recalled]]:
    """The memories that share two topics with the text, or half of the shorter one's.

    A loop always needs two, since chores share their words with much idle talk. A question about
    what there is to do shares no topic with its answers, and gets the loops.
    """
    asked = topics(text)
    scored: list[tuple[float, int, Memory]] = []
    if _ASKS_FOR_LOOPS.search(text):
        loops = await in_force(connection, user, scope, "loop", CANDIDATES)
        scored += [(1.0, max(len(asked), 1), loop) for loop in loops]
    elif not asked:
        return []
    for row in await rows(
        sql.match_memories(
            connection, user_id=user, scope=scope, terms=sorted(asked), limit=CANDIDATES
        )
    ):
        shared = len(asked.intersection(row["terms"]))
        if any(row["id"] == memory.id for *_, memory in scored):
            continue
        half = 2 * shared >= min(len(asked), len(row["terms"]))
        if shared >= 2 or (half and row["kind"] != "loop"):
            scored.append((2 * shared / (len(asked) + len(row["terms"])), shared, Memory(**row)))
    best = max((shared for _, shared, _ in scored), default=0)
    found: list[tuple[Memory, Recalled]] = []
    room = FOUND_CHARS
    for score, shared, memory in sorted(scored, key=lambda item: -item[0]):
        # The prompt may hold a good match already, and a poor one is no better for that.
        new = memory.id not in known and not has_lapsed(memory, now)
        if new and 2 * shared > best and len(found) < FOUND:
            text = line(memory, now)
            if (room := room - len(text)) >= 0:
                found.append((memory, Recalled(memory.id, text, round(score, 3))))
    return found
