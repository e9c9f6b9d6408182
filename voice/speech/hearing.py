"""What all recognisers share: finding speech in the audio, and transcribing it in order."""

import asyncio
import copy
import logging
import math
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass

import numpy as np
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.audio.vad.vad_analyzer import VADAnalyzer, VADParams, VADState
from pipecat.audio.vad.vad_controller import VADController
from pipecat.frames.frames import (
    BotStartedSpeakingFrame,
    BotStoppedSpeakingFrame,
    CancelFrame,
    EndFrame,
    Frame,
    InputAudioRawFrame,
    InterimTranscriptionFrame,
    StartFrame,
    SystemFrame,
    TranscriptionFrame,
    UserSpeakingFrame,
    VADUserStartedSpeakingFrame,
    VADUserStoppedSpeakingFrame,
)
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor, FrameProcessorSetup
from pipecat.utils.time import time_now_iso8601

from voice.speech.faults import report
from voice.speech.models import INPUT_RATE

log = logging.getLogger(__name__)

BYTES_A_SECOND = 2 * INPUT_RATE
# The detector needs 0.2 s of clear speech, and a soft first word comes before that.
_PRE_ROLL_BYTES = BYTES_A_SECOND
_STEP_BYTES = BYTES_A_SECOND // 10  # the recogniser is woken for no less, until a lull
_MIN_AMPLITUDE = 0.002  # -54 dBFS; anything fainter is talk in another room
_MAX_UTTERANCE_BYTES = 120 * BYTES_A_SECOND
_MAX_BACKLOG_BYTES = 600 * BYTES_A_SECOND
# The client's playback buffer and the room carry Annie's voice past the end of her audio.
_ECHO_SECONDS = 0.6
_LAST_WORDS_SECONDS = 10
# This many of the detector's 32 ms windows without speech are a lull, which may become a pause.
_LULL_WINDOWS = 1
_FAINT = 0.2  # of an utterance's loudness; a tail that is louder may hold a soft last word


@dataclass
class HeardFrame(TranscriptionFrame, SystemFrame):
    """A transcript that no interruption discards, and that no hang-up overtakes."""


@dataclass
class HearingFrame(InterimTranscriptionFrame, SystemFrame):
    """A live caption, kept in order with the transcript that replaces it."""


@dataclass
class LullFrame(SystemFrame):
    """The utterance's words, if it turns out to have ended here. None once it has gone on."""

    text: str | None = None


@dataclass
class StirFrame(SystemFrame):
    """The detector has begun, or ceased, to hear what may be the start of speech."""

    stirring: bool = False


@dataclass
class CaughtUpFrame(SystemFrame):
    """Everything said so far has been transcribed, possibly as nothing."""


class SharedSilero(SileroVADAnalyzer):
    """A call's own detector state, on a network that is loaded once."""

    def __init__(self, loaded: SileroVADAnalyzer) -> None:
        VADAnalyzer.__init__(self, params=VADParams(min_volume=_MIN_AMPLITUDE))
        self._model = copy.copy(loaded._model)
        self._model.reset_states()
        self._windows_since_reset = self._low_confidence_windows = 0

    @property
    def unsure(self) -> bool:
        """Whether it hears what may be the start of speech."""
        return self._vad_state == VADState.STARTING

    @property
    def lulled(self) -> bool:
        """Whether it hears what may be the end of speech."""
        stopping = self._vad_state == VADState.STOPPING
        return stopping and self._vad_stopping_count >= _LULL_WINDOWS

    async def analyze_audio(self, buffer: bytes) -> VADState:
        # A window takes the network less time than handing it to a thread would.
        return self._run_analyzer(buffer)

    def voice_confidence(self, buffer: bytes) -> float:
        # The network is a call's largest cost, and sound this faint is ignored whatever it says.
        if self._vad_state == VADState.QUIET and loudness(buffer) < _MIN_AMPLITUDE / 4:
            return 0.0
        return super().voice_confidence(buffer)

    def _get_smoothed_volume(self, audio: bytes) -> float:
        # Pipecat's meter takes so long to rise that it misses a lone "No" and delays barge-in.
        return loudness(audio)


