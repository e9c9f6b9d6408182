"""One session on any model that streams. Annie budgets the window, which a server may cut."""

import asyncio
import json
import logging
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

from context_engine.embedded.ollama_server import Ollama
from context_engine.models.client import Answer, Client, Message, ModelError, Request, tokens
from voice.context import UNSHOWN, Context, Entry, role_of, text_of
from voice.llm.chat import Delay, Report, Response, ToolCalls, count
from voice.llm.schemas import plain_schema
from voice.llm.window import Window
from voice.llm.written import WrittenCalls
from voice.settings import Settings
from voice.tools import Tool
from voice.turn import Turn

log = logging.getLogger(__name__)

BRIEFING_SECONDS = 3  # of reading, most of which the greeting and the user's first words cover
LOAD_SECONDS = 300  # a large model from a slow disk
THINKING_SECONDS = 60  # some servers send nothing while the model thinks
SLOWEST = 10  # times its usual patience, for a model that other programs are crowding out
_AT_WORK = 0.05  # of a core
REPLY_TOKENS, THINKING_TOKENS = 400, 2400
CLAUDES_OWN = ("compact_mode", "clear_tools_trigger", "clear_tools_keep", "thinking")


def explain(settings: Settings) -> list[str]:
    """What keeps the window, and a warning for each setting that has no effect here."""
    billed = settings.model.billed
    unused = {*CLAUDES_OWN, *([] if billed else ["compact_trigger"])} & settings.model_fields_set
    names = [variable for variable, field in settings.variables().items() if field in unused]
    chosen = f"LLM_BACKEND={settings.backend}"
    cap = f" or at {settings.compact_trigger:,} tokens" if billed else ""
    return [
        f"Compaction and tool clearing (context_management): off with {chosen}; "
        f"a rolling summary is written in a pause, at three quarters of the window{cap}.",
        *(f"Warning: {name} does nothing with {chosen}." for name in names),
    ]


