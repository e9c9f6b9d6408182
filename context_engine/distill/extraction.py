"""Quoting from an ended session: requests, what the user says of themselves, dates and promises.

All of it is in the user's own words, and it ends no fact.
"""

from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

from context_engine.agenda.changes import Changes
from context_engine.agenda.reading import agenda
from context_engine.agenda.records import Item, Plan
from context_engine.distill.talk import YEARS, Talk
from context_engine.language.correcting import corrected
from context_engine.language.cues import moves_an_occasion
from context_engine.language.en import statements
from context_engine.language.en.events import _OCCASIONS, find_events, is_called, leans_back, moved
from context_engine.language.en.topics import is_promise, topics
from context_engine.language.en.words import words
from context_engine.language.requests import MemoryRequest, capitalised, requests
from context_engine.language.templates import matches
from context_engine.memory import facts
from context_engine.memory.extractive import SessionSummary, is_quote_of
from context_engine.memory.records import Draft, Origin
from context_engine.memory.rules import MAX_RULE_CHARS, is_about
from context_engine.settings import EngineSettings
from context_engine.store.history import Said
from context_engine.store.queries import Connection, rows, sql

QUOTE_CHARS = MAX_RULE_CHARS
# Without one of these a sentence gives no day or time, and the agenda need not be read for it.
_TIMELY = statements.pattern(
    r"\d|day|week|month|night|morrow|noon|clock|half|quarter|\b(?:at|the \w+(?:th|st|nd|rd)|jan|feb"
    r"|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|twent|thirt|christmas|new year|easter|this"
    r"|mon|tue|wed|thu|fri|sat|sun)"
)
_CANCELS = statements.pattern(r"\b(?:cancel|off|delete|remove)\b")  # a quick test
_ORDERS = ("asked", "reminder", "rule")
_ASKED = {"fact": "asked", "loop": "reminder"}


class Quote(NamedTuple):
    """Words of a message, and what they are taken for."""

    #: A fact that was `asked` for may tell of a date too, and `news` only of that.
    kind: str  # fact, asked, news, loop, reminder, rule, lift or cancel
    text: str
    message: Said
    doubt: str | None = None
    forbids: bool | None = None  # of the rule that a `lift` means


def by_code(talk: Talk, name: str) -> list[Quote]:
    """What needs no model, in order. `name` is the assistant's."""
    quotes: list[Quote] = []
    language, just_saved = talk.asker.language, False
    for n, message in enumerate(talk.messages):
        if not (own := talk.own.get(message.id)):
            continue
        if just_saved and (better := corrected(quotes[-1].text, message.text, language, name)):
            if better.text and better.sure:
                quotes[-1] = quotes[-1]._replace(text=better.text)
            continue
        asked = list[MemoryRequest]()
        if talk.to_annie or "remember" in message.text.lower():
            asked, own = requests(message.text, language, name)
        # If she asked something back, the call has seen to the reminder.
        settled = any(reply.text.endswith("?") for reply in talk.messages[n + 1 : n + 2])
        for before, sentence in pairwise(["", *own] if talk.english else []):
            if task := statements.errand(sentence):
                quotes += [] if settled else [Quote("reminder", capitalised(task), message)]
            elif event := _called_off(sentence, name):
                quotes.append(Quote("cancel", event, message))
            elif is_promise(sentence) and statements.is_claim(sentence):
                quotes.append(Quote("loop", sentence, message))
            else:
                about_self = statements.is_about_self(sentence) and not moves_an_occasion(sentence)
                if about_self and statements.is_claim(sentence):
                    quotes.append(Quote("fact", sentence, message))
                if _TIMELY.search(sentence):
                    news = f"{before} {sentence}".strip() if leans_back(sentence) else sentence
                    quotes.append(Quote("news", news, message))
        asked = [one for one in asked if one.text and one.kind != "change" and not one.unsure]
        quotes += [
            Quote(_ASKED.get(one.kind, one.kind), one.text, message, forbids=one.forbids)
            for one in asked
        ]
        just_saved = any(one.message is message and one.kind in _ORDERS for one in quotes[-1:])
    return [quote for quote in quotes if talk.to_annie or quote.kind in ("fact", "asked", "news")]


def _called_off(sentence: str, name: str) -> str | None:
    if not _CANCELS.search(sentence):
        return None
    found = matches(sentence, "en", {"plans": {}}, name=name)
    return next((one.slots["name"] for one in found if one.action == "cancel"), None)


def by_model(
    talk: Talk, summary: SessionSummary, *, weak: bool, without: Collection[str] = ()
) -> list[Quote]:
    """The user's own sentences that a model has pointed at, apart from some messages'."""
    promised = {loop.text for loop in summary.loops if loop.kind == "promise"}
    quotes = []
    for message in talk.from_user():
        for sentence in () if message.id in without else talk.own[message.id]:
            if sentence.endswith(("?", "？")) or not topics(sentence):
                continue
            sure = not talk.english or statements.is_claim(sentence)
            if talk.english and (is_promise(sentence) or _has_event(talk, sentence, message)):
                continue  # which code has read
            if any(is_quote_of(quote, sentence) for quote in summary.facts):
                if not requests(sentence, talk.asker.language, "")[0]:
                    doubt = "weak" if weak else None if sure else "unsure"
                    quotes.append(Quote("fact", sentence, message, doubt))
            elif sentence in promised and sure and talk.to_annie and not weak:
                quotes.append(Quote("loop", sentence, message))
    return quotes


