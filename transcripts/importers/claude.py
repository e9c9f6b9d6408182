"""Claude's `conversations.json`: a flat list of messages, whose parents reveal the retries."""

from transcripts.importers.conversation import (
    Conversation,
    Json,
    branch,
    is_unsaid,
    said_by,
    spoken,
    when,
)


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
    times = (when(message.get("created_at")) for message in messages.values())
    turns = []
    for key in branch(parents, record.get("current_leaf_message_uuid"), times):
        message = messages[key]
        # Beside `content`, `text` is empty or also holds the reasoning.
        content = message.get("content") or []
        kinds = (block.get("type") for block in content if isinstance(block, dict))
        if not spoken(content) and not any(map(is_unsaid, kinds)):
            content = [content, message["text"]] if message.get("text") else content
        sender, at = message.get("sender"), message.get("created_at")
        turns.append(said_by(sender, content, at, key, within=message))
    started = when(record.get("created_at"))
    return Conversation("claude", turns, record.get("uuid"), started, record.get("name"))
