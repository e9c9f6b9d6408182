"""Open WebUI: a chat object, alone or under `chat`, with a tree of messages in `history`."""

import re

from transcripts.importers.conversation import (
    Conversation,
    Json,
    branch,
    first,
    keyword,
    said_by,
    spoken,
    when,
)

# Reasoning and tool calls are kept inside the reply's text.
_WORKINGS = re.compile(
    r'<details\s+type="(reasoning|tool_calls|code_interpreter)".*?(</details>|\Z)'
    r"|\A\s*<think>.*?(</think>|\Z)",
    re.DOTALL,
)


def matches(record: Json) -> bool:
    chat = record.get("chat", record)
    if not isinstance(chat, dict):
        return False
    return isinstance(chat.get("history"), dict) or (chat is not record and "messages" in chat)


def convert(record: Json) -> Conversation:
    chat = record.get("chat", record)
    history = chat.get("history") or {}
    if tree := history.get("messages") or {}:
        path = branch(
            {key: message.get("parentId") for key, message in tree.items()},
            history.get("currentId"),
            (when(message.get("timestamp")) for message in tree.values()),
        )
        messages = [tree[key] | {"id": key} for key in path]
    else:
        messages = chat.get("messages") or []
    turns = []
    for message in messages:
        text = spoken(message.get("content"))
        if keyword(role := message.get("role")) == "assistant":
            text = _WORKINGS.sub("", text)
        turns.append(said_by(role, text, message.get("timestamp"), message.get("id")))
    # Editing the first message adds a root, so it is the oldest root that stays the same.
    roots = [(str(m.get("timestamp")), key) for key, m in tree.items() if not m.get("parentId")]
    key = record.get("id") or chat.get("id") or (min(roots)[1] if roots else None)
    started = when(record.get("created_at") or chat.get("timestamp"))
    return Conversation("openwebui", turns, key, started, first(chat | record, "title"))
