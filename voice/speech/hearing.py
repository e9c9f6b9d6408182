"""What all recognisers share: finding speech in the audio, and transcribing it in order."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable

from pipecat.audio.vad.vad_controller import VADController
from pipecat.frames.frames import (
    BotStartedSpeakingFrame,
    BotStoppedSpeakingFrame,
    CancelFrame,
    EndFrame,
    Frame,
    InputAudioRawFrame,
    StartFrame,
    SystemFrame,
    UserSpeakingFrame,
    UserStartedSpeakingFrame,
    UserStoppedSpeakingFrame,
    VADUserStartedSpeakingFrame,
    VADUserStoppedSpeakingFrame,
)
from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregator
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor, FrameProcessorSetup
from pipecat.utils.time import time_now_iso8601

from context_engine.language import catalogue
from voice.speech.detector import WINDOW_BYTES, SharedSilero
from voice.speech.echo import Echo
from voice.speech.faults import report
from voice.speech.frames import (
    CaughtUpFrame,
    HeardFrame,
    HearingFrame,
    LullFrame,
    PausedFrame,
    RevisedFrame,
    StirFrame,
)
from voice.speech.models import INPUT_RATE
from voice.speech.playback import Playback, is_wordless
from voice.speech.utterance import BYTES_A_SECOND, Utterance

log = logging.getLogger(__name__)

# A soft first word comes before the detector is sure. Other talk may, too.
_PRE_ROLL_BYTES, _PRE_ROLL_BYTES_IN_TALK = BYTES_A_SECOND, BYTES_A_SECOND * 2 // 5
_GAP_BYTES = 3 * BYTES_A_SECOND  # of a pause inside a turn, which may hold soft words
_LAST_SOUND_WINDOWS = 5  # kept after the user's last clear one, when other talk follows
_PUZZLING_WINDOWS = 8  # of clear speech without words, which is more than a cough
_INSISTENT_WINDOWS = 75  # of speech over hers, which then ends her reply whatever its words
_TURN_BYTES = 8 * BYTES_A_SECOND  # as much as Smart Turn judges
_ECHO_CHECK_BYTES = BYTES_A_SECOND // 8
_MAX_EXCUSES = 2  # in a row, or a radio would keep her asking
_MAX_UTTERANCE_BYTES = 120 * BYTES_A_SECOND
_MAX_BACKLOG_BYTES = 600 * BYTES_A_SECOND
# The client's playback buffer and the room carry Annie's voice past the end of her audio.
_ECHO_SECONDS = 0.6
_LAST_WORDS_SECONDS = 10


class Hearing(FrameProcessor, ABC):
    """Speech to text, behind its own voice detector.

    With the detector here, and not further down the pipeline, an utterance is cut at the right
    samples however far a busy machine falls behind, and silence never reaches the recogniser.
    A sound that may be nothing is kept from the rest of the call until it proves to hold words.
    So is speech over Annie's, which pauses her until it proves to ask for the floor.
    """

    keen = False
    """Whether it costs nothing to try a sound that the detector does not take for a voice."""

    def __init__(self, detector: SharedSilero, *, loudspeaker: bool = False) -> None:
        super().__init__()
        self.seconds = 0.0
        self.loudspeaker = loudspeaker
        self.language = "en"
        self._echo = Echo()
        self.playback = Playback(self._echo.played)
        self._deaf_until = self._stopped_at = 0.0
        self._turn_audio, self._stopped_audio = bytearray(), b""
        self._aside = ""  # words that did not ask for the floor, but may open some that do
        self._in_turn = self._announced = self._has_words = False
        self._revision: RevisedFrame | None = None
        self._excuse, self._excuses = "", 0
        self._silero = detector
        self._detector = VADController(detector, speech_activity_period=1)
        self._detector.add_event_handler("on_speech_started", self._speech_started)
        self._detector.add_event_handler("on_speech_stopped", self._speech_stopped)
        self._detector.add_event_handler("on_speech_activity", self._speech_goes_on)
        self._pre_roll = bytearray()
        self._current: Utterance | None = None
        self._waiting: deque[Utterance] = deque()
        self._more = asyncio.Event()
        self._closing = False
        self._worker: asyncio.Task[None] | None = None

    @property
    def _busy(self) -> bool:
        return self._in_turn or bool(self._waiting)

    @abstractmethod
    async def transcribe(self, utterance: Utterance) -> str:
        """Return the words, once the utterance has ended, or raise `AnnieError`."""

    async def idle(self, more: asyncio.Event) -> None:
        """Pass the time until `more` is set, or raise `AnnieError`."""
        await more.wait()

    def lead_in(self, audio: bytes) -> bytes:
        """What to hear of the audio from before speech was detected."""
        return audio[-_PRE_ROLL_BYTES:]

    async def detected(self, frame: Frame) -> None:
        """Told of all audio, and of each start and stop of speech, even if the call is not."""

    def turn_ended(self) -> None:
        """What follows is no part of what went before."""
        if not self._has_words:
            self._silero.speaker.forget()
        self._turn_audio.clear()
        self._aside, self._has_words = "", False

    def excuse(self) -> str | None:
        """What to say after a turn without words, if someone did speak."""
        excuse, self._excuse = self._excuse, ""
        self._excuses += bool(excuse)
        if not excuse or self._excuses > _MAX_EXCUSES:
            return None
        return catalogue.say(self.language, f"speech.{excuse}")

    async def caught_up(self) -> None:
        """Wait until each sound queued so far has become a turn, or proved to be none."""
        await _passed(self)
        doubtful = list(self._waiting)
        while any(one in self._waiting and not one.announced for one in doubtful):
            await asyncio.sleep(0.01)
        if self.next:
            await _passed(self.next)

    async def speech_resumed(self) -> bool:
        """Whether another utterance follows the one in hand. It waits while that is in doubt."""
        deadline = time.monotonic() + 2 * self._silero.params.start_secs
        while self._silero.unsure and len(self._waiting) < 2 and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        return len(self._waiting) > 1

    async def caption(self, text: str) -> None:
        """Show the words so far."""
        await self._take_floor(text.rpartition(" ")[0])  # the last word may be half of one
        if self._announced:
            await self.push_frame(HearingFrame(text, "", time_now_iso8601()))

    async def foretell(self, utterance: Utterance, text: str, replaces: str = "") -> None:
        """Offer the words up to a lull, unless more have been spoken since."""
        if text and utterance.settled and len(self._waiting) == 1:
            await self._take_floor(text)
            if self._announced:
                await self.push_frame(LullFrame(text, replaces))

    async def setup(self, setup: FrameProcessorSetup) -> None:  # type: ignore[override]
        await super().setup(setup)
        await self._detector.setup(setup)
        if isinstance(self.next, LLMUserAggregator):
            self.next.add_event_handler("on_before_process_frame", _revise)

    async def cleanup(self) -> None:
        await super().cleanup()  # type: ignore[no-untyped-call]
        await self._detector.cleanup()
        if self._worker:
            await self.cancel_task(self._worker)

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        if isinstance(frame, InputAudioRawFrame):  # most of a call's frames, so no observer is told
            for at in range(0, len(frame.audio), WINDOW_BYTES):
                await self._listen(frame.audio[at : at + WINDOW_BYTES])
            return
        await super().process_frame(frame, direction)
        if isinstance(frame, EndFrame | CancelFrame):
            await self._hear_last_words()
        elif isinstance(frame, UserStartedSpeakingFrame | UserStoppedSpeakingFrame):
            self._in_turn = isinstance(frame, UserStartedSpeakingFrame)
            if not self._in_turn:
                self.turn_ended()
                self._pause_if_spoken_over()
        elif self.loudspeaker and isinstance(frame, BotStartedSpeakingFrame):
            self._deaf_until = float("inf")
        elif self.loudspeaker and isinstance(frame, BotStoppedSpeakingFrame):
            self._deaf_until = time.monotonic() + _ECHO_SECONDS
        await self.push_frame(frame, direction)
        if isinstance(frame, StartFrame):
            await self._detector.start()
            self._worker = self.create_task(self._work())

    async def _listen(self, heard: bytes) -> None:
        if self._closing:
            return
        # Someone who was already speaking when Annie began keeps the floor.
        deaf = time.monotonic() < self._deaf_until and not self._current
        cleaned = None if deaf else self._echo.clean(heard)
        self._silero.masked = cleaned is None
        frame = InputAudioRawFrame(bytes(len(heard)) if cleaned is None else cleaned, INPUT_RATE, 1)
        await self.detected(frame)
        self._turn_audio += frame.audio
        del self._turn_audio[: -(_TURN_BYTES if self._busy else _PRE_ROLL_BYTES)]
        if self._current:
            self._current.add(frame.audio)
            if len(self._current.audio) >= _MAX_UTTERANCE_BYTES:
                await self._begin(self._current.end())
        else:
            self._pre_roll += frame.audio
            del self._pre_roll[:-_GAP_BYTES]
        self._silero.keen = self.keen and not (self._in_turn or self._announced)
        unsure = self._silero.unsure
        await self._detector.process_frame(frame)
        if unsure != self._silero.unsure:
            await self.push_frame(StirFrame(not unsure))
        if self._current:
            await self._follow(self._current)

    async def _follow(self, current: Utterance) -> None:
        """Note on the utterance what the detector has made of its latest audio."""
        silero, speaker, length = self._silero, self._silero.speaker, len(current.audio)
        if speaker.displaced:
            began = length - speaker.displaced * WINDOW_BYTES
            speaker.displaced, current.displaces = 0, True
            current.start = max(0, began - _PRE_ROLL_BYTES_IN_TALK)
        soft_bytes = (speaker.soft_windows - _LAST_SOUND_WINDOWS) * WINDOW_BYTES
        overheard = speaker.gone and (current.stop or silero.overhears)
        current.stop = (current.stop or max(0, length - soft_bytes)) if overheard else None
        if not current.announced:
            self._look_for_echo(current)
        if silero.voiced and not current.voiced:
            current.voiced, current.start = True, max(current.start, length - _GAP_BYTES)
        current.echo &= not silero.voiced
        current.voiced_windows, current.clear_windows = silero.voiced_windows, silero.clear_windows
        held = self._speaks_over and silero.voiced_windows < _INSISTENT_WINDOWS
        if current.voiced and not (current.announced or current.echo or held):
            await self._announce()
        self._pause_if_spoken_over()
        settled = current.settled
        current.lull(silero.lulled)
        if settled and not current.settled and current.announced:
            await self.push_frame(LullFrame())

    def _look_for_echo(self, current: Utterance) -> None:
        if len(current.audio) >= current.checked + _ECHO_CHECK_BYTES or not current.checked:
            current.checked = len(current.audio)
            if self._echo.discover(doubted=self._silero.voiced_windows < _PUZZLING_WINDOWS):
                current.echo, current.start = True, len(current.audio)
                self._silero.start_over()

    @property
    def _speaks_over(self) -> bool:
        """Whether speech now is over Annie's, and has yet to take the floor from her."""
        return self.playback.playing and not (self._in_turn or self._announced)

    def _pause_if_spoken_over(self) -> None:
        if self._speaks_over and any(one.voiced and not one.echo for one in self._waiting):
            self.playback.pause()
        elif not (self._in_turn or self._announced):
            self.playback.resume()

    async def _take_floor(self, text: str) -> None:
        """Announce the utterance in hand, if these words of it call for that."""
        if self._announced or not self._waiting or self._waiting[0].echo:
            return
        if self._speaks_over and self.playback.yields_to(text, self.language):
            await self._announce()

    async def _announce(self) -> None:
        """Tell the call that the user has spoken, which interrupts Annie."""
        if not (self._in_turn or self._announced):
            self._excuse = ""
        self._announced = True
        for utterance in self._waiting:
            utterance.announced = True
        start_secs = self._silero.params.start_secs
        await self.broadcast_frame(VADUserStartedSpeakingFrame, start_secs=start_secs)
        if self._current:
            self._current.announced = True
        else:
            await self._announce_stop()

    async def _announce_stop(self) -> None:
        late = time.monotonic() - self._stopped_at
        await self.push_frame(PausedFrame(self._stopped_audio))
        stop_secs = self._silero.params.stop_secs + late
        await self.broadcast_frame(VADUserStoppedSpeakingFrame, stop_secs=stop_secs)

    async def _begin(self, audio: bytes) -> None:
        before, self._current = self._current, Utterance(audio)
        self._current.voiced = self._silero.voiced or not self.keen
        self._current.announced = bool(before and before.announced)
        if sum(len(waiting.audio) for waiting in self._waiting) > _MAX_BACKLOG_BYTES:
            await self.push_error(
                "Speech recognition is ten minutes behind, so new speech is skipped. "
                "Send audio no faster than it is spoken, or choose a smaller ANNIE_STT_MODEL."
            )
            return
        self._waiting.append(self._current)
        self._more.set()

    async def _speech_started(self, _: VADController) -> None:
        audio, self._pre_roll = bytes(self._pre_roll), bytearray()
        if self._silero.speaker.in_talk:
            audio = audio[-_PRE_ROLL_BYTES_IN_TALK:]
        await self._begin(self.lead_in(audio))
        start_secs = self._silero.params.start_secs
        await self.detected(VADUserStartedSpeakingFrame(start_secs=start_secs))

    async def _speech_goes_on(self, _: VADController) -> None:
        if self._announced:
            await self.broadcast_frame(UserSpeakingFrame)

    async def _speech_stopped(self, _: VADController) -> None:
        stop_secs = self._silero.params.stop_secs
        await self.detected(VADUserStoppedSpeakingFrame(stop_secs=stop_secs))
        self._stopped_at, self._stopped_audio = time.monotonic(), bytes(self._turn_audio)
        if self._current:
            if self._current.announced:
                await self._announce_stop()
            self._pre_roll = bytearray(self._current.end(self._silero.room))
        self._current = None
        await self._catch_up()

    async def _catch_up(self) -> None:
        if self._waiting or self._current or self._closing:
            return
        if self._announced:
            self._announced = False
            await self.push_frame(CaughtUpFrame(bool(self._excuse)))
        elif not self._in_turn:
            self.turn_ended()

    async def _hear_last_words(self) -> None:
        """Transcribe what was said just before hanging up."""
        self._closing = True
        self._more.set()
        await self._detector.stop()
        if self._current:
            self._current.end()
        if self._worker and self._waiting:
            await asyncio.wait([self._worker], timeout=_LAST_WORDS_SECONDS)
            if self._waiting:
                log.warning("The call ended before its last words were transcribed.")

    async def _work(self) -> None:
        while self._waiting or not self._closing:
            if self._waiting:
                await self._hear(self._waiting[0])
                await self.speech_resumed()
                self._waiting.popleft()
                self._pause_if_spoken_over()
                await self._catch_up()
            else:
                self._more.clear()
                if self.is_usable:
                    try:
                        await self.idle(self._more)
                    except Exception as error:
                        await report(self, error)
                await self._more.wait()

    async def _hear(self, utterance: Utterance) -> None:
        try:
            text = await self.transcribe(utterance) if self.is_usable else None
        except Exception as error:
            return await report(self, error)
        revision, self._revision = self._revision, None
        if text is None or utterance.echo:
            return None
        if text and is_wordless(text, self.language):
            text, utterance.wordless = "", True
        if not utterance.announced:
            wanted = self.playback.yields_to(text, self.language) if self._speaks_over else text
            if not (wanted or (utterance.foreign and utterance.voiced)):
                self._aside = f"{self._aside} {text}".strip()
                return None
            await self._announce()
        if text:
            text, self._aside = f"{self._aside} {text}".strip(), ""
            self._excuse, self._excuses, self._has_words = "", 0, True
            await self.push_frame(HeardFrame(text, "", time_now_iso8601(), finalized=True))
        elif utterance.foreign:
            self._excuse = "other_language"
        elif utterance.clear_windows >= _PUZZLING_WINDOWS and not utterance.wordless:
            self._excuse = self._excuse or "again"
        if revision:
            await self.push_frame(revision)
        return None


