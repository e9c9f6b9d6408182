"""Omi: what a wearable heard. Whoever is not its wearer is another person, not an assistant."""

from transcripts.importers.conversation import Conversation, Json, Turn, first, spoken, when


def matches(record: Json) -> bool:
    return isinstance(record.get("transcript_segments"), list)


def convert(record: Json) -> Conversation:
    turns = [
        Turn(
            "user" if segment.get("is_user") is True else "other",
            spoken(segment.get("text")),
            when(segment.get("start")),
            segment.get("id"),
            first(segment, "speaker_name", "speaker"),
            unread=() if "text" in segment else ('a segment without "text"',),
        )
        for segment in record["transcript_segments"]
    ]
    started = when(first(record, "started_at", "created_at"))
    title = (record.get("structured") or {}).get("title")
    return Conversation("omi", turns, record.get("id"), started, title)
