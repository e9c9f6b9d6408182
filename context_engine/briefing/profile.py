"""The profile: who the user is, from saved facts and, with or without them, in their own words."""

import asyncio
import textwrap
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime

from pydantic import BaseModel, Field

from context_engine.asker import USER, Asker
from context_engine.language import cues
from context_engine.language.cues import PROBABLE, SURE, TOPICS, VITAL, Topic
from context_engine.language.dating import dated, speakers_zone
from context_engine.language.en.credentials import holds_secret
from context_engine.language.en.words import bare_words
from context_engine.language.terms import is_english
from context_engine.language.text import clip
from context_engine.recall.hit import Hit
from context_engine.recall.saved import memory_hit, overtaken
from context_engine.store.queries import Connection, Row, rows, sql
from transcripts.records import Address

#: The characters that each topic may take. What is vital to health has no such limit.
TOPIC_CHARS = {"name": 250, "health": 1500, "home": 700, "work": 900, "people": 1600, "tastes": 800}
#: Of these, the last sure word matters most, and then the latest. Of the others, the surest does.
CHANGING = ("home", "work")
QUOTE_CHARS, SUBJECT_CHARS = 300, 120
#: How many statements are read for each topic and weight, and how many facts for each topic.
READ = 40
LATEST = 3


class ProfileLine(BaseModel):
    """A saved fact, or a quotation, whose id is that of its message: `session/id`."""

    id: str
    topic: Topic
    text: str
    said_at: datetime
    quoted: bool = Field(False, exclude=True)
    weight: int = Field(SURE, exclude=True)
    #: The part of the text that put it here.
    gist: str = Field("", exclude=True)
    #: The message that it quotes whole, and the memories that it stands for.
    whole: Address | None = Field(None, exclude=True)
    memories: list[str] = Field([], exclude=True)


async def read(
    connection: Connection, asker: Asker, now: datetime, without: Collection[str] = ()
) -> list[ProfileLine]:
    """The profile, with each topic's most needed lines first."""
    among = {"user": asker.user, "scope": asker.scope}
    lasting = cues.lasting(asker.language)
    facts = await rows(sql.list_profile_facts(connection, limit=READ, lasting=lasting, **among))
    said = await rows(
        sql.list_profile_statements(
            connection, topics=TOPICS, without=list(without), limit=READ, **among
        )
    )
    addresses = [Address(row["session_id"], row["message_id"]) for row in said]
    ended = await overtaken(connection, asker.user, asker.scope, addresses, asker.zone)
    holding = [
        row
        for row, address in zip(said, addresses, strict=True)
        if address not in ended or ended[address].topic not in (None, row["topic"])
    ]
    return await asyncio.to_thread(_choose, facts, holding, now, asker.language)


def in_order(lines: list[ProfileLine]) -> list[ProfileLine]:
    """By topic, and newest first."""
    return sorted(lines, key=lambda line: (TOPICS.index(line.topic), -line.said_at.timestamp()))


def ahead_of(
    found: Sequence[Hit], lines: Sequence[ProfileLine], question: str, language: str
) -> list[Hit]:
    """The most needed lines on what a question asks for, and then the rest of what was found.

    Search alone answers "Where do I live?" with the old home, if the move was told in other words.
    """
    hits = []
    for topic in cues.asked_about(question, language):
        for line in [one for one in lines if one.topic == topic][:LATEST]:
            session, _, id = line.id.partition("/")
            hit = Hit(
                session=session if id else "",
                id=id or line.id,
                at=line.said_at,
                role="user" if line.quoted else "assistant",
                speaker=None,
                text=line.text,
                score=0,
                kind="message" if id else "memory",
            )
            hits.append(hit)
    return hits + [hit for hit in found if all(hit.address != one.address for one in hits)]