async def _passed(processor: FrameProcessor) -> None:
    """Wait until it has taken in the audio and other system frames that it has been sent."""
    arrived = asyncio.Event()

    async def note(*_: object) -> None:
        arrived.set()

    await processor.queue_frame(SystemFrame(), callback=note)
    await arrived.wait()


async def _revise(user: LLMUserAggregator, frame: Frame) -> None:
    """Change the turn that is being gathered. Clients, which add pieces up, are not told."""
    if isinstance(frame, RevisedFrame) and (said := user.aggregation_string()).endswith(
        frame.pieces
    ):
        await user.reset()
        whole = HeardFrame(said.removesuffix(frame.pieces) + frame.whole, "", time_now_iso8601())
        await user.process_frame(whole, FrameDirection.DOWNSTREAM)


class BatchHearing(Hearing):
    """For a recogniser that takes each utterance whole, as 16-bit mono audio at `INPUT_RATE`."""

    def __init__(
        self,
        recognise: Callable[[bytes], Awaitable[str]],
        detector: SharedSilero,
        *,
        close: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        super().__init__(detector)
        self._recognise, self._close = recognise, close

    async def transcribe(self, utterance: Utterance) -> str:
        audio = await utterance.whole()
        self.seconds += len(audio) / BYTES_A_SECOND
        return await self._recognise(audio)

    async def cleanup(self) -> None:
        await super().cleanup()
        if self._close:
            await self._close()
