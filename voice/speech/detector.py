"""Telling the user's speech from the room: its noise, and talk further off."""

import asyncio
import math
from collections import deque

import numpy as np
from pipecat.audio.vad.vad_analyzer import VADAnalyzer, VADParams, VADState

from voice.speech.silero import Silero, Stream

WINDOW_BYTES = 1024  # 32 ms, the unit of every count here
_START_WINDOWS = 4
_CONFIDENCE = 0.6
_SILENCE = 1e-4  # -80 dBFS
_FAINTEST = 5e-4  # -66 dBFS
# The network gets the room's floor at -40 dBFS, or recent peaks at -20 if that takes less gain.
_FLOOR, _PEAK, _LEAST_GAIN = 0.01, 0.1, 0.3
_FLOOR_WINDOWS, _PEAK_DECAY = 90, 0.985
# Times the floor: the least that speech reaches, and a sound that stands out of the room.
_ABOVE_FLOOR, _STANDS_OUT = 2, 4
# Times the speaker's usual level: what talk further off stays under, and a voice much nearer.
_FAR, _NEARER = 0.5, 5.6
# So long under that is no soft ending. It takes less once the room is known to hold talk.
_SOFT_WINDOWS, _SOFT_WINDOWS_IN_TALK = 25, 16
_KNOWN_WINDOWS, _LEVEL_WINDOWS = 8, 40  # of speech: enough to know a level, and its memory
_SETTLED_WINDOWS, _RISE_WINDOWS = 9, 5  # longer than a soft first consonant; an onset
# After so long with no voice, the next may be as soft as it likes. It takes more beside other talk.
_OVER_WINDOWS, _OVER_WINDOWS_IN_TALK = 60, 125
# The network is a call's largest cost, so it rests once the room has been this still for so long.
_STILL, _STILL_WINDOWS = 1.5, 10
_STALE_WINDOWS = 60  # it grows deaf over a long quiet, unless it starts afresh


def loudness(audio: bytes | bytearray) -> float:
    """The root mean square, where full scale is 1."""
    samples = np.frombuffer(audio, np.int16).astype(np.float64)
    count = len(samples) or 1
    variance = samples.dot(samples) / count - (samples.sum() / count) ** 2
    return math.sqrt(max(0, variance)) / 32768


class Speaker:
    """How loud the user is, by which talk that is well below them is ignored."""

    def __init__(self) -> None:
        self.displaced = 0
        """Set when a voice comes in so far above the last that that one cannot be the user: for
        how many windows it has been speaking."""
        self.soft_windows = 0
        """Since the user was last clearly heard."""
        self._power, self._windows, self._unvoiced, self._others = 0.0, 0, 0, 0
        self._earlier: deque[float] = deque(maxlen=_RISE_WINDOWS)
        self._heard: deque[float] = deque(maxlen=_LEVEL_WINDOWS)

    @property
    def known(self) -> bool:
        return self._windows >= (_START_WINDOWS if self.in_talk else _KNOWN_WINDOWS)

    @property
    def in_talk(self) -> bool:
        """Whether other talk has been heard, and may still be going on."""
        return self._others >= _KNOWN_WINDOWS

    @property
    def gone(self) -> bool:
        """Whether any voice just now is someone else's."""
        limit = _SOFT_WINDOWS_IN_TALK if self.in_talk else _SOFT_WINDOWS
        return self.known and self.soft_windows > limit

    def hear(self, level: float, *, voiced: bool) -> bool:
        """Take in a window, and tell whether it is the user's speech."""
        self.soft_windows += 1
        self._heard.append(level)
        self._unvoiced = 0 if voiced else self._unvoiced + 1
        if self._unvoiced > (_OVER_WINDOWS_IN_TALK if self.in_talk else _OVER_WINDOWS):
            self._others = 0
            self._start_over()
        if not voiced:
            return False
        usual = math.sqrt(self._power) if self._windows else 0
        # A nearer voice takes some windows to rise, and pulls the usual level up as it does.
        if self._earlier and level > _NEARER * self._earlier[0]:
            # Its first words may have been softer than this one.
            first = next(at for at, one in enumerate(self._heard) if one >= _FAR * level)
            self.displaced, self._others = len(self._heard) - first, _KNOWN_WINDOWS
            self._start_over()
        if level >= _FAR * usual:
            self.soft_windows = 0
            self._others = self._others if self.in_talk else 0
        if self.gone:
            self._others += 1
            return False
        # Beside other talk, softer sounds would drag the level down to where that is.
        if level >= _FAR * usual / (1 if self.in_talk else 2):
            self._windows = min(self._windows + 1, _LEVEL_WINDOWS)
            self._power += (level**2 - self._power) / self._windows
            if self._windows >= _SETTLED_WINDOWS:
                self._earlier.append(math.sqrt(self._power))
        return True

    def forget(self) -> None:
        """The last sound held no words, so it says nothing of how loud the user is."""
        if not self.in_talk:
            self._start_over()

    def _start_over(self) -> None:
        self._windows = 0
        self._earlier.clear()


