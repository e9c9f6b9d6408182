"""Ollama, through its native API, which takes the size of the window."""

import json
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from context_engine.check import Check
from context_engine.embedded import status
from context_engine.embedded.downloads import in_thread
from context_engine.embedded.ollama import ChatModel, chat_model, revive, shown
from context_engine.errors import AnnieError
from context_engine.models.client import Answer, Client, Message, Request
from context_engine.providers import ModelProvider
from context_engine.settings import EngineSettings, is_local

if TYPE_CHECKING:
    from ollama import AsyncClient

KEEP_LOADED = "1h"


class Ollama(ModelProvider[EngineSettings]):
    shared = True

    def remote(self) -> list[str]:
        remote = {
            "OLLAMA_HOST": not is_local(self.settings.ollama_host or ""),
            "ANNIE_OLLAMA_MODEL": (self.settings.ollama_model or "").endswith(("-cloud", ":cloud")),
        }
        return [variable for variable in remote if remote[variable]]

    def downloads(self) -> list[tuple[str, int]]:
        return status.chat_pending(self.settings)

    async def checks(self) -> list[Check]:
        return await in_thread(lambda: status.chat_checks(self.settings))

    @asynccontextmanager
    async def connect(self) -> AsyncIterator["OllamaClient"]:
        """Find or start the server, and fetch the model if need be."""
        async with chat_model(self.settings) as served, served.client() as sdk:
            client = OllamaClient(self.settings, served, sdk)
            await client.look_up()
            yield client


class OllamaClient(Client):
    label = "Ollama"
    model_variable, address_variable = "ANNIE_OLLAMA_MODEL", "OLLAMA_HOST"
    window_variable = "ANNIE_OLLAMA_CONTEXT"
    job_tokens = 1500

    def __init__(self, settings: EngineSettings, served: ChatModel, sdk: "AsyncClient") -> None:
        place = "a private Ollama" if served.private else f"Ollama at {shown(served.host)}"
        super().__init__(served.name, place, served.context, takes_tools=served.tools)
        self.notes += served.notes
        self._settings, self._private, self._sdk = settings, served.private, sdk
        self._keeps_format = True

    async def look_up(self) -> None:
        with self._errors():
            details = await self._sdk.show(self.model)
        self.parameters = (details.modelinfo or {}).get("general.parameter_count")
        # Before 0.31.2, Ollama drops the format for most models that can think.
        self._keeps_format = "thinking" not in (details.capabilities or ())

    async def revive(self) -> bool:
        with suppress(AnnieError):  # the request that follows reports it
            return await revive(self._settings)
        return False

    async def ask(self, request: Request) -> AsyncGenerator[str | Answer]:
        with self._errors():
            messages = request.messages if self._keeps_format else self.with_schema(request)
            body = {
                "model": self.model,
                "messages": list(_native(messages)),
                "tools": request.tools,
                "format": request.schema,
                "stream": request.stream,
                "think": False,
                "keep_alive": None if self._private else KEEP_LOADED,
                # A different `num_ctx` would reload the model, so every caller sends the same.
                "options": {
                    "num_ctx": self.window,
                    "num_predict": request.max_tokens,
                    "temperature": 0.3,
                },
            }
            body = {name: value for name, value in body.items() if value is not None}
            # The SDK's `chat` would strip the tools' schemas of all that is nested.
            send: Any = self._sdk._request
            answer = Answer()
            async with aclosing(
                await send(dict, "POST", "/api/chat", json=body, stream=True)
            ) as lines:
                async for line in lines:
                    message = line.get("message") or {}
                    answer.thought |= bool(message.get("thinking"))
                    for call in message.get("tool_calls") or ():
                        function = call["function"]
                        answer.calls.append((function["name"], function.get("arguments") or {}))
                    yield message.get("content") or ""
                    if line.get("done"):
                        answer.whole = line.get("done_reason") != "length"
                        answer.reading_seconds = (line.get("prompt_eval_duration") or 0) / 1e9
                        answer.usage = {
                            "input_tokens": line.get("prompt_eval_count") or 0,
                            "output_tokens": line.get("eval_count") or 0,
                        }
        if answer.usage:
            yield answer

    @contextmanager
    def _errors(self) -> Iterator[None]:
        import httpx
        from ollama import ResponseError

        try:
            yield
        except ResponseError as error:  # one within a stream has no status
            code = error.status_code if error.status_code > 0 else 500
            failure = self.failure(code, str(error.error))
            failure.retry &= code != 503  # its queue is full, and will be for a while
            raise failure from None
        except (ConnectionError, httpx.HTTPError, ValueError) as error:
            raise self.unreachable(error) from None


def _native(messages: Sequence[Message]) -> Iterator[Message]:
    """Ollama wants a call's arguments as an object, and a result under its tool's name."""
    names = {}
    for message in messages:
        native = {"role": message["role"], "content": message["content"]}
        for call in message.get("tool_calls", ()):
            names[call["id"]] = call["function"]["name"]
            function = call["function"] | {"arguments": json.loads(call["function"]["arguments"])}
            native.setdefault("tool_calls", []).append({"function": function})
        if message["role"] == "tool":
            native["tool_name"] = names[message["tool_call_id"]]
        yield native
