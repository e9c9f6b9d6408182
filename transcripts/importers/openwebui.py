"""Open WebUI: a chat object, alone or under `chat`, with a tree of messages in `history`."""

import re

from transcripts.importers.conversation import Conversation, Json, Turn, branch, first, spoken, when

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
    if tree := history.get("messages"):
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
        if (role := message.get("role")) in ("user", "assistant"):
            text = spoken(message.get("content"))
            text = _WORKINGS.sub("", text) if role == "assistant" else text
            turns.append(Turn(role, text, when(message.get("timestamp")), message.get("id")))
    # The first message stays first in the tree even when an edit starts another branch.
    key = record.get("id") or chat.get("id") or next(iter(tree or ()), None)
    started = when(record.get("created_at") or chat.get("timestamp"))
    return Conversation("openwebui", turns, key, started, first(chat | record, "title"))
