"""LiveKit Agents' session history, alone or inside a session report."""

from transcripts.importers.conversation import Conversation, Json, said_by


def matches(record: Json) -> bool:
    history = record.get("chat_history", record)
    items = history.get("items") if isinstance(history, dict) else None
    return isinstance(items, list) and any(
        isinstance(item, dict) and item.get("type") == "message" and "role" in item
        for item in items
    )


def convert(record: Json) -> Conversation:
    turns = [
        said_by(
            item.get("role"),
            item.get("content"),
            item.get("created_at"),
            item.get("id"),
            within=item,
            interrupted=item.get("interrupted") is True,
        )
        for item in record.get("chat_history", record)["items"]
        if not (item.get("extra") or {}).get("is_summary")
    ]
    # A history has no id of its own, but its items' ids are random.
    return Conversation("livekit", turns, next((turn.key for turn in turns if turn.text), None))
