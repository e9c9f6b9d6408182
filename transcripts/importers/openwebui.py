"""Open WebUI: a chat object, alone or under `chat`, with a tree of messages in `history`."""

import re
from dataclasses import replace

from transcripts.importers.conversation import (
    Conversation,
    Json,
    Turn,
    branch,
    first,
    said_by,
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
    turns = [_turn(message) for message in messages]
    # Editing the first message adds a root, so it is the oldest root that stays the same.
    roots = [(str(m.get("timestamp")), key) for key, m in tree.items() if not m.get("parentId")]
    key = record.get("id") or chat.get("id") or (min(roots)[1] if roots else None)
    started = when(record.get("created_at") or chat.get("timestamp"))
    return Conversation("openwebui", turns, key, started, first(chat | record, "title"))


def _turn(message: Json) -> Turn:
    role, at, key = message.get("role"), message.get("timestamp"), message.get("id")
    turn = said_by(role, message.get("content"), at, key, within=message)
    if turn.role == "assistant":
        turn = replace(turn, text=_WORKINGS.sub("", turn.text))
    # Newer versions keep a reply as a list of items instead.
    if not turn.text.strip() and message.get("output"):
        return said_by(role, message["output"], at, key, within=message)
    return turn
