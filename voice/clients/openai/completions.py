"""A reply in the words of `/v1/chat/completions`, streamed or whole."""

import json
import secrets
import time
from collections import Counter
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from context_engine.errors import AnnieError
from context_engine.http.refusals import openai_error
from voice.clients.openai.chat import Reply
from voice.clients.openai.shapes import MODEL, ChatRequest
from voice.clients.openai.streaming import event
from voice.turn import Turn

CHARS_A_TOKEN = 4


def token_counts(usage: Counter[str]) -> tuple[int, int, int]:
    """The tokens read, those of them that came from the cache, and those written."""
    cached = usage["cache_read_tokens"]
    read = usage["input_tokens"] + usage["cache_write_tokens"] + cached
    return read, cached, usage["output_tokens"]


class Completion:
    """`spent` holds the tokens used, once the reply has ended."""

    def __init__(self, request: ChatRequest, reply: Reply, spent: Turn) -> None:
        self._request, self._reply, self._spent = request, reply, spent
        self._head = {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
            "created": int(time.time()),
            "model": request.model or MODEL,
        }
        self._finish = "stop"

    async def whole(self) -> AsyncGenerator[bytes]:
        deltas = [delta async for delta in self._deltas()]
        calls = [call for delta in deltas for call in delta.get("tool_calls", ())]
        content = "".join(delta.get("content", "") for delta in deltas)
        message: dict[str, Any] = {"role": "assistant", "content": content, "refusal": None}
        if calls:
            calls = [{key: call[key] for key in call if key != "index"} for call in calls]
            message |= {"content": content or None, "tool_calls": calls}
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": self._finish}
        body = {"object": "chat.completion", "choices": [choice], "usage": self._usage()}
        yield json.dumps(self._head | body).encode()

    async def streamed(self) -> AsyncGenerator[bytes]:
        role = {"role": "assistant"}
        try:
            async with aclosing(self._deltas()) as deltas:
                async for delta in deltas:
                    yield self._chunk(role | delta)
                    role = {}
        except AnnieError as error:
            if role:
                raise
            yield event(openai_error(str(error), 502))
            return
        yield self._chunk(role, self._finish)
        if (options := self._request.stream_options) and options.include_usage:
            yield self._chunk(None, usage=self._usage())
        yield b"data: [DONE]\n\n"

    async def _deltas(self) -> AsyncGenerator[dict[str, Any]]:
        room = (self._request.token_limit or 2**60) * CHARS_A_TOKEN
        async with aclosing(self._reply) as reply:
            async for part in reply:
                if isinstance(part, str) and part:
                    yield {"content": part}
                    if (room := room - len(part)) <= 0:
                        self._finish = "length"
                        return
                elif part and not isinstance(part, str):
                    self._finish = "tool_calls"
                    for index, (id, (name, arguments)) in enumerate(part.items()):
                        function = {"name": name, "arguments": json.dumps(arguments)}
                        call = {"index": index, "id": id, "type": "function", "function": function}
                        yield {"tool_calls": [call]}

    def _chunk(self, delta: object, finish: str | None = None, **more: object) -> bytes:
        choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
        return event(self._head | {"object": "chat.completion.chunk", "choices": choices} | more)

    def _usage(self) -> dict[str, Any]:
        read, cached, written = token_counts(self._spent.usage)
        return {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
            "prompt_tokens_details": {"cached_tokens": cached},
        }
