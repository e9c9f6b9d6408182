"""Deepgram's response for a recording. It holds the text several times over; one copy is read."""

from transcripts.importers.conversation import Conversation, Json, Turn, first, spoken, when


def matches(record: Json) -> bool:
    results = record.get("results")
    return isinstance(results, dict) and ("channels" in results or "utterances" in results)


def convert(record: Json) -> Conversation:
    results, metadata = record["results"], record.get("metadata") or {}
    channels = results.get("channels") or []
    pieces = results.get("utterances") or [
        piece | {"channel": number}
        for number, channel in enumerate(channels)
        for best in channel["alternatives"][:1]
        for piece in _pieces(best)
    ]
    turns = [
        Turn(
            "other",
            spoken(first(piece, "transcript", "punctuated_word", "word")),
            when(piece.get("start")),
            speaker=_speaker(piece, len(channels) > 1),
        )
        for piece in sorted(pieces, key=lambda piece: float(piece.get("start") or 0))
    ]
    # `created` is when the recording was transcribed, which is the nearest date that the file has.
    started = when(metadata.get("created"))
    return Conversation("deepgram", turns, metadata.get("request_id"), started, fragments=True)


def _pieces(alternative: Json) -> list[Json]:
    paragraphs = (alternative.get("paragraphs") or {}).get("paragraphs") or []
    sentences = [
        paragraph | sentence | {"transcript": sentence.get("text")}
        for paragraph in paragraphs
        for sentence in paragraph["sentences"]
    ]
    return sentences or alternative.get("words") or [alternative]


def _speaker(piece: Json, multichannel: bool) -> str | None:
    # Speakers are numbered from 0, anew on each channel.
    names = [f"Channel {_number(piece.get('channel', 0))}"] if multichannel else []
    if piece.get("speaker") is not None:
        names.append(f"Speaker {_number(piece['speaker'])}")
    return " ".join(names) or None


def _number(value: object) -> str:
    """A file that has been through a typed client has `1.0` for `1`."""
    return str(value).removesuffix(".0")
