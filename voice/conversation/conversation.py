"""One conversation. It outlives a dropped connection."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from typing import Any, Self

from pipecat.processors.aggregators.llm_context import LLMContext

from context_engine.activity import open_turn
from context_engine.asker import Asker
from context_engine.language.catalogue import say, translated
from context_engine.models.client import ModelError, RefusalError
from context_engine.store.usage import cost_usd
from voice import prompt
from voice.context import UNSHOWN, Entry, note, role_of, text_of
from voice.conversation.briefed import BriefedModel
from voice.conversation.events import Flush, Hold, News, Notice, Part, Recorded, Traced, Words
from voice.conversation.guest import Guest
from voice.conversation.honesty import NOTHING_RAN, Honesty, Screen, abilities
from voice.conversation.resume import Earlier
from voice.conversation.shared import Shared
from voice.conversation.speculation import Speculation
from voice.conversation.tasks import Tasks
from voice.conversation.tool_use import ToolUse
from voice.llm.chat import Delay, ToolCalls
from voice.recall import Recall
from voice.recorder import Recorder
from voice.skills.skill import Result, Scene
from voice.skills.skills import Skills
from voice.speech.speakable import SpeakableText, WrittenText
from voice.turn import Turn

log = logging.getLogger(__name__)

MAX_TOOL_ROUNDS = 8


class Conversation:
    """A client tells it what was `heard`, plays its `answer`, and tells it what was `played`."""

    def __init__(
        self, shared: Shared, asker: Asker, earlier: Earlier, incognito: bool, guest: Guest
    ) -> None:
        settings, engine = shared.settings, shared.engine
        self.shared, self.incognito, self._language = shared, incognito, asker.language
        self.news: asyncio.Queue[News] = asyncio.Queue()
        self.end_reason = "hangup"
        self.spoken = True
        """Whether replies are made fit for a voice, or keep their Markdown."""
        self.turn: Turn | None = None
        self.heard_ids = {address.id for address, _ in earlier.messages}
        self.client_mode: dict[str, bool] = {}
        """Whether the client is spoken or muted, for another that takes the call over."""

        summary = [prompt.summary_entry(earlier.summary)] if earlier.summary else []
        self._recorder = recorder = Recorder(
            LLMContext(summary),
            asker,
            folder=settings.transcripts,
            incognito=incognito,
            continues=next(iter(earlier.sessions), None),
            snapshot_seconds=settings.snapshot_seconds,
        )
        self.id, self._context = recorder.session_id, recorder.editor
        for address, message in earlier.messages:
            role = "assistant" if message.role == "assistant" else "user"
            self._context.adopt(address, {"role": role, "content": message.text})

        self._recall = Recall(
            engine,
            asker,
            recorder=recorder,
            deadline_ms=settings.recall_ms,
            max_chars=shared.backend.recall_chars,
        )
        self.memory = memory = self._recall.memory
        recorder.on_message = lambda message: self.news.put_nowait(Recorded(message))
        recorder.on_trouble = lambda error: self.news.put_nowait(
            self._notice("not_recording" if error else "recording_again")
        )

        self._tasks = Tasks()
        self._amended: list[Entry] = []
        scene = Scene(settings, engine, memory, self._context, recorder.flush, shared.backend.weak)
        self.skills, self._honesty = Skills(scene), Honesty(scene)
        parts = shared, self._context, self._recall, self._tasks
        self._tools = ToolUse(*parts, self.skills.tools(), earlier.tools, self._honesty.did)
        self._scene, sessions = scene, [*earlier.sessions, self.id]
        told = self._equip(guest)
        self.model = BriefedModel(*parts, self._tools.offered, told, sessions, self.trace)
        self.speculation = Speculation(
            *parts, self.model, self._is_idle, self.skills.may_take, self.trace
        )

        self._reply: str | None = None
        self._broke_off = self._warned = self._silent = False
        self._resting: asyncio.Task[None] | None = None

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        shared: Shared,
        asker: Asker,
        earlier: Earlier | None = None,
        *,
        incognito: bool = False,
        guest: Guest | None = None,
    ) -> AsyncIterator[Self]:
        """Brief the model, and record until the block ends."""
        earlier = earlier or Earlier()
        asker = replace(asker, scope=asker.scope or earlier.scope)
        self = cls(shared, asker, earlier, incognito, guest or Guest())
        await self.model.open()
        await shared.budget.refresh()
        async with self._recorder:
            try:
                yield self
            finally:
                self._recorder.end_reason = self.end_reason
                self._tools.give_up()
                await self.skills.close()
                await self._tasks.cancel()
                await self._recall.close()
                await self.model.chat.close()

    def heard(self, text: str, id: str | None = None) -> Entry:
        """The user has said or typed this. It is recorded under `id`, if the client gave one."""
        self._tools.give_up()
        self._recorder.next_id = id
        self.heard_ids.update([id] if id else [])
        self._context.add(entry := {"role": "user", "content": text})
        self._silent = False
        self._recorder.snapshot()
        for address in self._context.addresses([entry]):
            self.skills.add(address, text.strip())
        return entry

    def played(self, text: str, *, interrupted: bool = False) -> Entry:
        """The user got this much of a reply, which is all that the model and the journal hold."""
        self._recorder.cutting_off = interrupted or self._broke_off
        entry: Entry = {"role": "assistant", "content": text}
        entries = self._context.entries
        if self.skills.stood_in and entries and role_of(entries[-1]) == "user":
            entries[-1][UNSHOWN] = entry[UNSHOWN] = True
        self._context.add(entry)
        self._recorder.snapshot()
        self._reply = next((id for _, id in self._context.addresses([entry])), self._reply)
        return entry

    def cut_short(self, reply: Entry, text: str) -> Entry:
        """The user turns out to have got only this much of what was `played`."""
        self._recorder.cutting_off = True
        return self._context.revise(reply, text) if self._context.holds(reply) else reply

    def rewind(self, asked: Entry) -> bool:
        """Go back to before these words were `heard`, if the model still has them."""
        if held := self._context.holds(asked):
            self._wake()
            self._tools.give_up()
            self._context.rewind(asked)
        return held

    def recount(self, entry: Entry, *, outside: bool = False) -> None:
        """Give the model part of a client's own history, which is not recorded."""
        self._context.adopt(None, entry)
        self.memory.tainted |= outside

    async def host(self, guest: Guest) -> None:
        """Take a client's system prompt and tools as they now stand."""
        notes = self._guest.amendment(guest)
        if notes is None or (self._amended and not notes):
            self._wake()
            await self.model.tell(self._equip(guest), self._tools.offered)
            self._context.forget_thinking()
        elif notes != self._amended or not all(map(self._context.holds, self._amended)):
            self._context.precede_question(notes)
            self._amended = notes

    @property
    def awaited(self) -> Mapping[str, tuple[str, object]]:
        """The calls of a client's tools with which the answer ended: name and arguments, by id."""
        return self._tools.awaited

    def returned(self, id: str, text: str) -> None:
        """The client has run an `awaited` call. The next answer goes on from its result."""
        self._tools.returned(id, text)

    @property
    def acted(self) -> bool:
        """Whether anything was done for the user's last words."""
        return self._honesty.acted

    def transcript(self) -> list[dict[str, str]]:
        """The messages that the context still holds, for a client that has just joined."""
        context = self._context
        return [
            {"session": session, "id": id, "role": role_of(entry), "text": text_of(entry)}
            for entry in list(context.entries)
            for session, id in context.addresses([entry])
        ]

    def did(self, result: Result) -> None:
        """Something was done between turns, such as ringing, to which the user may now refer."""
        self.skills.last = result
        if result.note:
            self._context.precede_question([note(result.note)])

    def invite_greeting(self) -> None:
        """Have the next answer open the call."""
        self._context.add(note(prompt.OPEN_THE_CALL))

    @property
    def owes_answer(self) -> bool:
        """Whether a question is open, and no answer to it is under way."""
        last = [] if self._silent else self._context.entries[-1:]
        return not self.turn and any(role_of(entry) in ("user", "tool") for entry in last)

    async def answer(self, spoken_at: float | None = None) -> AsyncGenerator[Part]:
        """Answer all that was heard. `spoken_at` is when the speech ended, by the monotonic clock.

        A client that stops early closes the generator, tells what was `played`, and calls
        `interrupted`.
        """
        turn = self._begin(spoken_at)
        try:
            await self.model.drop_forgotten()  # so that no skill repeats it
            results = await self.skills.run()
            await self.model.drop_forgotten()
            notes = [note(result.note) for result in results if result.note]
            self._context.precede_question([*self.model.changed_rules(), *notes])
            for part in self._say(turn, results):
                yield part

            if results and (results[-1].say or results[-1].silent):
                self._silent = results[-1].silent
                self.speculation.guess(None)
            else:
                turn.recall = await self._recall.annotate(self._recorder.context)
                turn.mark("recalled")
                async with aclosing(self._model_and_tools(turn)) as parts:
                    async for spoken in parts:
                        yield spoken
        except Exception as error:  # whatever went wrong, the user must not be left in silence
            failure = error if isinstance(error, ModelError) else ModelError(repr(error))
            log.error("No reply in %s: %s", self.id, failure, exc_info=failure is not error)
            turn.errors.append(str(failure))
            self._broke_off = True
            yield Flush()
            if isinstance(failure, RefusalError):
                self._context.drop_last_turn()
            yield Notice(translated(self._language, "notices", failure.notice))
        yield Flush()
        self._finish("done")
        self._resting = self._tasks.start(self._rest())

    def user_began(self, *, spoken: bool) -> None:
        """The user has taken the floor, so work in the pause stops."""
        self._wake()
        self.speculation.begun(spoken=spoken)

    def interrupted(self) -> None:
        """The answer in progress, if there is one, goes no further."""
        self._finish("interrupted")

    def trace(self, turn: Turn, *, reply: str | None = None) -> None:
        """Record a turn, or work that was done between turns."""
        shared = self.shared
        shared.metrics.observe(turn)
        shared.budget.add(usd := cost_usd(shared.settings, turn.usage))
        fields: dict[str, Any] = {"backend": shared.backend.name, "model": shared.backend.model}
        fields |= {"reply": reply, "cost_usd": usd} | turn.fields()
        self.news.put_nowait(Traced({"id": self._recorder.trace(**fields)} | fields))

    def check_budget(self) -> None:
        if self.shared.budget.spent_out:
            log.warning("ANNIE_DAILY_BUDGET is spent; ending %s.", self.id)
            self.news.put_nowait(self._notice("budget_spent", ends="budget"))
        elif self.shared.budget.nearly_spent and not self._warned:
            self._warned = True
            self.news.put_nowait(self._notice("budget_warning"))

    def _equip(self, guest: Guest) -> str:
        """Choose the model's tools, and return what it is to be told of them and of the client."""
        self._guest, self._amended = guest, []
        self._tools.offer(guest.tools)
        scene, offered = self._scene, self._tools.offered
        scene.outside_tools = [tool for tool in offered if tool.outside]
        able = self.skills.abilities("en") if scene.settings.skills else []
        scene.told = abilities(able, by_tools=bool(offered), outside=bool(scene.outside_tools))
        return f"{scene.told}\n\n{guest.told}".strip()

    def _notice(self, key: str, ends: str | None = None) -> Notice:
        return Notice(say(self._language, f"notices.{key}"), ends)

    def _say(self, turn: Turn, results: Sequence[Result]) -> Iterator[Words]:
        for result in results:
            if result.changed:
                self._honesty.did(f"{result.say} {result.note}")
            if result.say:
                turn.mark("first_token")
                # Such as a quotation, which would run into the answer to the next message.
                runs_on = result is not results[-1] and result.say.rstrip('”“»" ')[-1:].isalnum()
                yield Words(f"{result.say}{'.' * runs_on} ")

    async def _model_and_tools(self, turn: Turn) -> AsyncGenerator[Part]:
        may_try_again, wary = bool(self._tools.offered), False
        for _ in range(MAX_TOOL_ROUNDS):
            wanted, screen = None, self._honesty.screen(self.model.briefing, wary=wary)
            wary = False
            async with aclosing(self._ask_model(turn, screen)) as response:
                async for part in response:
                    if isinstance(part, ToolCalls):
                        wanted = part
                    else:
                        yield part
            if wanted:
                with self._tools.running(turn, wanted) as done:
                    yield Flush()  # words before the call take their place in the context first
                    await done
                ran, self.skills.by_tools = self.skills.by_tools, []
                fixed = [one for one in ran if one.changed or one.final or one.then]
                for words in self._say(turn, fixed):
                    yield words
                if len(fixed) == len(wanted.calls) or any(one.then for one in fixed):
                    return
                if self.awaited:
                    return
                if fixed:
                    yield Flush()
            elif screen.claimed:
                turn.errors.append("A claim of something that was not done was left unspoken")
                if not may_try_again:
                    yield Words(f" {self._honesty.admission()}")
                    return
                may_try_again, wary = False, True
                yield Flush()
                self._context.add(note(NOTHING_RAN))
            else:
                return
        raise ModelError(f"The model asked for tools {MAX_TOOL_ROUNDS} times without answering")

    async def _ask_model(
        self, turn: Turn, screen: Screen
    ) -> AsyncGenerator[Words | Hold | Notice | ToolCalls]:
        """One response, as far as it may be spoken. A failure before any words is tried again."""
        await self.model.warmed()
        began = spoke = calls = False
        for again in (True, False):
            speakable = SpeakableText() if self.spoken else WrittenText()
            allowed = self.memory.word_filter()
            try:
                with open_turn(self.shared.settings.home):
                    async with aclosing(self.speculation.response(turn)) as response:
                        async for item in response:
                            if isinstance(item, Delay):
                                notice = translated(self._language, "notices", item.notice or "")
                                yield Notice(notice) if notice else Hold()
                            elif isinstance(item, ToolCalls):
                                calls = True
                                yield item
                            else:
                                turn.mark("first_token")
                                text = allowed.feed(speakable.feed(item))
                                began, text = began or bool(text.strip()), screen.feed(text)
                                if spoke := spoke or bool(text.strip()):
                                    yield Words(text)
                                if screen.claimed and not self._tools.offered:
                                    return
                break
            except ModelError as error:
                if began or not (again and error.retry):
                    raise
                log.warning("Trying again in %s: %s", self.id, error)
                turn.errors.append(f"{error} (tried again)")
                await asyncio.sleep(error.wait)
        rest = screen.feed(allowed.feed(speakable.feed("", last=True)) + allowed.flush(), last=True)
        if spoke or rest.strip():
            yield Words(rest)
        elif screen.echoed and not (calls or screen.claimed):
            yield Words(say(self._language, "claims.no_answer"))
        elif not (calls or screen.claimed):
            raise ModelError("The reply was empty", say("en", "notices.blank"))

    def _begin(self, spoken_at: float | None) -> Turn:
        self._wake()
        self.speculation.stop_reading()
        self.skills.by_tools.clear()
        self._tools.give_up()
        self._honesty.acted &= any(role_of(last) == "tool" for last in self._context.entries[-1:])
        self.turn, self._reply = Turn(began=spoken_at or time.monotonic()), None
        if spoken_at:
            self.turn.mark("heard")
        return self.turn

    def _finish(self, stage: str) -> None:
        began = time.monotonic()
        self._recorder.snapshot()
        turn, self.turn, self._broke_off = self.turn, None, False
        if turn:
            turn.mark(stage)
            seconds = time.monotonic() - began + self._recorder.write_seconds
            turn.timings["snapshot_ms"] = round(seconds * 1000, 2)
            turn.uses = self.model.take_uses() if self._reply else []
            self.trace(turn, reply=self._reply)
            self.check_budget()

    def _is_idle(self) -> bool:
        return not (self.turn or self.model.purging or self.shared.budget.spent_out)

    def _wake(self) -> None:
        if self._resting:
            self._resting.cancel()

    async def _rest(self) -> None:
        if not self.shared.budget.spent_out:
            await self.model.chat.rest()
            await self.shared.budget.refresh()
