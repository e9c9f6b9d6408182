"""One chat of a client that resends its whole history, and the conversation behind it."""

import asyncio
import time
from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, field

from context_engine.errors import AnnieError, NotFoundError
from context_engine.models.client import ModelError
from transcripts.ledger import Erased, Ledger
from voice.clients.openai.history import History, Step, digest
from voice.clients.openai.shapes import Options
from voice.context import Entry, role_of, text_of
from voice.conversation.conversation import Conversation
from voice.conversation.events import Flush, Notice, Words
from voice.conversation.guest import Guest
from voice.conversation.resume import Earlier, read_back
from voice.conversation.shared import Shared
from voice.recorder import flush_journals
from voice.skills.skill import Result
from voice.turn import Turn

#: With no id and no history, the same words within this time are a retry, and later a new chat.
RETRY_SECONDS = 60

Calls = Mapping[str, tuple[str, object]]
#: A reply is words, and then perhaps calls for the client to run.
Reply = AsyncGenerator[str | Calls]


@dataclass
class _Exchange:
    """A turn as the client has it, and what it takes to answer it again."""

    asked: bytes
    entry: Entry = None
    before: Result | None = None
    """What "that" meant until this turn."""
    acted: bool = False
    said: str = ""
    """The words of all its responses."""
    words: str = ""
    calls: Calls = field(default_factory=dict)
    """With `words`, its last response."""
    handed: set[str] = field(default_factory=set)
    reply: bytes = digest("")


