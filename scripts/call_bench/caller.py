"""A caller with an open microphone and a loudspeaker, who times what it would hear."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from call_bench.script import Clip, Line
from voice.clients.rtvi.client import FRAME_BYTES, Client
from voice.speech.models import OUTPUT_RATE

ANSWER_SECONDS = 20  # a turn with no answer by then is counted as having taken this long
GAP_SECONDS = 0.1  # a player's buffer hides a shorter one
BREATH_SECONDS = 0.2
FASTEST_CHARS_A_SECOND = 25


@dataclass
class Turn:
    """One line and its answer. Times are on the monotonic clock."""

    line: Line
    began_at: float
    ended_at: float | None = None
    answered_at: float | None = None
    heard: dict[str, str] = field(default_factory=dict)
    reply: str = ""  # as written by the time the caller spoke again
    played_seconds: float = 0
    finished: bool = False
    endings: int = 0  # times that the server took the turn to be over
    gaps_ms: list[int] = field(default_factory=list)
    barge_in_ms: int | None = None  # from the next line's first sample to this reply's last
    trace: dict[str, Any] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)

    @property
    def ms(self) -> int:
        """From the last sample of speech to the first audio of the answer."""
        if not (self.answered_at and self.ended_at):
            return ANSWER_SECONDS * 1000
        return round((self.answered_at - self.ended_at) * 1000)

    @property
    def cut_off(self) -> bool:
        return self.endings > 1

    @property
    def by_skill(self) -> bool:
        """Whether Annie answered with no model, and so with no recall."""
        return bool(self.trace) and "recalled_ms" not in self.trace["timings"]

    @property
    def right(self) -> bool:
        return bool(self.line.answer) and self.line.answer in self.reply.lower()


class Caller(Client):
    """Says its lines in turn. It talks over a reply that is still going after `listen` seconds."""

    turns: list[Turn]
    _playing: Turn | None = None  # whose answer the loudspeaker last played
    _plays_until = 0.0
    _filler = False
    noise_dbfs: float | None = None

    async def stream(self, audio: bytes) -> None:
        """The room's hiss fills each frame of digital silence."""
        if self.noise_dbfs is not None:
            frames = np.frombuffer(audio, np.int16).reshape(-1, FRAME_BYTES // 2).copy()
            silent = ~frames.any(axis=1)
            level = 32768 * 10 ** (self.noise_dbfs / 20)
            frames[silent] = np.random.default_rng(0).normal(0, level, frames[silent].shape)
            audio = frames.tobytes()
        await super().stream(audio)

    async def converse(self, clips: Sequence[Clip], goodbye: Clip, listen: float) -> list[Turn]:
        self.turns, self.on_message = [], self._note
        await self.stream(bytes(FRAME_BYTES * 15))
        for clip in clips:
            turn = await self._say(clip)
            silence = asyncio.create_task(self._stream_silence())
            try:
                await self._listen_to(turn, listen)
            finally:
                silence.cancel()
            if self.ended:
                raise ConnectionError(f"The server ended the call ({self.ended}). {turn.errors}")
        if not self.turns[-1].finished:
            await self._say(goodbye)
        # The last trace, which tells who answered, comes when the goodbye has been heard.
        for _ in range(20 if self.turns[0].trace else 0):
            if not self.turns[len(clips) - 1].trace:
                await self.stream(bytes(FRAME_BYTES * 5))
        return self.turns[: len(clips)]

    async def _say(self, clip: Clip) -> Turn:
        over, audio = self._playing, clip.audio
        # A reply that was about to end anyway says nothing about barge-in.
        going = over and len(over.reply) / FASTEST_CHARS_A_SECOND > over.played_seconds + 0.5
        going = going and not over.finished and self._plays_until > time.monotonic() - GAP_SECONDS
        self.turns.append(turn := Turn(clip.line, time.monotonic()))
        saying = asyncio.create_task(self.stream(audio + bytes(-len(audio) % FRAME_BYTES)))
        if over and going:
            await _until(lambda: saying.done() or time.monotonic() > self._plays_until + 0.3)
            over.barge_in_ms = max(0, round((self._plays_until - turn.began_at) * 1000))
        await saying
        turn.ended_at = time.monotonic()
        return turn

    async def _listen_to(self, turn: Turn, listen: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(ANSWER_SECONDS):
                await _until(lambda: turn.answered_at or self.ended)
            async with asyncio.timeout(ANSWER_SECONDS + listen):
                await _until(lambda: turn.finished or turn.played_seconds >= listen or self.ended)
        if turn.finished:
            await asyncio.sleep(max(0, self._plays_until - time.monotonic()) + BREATH_SECONDS)

    def _note_answer(self) -> None:
        now, seconds = time.monotonic(), len(self.exchange.audio) / 2 / OUTPUT_RATE
        self.exchange.audio.clear()
        if not (seconds and getattr(self, "turns", None)):
            return
        turn = self.turns[-1]
        if turn.ended_at and not self._filler:
            if not turn.answered_at:
                turn.answered_at, self._playing = now, turn
            elif now - self._plays_until > GAP_SECONDS:
                turn.gaps_ms.append(round((now - self._plays_until) * 1000))
            turn.played_seconds += seconds
        self._plays_until = max(now, self._plays_until) + seconds

    def _note(self, message: dict[str, Any]) -> None:
        if not self.turns:
            return
        turn, data = self.turns[-1], message.get("data") or {}
        match data.get("type") if message["type"] == "server-message" else message["type"]:
            case "user-started-speaking":
                # An answer to the line's first part is not the answer.
                turn.answered_at, turn.reply, turn.played_seconds = None, "", 0
                self._plays_until = min(self._plays_until, time.monotonic())
            case "user-stopped-speaking":
                turn.endings += 1
            case "bot-llm-started" if turn.ended_at and not turn.answered_at:
                turn.reply = ""
            case "bot-llm-text" if turn.ended_at:
                turn.reply += data["text"]
            case "reply" | "hold" | "notice" as kind:
                self._filler = kind != "reply"
            case "message" if data["role"] == "user":
                turn.heard[data["id"]] = data["text"]
            case "message" if turn.answered_at and not data.get("interrupted"):
                turn.finished = True
            case "trace" if self._playing and "first_audio_ms" in data.get("timings", {}):
                self._playing.trace = self._playing.trace or data
            case "error":
                turn.errors.append(data["error"])


async def _until(condition: Callable[[], object]) -> None:
    while not condition():
        await asyncio.sleep(0.02)
