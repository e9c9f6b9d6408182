"""One session on Claude, with compaction and tool clearing."""

import asyncio
import json
import logging
from collections.abc import Sequence
from contextlib import aclosing
from typing import Any

from context_engine.models.claude import SLOW_SECONDS, ClaudeClient, NoCompactionError, used
from context_engine.models.client import ModelError, RefusalError, tokens
from voice.context import Context, Entry, role_of, text_of
from voice.llm import claude_wire, edits
from voice.llm.chat import Delay, Report, Response, ToolCalls, count
from voice.llm.compaction import keep_block
from voice.llm.window import Window
from voice.settings import Settings
from voice.tools import Tool
from voice.turn import Turn

log = logging.getLogger(__name__)

MAX_TOKENS = 8192  # room for a summary or for reasoning; the prompt keeps spoken replies short
READING_TOKENS_PER_SECOND = 10_000  # a cautious figure, for a prompt that has left the cache
CLEARED_CHARS = 400_000  # of results that the server no longer reads, before we stop sending them


class ClaudeChat:
    """One session on Claude."""

    def __init__(
        self,
        claude: ClaudeClient,
        settings: Settings,
        context: Context,
        system: str,
        tools: Sequence[Tool],
        report: Report,
    ) -> None:
        self._claude, self._settings = claude, settings
        self._context, self._report = context, report
        self._fixed: dict[str, Any] = {
            "max_tokens": MAX_TOKENS,
            "system": [{"type": "text", "text": system} | claude_wire.CACHED],
            **claude.thinking,
        }
        if tools:
            self._fixed["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
                for tool in tools
            ]
        trigger = self._settings.compact_trigger
        self.thresholds = {"clear_tools": self._settings.clear_tools_trigger}
        if self._settings.compact_mode != "off":
            self.thresholds["compact"] = trigger
        self._window = Window(
            context,
            self._summarise,
            report,
            fold_at=trigger,
            limit=trigger * 3 // 2,
            keep=trigger // 10,
        )
        self._context_tokens = 0
        self._cleared_results = 0
        self._background: asyncio.Task[tuple[list[Entry], dict[str, Any] | None]] | None = None

    @property
    def _rolls(self) -> bool:
        return not self._claude.compacts and self._settings.compact_mode != "off"

    async def warm(self, ahead: Sequence[Entry] = ()) -> None:
        """Nothing to do: Claude reads a prompt faster than a warm-up would save."""

    def has_room(self, ahead: Sequence[Entry]) -> bool:
        if self._rolls:
            return self._window.has_room(ahead)
        swap_due = self._background and self._background.done()
        return not (swap_due or self._may_compact(self._size(ahead)))

    def _size(self, newest: Sequence[Entry]) -> int:
        return self._context_tokens + sum(tokens(text_of(entry)) for entry in newest)

    def _may_compact(self, size: int) -> bool:
        by_server = self._claude.compacts and self._settings.compact_mode == "server"
        return by_server and size > self._settings.compact_trigger * 0.95

    async def reply(self, turn: Turn, ahead: Sequence[Entry] = ()) -> Response:
        if not turn.iterations:
            self._swap_in(turn)
        if self._rolls:
            self._window.fit(turn)
        try:
            with self._claude.errors():
                async with aclosing(self._stream(turn, ahead)) as stream:
                    async for item in stream:
                        yield item
        except NoCompactionError as error:
            raise ModelError(str(error), error.notice, retry=self._stop_compacting(turn)) from None
        except ModelError as error:
            if error.status == 400 and "bound to a different conversation" in error.said:
                self._context.forget_thinking()
                error.retry, error.wait = True, 0
            raise

    async def _stream(self, turn: Turn, ahead: Sequence[Entry]) -> Response:
        settings, compacts = self._settings, self._claude.compacts
        sent = [*self._context.entries, *ahead]
        # The server may compact before its first event, and a long prompt takes time to read.
        size = self._size(sent[-2:])
        patience = settings.stall_seconds + size / READING_TOKENS_PER_SECOND
        if self._may_compact(size):
            patience = SLOW_SECONDS
        async with asyncio.timeout(patience):
            stream = await self._claude.create(
                **self._fixed,
                **edits.fields(settings, compacts=compacts),
                messages=claude_wire.messages(sent),
                stream=True,
            )
        blocks: list[dict[str, Any]] = []
        usage: dict[str, Any] = {}
        stop_reason = None
        try:
            while True:
                async with asyncio.timeout(patience):
                    event = await anext(stream, None)
                if event is None:
                    raise self._claude.broke_off()
                match data := event.to_dict():
                    case {"type": "message_start", "message": {"usage": dict(first)}}:
                        usage = first
                    case {"type": "content_block_start", "content_block": dict(block)}:
                        blocks.append(block)
                        quick = block["type"] == "text"  # a tool's argument comes whole, too
                        patience = settings.stall_seconds if quick else SLOW_SECONDS
                        if block["type"] == "compaction":
                            yield Delay()
                    case {"type": "content_block_delta", "delta": {"text": str(text)}}:
                        yield text
                    case {"type": "content_block_delta", "delta": dict(delta)}:
                        for key, value in delta.items():
                            if key != "type" and isinstance(value, str):
                                blocks[-1][key] = (blocks[-1].get(key) or "") + value
                    case {"type": "content_block_stop"} if blocks[-1]["type"] == "compaction":
                        self._compacted(turn, sent, blocks[-1])
                    case {"type": "message_delta", "delta": dict(delta), "usage": dict(last)}:
                        stop_reason = delta.get("stop_reason")
                        usage |= {key: value for key, value in last.items() if value is not None}
                        self._note_edits(turn, data.get("context_management"))
                    case {"type": "message_stop"}:
                        break
            async with asyncio.timeout(settings.stall_seconds):
                await anext(stream, None)  # read to the end, or the connection is not reused
        finally:
            _count(turn, usage)
            self._context_tokens = turn.context_tokens or self._context_tokens
            await stream.close()

        if stop_reason == "refusal":
            raise RefusalError("Claude: refusal", "Sorry, I can't help with that.")
        if stop_reason == "tool_use":
            uses = [block for block in blocks if block["type"] == "tool_use"]
            yield ToolCalls(
                [(u["id"], u["name"], json.loads(u.get("partial_json") or "{}")) for u in uses],
                [block for block in blocks if "thinking" in block["type"]],
            )
        elif stop_reason not in ("end_turn", "stop_sequence"):
            turn.errors.append(f"Claude: stopped early ({stop_reason})")

    def _note_edits(self, turn: Turn, management: Any) -> None:
        applied = (management or {}).get("applied_edits") or []
        turn.edits += applied
        self._cleared_results = sum(edit.get("cleared_tool_uses", 0) for edit in applied)

    def _compacted(self, turn: Turn, covered: list[Entry], block: dict[str, Any]) -> None:
        if not keep_block(self._context, covered, block):
            turn.errors.append("Compaction wrote no summary; the history is kept.")
            return
        turn.edits.append({"type": "compaction", "mode": self._settings.compact_mode})
        self._context_tokens = self._cleared_results = 0

    def _stop_compacting(self, turn: Turn) -> bool:
        """Switch to the rolling summary. Returns whether that is news."""
        if news := self._claude.compacts:
            self._claude.compacts = False
            log.warning(notice := edits.NO_COMPACTION.format(self._claude.model))
            turn.errors.append(notice)
        return news

    async def rest(self) -> None:
        self._shed_cleared_results()
        due = self._context_tokens >= self._settings.compact_trigger and not self._background
        if self._rolls:
            await self._window.fold()
        elif due and self._settings.compact_mode == "background":
            # A task of its own, since the user speaking is no reason to stop it.
            covered = list(self._context.entries)
            self._background = asyncio.create_task(self._compact(covered))

    def _shed_cleared_results(self) -> None:
        """Bound the request: clearing alone never shortens the history that we send."""
        entries = self._context.entries
        results: list[Entry] = [entry for entry in entries if role_of(entry) == "tool"]
        cleared = results[: self._cleared_results]
        if not self._background and sum(len(text_of(entry)) for entry in cleared) > CLEARED_CHARS:
            self._context.clear_results(cleared)
            self._context.forget_thinking()

    async def _compact(self, covered: list[Entry]) -> tuple[list[Entry], dict[str, Any] | None]:
        turn, block = Turn(), None
        request = {"type": "summarize", "instructions": edits.summary_instructions(self._settings)}
        try:
            content = await self._complete(
                turn,
                claude_wire.messages(covered, to_answer=False),
                betas=[edits.COMPACTION_BETAS["background"]],
                compaction=request,
            )
            block = content[0] if content else {}
        except NoCompactionError:
            self._stop_compacting(turn)
        except ModelError as error:
            log.warning("Background compaction failed: %s", error)
            turn.errors.append(f"Background compaction failed; the history is kept. {error}")
        self._report(turn)
        return covered, block

    def _swap_in(self, turn: Turn) -> None:
        if self._background and self._background.done():
            task, self._background = self._background, None
            covered, block = task.result()
            if block is not None:
                self._compacted(turn, covered, block)

    async def _summarise(self, turn: Turn, entries: list[Entry]) -> str:
        ask = {"role": "user", "content": edits.summary_instructions(self._settings)}
        self._context.forget_thinking(entries)
        content = await self._complete(turn, claude_wire.messages([*entries, ask]))
        return "".join(block.get("text", "") for block in content)

    async def _complete(self, turn: Turn, messages: Any, **extra: Any) -> list[dict[str, Any]]:
        response = await self._claude.create(**self._fixed, messages=messages, **extra)
        _count(turn, response.usage.to_dict(), "compaction")
        turn.mark("summary")
        return [block.to_dict() for block in response.content]

    async def close(self) -> None:
        self._swap_in(Turn())  # a summary that was paid for serves `--resume`
        if self._background:
            self._background.cancel()
            await asyncio.wait([self._background])


def _count(turn: Turn, usage: dict[str, Any], kind: str = "message") -> None:
    # The top-level counts leave compaction out; the bill is the sum of the iterations.
    for one in usage.get("iterations") or filter(None, [usage]):
        count(turn, one.get("type", kind), used(one))
