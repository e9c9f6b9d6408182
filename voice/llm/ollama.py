"""Ollama, through its native client. Annie budgets the window, which Ollama would cut silently."""

import asyncio
import json
import logging
import re
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from typing import Any, cast

import httpx
import ollama

from context_engine.embedded.ollama import ChatModel, chat_model, revive
from context_engine.errors import AnnieError, SettingError
from voice import prompt
from voice.context import Context, Entry, calls_of, role_of, text_of
from voice.llm.chat import BUSY, UNREACHABLE, Delay, ModelError, Report, Response, ToolCalls
from voice.llm.window import Window
from voice.settings import Settings
from voice.tools import Tool
from voice.turn import Turn

log = logging.getLogger(__name__)

BRIEFING_SECONDS = 3  # of reading, most of which the greeting and the user's first words cover
RECALL_SECONDS = 0.25  # of reading; the best recalled line goes in even if it takes longer
CHARS_PER_TOKEN = 3.5
LOAD_SECONDS = 300  # a large model from a slow disk
KEEP_LOADED = "1h"
_PIECE = re.compile(r" ?[A-Z]?[a-z]{1,4}| ?[!-~]|\n|[^\0-\x7f]")


def count_tokens(text: str) -> int:
    """An estimate that errs high, for prose, digits, code and other scripts alike."""
    size = len(text.encode(errors="replace"))
    return max(size // 3, len(_PIECE.findall(text)) + size - len(text))


@contextmanager
def _model_errors() -> Iterator[None]:
    try:
        yield
    except ollama.ResponseError as error:
        cause = f"Ollama: error {error.status_code}: {error.error[:300]}"
        if error.status_code == 503:
            raise ModelError(cause, BUSY) from None
        raise ModelError(cause) from None
    except (ConnectionError, httpx.TransportError) as error:
        cause = f"Ollama: connection failed ({type(error).__name__}); is it running at OLLAMA_HOST?"
        raise ModelError(cause, UNREACHABLE, retry=True) from None
    except TimeoutError:
        raise ModelError("Ollama: the reply stalled") from None


class Ollama:
    """An Ollama server and one of its models, with the speed at which it reads."""

    name = "ollama"
    reads_ahead, billed = True, False

    def __init__(self, settings: Settings, served: ChatModel, client: ollama.AsyncClient) -> None:
        self.settings, self.served, self._client = settings, served, client
        self.model = served.name
        self.takes_tools = served.tools
        self.reply_tokens = min(400, served.context // 8)
        self.tokens_per_second = 100.0
        self.briefing_chars = self.recall_chars = 0

    @classmethod
    @asynccontextmanager
    async def open(cls, settings: Settings) -> AsyncIterator["Ollama"]:
        """Start or find the server, load the model, and size the prompt to its speed."""
        async with chat_model(settings) as served, served.client(timeout=None) as client:
            backend = cls(settings, served, client)
            try:
                await backend._measure()
            except ModelError as error:
                raise AnnieError(f"{served.name} does not answer. {error}") from None
            yield backend

    async def _measure(self) -> None:
        # The random start keeps a running server from answering out of its cache.
        text = f"{secrets.token_hex(2)} {prompt.instructions(self.settings)[:200]}"
        with _model_errors():
            async with asyncio.timeout(LOAD_SECONDS):
                done = await self.request([{"role": "system", "content": text}], tokens=1)
        if done.prompt_eval_count and done.prompt_eval_duration:
            self.tokens_per_second = done.prompt_eval_count / done.prompt_eval_duration * 1e9
        per_second, window = self.tokens_per_second * CHARS_PER_TOKEN, self.served.context
        self.recall_chars = int(min(per_second * RECALL_SECONDS, 2000, window // 4))
        self.briefing_chars = min(self.settings.briefing_chars, window // 2)
        if "briefing_chars" not in self.settings.model_fields_set:
            quick = max(600, round(per_second * BRIEFING_SECONDS / 100) * 100)
            self.briefing_chars = min(self.briefing_chars, quick)
        if count_tokens(prompt.instructions(self.settings)) > window // 4:
            raise SettingError(
                f"ANNIE_PERSONA is too long for a window of {window:,} tokens. "
                "Shorten it, or raise ANNIE_OLLAMA_CONTEXT."
            )

    async def request(self, messages: list[Any], *, tokens: int, **extra: Any) -> Any:
        # A different `num_ctx` would reload the model, so every caller sends the same.
        options = {"num_ctx": self.served.context, "num_predict": tokens, "temperature": 0.3}
        keep_alive = None if self.served.private else KEEP_LOADED
        return await self._client.chat(
            self.model, messages, think=False, options=options, keep_alive=keep_alive, **extra
        )

    def describe(self) -> list[str]:
        whose = "a private Ollama" if self.served.private else f"Ollama at {self.served.host}"
        return [
            f"Model: {self.model} on {whose}, window {self.served.context:,} tokens"
            f"{'' if self.takes_tools else ', no tools'}",
            *self.served.notes,
            f"Briefing: up to {self.briefing_chars:,} characters "
            f"(the model reads {self.tokens_per_second:,.0f} tokens a second)",
            "Compaction and tool clearing (context_management): off on Ollama; "
            "a rolling summary keeps the window",
        ]

    def chat(
        self, context: Context, system: str, tools: Sequence[Tool], report: Report
    ) -> "OllamaChat":
        return OllamaChat(self, context, system, tools, report)


class OllamaChat:
    """One session on Ollama."""

    def __init__(
        self,
        backend: Ollama,
        context: Context,
        system: str,
        tools: Sequence[Tool],
        report: Report,
    ) -> None:
        self._backend, self._settings, self._context = backend, backend.settings, context
        self._head = [{"role": "system", "content": system}]
        if "smollm2" in backend.model.lower():
            self._head += _examples(self._settings.name)
        self._fixed_tokens = count_tokens(json.dumps(self._head, ensure_ascii=False))
        room = backend.served.context - backend.reply_tokens - self._fixed_tokens
        room -= count_tokens(self._settings.compact_instructions) + 30

        self._tools: list[Any] = []
        for tool in tools:
            function = {"name": tool.name, "description": tool.description}
            declared = {"type": "function", "function": function | {"parameters": tool.schema}}
            tokens = count_tokens(json.dumps(declared, ensure_ascii=False))
            if room - tokens < backend.served.context // 4:
                log.warning("No room for the tool %s; raise ANNIE_OLLAMA_CONTEXT.", tool.name)
                continue
            self._tools.append(declared)
            self._fixed_tokens += tokens
            room -= tokens

        fold_at = room * 3 // 4
        self.thresholds = {
            "compact": self._fixed_tokens + fold_at,
            "window": backend.served.context,
        }
        self._window = Window(
            context,
            self._summarise,
            report,
            count=count_tokens,
            fold_at=fold_at,
            limit=room,
            keep=min(room // 4, int(backend.tokens_per_second * BRIEFING_SECONDS)),
        )

    async def warm(self, ahead: Sequence[Entry] = ()) -> None:
        """Have the model read the prompt so far, which its cache then holds."""
        if not ahead:
            self._window.fit(Turn())
        elif not self.has_room(ahead):
            return
        messages = self._messages([*self._context.entries, *ahead])
        with suppress(ModelError), _model_errors():  # the turn itself reports what is wrong
            async with asyncio.timeout(LOAD_SECONDS):
                await self._backend.request(messages, tools=self._tools, tokens=1)

    def has_room(self, ahead: Sequence[Entry]) -> bool:
        return self._window.has_room(ahead)

    async def reply(self, turn: Turn, ahead: Sequence[Entry] = ()) -> Response:
        backend = self._backend
        self._window.fit(turn)
        entries = [*self._context.entries, *ahead]
        # Another call may have taken the cache, and a tool call is sent only once it is whole.
        reading = (self._fixed_tokens + self._window.size(entries)) * 2
        writing = backend.reply_tokens if self._tools else 0
        calls: list[tuple[str, str, dict[str, Any]]] = []
        with _model_errors():
            with suppress(AnnieError):
                if await revive(self._settings):
                    turn.errors.append("Ollama had stopped, and was started again")
                    yield Delay("Sorry, my model stopped. Give me a moment to load it again.")
            stream = await backend.request(
                self._messages(entries), tools=self._tools, tokens=backend.reply_tokens, stream=True
            )
            done = None
            async with aclosing(cast("AsyncGenerator[ollama.ChatResponse]", stream)):
                while True:
                    patience = (reading + writing) / backend.tokens_per_second
                    async with asyncio.timeout(self._settings.stall_seconds + patience):
                        chunk = await anext(stream, None)
                    if chunk is None:
                        break
                    reading, done = 0, chunk if chunk.done else None
                    calls += [
                        (
                            f"call_{secrets.token_hex(6)}",
                            c.function.name,
                            dict(c.function.arguments),
                        )
                        for c in chunk.message.tool_calls or ()
                    ]
                    if chunk.message.content:
                        yield chunk.message.content
        if not done:
            raise ModelError("Ollama: the stream broke off")
        _count(turn, "message", done)
        if calls:
            yield ToolCalls(calls)

    async def rest(self) -> None:
        if await self._window.fold():
            await self.warm()

    async def _summarise(self, turn: Turn, entries: list[Entry]) -> str:
        ask = {"role": "user", "content": self._settings.compact_instructions}
        with _model_errors():
            async with asyncio.timeout(LOAD_SECONDS):
                done = await self._backend.request(
                    self._messages([*entries, ask]),
                    tools=self._tools,
                    tokens=self._backend.reply_tokens,
                )
        _count(turn, "compaction", done)
        turn.mark("summary")
        return str(done.message.content or "")

    async def close(self) -> None:
        """Nothing runs beside the call."""

    def _messages(self, entries: Sequence[Entry]) -> list[Any]:
        messages: list[Any] = [dict(message) for message in self._head]
        names: dict[str, str] = {}
        for entry in entries:
            role, text = role_of(entry).replace("developer", "user"), text_of(entry).strip()
            if role == "tool":
                name = names.get(entry["tool_call_id"], "")
                messages.append({"role": role, "tool_name": name, "content": text})
            elif role == "assistant" and (calls := calls_of(entry)):
                names |= {id: name for id, name, _ in calls}
                uses = [{"function": {"name": name, "arguments": a}} for _, name, a in calls]
                messages.append({"role": role, "content": text, "tool_calls": uses})
            elif text and role == messages[-1]["role"] == "user":
                # Small models heed a note best inside the user's own message.
                messages[-1]["content"] += f"\n{text}"
            elif text:
                messages.append({"role": role, "content": text})
        return messages


def _examples(name: str) -> list[dict[str, str]]:
    """Without these, the smallest models turn polite questions down, and misread a quoted "I"."""
    return [
        {"role": "user", "content": "Could you remind me what your name is?"},
        {"role": "assistant", "content": f"Of course, my name is {name}."},
        {"role": "user", "content": f'The user said: "I call you {name}."\nWhat do I call you?'},
        {"role": "assistant", "content": f"You call me {name}."},
    ]


def _count(turn: Turn, kind: str, done: ollama.ChatResponse) -> None:
    turn.spent(kind, input_tokens=done.prompt_eval_count or 0, output_tokens=done.eval_count or 0)
