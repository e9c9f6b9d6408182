"""Claude's `conversations.json`: a flat list of messages, whose parents reveal the retries."""

from transcripts.importers.conversation import Conversation, Json, Turn, branch, spoken, when
from transcripts.records import Role

_ROLES: dict[str, Role] = {"human": "user", "user": "user", "assistant": "assistant"}


def matches(record: Json) -> bool:
    return isinstance(record.get("chat_messages"), list)


def convert(record: Json) -> Conversation:
    messages: dict[str, Json] = {}
    parents: dict[str, str | None] = {}
    previous = None
    for number, message in enumerate(record["chat_messages"]):
        key = str(message.get("uuid") or number)
        # Older exports name no parents, and hold one branch only.
        messages[key], parents[key] = message, message.get("parent_message_uuid") or previous
        previous = key
    times = {key: when(message.get("created_at")) for key, message in messages.items()}
    turns = [
        # Beside `content`, `text` is empty or also holds the reasoning.
        Turn(
            role, spoken(messages[key].get("content") or messages[key].get("text")), times[key], key
        )
        for key in branch(parents, record.get("current_leaf_message_uuid"), times.values())
        if (role := _ROLES.get(messages[key].get("sender", "")))
    ]
    started = when(record.get("created_at"))
    return Conversation("claude", turns, record.get("uuid"), started, record.get("name"))
