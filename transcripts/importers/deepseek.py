"""DeepSeek's `conversations.json`: a tree of messages, whose fragments say who speaks."""

import re
from collections.abc import Iterator
from dataclasses import replace

from transcripts.importers.conversation import (
    Conversation,
    Json,
    Turn,
    branch,
    keyword,
    said_by,
    when,
)

_ROLES = {"request": "user", "response": "assistant"}
#: Links that were read, and the app's own notices.
_UNSAID = ("read_link", "template_response", "content_risk", "tip")
_CITATION = re.compile(r"\[(?:citation|reference):\d+\]")


def matches(record: Json) -> bool:
    nodes = record.get("mapping")
    return isinstance(nodes, dict) and any(
        isinstance(node, dict)
        and isinstance(message := node.get("message"), dict)
        and ("fragments" in message or "inserted_at" in message)
        for node in nodes.values()
    )


def convert(record: Json) -> Conversation:
    nodes = {key: node or {} for key, node in record["mapping"].items()}
    messages = {key: node.get("message") or {} for key, node in nodes.items()}
    path = branch(
        {key: node.get("parent") for key, node in nodes.items()},
        record.get("current_node"),
        (when(message.get("inserted_at")) for message in messages.values()),
    )
    turns = [turn for key in path if messages[key] for turn in _turns(key, messages[key])]
    started = when(record.get("inserted_at"))
    return Conversation("deepseek", turns, record.get("id"), started, record.get("title"))


def _turns(key: str, message: Json) -> Iterator[Turn]:
    blocks: dict[str, list[object]] = {"user": [], "assistant": []}
    for fragment in message.get("fragments") or []:
        if (kind := keyword(fragment.get("type"))) in _ROLES:
            blocks[_ROLES[kind]].append(fragment.get("content"))
        elif kind not in _UNSAID:
            blocks["assistant"].append(fragment)
    at = message.get("inserted_at")
    rest = {name: value for name, value in message.items() if name != "fragments"}
    yield said_by("user", blocks["user"], at, f"{key} request", within=rest)
    reply = said_by("assistant", blocks["assistant"], at, key, within=rest)
    yield replace(reply, text=_CITATION.sub("", reply.text))
