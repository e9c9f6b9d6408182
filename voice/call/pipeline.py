"""One connection's Pipecat pipeline, around a conversation."""

import asyncio
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from pipecat.frames.frames import (
    BotSpeakingFrame,
    BotStartedSpeakingFrame,
    CancelFrame,
    EndFrame,
    ErrorFrame,
    Frame,
    InputAudioRawFrame,
    InterruptionFrame,
    LLMMessagesAppendFrame,
    LLMRunFrame,
    OutputAudioRawFrame,
    OutputTransportMessageUrgentFrame,
    UserSpeakingFrame,
    VADUserStartedSpeakingFrame,
)
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    UserTurnStoppedMessage,
)
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
from pipecat.processors.frameworks.rtvi.models import ClientMessage
from pipecat.transports.base_input import BaseInputTransport
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.transports.base_transport import BaseTransport
from pipecat.workers.runner import WorkerRunner

from context_engine.activity import open_turn
from context_engine.language import catalogue
from voice.call.protocol import ClientMessages
from voice.call.relay import Relay
from voice.call.responder import Announce, Played, Responder, Say
from voice.conversation.conversation import Conversation
from voice.conversation.events import Notice, Recorded, Traced, Words
from voice.conversation.ringing import Ringing
from voice.speech.frames import CaughtUpFrame, HearingFrame, LullFrame
from voice.speech.hearing import Hearing
from voice.speech.models import INPUT_RATE, OUTPUT_RATE
from voice.speech.services import Speech
from voice.turn import Turn

#: Something that is due waits for this much silence, or for longer if she has asked a question.
PAUSE_SECONDS, ANSWER_SECONDS = 0.5, 6.0
IDLE = catalogue.say("en", "call.idle")
SLEEP_SECONDS = 120  # a jump of the wall clock beyond which the machine must have slept
LAST_WORDS_SECONDS = 5
SYNC_SECONDS = 900


