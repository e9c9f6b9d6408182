"""A stretch of sound on its way from the detector to the recogniser."""

import asyncio
from collections.abc import AsyncIterator

from voice.speech.detector import loudness
from voice.speech.models import INPUT_RATE

BYTES_A_SECOND = 2 * INPUT_RATE
_STEP_BYTES = BYTES_A_SECOND // 10  # the recogniser is woken for no less, until a lull
_FAINT = 0.2  # of an utterance's loudness; a tail that is louder may hold a soft last word


class Utterance:
    """The audio from one pause to the next, readable while it is still being spoken."""

    def __init__(self, audio: bytes) -> None:
        self.audio = bytearray(audio)
        self.start = 0
        self.stop: int | None = None
        """Outside these bytes, the sound is not the user's."""
        self.displaces = False
        """Whether that holds for the earlier part of the turn too."""
        self.voiced = True
        """Whether the detector takes it for a voice."""
        self.voiced_windows = self.clear_windows = 0
        self.echo = False
        """Whether it is Annie's own voice."""
        self.checked = 0
        """Its length when that was last looked into."""
        self.announced = False
        """Whether the call has been told of it."""
        self.foreign = self.wordless = False
        """The recogniser may know it to be another language, or a sound such as a laugh."""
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

    def end(self, room: float = 0) -> bytes:
        """Returns the faint tail that is left unheard, which may be a soft word of the next one.

        A tail that is no louder than the `room` holds nothing.
        """
        faint = max(_FAINT * loudness(self.audio), room)
        if not self.stop and loudness(self.audio[self._lull_at :]) > faint:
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
        return bytes(self.audio[self.start : self.stop])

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
