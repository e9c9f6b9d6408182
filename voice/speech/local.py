"""Hearing with Whisper, on this machine."""

import asyncio
from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import TYPE_CHECKING

from voice.speech.detector import SharedSilero
from voice.speech.frames import RevisedFrame
from voice.speech.hearing import Hearing
from voice.speech.utterance import BYTES_A_SECOND, Utterance

if TYPE_CHECKING:
    from voice.speech.whisper import Whisper

# Whisper makes a sentence of any fragment, so this much of a turn is heard as a whole.
_WHOLE_BYTES = 16 * BYTES_A_SECOND
_GLANCE = 20  # windows of speech over hers, after which its first words are looked at
_MAX_SOUND_BYTES = 5 * BYTES_A_SECOND  # a longer one with no voice in it is not tried


class WhisperHearing(Hearing):
    """Transcribes at each lull, and at a quiet moment if speech outlasts Whisper's window."""

    keen = True

    def __init__(self, whisper: "Whisper", detector: SharedSilero, keyterms: Iterable[str]) -> None:
        super().__init__(detector)
        self._whisper = whisper
        self._hint = whisper.hint(keyterms)
        self._lead, self._lead_words = b"", ""  # the turn so far
        self._foreign = False  # whether it is in another language

    def lead_in(self, audio: bytes) -> bytes:
        return audio if self._in_turn or self._announced else super().lead_in(audio)

    def turn_ended(self) -> None:
        super().turn_ended()
        self._lead, self._lead_words, self._foreign = b"", "", False

    async def transcribe(self, utterance: Utterance) -> str:
        earlier = replaced = last = ""
        audio, read, done, glanced = b"", 0, 0, False

        def rest() -> bytes:
            return bytes(utterance.audio[max(done, utterance.start) : utterance.stop or read])

        async for chunk in utterance.chunks():
            read += len(chunk)
            self.seconds += len(chunk) / BYTES_A_SECOND
            if utterance.echo or not utterance.voiced:
                continue
            earlier = earlier if done > utterance.start else ""
            if not chunk:
                audio, replaced, last = await self._words(utterance, rest(), alone=bool(done))
                if text := f"{earlier} {last}".strip():
                    await self.caption(beyond(replaced, text))
                    await self.foretell(utterance, text, replaced)
            elif cut := self._whisper.cut(rest()):
                *_, words = await self._words(utterance, rest()[:cut], alone=True)
                earlier, done = f"{earlier} {words}".strip(), max(done, utterance.start) + cut
                await self.caption(earlier)
            elif not (glanced or utterance.announced) and utterance.voiced_windows > _GLANCE:
                glanced = True
                first = await asyncio.to_thread(self._whisper.hear, rest(), voiced=False)
                await self.caption(first.text)
        if utterance.echo or (not utterance.voiced and read > _MAX_SOUND_BYTES):
            return ""
        if not (utterance.settled and audio):
            audio, replaced, last = await self._words(utterance, rest(), alone=bool(done))
        self._foreign |= utterance.foreign
        whole = f"{earlier} {last}".strip()
        new = beyond(replaced, whole)
        if replaced and (whole or utterance.foreign):
            self._revision = RevisedFrame(f"{replaced} {new}".strip(), whole)
        elif whole and utterance.displaces and self._lead_words:
            self._revision = RevisedFrame(f"{self._lead_words} {new}", whole)
        if (
            last or utterance.foreign or not self._lead_words
        ):  # a sound after words is no part of them
            self._lead, self._lead_words = audio, last
        return new

    async def _words(
        self, utterance: Utterance, audio: bytes, *, alone: bool
    ) -> tuple[bytes, str, str]:
        """The audio that was heard, the earlier words that it takes in, and all its words."""
        lead, before = self._lead, self._lead_words
        if lead and not (alone or utterance.displaces) and len(lead + audio) <= _WHOLE_BYTES:
            text = await self._hear_whole(utterance, lead + audio)
            # With fewer words than before, Whisper has skipped a part.
            if utterance.foreign or len(text.split()) >= len(before.split()):
                return lead + audio, before, text
        return audio, "", await self._hear_whole(utterance, audio)

    async def _hear_whole(self, utterance: Utterance, audio: bytes) -> str:
        if self._foreign:
            utterance.foreign = True
            return ""
        heard = await asyncio.to_thread(
            self._whisper.hear, audio, self._hint, voiced=utterance.voiced
        )
        utterance.foreign, utterance.wordless = heard.foreign, heard.wordless
        return heard.text


def beyond(start: str, text: str) -> str:
    """What the text adds to `start`, which it holds in much the same words."""
    old, new = ([word.strip(".,?!…").lower() for word in one.split()] for one in (start, text))
    blocks = SequenceMatcher(None, old, new).get_matching_blocks()[:-1]
    shift = blocks[-1].b - blocks[-1].a if blocks else 0
    return " ".join(text.split()[len(old) + shift :])
