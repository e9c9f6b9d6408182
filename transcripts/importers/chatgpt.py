"""ChatGPT's `conversations.json`: a tree of nodes, of which the user sees one branch."""

import json
import re
from dataclasses import replace

from transcripts.importers.conversation import (
    Conversation,
    Json,
    Turn,
    branch,
    first,
    keyword,
    said_by,
    when,
)

# The app draws these private-use spans as widgets: a kind, then fields. Some are words of the
# sentence, such as a name or a link's label.
_MARK = re.compile("\ue200([^\ue200\ue201]*)\ue201")
_LITTER = re.compile("[\ue200-\ue206]|【\\d+(:\\d+)?†[^【】]*】")
_WORDLESS = re.compile(r"\w*cite|i|image_group")
_REFERENCE = re.compile(r"turn\d+[a-z_]+\d+(,\s*turn\w+)*")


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
        message.get("recipient") not in (None, "all")  # a call to a tool
        or message.get("channel") == "analysis"
        or metadata.get("is_visually_hidden_from_conversation")
    ):
        return None
    interrupted = (metadata.get("finish_details") or {}).get("type") == "interrupted"
    at = message.get("create_time")
    turn = said_by(role, content, at, key, within=message, interrupted=interrupted)
    if turn.role != "assistant":
        return turn
    unread = list(turn.unread)
    text = _LITTER.sub("", _MARK.sub(lambda mark: _words_in(mark[1], unread), turn.text))
    return replace(turn, text=text, unread=tuple(unread))


def _words_in(mark: str, unread: list[str]) -> str:
    kind, *fields = mark.split("\ue202")
    if _WORDLESS.fullmatch(kind):
        return ""
    words = []
    for field in fields or [kind]:
        if not field.startswith(('["', "[ ", "{")):
            words += [] if _REFERENCE.fullmatch(field) else [field]
        elif names := _names(field):
            words.append(", ".join(names))
        else:
            unread.append(f'a widget of the type "{kind[:40]}"')
    labels = [word for word in words if not word.startswith(("http://", "https://"))]
    return " ".join(labels or words)


def _names(field: str) -> list[str]:
    """A thing is a list, whose second item is its visible name. A carousel has several."""
    try:
        data = json.loads(field)
        things = data["selections"] if isinstance(data, dict) else [data]
        return [str(thing[1]) for thing in things if isinstance(thing, list)]
    except (ValueError, LookupError, TypeError):
        return []
