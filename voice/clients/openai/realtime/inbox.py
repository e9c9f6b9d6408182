"""Items that wait for the next response, before which a client may still delete them."""

from context_engine.errors import LimitError
from voice.clients.openai.history import outside
from voice.clients.openai.realtime.events import Item
from voice.clients.openai.realtime.link import KEPT_ITEMS
from voice.context import Entry, note
from voice.conversation.conversation import Conversation

# Pipecat sends the history that it starts with as one message of the user's.
_PACKED = "This is a previously saved conversation."


def entry_of(item: Item) -> Entry:
    """An item as the model reads it."""
    if item.type == "function_call_output":
        return outside("The result of a tool", item.text)
    if item.type == "function_call":
        return note(f"(You called {item.name}({item.arguments or ''}).)")
    return note(item.text) if item.role == "system" else {"role": item.role, "content": item.text}


class Inbox:
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._items: list[tuple[Item, bool]] = []

    @property
    def asks(self) -> bool:
        """Whether it holds words of the user's."""
        return any(item.role == "user" and item.text for item, _ in self._items)

    def add(self, item: Item, *, spoken: bool = False) -> None:
        if len(self._items) >= KEPT_ITEMS:
            raise LimitError(f"{KEPT_ITEMS} items wait already. Send response.create.")
        self._items.append((item, spoken))

    def remove(self, id: str) -> None:
        self._items = [one for one in self._items if one[0].id != id]

    def deliver(self, *notes: Entry) -> None:
        """Typed words that the client follows with a reply are its history, and not recorded."""
        conversation, items, self._items = self._conversation, self._items, []
        replies = [at for at, (item, _) in enumerate(items) if item.role == "assistant"]
        new = []
        for at, (item, spoken) in enumerate(items):
            typed_now = at > max(replies, default=-1) and not item.text.startswith(_PACKED)
            if item.call_id and item.output is not None and item.call_id in conversation.awaited:
                conversation.returned(item.call_id, item.text)
            elif item.role == "user" and (spoken or typed_now):
                new += [item.text] if item.text else []
            elif item.text or item.type != "message":
                conversation.recount(entry_of(item), outside=item.type != "message")
        for entry in notes:
            conversation.recount(entry)
        for text in new:
            conversation.heard(text)
