"""Annie's voice on its way out: pausing it, and whether what was said over it ends it."""

import asyncio
import re
from collections import deque
from collections.abc import Callable

from pipecat.audio.filters.base_audio_filter import BaseAudioFilter
from pipecat.frames.frames import (
    AggregatedTextFrame,
    BotStartedSpeakingFrame,
    BotStoppedSpeakingFrame,
    FilterControlFrame,
    Frame,
    InterruptionFrame,
    OutputAudioRawFrame,
)
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.utils.text.base_text_aggregator import TextType

from context_engine.language import catalogue
from voice.speech.detector import loudness

_GAP_LEVEL, _GAP_SECONDS = 0.01, 0.08  # the quiet between two phrases
_MAX_PHRASE_SECONDS = 2.0  # of a longer one, only so much is said again
_ECHO_WORDS = 3  # fewer may be the user's choice among hers


class Playback(BaseAudioFilter):
    """Holds the transport's audio back, and goes on from the start of the phrase.

    The reply's words wait among that audio, so the record has each of them once.
    """

    def __init__(self, on_played: Callable[[bytes, int], None]) -> None:
        self.playing = False
        self._on_played = on_played
        self._going = asyncio.Event()
        self._going.set()
        self._interruptions = 0
        self._phrase: deque[bytes] = deque()
        self._quiet_seconds = 0.0
        self._sentences: deque[str] = deque(maxlen=2)

    def attach(self, output: BaseOutputTransport) -> None:
        """Before the pipeline starts."""
        self._output = output
        output._params.audio_out_filter = self
        output.add_event_handler("on_before_push_frame", self._passes)
        output.add_event_handler("on_after_process_frame", self._handled)

    def pause(self) -> None:
        self._going.clear()

    def resume(self) -> None:
        self._going.set()

    def yields_to(self, text: str, language: str) -> bool:
        """Whether these words ask for the floor, unlike "mm-hm" or her own words come back."""
        said, own = _plain(text), _plain(" ".join(self._sentences))
        if len(said.split()) >= _ECHO_WORDS and f" {said} " in f" {own} ":
            return False
        if any(re.search("[?？؟]", sentence) for sentence in self._sentences):
            answers = _without(said, language, "answers") != said
            return answers or bool(_without(said, language, "sounds", "noises"))
        return bool(_without(said, language, "answers", "sounds", "noises"))

    async def filter(self, audio: bytes) -> bytes:
        chunks, interruptions = deque([audio]), self._interruptions
        while True:
            if not self._going.is_set():
                await self._going.wait()
                chunks.extendleft(reversed(self._phrase))
                self._phrase.clear()
            if interruptions != self._interruptions:
                return b""
            self._note(chunk := chunks.popleft())
            if not chunks:
                return chunk
            await self._output.write_audio_frame(OutputAudioRawFrame(chunk, self._rate, 1))

    def _note(self, chunk: bytes) -> None:
        self._on_played(chunk, self._rate)
        seconds = len(chunk) / 2 / self._rate
        self._quiet_seconds = self._quiet_seconds + seconds if loudness(chunk) < _GAP_LEVEL else 0
        if self._quiet_seconds >= _GAP_SECONDS:
            self._phrase.clear()
        self._phrase.append(chunk)
        if len(self._phrase) * seconds > _MAX_PHRASE_SECONDS:
            self._phrase.popleft()

    def _passes(self, _: object, frame: Frame) -> None:
        if isinstance(frame, AggregatedTextFrame) and frame.text_type == TextType.SENTENCE:
            self._sentences.append(frame.text)
        elif isinstance(frame, BotStartedSpeakingFrame):
            self.playing = True
        elif isinstance(frame, BotStoppedSpeakingFrame) and self.playing:
            self.playing = False
            self._phrase.clear()
            self._sentences.clear()

    def _handled(self, _: object, frame: Frame) -> None:
        if isinstance(frame, InterruptionFrame):
            self._interruptions += 1
            self.resume()

    async def start(self, sample_rate: int) -> None:
        self._rate = sample_rate

    async def stop(self) -> None:
        self.resume()

    async def process_frame(self, frame: FilterControlFrame) -> None:
        """It has no controls."""


def is_wordless(text: str, language: str) -> bool:
    """Whether it only spells out a cough or a laugh."""
    return not _without(_plain(text), language, "sounds")


def _plain(text: str) -> str:
    return " ".join(re.findall(r"\w{1,30}", text.lower()))


def _without(words: str, language: str, *kinds: str) -> str:
    known = catalogue.data(language, "speech").get("listening", {})
    forms = "|".join(form for kind in kinds for form in known.get(kind, "").split())
    return re.sub(rf"(?<!\S)(?:{forms})(?!\S)", "", words).strip()
