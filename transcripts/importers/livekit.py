"""LiveKit Agents' session history, alone or inside a session report."""

from transcripts.importers.conversation import Conversation, Json, Turn, spoken, when


def matches(record: Json) -> bool:
    history = record.get("chat_history", record)
    items = history.get("items") if isinstance(history, dict) else None
    return isinstance(items, list) and any(
        isinstance(item, dict) and item.get("type") == "message" and "role" in item
        for item in items
    )


def convert(record: Json) -> Conversation:
    turns = [
        Turn(
            item["role"],
            spoken(item.get("content")),
            when(item.get("created_at")),
            item.get("id"),
            interrupted=item.get("interrupted") is True,
        )
        for item in record.get("chat_history", record)["items"]
        if item.get("role") in ("user", "assistant")
        if not (item.get("extra") or {}).get("is_summary")
    ]
    # A history has no id of its own, but its items' ids are random.
    return Conversation("livekit", turns, turns[0].key if turns else None)