def _has_event(talk: Talk, sentence: str, message: Said) -> bool:
    return message.at.year in YEARS and bool(find_events(sentence, talk.time_of(message)))


async def save(
    connection: Connection, settings: EngineSettings, talk: Talk, quotes: list[Quote]
) -> None:
    """Put quotations through the gate. The caller has locked the user."""
    for quote in quotes if settings.memory in ("on", "review") else ():
        if len(quote.text) <= QUOTE_CHARS and quote.message.at.year in YEARS:
            await _Saving(connection, settings, talk, quote).run()


class _Saving:
    def __init__(
        self, connection: Connection, settings: EngineSettings, talk: Talk, quote: Quote
    ) -> None:
        self._connection, self._settings, self._talk = connection, settings, talk
        self._kind, self._text, self._at = quote.kind, quote.text, talk.time_of(quote.message)
        self._forbids = quote.forbids
        self._origin = Origin("extraction", talk.id, doubt=quote.doubt)
        self._changes = Changes(connection, settings, talk.asker, self._origin, self._at)
        sources = [talk.address(quote.message)]
        self._draft = Draft(quote.text, scope=talk.asker.scope, at=self._at, sources=sources)
        self._plan = Plan(quote.text, "event", at=self._at, sources=sources)

    async def run(self) -> None:
        connection, settings, user = self._connection, self._settings, self._talk.asker.user
        match self._kind:
            case "fact" | "asked" | "rule":
                for fact in await self._keep():
                    if self._kind == "asked" and self._talk.english:
                        await self._note_events(fact)
            case "lift":
                rules = sql.list_rules(connection, user_id=user, scope=self._draft.scope)
                meant = self._text, self._forbids
                for id in [row["id"] async for row in rules if is_about(row["text"], *meant)]:
                    await facts.close(connection, settings, user, id, self._draft, self._origin)
            case "loop" | "reminder":
                await self._note_task()
            case "cancel":
                await self._cancel()
            case "news":
                await self._note_events(self._text)

    async def _keep(self) -> list[str]:
        """Save the words, unless the call has seen to their message. Gives the facts that hold."""
        connection, user = self._connection, self._talk.asker.user
        session, message = self._draft.sources[0]
        key = {"user_id": user, "session_id": session, "message_id": message}
        if saved := await rows(sql.list_asked_for(connection, **key)):
            return [row["text"] for row in saved if row["is_current_fact"]]
        draft = replace(self._draft, kind="rule" if self._kind == "rule" else "fact")
        written = await facts.save(connection, self._settings, user, draft, self._origin)
        return [draft.text] if written.outcome == "saved" else []

    async def _cancel(self) -> None:
        """The call has seen to earlier events, but could not yet see those of its own talk."""
        found = [
            item
            for item in await agenda(self._connection, self._talk.asker, self._at)
            if item.kind == "event" and is_called(item.text, self._text)
        ]
        said_at = found[0].said_at if len(found) == 1 else None
        is_own = said_at and self._talk.messages[0].at <= said_at < self._at
        if is_own and self._settings.memory == "on":
            await self._changes.cancel(found[0].id)

    async def _note_task(self) -> None:
        events = find_events(self._text, self._at) if self._talk.english else []
        when = events[0].when if len(events) == 1 else None
        if self._kind == "loop":
            await self._changes.add(replace(self._plan, kind="loop", when=when))
        else:  # a time that has passed must not ring
            ahead = when if when and when.at > datetime.now(UTC) else None
            await self._changes.add(replace(self._plan, kind="reminder", when=ahead))

    async def _note_events(self, text: str) -> None:
        at = self._at
        moves = [
            (item, when)
            for item in await agenda(self._connection, self._talk.asker, at)
            if item.kind == "event" and item.when and item.said_at and item.said_at < at
            if (when := moved(item.text, item.when, text, at))
        ]
        if len(moves) == 1 and moves[0][1] != moves[0][0].when:
            item, when = moves[0]
            await self._changes.move(item.id, when, replace(self._plan, text=_titled(text, item)))
        for event in find_events(text, at):
            if not (len(moves) == 1 and event.moves):
                await self._changes.add(replace(self._plan, text=event.text, when=event.when))


def _titled(news: str, item: Item) -> str:
    """ "It's on Friday now" does not say what is, so the old words' occasion goes before it."""
    lost = (topics(item.text) & _OCCASIONS) - topics(news)
    found = (item.text[word.start : word.end] for word in words(item.text) if word.term in lost)
    return f"{occasion.capitalize()}: {news}" if (occasion := next(found, "")) else news