class Call:
    """Runs a conversation over one transport, until either side ends it."""

    def __init__(
        self, conversation: Conversation, speech: Speech, transport: BaseTransport, *, greet: bool
    ) -> None:
        self.leaving = False
        self.greet = greet
        """Whether the greeting is still to come."""
        self._conversation, self._transport = conversation, transport
        self._settings, self._speculation = conversation.shared.settings, conversation.speculation
        asker = conversation.memory.asker
        self._stt = speech.stt(conversation.memory.keyterms, asker.language)
        self._tts = speech.tts(asker.voice, asker.language)
        self._responder = Responder(conversation)
        self._client = ClientMessages(conversation, transport.output())
        relay, turns = Relay(conversation), speech.turns(self._speculation.ready, asker.language)
        aggregators = LLMContextAggregatorPair(relay, user_params=turns)
        relay.watch(aggregators.assistant())
        self._user = aggregators.user()
        stages = [
            transport.input(),
            self._stt or _Without(InputAudioRawFrame),
            self._user,
            self._responder,
            self._tts,
            _Without(BotSpeakingFrame),
            transport.output(),
            _Without(OutputAudioRawFrame, BotSpeakingFrame),
            aggregators.assistant(),
            _Tail(self._reached_end),
        ]
        self._worker = PipelineWorker(
            Pipeline([stage for stage in stages if stage]),
            params=PipelineParams(
                audio_in_sample_rate=INPUT_RATE, audio_out_sample_rate=OUTPUT_RATE
            ),
            rtvi_processor=self._client,
            idle_timeout_secs=None,
            enable_turn_tracking=False,
        )
        self._ringing = Ringing(conversation, self._next_pause, self._ring)
        self._ready = asyncio.Event()
        self._announcing: Played | None = None
        self._active_at = time.monotonic()
        self._counted: dict[str, float] = {}
        self._floor_is_free = asyncio.Event()
        self._floor_is_free.set()
        self._open_turn = ExitStack()
        self._started = asyncio.Event()
        self._guess: str | None = None
        self._tasks = asyncio.TaskGroup()
        self._chores: list[asyncio.Task[None]] = []

        self._worker.add_event_handler("on_pipeline_started", lambda *_: self._started.set())
        self._worker.add_event_handler("on_pipeline_error", self._failed)
        self._client.add_event_handler("on_client_ready", self._client_ready)
        self._client.add_event_handler("on_client_message", self._client_asks)
        self._user.add_event_handler("on_user_turn_started", lambda *_: self._floor_is_free.clear())
        self._user.add_event_handler("on_user_turn_stopped", self._user_stopped)
        self._user.add_event_handler("on_before_process_frame", self._reached_user)
        if self._stt:
            self._connect_hearing(self._stt)

    def _connect_hearing(self, stt: Hearing) -> None:
        source, output = self._transport.input(), self._transport.output()
        if isinstance(source, BaseInputTransport):
            # Its own queue costs a task for every frame, and only passes the audio on.
            source.push_audio_frame = stt.queue_frame  # type: ignore[method-assign]
        if isinstance(output, BaseOutputTransport):
            stt.playback.attach(output)

    async def run(self) -> None:
        runner = WorkerRunner(handle_sigint=False)
        await runner.add_workers(self._worker)
        async with self._tasks:
            self._chore(self._pass_news_on())
            self._chore(self._end_when_idle())
            self._chore(self._ring_when_ready())
            try:
                await runner.run()
            finally:
                self.leaving = True
                self._open_turn.close()
                for chore in self._chores:
                    chore.cancel()
        if unbilled := self._speech_used():
            self._conversation.trace(Turn(usage=unbilled))

    async def hang_up(self, reason: str | None = None) -> None:
        """Stop speaking, take in what the user has said, and end. The client is told a reason."""
        if self.leaving:
            return
        self.leaving = self._responder.silenced = True
        with suppress(TimeoutError):
            async with asyncio.timeout(LAST_WORDS_SECONDS):
                await self._started.wait()
                if reason:
                    await self._client.send_server_message({"type": "ended", "reason": reason})
                await self._client.caught_up()
                await self._client.broadcast_interruption()  # type: ignore[no-untyped-call]
                await self._audio_caught_up()
                await self._worker.flush_pipeline()
        await self._worker.cancel()

    def _chore(self, work: Any) -> None:
        self._chores = [chore for chore in self._chores if not chore.done()]
        self._chores.append(self._tasks.create_task(work))

    async def _send(self, message: dict[str, Any]) -> None:
        frame = OutputTransportMessageUrgentFrame({"label": "rtvi-ai"} | message)
        await self._transport.output().queue_frame(frame)

    async def _tell(self, type: str, **fields: Any) -> None:
        await self._send({"type": "server-message", "data": {"type": type, **fields}})

    async def _client_ready(self, _: object) -> None:
        conversation, settings = self._conversation, self._settings
        await self._tell(
            "session",
            id=conversation.id,
            name=settings.name,
            memory=conversation.model.memory_status,
            incognito=conversation.incognito,
            hearing=bool(self._stt),
            speaking=bool(self._tts),
            context=conversation.model.chat.thresholds,
        )
        spent = conversation.shared.budget.spent_out
        if spent and self._tts and self._tts.billed:
            self._responder.voiceless = True  # or each refusal would cost more
        greeting = settings.greeting or self._say("greeting", name=settings.name)
        greet, self.greet = self.greet and not spent, False
        if greet and greeting.lower() == "auto":
            conversation.invite_greeting()
            await self._worker.queue_frame(LLMRunFrame())
        elif greet and greeting.lower() != "off":
            await self._responder.queue_frame(Say(Words(greeting)))
        conversation.check_budget()
        self._ready.set()

    def _say(self, key: str, **values: object) -> str:
        return catalogue.say(self._conversation.memory.asker.language, f"call.{key}", **values)

    async def _ring_when_ready(self) -> None:
        await self._ready.wait()
        await self._ringing.run()

    async def _next_pause(self) -> None:
        conversation = self._conversation
        while True:
            asked = conversation.skills.last and conversation.skills.last.then
            quiet = time.monotonic() - self._active_at >= (
                ANSWER_SECONDS if asked else PAUSE_SECONDS
            )
            busy = conversation.turn or not self._floor_is_free.is_set() or self.leaving
            if quiet and not busy and not conversation.shared.budget.spent_out:
                return
            await asyncio.sleep(0.05)

    async def _ring(self, event: dict[str, Any], words: str) -> bool:
        self._announcing = played = Played()
        await self._responder.queue_frame(Announce(event, words, chimes=bool(self._tts)))
        await self._responder.queue_frame(played)
        await played.arrived.wait()
        whole, self._announcing = self._announcing is played, None
        return whole and not self.leaving

    async def _client_asks(self, _: object, message: ClientMessage) -> None:
        if message.type == "sync" and not self.leaving:
            self._chore(self._sync(message.msg_id))
        else:
            error = {"error": f"Unknown request {message.type!r}."}
            await self._send({"type": "error-response", "id": message.msg_id, "data": error})

    async def _sync(self, id: str) -> None:
        """Respond once everything that the client sent before has been answered in full."""
        await self._conversation.model.warmed()
        if self._ready.is_set() and not self._conversation.shared.budget.spent_out:
            await self._ringing.opened.wait()
        await self._audio_caught_up()
        await self._floor_is_free.wait()
        await self._conversation.news.join()  # such as her asking again
        await self._worker.flush_pipeline(SYNC_SECONDS)
        await self._conversation.news.join()
        await self._send({"type": "server-response", "id": id, "data": {"t": "sync"}})

    async def _audio_caught_up(self) -> None:
        if self._stt:
            await self._stt.caught_up()
            await asyncio.sleep(0)  # the turn's start, if there was one, is announced by a task

    async def _reached_user(self, _: object, frame: Frame) -> None:
        if isinstance(frame, LLMMessagesAppendFrame):
            if said := self._user.aggregation_string():  # spoken first, though its turn is open
                frame.messages.insert(0, {"role": "user", "content": said})
                await self._user.reset()
        elif self.leaving:
            return
        elif isinstance(frame, LullFrame):
            said = self._user.aggregation_string().removesuffix(frame.replaces).rstrip()
            self._speculate(frame.text and f"{said} {frame.text}".strip())
        elif isinstance(frame, HearingFrame):
            self._speculation.heard(f"{self._user.aggregation_string()} {frame.text}".strip())
        elif isinstance(frame, CaughtUpFrame):
            self._speculate(self._user.aggregation_string())
        elif isinstance(frame, VADUserStartedSpeakingFrame):
            self._speculate(None)

    def _speculate(self, text: str | None) -> None:
        self._guess = text
        self._speculation.guess(text)

    async def _user_stopped(self, _: object, __: object, message: UserTurnStoppedMessage) -> None:
        # A cough that cut a reply short before its first word must not leave the question open.
        if self._conversation.owes_answer and not message.content:
            await self._user.queue_frame(LLMRunFrame())
        elif not message.content:
            self._open_turn.close()
            if self._stt and not self.leaving and (excuse := self._stt.excuse()):
                self._conversation.news.put_nowait(Notice(excuse))
        self._guess = None
        self._floor_is_free.set()

    def _reached_end(self, frame: Frame) -> None:
        conversation, turn = self._conversation, self._conversation.turn
        if isinstance(frame, Played | InterruptionFrame | UserSpeakingFrame):
            self._active_at = time.monotonic()
        if isinstance(frame, BotStartedSpeakingFrame) and turn and "first_token_ms" in turn.timings:
            turn.mark("first_audio")
        if isinstance(frame, Played | BotStartedSpeakingFrame | InterruptionFrame):
            self._open_turn.close()
        cut_short = isinstance(frame, InterruptionFrame | CancelFrame | EndFrame)
        if turn and (cut_short or isinstance(frame, Played)):
            turn.usage.update(self._speech_used())
        if cut_short:
            conversation.interrupted()
        if cut_short and (played := self._announcing) and not played.arrived.is_set():
            self._announcing = None
            played.arrived.set()
        if isinstance(frame, InterruptionFrame) and not self.leaving:
            conversation.user_began(spoken=not self._floor_is_free.is_set())
            self._speculation.guess(self._guess)  # words over hers are known before they stop her
            self._open_turn.enter_context(open_turn(self._settings.home))
        elif isinstance(frame, Played):
            frame.arrived.set()

    def _speech_used(self) -> Any:
        """The speech that has not been traced yet."""
        totals = {"stt_seconds": self._stt.seconds} if self._stt else {}
        if self._tts:
            totals |= {"tts_seconds": self._tts.seconds, "tts_chars": self._tts.chars}
        before, self._counted = self._counted, totals
        used = {key: round(total - before.get(key, 0), 2) for key, total in totals.items()}
        return {key: amount for key, amount in used.items() if amount}

    async def _failed(self, _: object, frame: ErrorFrame) -> None:
        conversation = self._conversation
        if conversation.turn:
            conversation.turn.errors.append(frame.error)
        else:
            conversation.trace(Turn(errors=[frame.error]))
        if self._stt and frame.processor is self._stt:
            conversation.news.put_nowait(Notice(self._say("deaf")))
        elif self._tts and frame.processor is self._tts:
            self._responder.voiceless = not self._tts.is_usable
            await self._tell("notice", text=self._say("voice_failed", error=frame.error))

    async def _pass_news_on(self) -> None:
        await self._started.wait()
        while True:
            news = await self._conversation.news.get()
            try:
                match news:
                    case Notice():
                        await self._responder.queue_frame(Say(news))
                    case Recorded(message):
                        shown = message.model_dump(include={"id", "role", "text", "interrupted"})
                        await self._tell("message", **shown)
                    case Traced(fields):
                        await self._tell("trace", **fields)
            finally:
                self._conversation.news.task_done()

    async def _end_when_idle(self) -> None:
        conversation, limit = self._conversation, self._settings.idle_minutes * 60
        while True:
            before = time.time()
            await asyncio.sleep(min(1, limit))
            if time.time() - before > SLEEP_SECONDS:
                return conversation.news.put_nowait(Notice(self._say("slept"), ends="sleep"))
            if time.monotonic() - self._active_at > limit and not conversation.turn:
                since = self._active_at
                if await self._ringing.has_timer():
                    self._active_at = time.monotonic()
                elif since == self._active_at:
                    return conversation.news.put_nowait(Notice(self._say("idle"), ends="idle"))


class _Without(FrameProcessor):
    """Drops frames that come many times a second, and that nothing further on needs."""

    def __init__(self, *kinds: type[Frame]) -> None:
        super().__init__(enable_direct_mode=True)
        self._kinds = kinds

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        if not isinstance(frame, self._kinds):
            await super().process_frame(frame, direction)
            await self.push_frame(frame, direction)


class _Tail(FrameProcessor):
    """Sees each frame once it has been played and its words are in the context."""

    def __init__(self, seen: Callable[[Frame], None]) -> None:
        super().__init__(enable_direct_mode=True)
        self._seen = seen

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if direction == FrameDirection.DOWNSTREAM:
            self._seen(frame)
        await self.push_frame(frame, direction)