def loudness(audio: bytes | bytearray) -> float:
    """The root mean square, where full scale is 1."""
    samples = np.frombuffer(audio, np.int16).astype(np.float64)
    count = len(samples) or 1
    variance = np.square(samples).sum() / count - (samples.sum() / count) ** 2
    return math.sqrt(max(0, variance)) / 32768


class Utterance:
    """The audio from one pause to the next, readable while it is still being spoken."""

    def __init__(self, audio: bytes) -> None:
        self.audio = bytearray(audio)
        self._ended = False
        self._lull_at: int | None = None
        self._told_at: int | None = None
        self._read = 0
        self._changed = asyncio.Event()

    @property
    def settled(self) -> bool:
        """Whether nothing has been said since the last lull that `chunks` marked."""
        return self._lull_at is not None and self._lull_at == self._told_at

    def add(self, audio: bytes) -> None:
        steps = len(self.audio) // _STEP_BYTES
        self.audio += audio
        if len(self.audio) // _STEP_BYTES > steps:
            self._changed.set()

    def lull(self, quiet: bool) -> None:
        if quiet != (self._lull_at is not None):
            self._lull_at = len(self.audio) if quiet else None
            self._changed.set()

    def end(self) -> bytes:
        """Returns the faint tail that is left unheard, which may be a soft word of the next one."""
        if loudness(self.audio[self._lull_at :]) > _FAINT * loudness(self.audio):
            self._lull_at = None
        self._ended = True
        self._changed.set()
        if not self.settled:
            return b""
        tail, self.audio = self.audio[self._read :], self.audio[: self._read]
        return bytes(tail)

    async def whole(self) -> bytes:
        """All the audio, once the utterance has ended, with the quiet that ended it."""
        while not self._ended:
            self._changed.clear()
            await self._changed.wait()
        return bytes(self.audio)

    async def chunks(self) -> AsyncIterator[bytes]:
        """The audio from its start, at most a second at a time. An empty chunk marks a lull.

        If the utterance ends in that lull, nothing follows: so recognition can finish during the
        0.2 s that it takes to be sure of a pause.
        """
        self._read, self._told_at = 0, None
        while True:
            chunk = bytes(self.audio[self._read : self._read + BYTES_A_SECOND])
            if chunk and not self.settled:
                self._read += len(chunk)
                yield chunk
            elif self._ended:
                return
            elif self._lull_at is not None and not self.settled:
                self._told_at = self._lull_at
                yield b""
            else:
                self._changed.clear()
                await self._changed.wait()