class SharedSilero(VADAnalyzer):
    """A call's own detector, on a network that is loaded once."""

    def __init__(self, network: Silero) -> None:
        super().__init__(params=VADParams(start_secs=0.032 * _START_WINDOWS, min_volume=0))
        self._network, self._stream = network, Stream()
        network.listeners.add(self)
        self.speaker = Speaker()
        self.keen = False
        """Whether to report any sound that stands out. The network misses some
        whispers and lone words."""
        self.masked = False
        """Whether the audio has been blanked, and so says nothing of the room."""
        self.voiced_windows = 0
        """In the present utterance."""
        self.clear_windows = 0
        """Those of them that stand out of the room."""
        self.overhears = False
        """Whether the last window was of a voice that is not the user's."""
        self._levels: deque[float] = deque(maxlen=_FLOOR_WINDOWS)
        self._recent: deque[float] = deque(maxlen=4)
        self._peak = _SILENCE
        self._voiced = self._active = False
        self._still = self._unvoiced = 0
        self._rest = b""

    @property
    def voiced(self) -> bool:
        """Whether the present utterance is a voice, and not just a sound."""
        return self.voiced_windows >= _START_WINDOWS

    @property
    def unsure(self) -> bool:
        """Whether it hears what may be the start of speech."""
        return self._vad_state == VADState.STARTING and self._voiced

    @property
    def lulled(self) -> bool:
        """Whether it hears what may be the end of speech."""
        return self._vad_state == VADState.STOPPING

    @property
    def room(self) -> float:
        """The loudness that the room's own sound stays under."""
        return _ABOVE_FLOOR * min(self._levels, default=0)

    def start_over(self) -> None:
        """What was heard so far was not the user."""
        self.speaker = Speaker()
        self.voiced_windows = self.clear_windows = 0

    async def cleanup(self) -> None:
        await super().cleanup()  # type: ignore[no-untyped-call]
        self._network.listeners.discard(self)

    def num_frames_required(self) -> int:
        return WINDOW_BYTES // 2

    async def analyze_audio(self, buffer: bytes) -> VADState:
        self._rest += buffer
        while len(self._rest) >= WINDOW_BYTES:
            window, self._rest = self._rest[:WINDOW_BYTES], self._rest[WINDOW_BYTES:]
            self._active = await self._judge(window)
            self._run_analyzer(window)
        return self._vad_state

    def voice_confidence(self, buffer: bytes) -> float:
        return float(self._active)

    async def _judge(self, window: bytes) -> bool:
        if quiet := self._vad_state == VADState.QUIET:
            self.voiced_windows = self.clear_windows = 0
        level = loudness(window)
        if not self.masked:
            self._levels.append(level)
        self._peak = max(level, self._peak * _PEAK_DECAY, _SILENCE)
        floor = max(min(self._levels, default=0), _SILENCE)
        self._still = self._still + 1 if quiet and level < _STILL * floor else 0
        if self._still < _STILL_WINDOWS:
            voiced = await self._ask(window, floor)
        else:
            voiced = False
            await asyncio.sleep(0)  # a backlog must not hold the event loop
        voiced = voiced and level >= _FAINTEST and self._peak >= _ABOVE_FLOOR * floor
        self._recent.append(level**2)
        sound = self.keen and not (self.voiced or self.speaker.in_talk)
        smooth = math.sqrt(sum(self._recent) / len(self._recent))
        self._voiced = self.speaker.hear(smooth, voiced=voiced)
        self.overhears = voiced and not self._voiced
        stands_out = level >= max(_STANDS_OUT * floor, _FAINTEST)
        self.voiced_windows += self._voiced
        self.clear_windows += self._voiced and stands_out
        return self._voiced or (sound and stands_out)

    async def _ask(self, window: bytes, floor: float) -> bool:
        gain = max(_LEAST_GAIN, min(_FLOOR / floor, _PEAK / self._peak)) / 32768
        levelled = (np.frombuffer(window, np.int16) * np.float32(gain)).clip(-1, 1)
        confidence = await self._network.confidence(self._stream, levelled)
        self._unvoiced = self._unvoiced + 1 if confidence < 0.1 else 0
        stale = self._stream.windows >= _STALE_WINDOWS and self._vad_state == VADState.QUIET
        if stale and self._unvoiced > _START_WINDOWS:
            self._stream = Stream()
        return confidence >= _CONFIDENCE

    def _get_smoothed_volume(self, audio: bytes) -> float:
        # Pipecat's meter takes so long to rise that it misses a lone "No" and delays barge-in.
        return 1.0
