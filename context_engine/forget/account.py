"""A selection as a plan: counts and a preview for a person, and an erasure for the ledger."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from zoneinfo import ZoneInfo

from context_engine.forget.plan import Counts, Item, Plan
from context_engine.forget.selection import Selection
from context_engine.ingest.erasing import memory_print
from context_engine.language.text import clip
from transcripts.ledger import Erasure, message_print
from transcripts.phrases import plain, salted

PREVIEW_ITEMS, PREVIEW_CHARS = 50, 200
#: A shorter message could be said by chance at the same time elsewhere, so it is known by id alone.
MIN_HASHED_CHARS = 20


def account(chosen: Selection, user: str, salt: str, zone: ZoneInfo) -> Plan:
    held = chosen.held
    messages = len(chosen.records & held.messages.keys())
    counts = Counts(
        sessions=len(chosen.sessions),
        messages=messages,
        records=len(chosen.records) - messages,
        memories=len(chosen.memories),
        notes=len({(n["scope"], n["path"]) for n in held.notes if n["id"] in chosen.notes}),
        other=len(chosen.titles) + len(chosen.lines),
    )
    preview = [
        item.model_copy(update={"at": item.at.astimezone(zone), "text": _clipped(item, chosen)})
        for item in islice(_items(chosen), PREVIEW_ITEMS)
    ]
    erasure = _erasure(chosen, salt)
    return Plan(counts=counts, preview=preview, user=user, target=chosen.target, erasure=erasure)


def _clipped(item: Item, chosen: Selection) -> str:
    """A long text is cut to where the words are."""
    text = " ".join(item.text.split())
    start = plain(text).find(chosen.needle.text) - PREVIEW_CHARS // 2
    return clip(f"…{text[start:]}" if start > 0 else text, PREVIEW_CHARS)


def _items(chosen: Selection) -> Iterator[Item]:
    """What a person is least likely to expect comes first."""
    held = chosen.held
    for id, row in held.memories.items():
        if id in chosen.memories:
            yield Item(kind="memory", id=id, at=row["valid_from"], text=row["text"])
    for path, note in {n["path"]: n for n in held.notes if n["id"] in chosen.notes}.items():
        text = " ".join(sorted(chosen.notes[note["id"]] - {path}))
        yield Item(kind="note", id=path, at=note["at"], text=text)
    for whole in (False, True):
        for id, row in held.sessions.items():
            if id in (chosen.sessions if whole else chosen.titles - chosen.sessions):
                text = row["title"] or row["summary"]
                yield Item(
                    kind="session" if whole else "title", id=id, at=row["started_at"], text=text
                )
        for key, row in held.messages.items():
            if key in chosen.records and (key[0] in chosen.sessions) == whole:
                yield Item(kind="message", id="/".join(key), at=row["at"], text=row["text"])
    for key, record in held.records.items():
        if key in chosen.records and key[0] not in chosen.sessions:
            text = record["body"].get("text") or record["body"].get("name") or ""
            yield Item(kind=record["type"], id="/".join(key), at=record["at"], text=str(text))


def _erasure(chosen: Selection, salt: str) -> Erasure:
    held, target = chosen.held, chosen.target
    records = defaultdict(list)
    for session, id in sorted(chosen.records):
        if session not in chosen.sessions:
            records[session].append(id)

    prints: dict[bool, set[str]] = {True: set(), False: set()}
    # A copy of an expired session is as old, and expires by itself.
    for key, row in () if target.expired else held.messages.items():
        if len(row["text"]) >= MIN_HASHED_CHARS:
            prints[key in chosen.records].add(message_print(row["at"], row["text"]))
    hashed: list[str | bytes] = [*prints[True] - prints[False], *chosen.lines]
    hashed += {plain(line) for lines in chosen.notes.values() for line in lines}
    hashed += [memory_print(held.memories[id]) for id in chosen.memories]

    live = {id for id, row in held.sessions.items() if not row["ended_at"]} - chosen.sessions
    phrases = chosen.needle.phrases(salt)
    return Erasure(
        at=datetime.now(UTC),
        salt=salt,
        expired=target.expired,
        sessions=sorted(chosen.sessions),
        records=records,
        titles=sorted(chosen.titles),
        memories=sorted(chosen.memories),
        hashes=sorted({salted(salt, data) for data in hashed}),
        phrases=phrases,
        watched=sorted(live | records.keys()) if phrases else [],
        exposed=sorted(live & chosen.exposed),
    )