class Hearing(FrameProcessor, ABC):
    """Speech to text, behind its own voice detector.

    With the detector here, and not further down the pipeline, an utterance is cut at the right
    samples however far a busy machine falls behind, and silence never reaches the recogniser.
    """

    def __init__(self, detector: SharedSilero, *, loudspeaker: bool = False) -> None:
        super().__init__()
        self.seconds = 0.0
        self.loudspeaker = loudspeaker
        self._deaf_until = 0.0
        self._silero = detector
        self._detector = VADController(detector)
        self._detector.add_event_handler("on_speech_started", self._speech_started)
        self._detector.add_event_handler("on_speech_stopped", self._speech_stopped)
        self._detector.add_event_handler("on_speech_activity", self._speech_goes_on)
        self._pre_roll = b""
        self._current: Utterance | None = None
        self._waiting: deque[Utterance] = deque()
        self._more = asyncio.Event()
        self._closing = False
        self._worker: asyncio.Task[None] | None = None

    @abstractmethod
    async def transcribe(self, utterance: Utterance) -> str:
        """Return the words, once the utterance has ended, or raise `AnnieError`."""

    async def idle(self, more: asyncio.Event) -> None:
        """Pass the time until `more` is set, or raise `AnnieError`."""
        await more.wait()

    def lead_in(self, audio: bytes) -> bytes:
        """What to hear of the last second before speech was detected."""
        return audio

    async def speech_resumed(self) -> bool:
        """Whether another utterance follows the one in hand. It waits while that is in doubt."""
        deadline = time.monotonic() + 2 * self._silero.params.start_secs
        while self._silero.unsure and len(self._waiting) < 2 and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        return len(self._waiting) > 1

    async def caption(self, text: str) -> None:
        """Show the words so far."""
        await self.push_frame(HearingFrame(text, "", time_now_iso8601()))

    async def foretell(self, utterance: Utterance, text: str) -> None:
        """Offer the words up to a lull, unless more have been spoken since."""
        if text and utterance.settled and len(self._waiting) == 1:
            await self.push_frame(LullFrame(text))

    async def setup(self, setup: FrameProcessorSetup) -> None:  # type: ignore[override]
        await super().setup(setup)
        await self._detector.setup(setup)

    async def cleanup(self) -> None:
        await super().cleanup()  # type: ignore[no-untyped-call]
        await self._detector.cleanup()
        if self._worker:
            await self.cancel_task(self._worker)

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, InputAudioRawFrame):
            await self._listen(frame)
        elif isinstance(frame, EndFrame | CancelFrame):
            await self._hear_last_words()
        elif self.loudspeaker and isinstance(frame, BotStartedSpeakingFrame):
            self._deaf_until = float("inf")
        elif self.loudspeaker and isinstance(frame, BotStoppedSpeakingFrame):
            self._deaf_until = time.monotonic() + _ECHO_SECONDS
        await self.push_frame(frame, direction)
        if isinstance(frame, StartFrame):
            await self._detector.start()
            self._worker = self.create_task(self._work())

    async def _listen(self, frame: InputAudioRawFrame) -> None:
        if self._closing:
            return
        # Someone who was already speaking when Annie began keeps the floor.
        if time.monotonic() < self._deaf_until and not self._current:
            frame.audio = bytes(len(frame.audio))
        if self._current:
            self._current.add(frame.audio)
            if len(self._current.audio) >= _MAX_UTTERANCE_BYTES:
                await self._begin(self._current.end())
        else:
            self._pre_roll = self._pre_roll[-_PRE_ROLL_BYTES:] + frame.audio
        unsure = self._silero.unsure
        await self._detector.process_frame(frame)
        if unsure != self._silero.unsure:
            await self.push_frame(StirFrame(not unsure))
        if current := self._current:
            settled = current.settled
            current.lull(self._silero.lulled)
            if settled and not current.settled:
                await self.push_frame(LullFrame())

    async def _begin(self, audio: bytes) -> None:
        self._current = Utterance(audio)
        if sum(len(waiting.audio) for waiting in self._waiting) > _MAX_BACKLOG_BYTES:
            await self.push_error(
                "Speech recognition is ten minutes behind, so new speech is skipped. "
                "Send audio no faster than it is spoken, or choose a smaller ANNIE_STT_MODEL."
            )
            return
        self._waiting.append(self._current)
        self._more.set()

    async def _speech_started(self, _: VADController) -> None:
        audio, self._pre_roll = self._pre_roll, b""
        await self._begin(self.lead_in(audio))
        await self.broadcast_frame(
            VADUserStartedSpeakingFrame, start_secs=self._silero.params.start_secs
        )

    async def _speech_goes_on(self, _: VADController) -> None:
        await self.broadcast_frame(UserSpeakingFrame)

    async def _speech_stopped(self, _: VADController) -> None:
        await self.broadcast_frame(
            VADUserStoppedSpeakingFrame, stop_secs=self._silero.params.stop_secs
        )
        if self._current:
            self._pre_roll = self._current.end()
        self._current = None
        if not self._waiting:
            await self.push_frame(CaughtUpFrame())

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
                if not (self._waiting or self._current or self._closing):
                    await self.push_frame(CaughtUpFrame())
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
            if self.is_usable and (text := await self.transcribe(utterance)):
                await self.push_frame(HeardFrame(text, "", time_now_iso8601(), finalized=True))
        except Exception as error:
            await report(self, error)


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
