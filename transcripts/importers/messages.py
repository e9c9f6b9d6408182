"""Lists of `role` and `content`, as OpenAI, Anthropic and Pipecat write them."""

from transcripts.importers.conversation import (
    Conversation,
    Json,
    Turn,
    first,
    said_by,
    when,
)

_CONTENT = ("content", "text", "parts")
_TIME = ("timestamp", "created_at", "createdAt", "time", "at")


def is_message(record: object) -> bool:
    return (
        isinstance(record, dict)
        and isinstance(record.get("role"), str)
        and any(key in record for key in (*_CONTENT, "tool_calls", "function_call"))
    )


def matches(record: Json) -> bool:
    messages = record.get("messages")
    return isinstance(messages, list) and any(map(is_message, messages))


def convert(record: Json) -> Conversation:
    turns = [_turn(message) for message in record["messages"]]
    said = [message for message, turn in zip(record["messages"], turns, strict=True) if turn.text]
    blocks = "system" in record or (said and isinstance(said[0].get("content"), list))
    return Conversation(
        "anthropic" if blocks else "messages",
        turns,
        started=when(first(record, "started_at", *_TIME)),
        title=record.get("title"),
        fragments=True,
    )


def _turn(message: Json) -> Turn:
    return said_by(
        message.get("role"),
        first(message, *_CONTENT, "refusal", "audio"),
        first(message, *_TIME),
        within=message,
        speaker=first(message, "speaker", "name"),
        interrupted=message.get("interrupted") is True,
    )
