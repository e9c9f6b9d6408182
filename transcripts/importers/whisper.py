"""Whisper's JSON, as openai-whisper, its API, faster-whisper, WhisperX and whisper.cpp write it."""

import re
from collections.abc import Iterator
from typing import Any

from transcripts.importers.conversation import Conversation, Json, Turn, first, spoken, when

_SEGMENTS = ("segments", "transcription", "chunks")
_TIMES = ("start", "offsets", "timestamps", "timestamp")
_NOT_SPEECH = re.compile(r"\[(?:BLANK_AUDIO|SPEAKER_TURN|_[A-Z]+_\d*)\]")


def is_segment(record: object) -> bool:
    """Whether it is one of the segments that faster-whisper yields, which people save loose."""
    return isinstance(record, dict) and {"start", "end", "text"} <= record.keys()


def is_bare(record: object) -> bool:
    """Whether it is the plain response. Other JSON has such records, but not as a whole file."""
    return (
        isinstance(record, dict) and record.keys() == {"text"} and isinstance(record["text"], str)
    )


def matches(record: Json) -> bool:
    if isinstance(segments := first(record, *_SEGMENTS), list):
        return any(
            isinstance(one, dict) and "text" in one and not one.keys().isdisjoint(_TIMES)
            for one in segments
        )
    beside = record.keys() & {"segments", "words", "language", "duration", "usage"}
    return isinstance(record.get("text"), str) and bool(beside) and "messages" not in record


def convert(record: Json) -> Conversation:
    whole = spoken(record.get("text"))
    # Without segments there are only timed words, which lack punctuation.
    segments = first(record, *_SEGMENTS) or [
        {"text": sentence} for sentence in re.split(r"(?<=[.?!。])\s", whole)
    ]
    turns = [
        Turn(
            "other",
            _NOT_SPEECH.sub("", spoken(segment.get("text"))),
            when(_start(segment)),
            speaker=_speaker(segment.get("speaker")),
            unread=() if "text" in segment else ('a segment without "text"',),
        )
        for segment in (_words_mended(segments) if "transcription" in record else segments)
    ]
    more = _letters(whole) > sum(_letters(spoken(segment.get("text"))) for segment in segments)
    unread = ['words under "text" that no segment has'] if more else []
    return Conversation("whisper", turns, fragments=True, unread=unread)


def _letters(text: str) -> int:
    return sum(map(str.isalnum, text))


def _start(segment: Json) -> Any:
    if (milliseconds := (segment.get("offsets") or {}).get("from")) is not None:
        return float(milliseconds) / 1000
    if clock := segment.get("timestamps"):
        hours, minutes, seconds = map(float, clock["from"].replace(",", ".").split(":"))
        return hours * 3600 + minutes * 60 + seconds
    span = first(segment, "start", "timestamp")
    return span[0] if isinstance(span, list) else span


def _speaker(name: object) -> str | None:
    if name in (None, "", "?"):
        return None
    return f"Speaker {name}" if len(str(name)) < 3 and str(name).isascii() else str(name)


def _words_mended(segments: list[Json]) -> Iterator[Json]:
    """With short segments whisper.cpp cuts inside words. Only a new word has a space before it."""
    texts = [spoken(segment.get("text")) for segment in segments]
    spaced = sum(text.startswith(" ") for text in texts) * 2 >= len(texts)
    starts = [n for n, text in enumerate(texts) if not (n and spaced) or text[:1] in ("", " ")]
    for start, end in zip(starts, [*starts[1:], None], strict=True):
        text = "".join(texts[start:end])
        yield segments[start] | {"text": text} if text else segments[start]