class Chat:
    """Its conversation closes when it is idle, and another continues that one if it goes on."""

    def __init__(self, shared: Shared, user: str, options: Options, *, named: bool) -> None:
        """It is `named` if the client gives an id that no other chat has."""
        self.lock, self.used_at = asyncio.Lock(), time.monotonic()
        self.conversation: Conversation | None = None
        self._shared, self._user, self._options, self._named = shared, user, options, named
        self._turns: list[_Exchange] = []
        self._stack, self._guest = AsyncExitStack(), Guest()
        self._session: str | None = None
        self._journal_is_whole = True

    def place(self, history: History) -> tuple[int, int] | None:
        """How well a request fits this chat, if at all, and which turn of it the last one is."""
        turns, earlier, last = self._turns, history.earlier, history.last
        if last.results:
            for at, turn in enumerate(turns):
                if not turn.handed.isdisjoint(last.results):
                    return 3, at
        # A client may leave out the oldest turns.
        for at in (len(earlier), len(turns), len(turns) - 1):
            if not len(earlier) <= at <= len(turns) or (at and not earlier):
                continue
            pairs = zip(turns[at - len(earlier) : at], earlier, strict=True)
            agree = [(turn.asked == a) + (turn.reply == r != digest("")) for turn, (a, r) in pairs]
            again = at < len(turns) and turns[at].asked == digest(last.asked)
            if self._named:
                fits = all(agree)
            elif not earlier:
                recent = time.monotonic() - self.used_at < RETRY_SECONDS or self.lock.locked()
                fits = again and len(turns) == 1 and recent and self._guest == history.guest
            else:  # an edit takes something back, so it needs better proof
                fits = min(agree) >= (1 if again or at == len(turns) else 2)
            if fits:
                return min(agree, default=2), at
        return None

    def is_quoted(self, text: str) -> bool:
        """Whether a text holds both sides of the last turn, as a request for a title does."""
        turn = self._turns[-1] if self._turns else _Exchange(b"")
        sides = text_of(turn.entry), turn.said.strip()
        return all(side and side != text and side in text for side in sides) and (
            len(sides[1]) >= 20
        )

    async def answer(self, history: History, at: int, spent: Turn) -> Reply:
        """Answer the request, whose last step is turn `at`. Hold the lock."""
        self.used_at, self._guest, last = time.monotonic(), history.guest, history.last
        if not self._turns:
            self._turns = [_Exchange(asked, reply=reply) for asked, reply in history.earlier]
        old = self._turns[at] if at < len(self._turns) else None
        live = self.conversation if at >= len(self._turns) - 1 else None
        if live:
            await live.host(history.guest)
        again = bool(old and old.asked == digest(last.asked))

        if old and live and (ready := last.results.keys() & live.awaited.keys()):
            for id in ready:
                live.returned(id, last.results[id])
        elif old and again and old.acted and old.calls.keys().isdisjoint(last.results):
            if old.words or old.calls or not (live and live.owes_answer):
                del self._turns[at + 1 :]
                old.reply = old.reply if last.results else digest(old.words)
                yield old.words
                yield old.calls
                return
        else:
            undone = await self._undo(live, old) if live and old and not again else ""
            await self._begin(history, at, again)
            if undone:
                self._turns[at].said = undone
                yield undone

        turn = self._turns[at]
        try:
            async with aclosing(self._reply(turn, spent)) as reply:
                async for part in reply:
                    yield part
        finally:
            turn.reply, self.used_at = digest(turn.said), time.monotonic()

    async def close(self, reason: str) -> None:
        """End the conversation, and keep just enough to know the chat again."""
        if conversation := self.conversation:
            self.conversation, conversation.end_reason = None, reason
            for turn in self._turns:
                turn.entry, turn.before, turn.said = None, None, ""
                turn.words = turn.words if turn.acted else ""
            await asyncio.shield(self._stack.pop_all().aclose())

    async def _undo(self, conversation: Conversation, old: _Exchange) -> str:
        """Take back what a skill did for a message that has now been edited."""
        done = conversation.skills.last
        if not (old.acted and done and done is not old.before and done.changed and done.undo):
            return ""
        try:
            return f"{(await done.undo()).say} "
        except (AnnieError, TimeoutError) as error:
            raise AnnieError(f"What the edited message did cannot be undone. {error}") from None

    async def _begin(self, history: History, at: int, again: bool) -> None:
        """Bring a conversation to just after the request's last message."""
        last, conversation = history.last, self.conversation
        old = self._turns[at] if at < len(self._turns) else None
        if conversation and not last.results and (not old or conversation.rewind(old.entry)):
            await conversation.host(history.guest)
            conversation.skills.last = old.before if old else conversation.skills.last
            self._journal_is_whole &= at >= len(self._turns) - 1  # or it holds a dropped branch
            known = False
        else:
            conversation = await self._open(history, resume=not (old or last.results))
            known = again or bool(last.results)  # and so recorded already
        turn = _Exchange(digest(last.asked), before=conversation.skills.last)
        if known:
            _recount(conversation, last.entries())
            turn.acted, turn.said, turn.handed = bool(last.results), last.reply, set(last.results)
        else:
            _recount(conversation, last.attached())
            turn.entry = conversation.heard(last.asked)
        self._turns[at:] = [turn]

    async def _open(self, history: History, *, resume: bool) -> Conversation:
        """The journal knows better than the client what was said and forgotten, if it has it."""
        await self.close("replaced")
        shared, user, options = self._shared, self._user, self._options
        folder = shared.settings.transcripts
        await flush_journals(user)
        asker = await shared.engine.asker(user, scope=options.scope, timezone=options.timezone)
        earlier, steps = Earlier([self._session] if self._session else []), history.steps[:-1]
        if resume and self._session and self._journal_is_whole:
            try:
                earlier, steps = await asyncio.to_thread(read_back, folder, user, self._session), []
            except NotFoundError:  # it has been erased
                earlier, steps = Earlier(), []
        kept = await asyncio.to_thread(lambda: _standing(steps, Ledger(folder, user).news()))
        self.conversation = conversation = await self._stack.enter_async_context(
            Conversation.open(
                shared, asker, earlier, incognito=options.incognito, guest=history.guest
            )
        )
        self._session = None if options.incognito else conversation.id
        self._journal_is_whole &= not kept
        _recount(conversation, kept)
        return conversation

    async def _reply(self, turn: _Exchange, spent: Turn) -> Reply:
        conversation = self.conversation
        assert conversation
        turn.words, turn.calls, unplayed, notices = "", {}, "", []
        traced = None

        def send(text: str) -> str:
            turn.words, turn.said = turn.words + text, turn.said + text
            return text

        try:
            async with aclosing(conversation.answer()) as parts:
                async for part in parts:
                    traced = conversation.turn
                    if isinstance(part, Notice):
                        notices.append(part.text)
                    elif isinstance(part, Flush) and unplayed.strip():
                        conversation.played(unplayed.strip())
                        unplayed = " "
                    elif isinstance(part, Words):
                        notices.clear()  # they told of a delay, which is over
                        # Trailing space waits for the next word, so that a reply ends in none.
                        sent, unplayed = len(unplayed.rstrip()), unplayed + part.text
                        text = unplayed.rstrip()[sent:]
                        if text := text if turn.words else text.lstrip():
                            yield send(text)
        finally:
            if conversation.turn:
                if unplayed.strip():
                    conversation.played(unplayed.strip(), interrupted=True)
                conversation.interrupted()
            turn.acted |= conversation.acted or bool(conversation.awaited)
            spent.usage.update(traced.usage if traced else {})
        turn.calls = dict(conversation.awaited)
        turn.handed.update(turn.calls)
        if notices and not (turn.words or turn.calls):
            raise ModelError(notices[-1])
        news = (conversation.news.get_nowait() for _ in range(conversation.news.qsize()))
        for text in [*notices, *(one.text for one in news if isinstance(one, Notice))]:
            yield send(f"\n\n{text}" if turn.words else text)
        yield turn.calls


def _standing(steps: Iterable[Step], erased: Erased | None) -> list[Entry]:
    """A client's history, without the turns that hold anything forgotten."""
    turns = (list(step.entries()) for step in steps)
    return [
        entry
        for entries in turns
        if not (erased and any(erased.holds(text_of(entry)) for entry in entries))
        for entry in entries
    ]


def _recount(conversation: Conversation, entries: Iterable[Entry]) -> None:
    for entry in entries:
        conversation.recount(entry, outside=role_of(entry) == "developer")
