"""What a call starts out knowing: a budget of characters, filled by priority."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import date, datetime
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel, Field

from context_engine.briefing.profile import CHANGING, ProfileLine, in_order
from context_engine.language.cues import PROBABLE, VITAL
from context_engine.language.dating import ago, dated, day, speakers_zone
from context_engine.language.en.credentials import holds_secret
from context_engine.language.en.topics import WEIGHED_CHARS, is_slight, is_trivia, shorten, topics
from context_engine.language.terms import is_english
from context_engine.language.text import clip, speaker_of
from context_engine.memory.extractive import ranked
from context_engine.memory.sections import RecentSession, Section
from context_engine.store.history import TITLE_CHARS, Said
from context_engine.store.queries import Connection, rows, sql
from transcripts.records import Address

# Each step may take this share of the room that is left.
VITAL_SHARE, HEALTH_SHARE = 0.9, 0.5
LAST_WORDS_SHARE = 0.12
AGENDA_SHARE = 0.2
PROFILE_SHARE = 0.75
STANDING_SHARE = 0.7
LAST_TALK_SHARE = 0.5
REPLIES_SHARE = 0.25
#: However small the budget, the user's last words and the agenda may each take this much.
LAST_WORDS_CHARS, AGENDA_CHARS = 240, 200
#: Below this budget, the profile's lines are cut to their gist, and the assistant's replies get
#: only what people's words leave over.
ROOMY_CHARS = 3000

LINE_CHARS = 400
SUMMARY_CHARS = 800
#: An earlier talk gets a fifth of the room that is left, within these bounds.
EARLIER_CHARS = (160, 500)
LAST_TALK_MESSAGES, EARLIER_MESSAGES = 400, 40
MAX_TALKS, COUNTED_TALKS = 100, 1000

PROFILE, EARLIER = "About the user, newest first:", "Earlier talks:"
SECRET = "[a secret, left out]"


class Briefing(BaseModel):
    """The text is empty unless the status is `ok`."""

    text: str = ""
    status: Literal["ok", "empty", "unavailable", "off"]
    #: The messages that the text quotes whole.
    messages: set[Address] = Field(set(), exclude=True)
    #: The ids of the memories (f…) and notes (n…) that the text holds.
    memories: set[str] = Field(set(), exclude=True)
    #: The whole profile, of which the text may hold only a part.
    profile: Sequence[ProfileLine] = Field((), exclude=True)
    #: Why memory is unavailable.
    reason: str | None = Field(None, exclude=True)


async def recent_talks(
    connection: Connection,
    user: str,
    scope: str | None,
    without: Collection[str],
    zone: ZoneInfo,
    max_chars: int,
) -> tuple[list[RecentSession], int]:
    """The talks that a budget could hold, the latest first, and how many there are in all."""
    among = {"user_id": user, "scope": scope, "without": list(without)}
    limit = min(max(10, 2 * max_chars // EARLIER_CHARS[0]), MAX_TALKS)
    talks = {
        row["session_id"]: RecentSession(
            row["session_id"],
            row["last_at"],
            speakers_zone(row["timezone"], zone),
            row["messages"],
            row["title"],
            row["summary"],
            row["mood"],
            row["language"],
        )
        for row in await rows(sql.list_talks(connection, limit=limit, **among))
    }
    if not talks:
        return [], 0
    limits = [LAST_TALK_MESSAGES] + [EARLIER_MESSAGES] * (len(talks) - 1)
    async for row in sql.list_last_messages(
        connection, user_id=user, session_id=list(talks), limit=limits, chars=WEIGHED_CHARS + 1
    ):
        talks[row["session_id"]].messages.append(Said(**row))
    last = next(iter(talks.values()))
    if not last.summary:
        last.summary = await sql.find_compaction_summary(
            connection, user_id=user, session_id=last.id
        )
    total = await sql.count_talks(connection, limit=COUNTED_TALKS + MAX_TALKS, **among)
    return list(talks.values()), total


class _Page:
    """Lines under headings. They are added by priority, and read in their own order."""

    def __init__(self, chars: int, headings: Sequence[str]) -> None:
        self.chars = chars
        self.used = 0
        self.lines: dict[str, dict[int, str]] = {heading: {} for heading in headings}

    def taking(self, share: float, least: int = 0) -> float:
        """How full the page is once a step has had its share of the room, or `least` characters."""
        return (self.used + max(share * (self.chars - self.used), least)) / self.chars

    def room(self, heading: str, share: float = 1) -> int:
        """The length of the longest line that could be added."""
        opening = 0 if self.lines[heading] else len(heading) + 2
        return int(self.chars * min(share, 1)) - self.used - opening - 1

    def add(self, heading: str, place: int, line: str, share: float = 1) -> bool:
        if place in self.lines[heading] or len(line) > self.room(heading, share):
            return False
        self.used += len(line) + 1 + (0 if self.lines[heading] else len(heading) + 2)
        self.lines[heading][place] = line
        return True

    def text(self) -> str:
        return "\n\n".join(
            "\n".join([heading, *(lines[place] for place in sorted(lines))])
            for heading, lines in self.lines.items()
            if lines
        )


class _Composer:
    def __init__(
        self,
        talks: list[RecentSession],
        sections: Sequence[Section],
        profile: Sequence[ProfileLine],
        now: datetime,
        chars: int,
        name: str,
    ) -> None:
        self.talks, self.now, self.name = talks, now, name
        self.places = {line.id: place for place, line in enumerate(in_order(list(profile)))}
        self.quoted: set[Address] = set()
        self.held: set[str] = set()
        self.last_heading = ""
        for talk in talks[:1]:
            then = talk.last_at.astimezone(talk.zone)
            since = ago(then.date(), self.today(talk))
            self.last_heading = f"Last talk, {since} ({then:%A} {day(then)}, {then:%H:%M}):"
        headings = [section.heading for section in sections]
        self.page = _Page(chars, [PROFILE, *headings, self.last_heading, EARLIER])

    def today(self, talk: RecentSession) -> date:
        return self.now.astimezone(talk.zone).date()

    def fit(self, talk: RecentSession, text: str, at: datetime, chars: int) -> tuple[str, bool]:
        """The text with its dates spelt out, in about `chars`, and whether all of it is there."""
        if holds_secret(text):
            return SECRET, False
        short = shorten(text, chars)
        if not is_english(talk.language):
            return short, short == " ".join(text.split())
        line = dated(short, at.astimezone(talk.zone), self.today(talk))
        if len(line) > chars:
            short = shorten(text, max(20, chars - (len(line) - len(short))))
            line = dated(short, at.astimezone(talk.zone), self.today(talk))
        return line, short == " ".join(text.split())

    def quote(self, talk: RecentSession, message: Said, chars: int) -> tuple[str, bool]:
        """As `fit`, with a mark if the message no longer holds."""
        mark = talk.marks.get(message.id, "")
        text, whole = self.fit(talk, message.text, message.at, max(20, chars - len(mark)))
        return mark + text, whole

    def profile(self, lines: Sequence[ProfileLine], share: float) -> None:
        missed: dict[str, datetime] = {}
        for line in lines:
            # An old home must not take the room that was too small for the new one.
            if line.said_at < missed.get(line.topic, line.said_at):
                continue
            for text in (line.text, line.gist)[self.page.chars < ROOMY_CHARS :]:
                words = f'"{text}"' if line.quoted else text
                shown = f"- {line.topic.capitalize()}, {day(line.said_at)}: {words}"
                if self.page.add(PROFILE, self.places[line.id], shown, share):
                    self.held.update(line.memories)
                    self.quoted.update([line.whole] if line.whole and text == line.text else [])
            if line.topic in CHANGING and self.places[line.id] not in self.page.lines[PROFILE]:
                missed.setdefault(line.topic, line.said_at)

    def standing(self, section: Section, share: float) -> int:
        """Add a section's items, and return how many did not fit."""
        missed = 0
        for place, item in enumerate(section.items):
            if item.id in self.held or not self.quoted.isdisjoint(item.copies):
                self.held.add(item.id)
            elif self.page.add(section.heading, place, " ".join(item.line.split()), share):
                self.held.update([item.id, *item.others])
                self.quoted.update(item.copies)
            elif not (item.short and self.page.add(section.heading, place, item.short, share)):
                missed += 1
        return missed

    def last_talk(self, messages: Sequence[Said], share: float) -> None:
        talk, heading = self.talks[0], self.last_heading
        places = {message.id: place for place, message in enumerate(talk.messages)}
        for message in messages:
            label = speaker_of(message.role, message.speaker, self.name)
            room = self.page.room(heading, share) - len(label) - 2
            if room < 20:
                return
            if places[message.id] in self.page.lines[heading] or not message.text.strip():
                continue
            # Only the best line is cut to the room that is left, so that there always is one.
            chars = LINE_CHARS if self.page.lines[heading] else min(room, LINE_CHARS)
            if min(len(message.text), chars) > room:
                continue
            text, whole = self.quote(talk, message, chars)
            if self.page.add(heading, places[message.id], f"{label}: {text}", share) and whole:
                self.quoted.add(Address(talk.id, message.id))

    def last_summary(self) -> None:
        talk, heading = self.talks[0], self.last_heading
        share = self.page.taking(LAST_TALK_SHARE)
        room = min(self.page.room(heading, share) - len("Summary: "), SUMMARY_CHARS)
        if talk.summary and room >= 60:
            text, _ = self.fit(talk, talk.summary, talk.last_at, room)
            self.page.add(heading, -2, f"Summary: {text}", share)
        if talk.mood:
            self.page.add(heading, -1, f"The user felt: {talk.mood}", share)

    def earlier(self) -> int:
        """Add a line for each earlier talk until one does not fit. Return how many are covered.

        Talks that hold only passing remarks come after the others.
        """
        seen = {m.text.casefold() for m in self.talks[0].messages}
        shown, told = self.page.text(), []
        for place, talk in enumerate(self.talks[1:]):
            fresh = (m for m in _telling(talk) if (talk.id, m.id) not in self.quoted)
            told.append((place, talk, [m for m in fresh if f": {m.text}\n" not in shown]))
        told.sort(key=lambda one: all(is_slight(m.text) for m in one[2]))
        for covered, (place, talk, best) in enumerate(told):
            if not (best := [m for m in best if m.text.casefold() not in seen]):
                continue
            line = f"- {day(talk.last_at.astimezone(talk.zone))}:"
            left = self.page.room(EARLIER)
            room = min(left, max(EARLIER_CHARS[0], min(left // 5, EARLIER_CHARS[1])))
            if room - len(line) < 40:
                return covered
            # What a model wrote is added only if the words themselves don't fit, and gets half.
            if talk.size > len(talk.messages) or sum(len(m.text) + 7 for m in best) > room:
                half = (room - len(line)) // 2
                if talk.summary and half > 2 * TITLE_CHARS:
                    line += f" {self.fit(talk, talk.summary, talk.last_at, half)[0]}"
                elif talk.title and not holds_secret(talk.title):
                    line += f" {clip(talk.title, half)}."
            quotes: dict[str, str] = {}
            for message in best:
                label = speaker_of(message.role, message.speaker, self.name)
                chars = room - len(line) - sum(map(len, quotes.values())) - len(label) - 3
                if chars < 20 or (quotes and len(message.text) > chars):
                    continue
                text, whole = self.quote(talk, message, chars)
                if len(text) <= chars:
                    quotes[message.id] = f" {label}: {text}"
                    seen.add(message.text.casefold())
                    self.quoted.update([Address(talk.id, message.id)] if whole else [])
            if not quotes:
                return covered
            self.page.add(
                EARLIER, place, line + "".join(quotes.get(m.id, "") for m in talk.messages)
            )
        return len(self.talks) - 1


def compose(
    talks: list[RecentSession],
    total: int,
    standing: Sequence[Section] = (),
    *,
    profile: Sequence[ProfileLine] = (),
    agenda: Sequence[Section] = (),
    now: datetime,
    max_chars: int,
    name: str,
) -> Briefing:
    """A briefing of at most `max_chars`. `name` is the assistant's."""

    def filled(chars: int) -> tuple[_Composer, dict[str, int]]:
        composer = _Composer(talks, [*agenda, *standing], profile, now, chars, name)
        return composer, _fill(composer, total, profile, agenda, standing)

    composer, missing = filled(max_chars)
    # Again, with room kept to say what is left out, unless that would cost a line of the profile.
    if missing and (reserve := len(_report(missing)) + 8) < max_chars // 3:
        second, still = filled(max_chars - reserve)
        same = second.page.lines[PROFILE].keys() == composer.page.lines[PROFILE].keys()
        if same or max_chars >= ROOMY_CHARS:
            composer, missing = second, still
    text = composer.page.text()
    if text and missing and len(text + _report(missing)) <= max_chars:
        text += _report(missing)
    return Briefing(
        text=text,
        status="ok" if text else "empty",
        messages=composer.quoted,
        memories=composer.held,
        profile=profile,
    )


def _fill(
    composer: _Composer,
    total: int,
    profile: Sequence[ProfileLine],
    agenda: Sequence[Section],
    standing: Sequence[Section],
) -> dict[str, int]:
    """Fill the page by priority, and count what did not fit."""
    page, missing = composer.page, {}
    health = [line for line in profile if line.topic == "health"]
    composer.profile([line for line in health if line.weight == VITAL], VITAL_SHARE)
    likely = [line for line in health if line.weight >= PROBABLE]
    composer.profile(likely, page.taking(HEALTH_SHARE))
    composer.profile([line for line in profile if line.topic == "name"][:1], 1)
    if not page.lines[PROFILE]:
        composer.profile(health[:1], HEALTH_SHARE)

    last = composer.talks[0] if composer.talks else None
    best = _last_words(last, composer.quoted) if last else []
    if last:
        composer.last_talk(best, page.taking(LAST_WORDS_SHARE, LAST_WORDS_CHARS))
    missing["open item"] = sum(
        composer.standing(section, page.taking(AGENDA_SHARE, AGENDA_CHARS)) for section in agenda
    )
    composer.profile(_in_turn(profile), page.taking(PROFILE_SHARE))
    share = page.taking(STANDING_SHARE) if last else 1
    missing["saved line"] = sum(composer.standing(section, share) for section in standing)
    if last:
        said = [m for m in reversed(last.messages) if not _is_empty(m)]
        composer.last_talk(best, page.taking(LAST_TALK_SHARE))
        if last.size > len(last.messages) or len(page.lines[composer.last_heading]) < len(best):
            composer.last_summary()
        if page.chars >= ROOMY_CHARS:
            composer.last_talk(said, page.taking(REPLIES_SHARE))
        missing["earlier talk"] = total - 1 - composer.earlier()
        composer.last_talk(best + said, 1)
        shown = sum(place >= 0 for place in page.lines[composer.last_heading])
        missing["recent line"] = last.size - len(last.messages) + len(said) - shown
    composer.profile(_in_turn(profile), 1)
    missing["profile line"] = len(profile) - len(page.lines[PROFILE])
    return {what: count for what, count in missing.items() if count}


def _in_turn(profile: Sequence[ProfileLine]) -> list[ProfileLine]:
    """Each topic's most needed line, then each one's next, and so on."""
    counts, turns = Counter[str](), {}
    for line in profile:
        counts[line.topic] += 1
        turns[line.id] = counts[line.topic]
    return sorted(profile, key=lambda line: turns[line.id])


def _telling(talk: RecentSession) -> list[Said]:
    """What people said that tells something, best first."""
    english = is_english(talk.language)
    return [m for m in ranked(talk.messages) if not (english and is_trivia(m.text))]


def _last_words(talk: RecentSession, quoted: set[Address]) -> list[Said]:
    """What is shown already, or has been overtaken, must not crowd out the rest."""
    heard = [message for message in reversed(talk.messages) if message.role != "assistant"]
    best = _telling(talk) or ranked(talk.messages) or heard
    return sorted(best, key=lambda m: m.id in talk.marks or (talk.id, m.id) in quoted)


def _is_empty(message: Said) -> bool:
    """Whether it is blank, or a reply such as "Sensible." that neither tells nor asks anything."""
    if message.role != "assistant" or message.text.endswith("?"):
        return not message.text.strip()
    return len(topics(message.text[:LINE_CHARS])) < 3


def _report(missing: dict[str, int]) -> str:
    counts = (
        f"{count if count < COUNTED_TALKS else f'{COUNTED_TALKS}+'} {what}{'s' * (count > 1)}"
        for what, count in missing.items()
    )
    return f"\n\nLeft out: {', '.join(counts)}."