class WindowChat:
    def __init__(
        self,
        client: Client,
        settings: Settings,
        context: Context,
        system: str,
        tools: Sequence[Tool],
        report: Report,
    ) -> None:
        self._client, self._settings, self._context = client, settings, context
        self._billed = settings.model.billed
        self._head: list[Message] = [{"role": "system", "content": system}]
        if "smollm2" in client.model.lower():
            self._head += _examples(settings.name)
        self._reply_tokens = min(REPLY_TOKENS, client.window // 8)
        if client.thinks or self._billed:  # a cloud model may think unseen
            self._reply_tokens = min(THINKING_TOKENS, client.window // 4)
        self._fixed_tokens = tokens(json.dumps(self._head, ensure_ascii=False))
        room = client.window - self._reply_tokens - self._fixed_tokens
        room -= tokens(settings.compact_instructions) + 30

        self._tools: list[dict[str, Any]] = []
        for tool in tools:
            try:
                function = {"name": tool.name, "description": tool.description}
                declared = function | {"parameters": plain_schema(tool.schema)}
                size = tokens(json.dumps(declared, ensure_ascii=False, allow_nan=False)) + 10
                if room - size < client.window // 4:
                    raise ValueError(f"there is no room for it; raise {client.window_variable}")
            except ValueError as error:
                log.warning("The tool %s is left out: %s.", tool.name, error)
                continue
            self._tools.append({"type": "function", "function": declared})
            self._fixed_tokens += size
            room -= size

        fold_at = min(room * 3 // 4, settings.compact_trigger if self._billed else room)
        self.thresholds = {"compact": self._fixed_tokens + fold_at, "window": client.window}
        keep = min(room // 4, int(client.tokens_per_second * BRIEFING_SECONDS))
        self._window = Window(
            context, self._summarise, report, fold_at=fold_at, limit=room, keep=keep
        )

    async def warm(self, ahead: Sequence[Entry] = ()) -> None:
        """Have the model read the prompt so far, which its cache then holds."""
        if self._billed or (ahead and not (self._client.caches and self.has_room(ahead))):
            return
        with suppress(ModelError):  # the turn itself reports what is wrong
            if not ahead:
                self._window.fit(Turn())
            request = Request(self._messages([*self._context.entries, *ahead]), 1, self._tools)
            await self._client.complete(request, LOAD_SECONDS)

    def has_room(self, ahead: Sequence[Entry]) -> bool:
        return self._window.has_room(ahead)

    async def reply(self, turn: Turn, ahead: Sequence[Entry] = ()) -> Response:
        client = self._client
        self._window.fit(turn)
        entries = [*self._context.entries, *ahead]
        if await client.revive():
            turn.errors.append(f"{client.label} had stopped, and was started again")
            yield Delay("Sorry, my model stopped. Give me a moment to load it again.")
        # Another call may have taken the cache, and a tool call may be sent only once it is whole.
        size = self._fixed_tokens + self._window.size(entries)
        reading = 2 * size / client.tokens_per_second + THINKING_SECONDS * client.thinks
        writing = self._reply_tokens / client.tokens_per_second if self._tools else 0
        request = Request(self._messages(entries), self._reply_tokens, self._tools, stream=True)
        written = WrittenCalls([tool["function"] for tool in self._tools])
        answer, text = None, ""
        try:
            async with aclosing(client.ask(request)) as items:
                while not answer:
                    async with self._patience(self._settings.stall_seconds + reading + writing):
                        item = await anext(items, None)
                    if item is None:
                        raise client.broke_off()
                    if isinstance(item, Answer):
                        answer = item
                    elif item:
                        reading, text = 0, text + item
                        if words := written.feed(item):
                            yield words
        except TimeoutError:
            raise client.stalled() from None
        finally:
            if answer:
                count(turn, "message", answer.usage)
            elif text and self._billed:  # the count comes last, but the bill comes anyway
                count(turn, "message", {"input_tokens": size, "output_tokens": tokens(text)})
        if words := written.end():
            yield words
        if calls := answer.calls or written.calls:
            # Nine letters and digits, since Mistral's templates take no other id.
            yield ToolCalls([(secrets.token_hex(5)[1:], name, given) for name, given in calls])
        elif written.withheld:
            problem = f"{client.model} wrote a tool call as text, which could not be run."
            if not written.spoke:
                raise ModelError(problem, retry=True, wait=0)
            turn.errors.append(problem)

    @asynccontextmanager
    async def _patience(self, seconds: float) -> AsyncIterator[None]:
        """A time limit, which stretches while Annie's own model is slow but still at work."""
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def look(before: float | None, left: int) -> None:
            nonlocal timer
            done = Ollama(self._settings).cpu_seconds()
            if before is None:
                timer = loop.call_later(seconds / 2, look, done, left)
            elif left and done - before > _AT_WORK * seconds / 2:
                timer = loop.call_later(seconds / 2, look, done, left - 1)
            else:
                limit.reschedule(loop.time())

        async with asyncio.timeout(None) as limit:
            timer = loop.call_later(seconds / 2, look, None, 2 * (SLOWEST - 1))
            try:
                yield
            finally:
                timer.cancel()

    async def rest(self) -> None:
        if await self._window.fold():
            await self.warm()

    async def _summarise(self, turn: Turn, entries: list[Entry]) -> str:
        ask = {"role": "user", "content": self._settings.compact_instructions}
        request = Request(self._messages([*entries, ask]), self._reply_tokens, self._tools)
        answer = await self._client.complete(request, LOAD_SECONDS)
        count(turn, "compaction", answer.usage)
        turn.mark("summary")
        return answer.text

    async def close(self) -> None:
        """Nothing runs beside the call."""

    def _messages(self, entries: Sequence[Entry]) -> list[Message]:
        """Whatever the history, roles alternate, and each tool call is followed by its result."""
        messages = [dict(message) for message in self._head]
        results = {e["tool_call_id"]: text_of(e).strip() for e in entries if role_of(e) == "tool"}
        for entry in entries:
            role, text = role_of(entry).replace("developer", "user"), text_of(entry).strip()
            calls = entry.get("tool_calls") if role == "assistant" else None
            if role == "tool" or not (text or calls) or UNSHOWN in entry:
                continue
            # Small models heed a note best inside the user's own message.
            if role == messages[-1]["role"] and len(messages) > len(self._head):
                text = f"{messages.pop()['content']}\n{text}".strip()
            messages.append(
                {"role": role, "content": text} | ({"tool_calls": calls} if calls else {})
            )
            for call in calls or ():
                result = results.get(call["id"]) or "No result."
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        return messages


def _examples(name: str) -> list[Message]:
    """Without these, the smallest models turn polite questions down, and misread a quoted "I"."""
    return [
        {"role": "user", "content": "Could you remind me what your name is?"},
        {"role": "assistant", "content": f"Of course, my name is {name}."},
        {"role": "user", "content": f'The user said: "I call you {name}."\nWhat do I call you?'},
        {"role": "assistant", "content": f"You call me {name}."},
    ]
