"""The model's place in the pipeline: one turn, from the user's words to the last word played."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from contextlib import aclosing, contextmanager
from dataclasses import dataclass, field
from typing import Any

from pipecat.frames.frames import (
    ControlFrame,
    EndWorkerFrame,
    Frame,
    InterruptionFrame,
    LLMConfigureOutputFrame,
    LLMContextFrame,
    LLMFullResponseEndFrame,
    LLMFullResponseStartFrame,
    LLMTextFrame,
    OutputTransportMessageFrame,
    TTSSpeakFrame,
    VADUserStoppedSpeakingFrame,
)
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
from pipecat.processors.frameworks.rtvi.models import ServerMessage

from context_engine.activity import open_turn
from voice.context import role_of
from voice.conversation.conversation import Say, Session
from voice.llm.chat import Delay, ModelError, RefusalError, ToolCalls
from voice.speech.speakable import SpeakableText
from voice.tools import Outcome
from voice.turn import Turn

log = logging.getLogger(__name__)

HOLDING_PHRASE = "One moment."
HOLD_AFTER_SECONDS = 3
RETRY_AFTER_SECONDS = 0.3
MAX_TOOL_ROUNDS = 8
MAX_WAIT_FOR_WORDS = 30  # seconds; an older end of speech belongs to some other turn


@dataclass
class Played(ControlFrame):
    """Follows speech through the voice and the transport, and so arrives once it was heard."""

    arrived: asyncio.Event = field(default_factory=asyncio.Event)
    ends_turn: bool = False


def client_message(type: str, **fields: Any) -> OutputTransportMessageFrame:
    """A message for the client, which keeps its place among the audio."""
    return OutputTransportMessageFrame(ServerMessage(data={"type": type, **fields}).model_dump())


class Responder(FrameProcessor):
    """Answers each context frame. A barge-in cancels the turn wherever it stands."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.silenced = False
        """Set once the client has gone: its last words are recorded, but not answered."""
        self._session = session
        self.voiceless = False
        """Set once the voice has failed for good, or may not be paid for: replies go on as text."""
        self._skip_tts = False
        self._speech_ended: float | None = None
        self._in_response = self._held = False

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, LLMContextFrame):
            if not (self.silenced or self._session.budget.spent_out):
                await self._take_turn(frame.metadata.get("recall", {}))
        elif isinstance(frame, Say):
            await (self._notify(frame.text) if frame.notice else self._greet(frame.text))
            if frame.then_end:
                self._session.recorder.end_reason = frame.then_end
                await self.push_frame(client_message("ended", reason=frame.then_end))
                await self.push_frame(EndWorkerFrame(), FrameDirection.UPSTREAM)
        else:
            if isinstance(frame, InterruptionFrame):
                self._in_response = False
            elif isinstance(frame, VADUserStoppedSpeakingFrame):
                self._speech_ended = asyncio.get_running_loop().time() - frame.stop_secs
            elif isinstance(frame, LLMConfigureOutputFrame):
                self._skip_tts = frame.skip_tts
            await self.push_frame(frame, direction)

    async def _greet(self, text: str) -> None:
        await self._speak(text)
        await self._end_response()

    async def _take_turn(self, recall: dict[str, Any]) -> None:
        session = self._session
        turn = Turn(recall=recall)
        turn.began -= recall.get("ms", 0) / 1000
        if self._speech_ended and turn.began - self._speech_ended < MAX_WAIT_FOR_WORDS:
            turn.timings["heard_ms"] = round((turn.began - self._speech_ended) * 1000)
            turn.began = self._speech_ended
        self._speech_ended, self._held = None, False
        turn.mark("recalled")
        session.begin(turn)
        try:
            if not await self._serve_memory(turn):
                await self._answer(turn)
        except Exception as error:  # whatever went wrong, the user must not be left in silence
            known = isinstance(error, ModelError)
            failure = error if isinstance(error, ModelError) else ModelError(repr(error))
            log.error("No reply in %s: %s", session.id, failure, exc_info=not known)
            turn.errors.append(str(failure))
            await self._fail(turn, failure)
        await self._played(ends_turn=True)

    async def _serve_memory(self, turn: Turn) -> bool:
        """See the user's requests of memory through. Returns whether that is the whole reply."""
        session = self._session
        with self._holding():
            results = await session.curator.results()
            await session.drop_forgotten()
        session.curator.tell_model(results)
        for heard in results:
            if heard.say:
                turn.mark("first_token")
                await self._speak(f"{heard.say} ")
        if whole := bool(results and results[-1].say):
            session.ahead.guess(None)
            await self._end_response()
        return whole

    async def _answer(self, turn: Turn) -> None:
        spoke = False
        for _ in range(MAX_TOOL_ROUNDS):
            with self._holding():
                await self._session.warmed()
                with open_turn(self._session.services.settings.home):
                    wanted = await self._stream(turn)
                spoke = self._in_response
                await self._end_response()
                if not wanted:
                    break
                await self._run_tools(turn, wanted)
        else:
            raise ModelError(f"The model asked for tools {MAX_TOOL_ROUNDS} times without answering")
        if not spoke:
            raise ModelError("The reply was empty", "Sorry, I drew a blank. Could you ask again?")

    async def _stream(self, turn: Turn, *, retry: bool = True) -> ToolCalls | None:
        session = self._session
        wanted, speakable, allowed = None, SpeakableText(), session.memory.word_filter()
        guess = session.ahead.take(turn)
        try:
            async with aclosing(guess.response() if guess else session.chat.reply(turn)) as reply:
                async for item in reply:
                    if isinstance(item, Delay):
                        await self._hold(0, item.notice)
                    elif isinstance(item, ToolCalls):
                        wanted = item
                    else:
                        turn.mark("first_token")
                        await self._speak(allowed.feed(speakable.feed(item)))
        except ModelError as error:
            if not (retry and error.retry) or self._in_response:
                raise
            log.warning("Trying again in %s: %s", self._session.id, error)
            turn.errors.append(f"{error} (tried again)")
            await asyncio.sleep(RETRY_AFTER_SECONDS)
            return await self._stream(turn, retry=False)
        await self._speak(allowed.feed(speakable.feed("", last=True)) + allowed.flush())
        return wanted

    async def _run_tools(self, turn: Turn, wanted: ToolCalls) -> None:
        run = self._session.run_tool
        tasks = [self.create_task(run(name, given)) for _, name, given in wanted.calls]
        try:
            await self._played()  # words before the call take their place in the context first
            await asyncio.gather(*tasks)
        finally:
            self._keep_results(turn, wanted, tasks)

    def _keep_results(
        self, turn: Turn, wanted: ToolCalls, tasks: Sequence[asyncio.Task[Outcome]]
    ) -> None:
        """Give every call its result, even after a barge-in: the tool may have had its effect."""
        context = self._session.recorder.context
        context.add_message(wanted.entry())
        for (id, name, _), task in zip(wanted.calls, tasks, strict=True):
            outcome = Outcome("Cancelled: the user spoke before this finished.", True, "allowed", 0)
            if not task.cancel() and not task.cancelled():
                outcome = task.result()
            result: Any = {"tool_call_id": id, "content": outcome.text, "is_error": outcome.error}
            context.add_message({"role": "tool"} | result)
            turn.tools.append(
                {
                    "name": name,
                    "decision": outcome.decision,
                    "ms": outcome.ms,
                    "error": outcome.error,
                }
            )

    async def _fail(self, turn: Turn, error: ModelError) -> None:
        recorder = self._session.recorder
        if self._in_response:
            recorder.cutting_off = True
            await self._end_response()
            await self._played()
            recorder.snapshot()
            recorder.cutting_off = False
        if isinstance(error, RefusalError):
            entries = recorder.context.messages
            asked = [index for index, entry in enumerate(entries) if role_of(entry) == "user"]
            recorder.replace(entries[asked[-1] :] if asked else [])
        await self._notify(error.notice)

    @contextmanager
    def _holding(self) -> Iterator[None]:
        task = asyncio.create_task(self._hold(HOLD_AFTER_SECONDS))
        try:
            yield
        finally:
            task.cancel()

    async def _hold(self, after_seconds: float, notice: str | None = None) -> None:
        await asyncio.sleep(after_seconds)
        if notice:
            self._held = True
            await self._notify(notice)
        elif not (self._held or self._in_response):
            self._held = True
            await self._notify(HOLDING_PHRASE, "hold")

    async def _notify(self, text: str, type: str = "notice") -> None:
        await self.push_frame(client_message(type, text=text))
        if not (self._skip_tts or self.voiceless):
            await self.push_frame(TTSSpeakFrame(text, append_to_context=False))

    async def _speak(self, text: str) -> None:
        if not (text if self._in_response else text.strip()):
            return
        if not self._in_response:
            self._in_response = True
            await self.push_frame(client_message("reply"))
            await self._push(LLMFullResponseStartFrame())
        await self._push(LLMTextFrame(text))

    async def _end_response(self) -> None:
        if self._in_response:
            self._in_response = False
            await self._push(LLMFullResponseEndFrame())

    async def _push(
        self, frame: LLMTextFrame | LLMFullResponseStartFrame | LLMFullResponseEndFrame
    ) -> None:
        frame.skip_tts = self._skip_tts or self.voiceless
        await self.push_frame(frame)

    async def _played(self, *, ends_turn: bool = False) -> None:
        await self.push_frame(frame := Played(ends_turn=ends_turn))
        await frame.arrived.wait()
