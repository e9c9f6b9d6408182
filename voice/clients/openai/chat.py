"""One chat of a client that resends its whole history, and the conversation behind it."""

import asyncio
import time
from collections.abc import AsyncGenerator, Iterable
from contextlib import AsyncExitStack, aclosing, suppress
from difflib import SequenceMatcher

from context_engine.errors import AnnieError, NotFoundError
from context_engine.language.catalogue import say
from context_engine.models.client import ModelError
from transcripts.ledger import Erased, Ledger
from voice.clients.openai.exchanges import Calls, Exchange, Mark, Past, hint
from voice.clients.openai.history import History, Step, digest
from voice.clients.openai.shapes import Options
from voice.context import Entry, role_of, text_of
from voice.conversation.conversation import Conversation
from voice.conversation.events import Flush, Notice, Words
from voice.conversation.guest import Guest
from voice.conversation.resume import Earlier, read_back
from voice.conversation.shared import Shared
from voice.recorder import flush_journals
from voice.turn import Turn

#: With no history, the same words are a retry for this long: with no id, and with one.
RETRY_SECONDS, NAMED_RETRY_SECONDS = 60, 3600

#: A reply is words, and then perhaps calls for the client to run.
Reply = AsyncGenerator[str | Calls]


class Chat:
    """Its conversation closes when it is idle, and another continues that one if it goes on."""

    def __init__(
        self, shared: Shared, user: str, options: Options, key: str, past: Past, *, named: bool
    ) -> None:
        """It is `named` if the client gives an id that no other chat has."""
        self.lock, self.used_at = asyncio.Lock(), time.monotonic() - past.age
        self.conversation: Conversation | None = None
        self.key, self.session = key, past.session
        self._shared, self._user, self._options, self._named = shared, user, options, named
        self._turns, self._resends, self._journal_is_whole = past.turns, past.resends, past.whole
        self._stack = AsyncExitStack()
        self._guest: Guest | None = None

    @property
    def _answering(self) -> bool:
        return bool(self.conversation and self.conversation.turn)

    def place(self, history: History, *, latest: bool) -> tuple[int, int] | None:
        """How well a request fits this chat, if at all, and which turn of it the last one is.

        The chat is the `latest` if it had the user's last request.
        """
        turns, earlier, last = self._turns, history.earlier, history.last
        if last.results:
            for at, turn in enumerate(turns):
                if not turn.handed.isdisjoint(last.results):
                    return 3, at
        if not earlier:
            return None if (alone := self._place_alone(history, latest)) is None else (2, alone)
        fitting = []
        # A client may leave out the oldest turns.
        for at in (len(earlier), len(turns), len(turns) - 1):
            if not len(earlier) <= at <= len(turns):
                continue
            pairs = list(zip(turns[at - len(earlier) : at], earlier, strict=True))
            agree = min(
                (turn.asked == a) + (turn.reply == r != digest("")) for turn, (a, r) in pairs
            )
            if at == len(turns) or turns[at].asked == digest(last.asked):
                fitting += [(agree, True, at)] if agree else []
            # An edit takes something back, so it needs better proof.
            elif self._named:
                fitting += [(agree, False, at)] * all(turn.asked == a for turn, (a, _) in pairs)
            elif agree == 2 and any(turn.ours for turn, _ in pairs):  # or they are an app's samples
                fitting.append((agree, False, at))
        return max(fitting, key=lambda fit: fit[:2])[::2] if fitting else None

    def _place_alone(self, history: History, latest: bool) -> int | None:
        """A message with no history: a retry, an edit of the first, the next, or another chat's."""
        turns, asked = self._turns, history.last.asked
        if not turns:
            return 0 if self._named else None
        if self._named and (self._resends or history.resent):
            first = turns[0]
            if first.asked == digest(asked) or not first.entry or _alike(first.entry, asked):
                return 0
        turn, idle = turns[-1], 0 if self._answering else time.monotonic() - self.used_at
        # A client that has run a tool has had the answer, and wants the thing done once more.
        again = turn.asked == digest(asked) and turn.handed <= turn.calls.keys()
        if self._named:
            return len(turns) - (again and idle < NAMED_RETRY_SECONDS)
        again &= latest and idle < RETRY_SECONDS and self._guest in (None, history.guest)
        return 0 if again and len(turns) == 1 else None

    def is_quoted(self, text: str) -> bool:
        """Whether a text holds both sides of the last turn, as a request for a title does."""
        turn = self._turns[-1] if self._turns else Exchange(b"")
        sides = text_of(turn.entry), turn.said.strip()
        return all(side and side != text and side in text for side in sides) and (
            len(sides[1]) >= 20
        )

    async def answer(self, history: History, at: int, spent: Turn) -> Reply:
        """Answer the request, whose last step is turn `at`. Hold the lock."""
        self.used_at, self._guest, last = time.monotonic(), history.guest, history.last
        self._resends |= history.resent
        if not self._turns:
            self._turns = [Exchange(a, reply=reply, ours=False) for a, reply in history.earlier]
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
            undone = await self._undo(old) if old and old.acted and not again else ""
            await self._begin(history, at, again)
            if undone:
                self._turns[at].said = undone
                yield undone

        turn = self._turns[at]
        try:
            async with aclosing(self._reply(at, spent)) as reply:
                async for part in reply:
                    yield part
        finally:
            turn.reply, self.used_at = digest(turn.said), time.monotonic()

    async def close(self, reason: str) -> None:
        """End the conversation, and keep just enough to know the chat again."""
        if conversation := self.conversation:
            self.conversation, conversation.end_reason = None, reason
            for turn in self._turns:
                turn.entry, turn.before, turn.done, turn.said = None, None, None, ""
                turn.words = turn.words if turn.acted else ""
            await asyncio.shield(self._stack.pop_all().aclose())

    async def _undo(self, old: Exchange) -> str:
        """Take back what was done for a message that has now been edited, and say how that went."""
        done, key = old.done, "not_undone"
        if done and done.undo:
            with suppress(AnnieError, TimeoutError):
                key = "undone" if (await done.undo()).changed else key
        old.acted = key != "undone"
        what = (done.say if done else "") or old.words
        erased = await asyncio.to_thread(Ledger(self._shared.settings.transcripts, self._user).news)
        if not what or (erased and erased.holds(what)):
            return ""
        language = (await self._shared.engine.asker(self._user)).language
        return f"{say(language, f'notices.{key}', what=what)}\n\n"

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
        turn = Exchange(digest(last.asked), before=conversation.skills.last)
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
        earlier, steps = Earlier([self.session] if self.session else []), history.steps[:-1]
        if resume and self.session and self._journal_is_whole:
            try:
                earlier, steps = await asyncio.to_thread(read_back, folder, user, self.session), []
            except NotFoundError:  # it has been erased
                earlier, steps = Earlier(), []
        kept = await asyncio.to_thread(lambda: _standing(steps, Ledger(folder, user).news()))
        self.conversation = conversation = await self._stack.enter_async_context(
            Conversation.open(
                shared, asker, earlier, incognito=options.incognito, guest=history.guest
            )
        )
        conversation.spoken = False
        self.session = None if options.incognito else conversation.id
        self._journal_is_whole &= not kept
        _recount(conversation, kept)
        return conversation

    def _mark(self, conversation: Conversation, at: int) -> None:
        """Keep in the answer's trace what it takes to know the turn again."""
        turn, awaited = self._turns[at], conversation.awaited
        if conversation.turn:
            conversation.turn.chat = Mark(
                key=self.key,
                at=at,
                after=hint(self._turns[at - 1].asked) if at else "",
                acted=(turn.acted or conversation.acted) and not awaited,
                handed=sorted({*turn.handed, *awaited}),
                resends=self._resends,
                whole=self._journal_is_whole,
            ).model_dump()

    async def _reply(self, at: int, spent: Turn) -> Reply:
        conversation, turn = self.conversation, self._turns[at]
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
                    if isinstance(part, Flush):  # one ends every answer
                        self._mark(conversation, at)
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
                self._mark(conversation, at)
                conversation.interrupted()
            if (done := conversation.skills.last) and done is not turn.before and done.changed:
                turn.done = done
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


def _alike(old: Entry, text: str) -> bool:
    """Whether a message could be another wording of the old one."""
    words = (one.lower().split()[:200] for one in (text_of(old), text))
    return SequenceMatcher(None, next(words), next(words)).ratio() >= 0.5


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