def _choose(facts: list[Row], said: list[Row], now: datetime, language: str) -> list[ProfileLine]:
    quotes = {line.id: line for row in said for line in _quote(row, now)}
    saved = []
    for row in facts:
        sources = [quotes[source] for source in row["sources"] if source in quotes]
        words = bare_words(row["text"])
        if copy := next((quote for quote in sources if words in bare_words(quote.gist)), None):
            copy.memories.append(row["id"])
            continue
        for line in _fact(row, now, language):
            saved.append(line)
            for quote in sources:
                if quote.topic == line.topic and row["worded"]:
                    line.weight = max(line.weight, quotes.pop(quote.id).weight)
    chosen, seen, used = [], set(), Counter[str]()
    lines = sorted([*saved, *quotes.values()], key=_need, reverse=True)
    surest = [next((x for x in lines if (x.topic, x.weight) == (t, SURE)), None) for t in CHANGING]
    for line in [*filter(None, surest), *lines]:
        fits = used[line.topic] + len(line.text) <= TOPIC_CHARS[line.topic]
        if (fits or not used[line.topic] or line.weight == VITAL) and line.text not in seen:
            chosen.append(line)
            seen.add(line.text)
            used[line.topic] += len(line.text)
    return chosen


def _need(line: ProfileLine) -> tuple[int, float]:
    at = line.said_at.timestamp()
    if line.topic == "name" and line.weight < SURE:  # people introduce themselves at the start
        return line.weight, -at
    return min(line.weight, PROBABLE) if line.topic in CHANGING else line.weight, at


def _fact(row: Row, now: datetime, language: str) -> Iterator[ProfileLine]:
    cue = cues.cued([row["text"]], language)
    if row["topic"]:
        topic, weight = row["topic"], max(SURE, cue.weight if cue else 0)
    elif row["worded"]:  # the model that worded it found it to be no part of the profile
        return
    elif cue and cue.weight >= (row["likely_weight"] or 0):
        topic, weight = cue
    elif row["likely_topic"]:
        topic, weight = row["likely_topic"], row["likely_weight"]
    else:
        return
    hit = memory_hit(row, now, language)
    text = _dated(clip(hit.text, 2 * QUOTE_CHARS), hit.said_at, now)
    text = text if row["subject"] == USER else f"{row['subject']}: {text}"
    yield ProfileLine(
        id=hit.id,
        topic=topic,
        text=text,
        said_at=row["said_at"].astimezone(now.tzinfo),
        quoted=hit.role == "user",
        weight=weight if topic == "health" else min(weight, SURE),
        gist=text,
        memories=[hit.id],
    )


def _quote(row: Row, now: datetime) -> Iterator[ProfileLine]:
    language, address = row["language"], Address(row["session_id"], row["message_id"])
    if not (told := cues.statements(row["text"], language)) or holds_secret(row["text"]):
        return
    text = " ".join(told)
    if not (cues.cued(told, language) or cues.is_about_someone(text, language)):
        return
    whole = text == " ".join(row["text"].split()) and len(text) <= QUOTE_CHARS
    gist = _cut([s for s in told if _weight(s, row) >= row["weight"]] or told, row)
    text = text if len(text) <= QUOTE_CHARS else gist

    def with_subject(words: str) -> str:
        if cues.lacks_subject(words, language):
            earlier = row["text"][: max(0, row["text"].find(words[:20]))] or row["earlier"] or ""
            if earlier and not holds_secret(earlier):
                words = f"{clip(earlier, SUBJECT_CHARS)} … {words}"
        then = row["at"].astimezone(speakers_zone(row["timezone"], now.tzinfo))
        return _dated(words, then if is_english(language) else None, now)

    yield ProfileLine(
        id=str(address),
        topic=row["topic"],
        text=with_subject(text),
        said_at=row["at"].astimezone(now.tzinfo),
        quoted=True,
        weight=row["weight"],
        gist=with_subject(gist),
        whole=address if whole else None,
    )


def _weight(words: str, row: Row) -> int:
    cue = cues.cued([words], row["language"])
    return cue.weight if cue and cue.topic == row["topic"] else 0


def _cut(sentences: list[str], row: Row) -> str:
    """The sentences or, if they are too long, the stretch round their surest cue."""
    if len(text := " ".join(sentences)) <= QUOTE_CHARS:
        return text
    parts = textwrap.wrap(text, QUOTE_CHARS // 3 - 1)
    best = max(range(len(parts)), key=lambda n: _weight(" ".join(parts[n : n + 2]), row))
    return "…" * (best > 0) + " ".join(parts[best : best + 3]) + "…" * (best + 3 < len(parts))


def _dated(text: str, said_at: datetime | None, now: datetime) -> str:
    return dated(text, said_at, now.astimezone(said_at.tzinfo).date()) if said_at else text
