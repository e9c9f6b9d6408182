"""The model's context: reading its entries, and the one object that edits them."""

import json
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any, Protocol

from transcripts.records import Address

Entry = Any  # one item of `context.messages`

CLEARED = "[This result was cleared to save room.]"
#: Marks an entry that the model is not shown, because it would copy the wording into other replies.
UNSHOWN = "unshown"


def role_of(entry: Entry) -> str:
    return str(entry["role"]) if isinstance(entry, dict) else "provider"


def text_of(entry: Entry) -> str:
    content = entry.get("content") if isinstance(entry, dict) else None
    if isinstance(content, list):
        return " ".join(part["text"] for part in content if part.get("type") == "text")
    # A lone surrogate, which a client can type, has no UTF-8 form to send.
    return str(content or "").encode(errors="replace").decode()


def calls_of(entry: Entry) -> list[tuple[str, str, dict[str, Any]]]:
    return [
        (call["id"], call["function"]["name"], json.loads(call["function"]["arguments"]))
        for call in entry.get("tool_calls", ())
    ]


def note(text: str) -> Entry:
    """An entry that the model reads, and that is never recorded."""
    return {"role": "developer", "content": text}


def insert_before(entries: list[Entry], anchor: Entry, new: Sequence[Entry]) -> None:
    """Put `new` just before that entry, or at the end if it is not there."""
    places = reversed(range(len(entries)))
    at = next((place for place in places if entries[place] is anchor), len(entries))
    entries[at:at] = new


class Watcher(Protocol):
    """The recorder, as an edit sees it."""

    def snapshot(self) -> None: ...
    def _compare(self) -> None: ...
    def _exempt(self, entry: Entry, address: Address | None = None) -> None: ...
    def _release(self, entries: Iterable[Entry]) -> None: ...
    def _supersede(self, entries: Iterable[Entry]) -> None: ...
    def addresses(self, entries: Iterable[Entry]) -> list[Address]: ...
    def summarised(
        self, covered: Sequence[Address], text: str, origin: str, block: Any = None
    ) -> None: ...


class Context:
    """Edits a list of entries in place. The journal has each entry before it changes or leaves."""

    def __init__(self, entries: list[Entry], watcher: Watcher) -> None:
        self.entries, self._watcher = entries, watcher
        self.addresses, self.summarised = watcher.addresses, watcher.summarised

    def add(self, *entries: Entry) -> None:
        self.entries += entries

    def precede_question(self, entries: Sequence[Entry]) -> None:
        """Put entries before the user's last words, if those come last."""
        asked = self.entries and role_of(self.entries[-1]) == "user"
        insert_before(self.entries, self.entries[-1] if asked else None, entries)

    def drop_last_turn(self) -> None:
        """Take out the user's last words, and all that followed."""
        asked = [index for index, entry in enumerate(self.entries) if role_of(entry) == "user"]
        self.replace(self.entries[asked[-1] :] if asked else [])

    def holds(self, entry: Entry) -> bool:
        return any(one is entry for one in reversed(self.entries))

    def rewind(self, entry: Entry) -> None:
        """Take out an entry and all after it. What is said in place of its turn revises that."""
        at = next(index for index, one in enumerate(self.entries) if one is entry)
        after = self.entries[at + 1 :]
        self._watcher._supersede([entry, *takewhile(lambda one: role_of(one) != "user", after)])
        self.replace([entry, *after])

    def revise(self, old: Entry, text: str) -> Entry:
        """Give a message other words, here and in the journal."""
        new = old | {"content": text}
        self._watcher._supersede([old])
        self.replace([old], [new])
        self._watcher.snapshot()
        return new

    def adopt(self, address: Address | None, entry: Entry) -> None:
        """Add a message that was said elsewhere or earlier, without recording it."""
        self.entries.append(entry)
        self._watcher._exempt(entry, address)

    def replace(self, old: Iterable[Entry], new: Sequence[Entry] = ()) -> None:
        """Put `new` in the place of these entries, or at the head. The journal keeps them all."""
        old = list(old)
        self._watcher._compare()
        entries, leaving = self.entries, set(map(id, old))
        at = next((index for index, entry in enumerate(entries) if id(entry) in leaving), 0)
        entries[at:] = [*new, *(entry for entry in entries[at:] if id(entry) not in leaving)]
        self._watcher._release(old)

    def stand_in(self, old: Entry, new: Entry) -> None:
        """Swap an entry for one that only the model sees."""
        self._watcher.snapshot()
        self.entries[:] = [new if entry is old else entry for entry in self.entries]
        self._watcher._exempt(new)

    def clear_results(self, results: Iterable[Entry]) -> None:
        """Empty these tool results."""
        self._watcher.snapshot()
        for entry in results:
            entry["content"] = CLEARED

    def forget_thinking(self, entries: Iterable[Entry] | None = None) -> None:
        """Drop reasoning, which Claude refuses once the history before it has changed."""
        for entry in self.entries if entries is None else entries:
            if role_of(entry) == "assistant":
                entry.pop("thinking", None)
