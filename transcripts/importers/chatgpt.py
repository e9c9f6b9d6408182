"""ChatGPT's `conversations.json`: a tree of nodes, of which the user sees one branch."""

import re

from transcripts.importers.conversation import (
    Conversation,
    Json,
    Turn,
    branch,
    first,
    keyword,
    said_by,
    spoken,
    when,
)

# The app draws these private-use spans as widgets. An entity's second item is its visible name.
_ENTITY = re.compile('\ue200entity\ue202\\["[^"\ue200]*", ?"([^"\ue200]*)"[^\ue200\ue201]*\ue201')
_WIDGET = re.compile("\ue200[^\ue200\ue201]*\ue201|[\ue203-\ue206]|【\\d+(:\\d+)?†[^【】]*】")


def matches(record: Json) -> bool:
    return isinstance(record.get("mapping"), dict)


def convert(record: Json) -> Conversation:
    nodes = {key: node or {} for key, node in record["mapping"].items()}
    messages = {key: node.get("message") or {} for key, node in nodes.items()}
    path = branch(
        {key: node.get("parent") for key, node in nodes.items()},
        record.get("current_node"),
        (when(message.get("create_time")) for message in messages.values()),
    )
    turns = [turn for key in path if (turn := _turn(key, messages[key]))]
    key = first(record, "conversation_id", "id")
    return Conversation("chatgpt", turns, key, when(record.get("create_time")), record.get("title"))


def _turn(key: str, message: Json) -> Turn | None:
    role = keyword((message.get("author") or {}).get("role"))
    content, metadata = message.get("content") or {}, message.get("metadata") or {}
    if (
        keyword(content.get("content_type")) not in ("", "text", "multimodal_text")
        or message.get("recipient") not in (None, "all")  # a call to a tool
        or message.get("channel") == "analysis"
        or metadata.get("is_visually_hidden_from_conversation")
    ):
        return None
    text = spoken(content.get("parts"))
    if role == "assistant":
        text = _WIDGET.sub("", _ENTITY.sub(r"\1", text))
    interrupted = (metadata.get("finish_details") or {}).get("type") == "interrupted"
    return said_by(role, text, message.get("create_time"), key, interrupted=interrupted)
