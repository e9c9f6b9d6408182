"""Keeping a context within a token budget, for models that do not compact by themselves."""

import logging
import re
from collections.abc import Awaitable, Callable, Sequence

from context_engine.models.client import ModelError, tokens
from transcripts.records import Address
from voice.context import CLEARED, Context, Entry, role_of, text_of
from voice.llm.chat import Report
from voice.prompt import SUMMARY_HEADING, summary_entry
from voice.turn import Turn

log = logging.getLogger(__name__)

CUT = " […] "
ENTRY_TOKENS = 6  # what a chat template adds around a message


def untagged(summary: str) -> str:
    return re.sub(r"(?s)<think>.*?</think>|</?summary>", "", summary).strip()


class Window:
    """Old tool results go first; then old turns fold into a rolling summary.

    `fold` starts at `fold_at` tokens and leaves about `keep` tokens of turns. When the talk gives
    it no pause, `fit` holds the context to `limit`, and the turns that it takes out wait for the
    next `fold`. Both cut deep, because each cut costs the model its cached prompt.
    """

    def __init__(
        self,
        context: Context,
        summarise: Callable[[Turn, list[Entry]], Awaitable[str]],
        report: Report,
        *,
        fold_at: int,
        limit: int,
        keep: int,
    ) -> None:
        self._context, self._summarise, self._report = context, summarise, report
        self._fold_at, self._limit, self._keep = fold_at, limit, keep
        self._waiting: list[tuple[Entry, list[Address]]] = []

    def size(self, entries: Sequence[Entry]) -> int:
        calls = (str(entry.get("tool_calls", "")) for entry in entries if isinstance(entry, dict))
        return sum(map(tokens, [*map(text_of, entries), *calls])) + ENTRY_TOKENS * len(entries)

    def has_room(self, ahead: Sequence[Entry]) -> bool:
        return self.size([*self._entries, *ahead]) <= self._limit

    def fit(self, turn: Turn) -> None:
        """Bring the context within the limit now. The summary and the newest turn stay."""
        if not self._still_over(self._limit, turn):
            return
        if old := self._old_turns():
            self._take_out(old)
            turn.edits.append({"type": "drop_turns", "messages": len(old)})
        # What is left is one huge turn. A shortened copy stands in; the whole is summarised later.
        while (excess := self.size(entries := self._entries) - self._limit) > 0:
            longest = max(entries, key=lambda entry: len(text_of(entry)))
            text = text_of(longest)
            if len(text) < 10 * len(CUT):
                raise ModelError("The turn does not fit the model's window. Set a larger one.")
            share = max(0.05, 0.95 - excess / tokens(text))
            half = min(int(len(text) * share / 2), len(text) // 2 - len(CUT))
            if self._context.addresses([longest]):
                self._wait(longest)
            short = longest | {"content": text[:half] + CUT + text[-half:]}
            self._context.stand_in(longest, short)
            turn.edits.append({"type": "shorten_message", "chars": len(text) - 2 * half})

    async def fold(self) -> bool:
        """Write the summary if it is due. Returns whether the context changed."""
        turn = Turn()
        try:
            while self._waiting:
                await self._fold_waiting(turn)
            if self._still_over(self._fold_at, turn) and (old := self._old_turns()):
                # Asked at the end of the whole context, the model has nothing new to read, and a
                # cancelled summary leaves its cache as it was.
                await self._write(turn, self._entries, self._context.addresses(old))
                self._context.replace(old)
        except ModelError as error:
            log.warning("The rolling summary failed: %s", error)
            turn.errors.append(f"The summary failed; older turns stay in the journal. {error}")
        finally:
            if turn.edits or turn.errors:
                self._report(turn)
        return bool(turn.edits)

    @property
    def _entries(self) -> list[Entry]:
        return list(self._context.entries)

    @property
    def _summary(self) -> list[Entry]:
        first = self._entries[:1]
        ours = first and role_of(first[0]) == "developer"
        return first if ours and text_of(first[0]).startswith(SUMMARY_HEADING) else []

    def _turn_starts(self) -> list[int]:
        """Where each turn begins: at the user's words, or at the note that precedes them."""
        roles, first = list(map(role_of, self._entries)), len(self._summary)
        return [
            index
            for index, role in enumerate(roles)
            if index == first
            or (index > first and role in ("user", "developer") and roles[index - 1] != "developer")
        ]

    def _still_over(self, size: int, turn: Turn) -> bool:
        """Whether the context is over this size even without its old tool results."""
        entries = self._entries
        if self.size(entries) <= size:
            return False
        self._context.forget_thinking(entries[: (newest := max(self._turn_starts(), default=0))])
        results = [e for e in entries[:newest] if role_of(e) == "tool" and e["content"] != CLEARED]
        self._context.clear_results(results)
        if results:
            turn.edits.append({"type": "clear_tool_results", "cleared_tool_uses": len(results)})
        return self.size(entries) > size

    def _old_turns(self) -> list[Entry]:
        entries, starts = self._entries, self._turn_starts()
        cut = starts.pop() if starts else 0
        while starts and self.size(entries[starts[-1] :]) <= self._keep:
            cut = starts.pop()
        return entries[len(self._summary) : cut]

    def _take_out(self, old: list[Entry]) -> None:
        for entry in old:
            if text_of(entry) and self._context.addresses([entry]):
                self._wait(entry)
        self._context.replace(old)
        self._context.forget_thinking()

    def _wait(self, entry: Entry) -> None:
        """Queue a message for the summariser, in pieces that each fit a request."""
        pieces = [text_of(entry)]
        while pieces:
            if tokens(text := pieces.pop()) > self._limit // 2:
                middle = text.rfind(" ", len(text) // 3, len(text) // 2) + 1 or len(text) // 2
                pieces += [text[middle:], text[:middle]]
            else:
                addresses = [] if pieces else self._context.addresses([entry])
                self._waiting.append(({"role": entry["role"], "content": text}, addresses))

    async def _fold_waiting(self, turn: Turn) -> None:
        part: list[Entry] = []
        for entry, _ in self._waiting:
            if part and self.size([*part, entry]) > min(self._limit // 2, 3 * self._keep):
                break
            part.append(entry)
        covered = [address for _, some in self._waiting[: len(part)] for address in some]
        await self._write(turn, self._summary + part, covered)
        del self._waiting[: len(part)]

    async def _write(self, turn: Turn, entries: list[Entry], covered: list[Address]) -> None:
        if not (text := untagged(await self._summarise(turn, entries))):
            raise ModelError("the summary was empty")
        self._context.summarised(covered, text, "rolling")
        self._context.replace(self._summary, [summary_entry(text)])
        turn.edits.append({"type": "rolling_summary", "messages": len(covered)})
