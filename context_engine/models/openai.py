"""Any server with OpenAI's chat API: OpenAI, OpenRouter, LM Studio, llama.cpp, vLLM."""

import json
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from pydantic import SecretStr

from context_engine.errors import SettingError
from context_engine.models.client import (
    Answer,
    Client,
    ModelError,
    RefusalError,
    Request,
    price_usd,
    tokens,
)
from context_engine.providers import ModelProvider
from context_engine.settings import EngineSettings, is_local

if TYPE_CHECKING:
    from openai import AsyncOpenAI

#: Where no window is reported. Ollama and LM Studio load the smaller, and cut the rest silently.
OWN_WINDOW, CLOUD_WINDOW = 4096, 32_768
WINDOW_FIELDS = ("n_ctx", "max_model_len", "context_length", "context_window")
#: The fields that a request can do without, and how a server that refuses one speaks of it.
OPTIONAL = {
    "max_tokens": "max_completion_tokens",
    "stream_options": "stream_options|include_usage",
    "temperature": "temperature",
    "reasoning_effort": "reasoning|think",
    "response_format": "",  # in words of its own, so it is tried last
}
HEADERS = ("host", "accept", "accept-encoding", "content-type", "content-length", "user-agent")
A_TOOL = {
    "name": "wait",
    "description": "Wait.",
    "parameters": {"type": "object", "properties": {}},
}


def open_sdk(url: str, key: SecretStr | None) -> "AsyncOpenAI":
    """A client that sends this key or none, and nothing that the SDK finds in the environment."""
    import openai

    async def only_ours(request: Any) -> None:
        for name in set(request.headers) - {*HEADERS, "transfer-encoding"}:
            del request.headers[name]
        if key:
            request.headers["authorization"] = f"Bearer {key.get_secret_value()}"

    return openai.AsyncOpenAI(
        api_key="set by the hook",
        base_url=url,
        max_retries=0,  # the SDK would sleep out a `retry-after` of any length
        timeout=openai.Timeout(None, connect=10),
        http_client=openai.DefaultAsyncHttpxClient(
            event_hooks={"request": [only_ours]},
            follow_redirects=False,  # or the hook would give the key to another host
            trust_env=not is_local(url),  # a proxy must not see talk that stays on this machine
        ),
    )


class OpenAI(ModelProvider[EngineSettings]):
    @property
    def shared(self) -> bool:
        return not (self.billed or self.remote())

    @property
    def billed(self) -> bool:
        return self._priced or bool(self.settings.openai_api_key and self.remote())

    @property
    def _priced(self) -> bool:
        return bool(self.settings.price_input or self.settings.price_output)

    def remote(self) -> list[str]:
        return [] if is_local(self.settings.openai_base_url) else ["OPENAI_BASE_URL"]

    def cost_usd(self, usage: Mapping[str, float]) -> float:
        if not self._priced:
            return usage.get("cost_micro_usd", 0) / 1e6
        return price_usd(self.settings, usage, 0, 0, self.settings.price_input or 0, 0)

    def notes(self) -> list[str]:
        note = (
            "Unless the server reports costs, as OpenRouter does, ANNIE_DAILY_BUDGET needs "
            "ANNIE_PRICE_INPUT and ANNIE_PRICE_OUTPUT to count this model."
        )
        unpriced = self.billed and not self._priced
        return [note] if unpriced and self.settings.daily_budget is not None else []

    @asynccontextmanager
    async def connect(self) -> AsyncIterator["OpenAIClient"]:
        settings, url = self.settings, self.settings.openai_base_url
        if not (settings.openai_api_key or "openai_base_url" in settings.model_fields_set):
            raise SettingError("LLM_BACKEND=openai needs OPENAI_BASE_URL, OPENAI_API_KEY or both.")
        async with open_sdk(url, settings.openai_api_key) as sdk:
            client = OpenAIClient(settings, sdk)
            await client.look_up(CLOUD_WINDOW if self.billed else OWN_WINDOW)
            yield client


class OpenAIClient(Client):
    label = "The model's server"
    key_variable, model_variable = "OPENAI_API_KEY", "ANNIE_OPENAI_MODEL"
    address_variable, window_variable = "OPENAI_BASE_URL", "ANNIE_OPENAI_CONTEXT"

    def __init__(self, settings: EngineSettings, sdk: "AsyncOpenAI") -> None:
        place = urlsplit(settings.openai_base_url).netloc.rpartition("@")[2]
        super().__init__(settings.openai_model or "", place, settings.openai_context or 0)
        self._sdk, self._key = sdk, settings.openai_api_key
        self._refused: set[str] = set()
        self._has_thought = False

    async def look_up(self, usual_window: int) -> None:
        """Take the model and its window from the server's list, where the settings name none."""
        listed: dict[str, Any] = {}
        try:
            with self._errors():
                page: Any = await self._sdk.get("/models", cast_to=object, options={"timeout": 10})
                entries = page["data"] if isinstance(page, dict) else page
                listed = {str(entry["id"]): entry for entry in entries or ()}
        except ModelError:
            if not self.model:  # with one, the list is not needed, and a request will tell
                raise
        names = [name for name in listed if "embed" not in name.lower()]
        if not self.model and len(names) != 1:
            some = ", ".join(map(ascii, names[:10])) + ", ..." * (len(names) > 10)
            raise SettingError(f"Set ANNIE_OPENAI_MODEL. {self.place} offers: {some or 'none'}.")
        self.model = self.model or names[0]
        entry = listed.get(self.model) or (listed[names[0]] if len(names) == 1 else {})
        facts = entry | (meta if isinstance(meta := entry.get("meta"), dict) else {})
        self.parameters = count if isinstance(count := facts.get("n_params"), int) else None
        sizes = [size for size in map(facts.get, WINDOW_FIELDS) if isinstance(size, int) and size]
        if not (sizes or self.window):
            self.notes.append(
                f"{self.place} does not report the model's window, so Annie keeps to "
                f"{usual_window:,} tokens. If it is larger, set ANNIE_OPENAI_CONTEXT."
            )
        self.window = min(filter(None, [self.window, *sizes[:1]]), default=usual_window)

    async def probe(self, seconds: float, tools: Sequence[dict[str, Any]] = ()) -> None:
        """Also learn whether the server takes tools, which only a request can tell."""
        try:
            await super().probe(seconds, tools or [{"type": "function", "function": A_TOOL}])
        except ModelError as error:
            if not re.search(r"tool|function", error.said, re.I):
                raise
            self.takes_tools = False
            self.notes.append(f"{self.place} takes no tools: {error.said}")
            await super().probe(seconds)
        if self.thinks:  # the next request asks it not to
            await super().probe(seconds)

    async def ask(self, request: Request) -> AsyncGenerator[str | Answer]:
        answer, stop, written = Answer(), None, ""
        usage: dict[str, Any] = {}
        calls: list[dict[str, Any]] = []
        with self._errors():
            async with AsyncExitStack() as stack:
                response = await self._send(request)
                chunks = (
                    await stack.enter_async_context(response) if request.stream else _one(response)
                )
                async for chunk in chunks:
                    usage = chunk.get("usage") or usage
                    for choice in chunk["choices"] or ():
                        part = choice.get("delta") or choice.get("message") or {}
                        stop = choice.get("finish_reason") or stop
                        if part.get("refusal") or stop == "content_filter":
                            notice = "Sorry, I can't help with that."
                            raise RefusalError(f"{self.label}: refusal.", notice)
                        answer.thought |= bool(
                            part.get("reasoning_content") or part.get("reasoning")
                        )
                        _gather(calls, part.get("tool_calls") or ())
                        written += (words := part.get("content") or "")
                        yield words
            if request.stream and not (stop or usage):
                raise self.broke_off()
            hidden = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
            answer.thought |= bool(hidden)
            answer.usage, answer.whole = _used(usage, request, written), stop != "length"
        self._has_thought |= answer.thought or "<think>" in written
        for call in calls if answer.whole else ():
            arguments = None
            with suppress(ValueError):
                arguments = json.loads(call["arguments"].strip() or "{}") or {}
            if not isinstance(arguments, dict):
                raise ModelError(f"{self.model} garbled the arguments of a tool call.", retry=True)
            answer.calls.append((call["name"], arguments))
        yield answer

    async def _send(self, request: Request) -> Any:
        """Post the request, leaving out each optional field that the server turns out to refuse."""
        from openai import AsyncStream

        while True:
            body = self._body(request)
            try:
                with self._errors():
                    return await self._sdk.post(
                        "/chat/completions",
                        body=body,
                        cast_to=object,
                        stream=request.stream,
                        stream_cls=AsyncStream[object],
                    )
            except ModelError as error:
                named = (
                    f for f in OPTIONAL if f in body and re.search(OPTIONAL[f], error.said, re.I)
                )
                if error.status not in (400, 422, 501) or not (field := next(named, None)):
                    raise
                self._refused.add(field)

    def _body(self, request: Request) -> dict[str, Any]:
        spell_out = "response_format" in self._refused
        system, *turns = self.with_schema(request) if spell_out else request.messages
        if not turns or turns[0]["role"] != "user":  # many chat templates insist on it
            turns.insert(0, {"role": "user", "content": "(The call begins.)"})
        shape = {"type": "json_schema", "json_schema": {"name": "answer", "schema": request.schema}}
        limit = "max_completion_tokens" if "max_tokens" in self._refused else "max_tokens"
        body = {
            "model": self.model,
            "messages": [system, *turns],
            limit: request.max_tokens,
            "temperature": 0.3,
            "tools": request.tools,
            "stream": request.stream,
            "stream_options": request.stream and {"include_usage": True},
            "response_format": request.schema and shape,
            "reasoning_effort": self._has_thought and "none",
        }
        return {name: value for name, value in body.items() if value and name not in self._refused}

    @contextmanager
    def _errors(self) -> Iterator[None]:
        import httpx2
        import openai

        try:
            yield
        except (openai.APIConnectionError, httpx2.TransportError) as error:
            raise self.unreachable(error) from None
        except openai.APIError as error:
            body: Any = error.body
            said = str(body or "")
            if isinstance(body, dict) and body.get("message"):
                said = " ".join(str(body[k]) for k in ("code", "param", "message") if body.get(k))
            if self._key:
                said = said.replace(self._key.get_secret_value(), "(the key)")
            if not isinstance(error, openai.APIStatusError):  # within a stream
                raise self.failure(500, said) from None
            retry_after = error.response.headers.get("retry-after")
            raise self.failure(error.status_code, said, retry_after) from None
        except (AttributeError, KeyError, TypeError, ValueError):
            raise ModelError(
                f"{self.place} did not answer as OpenAI's API does. "
                "Check OPENAI_BASE_URL, which usually ends in /v1."
            ) from None


async def _one(response: Any) -> AsyncIterator[Any]:
    yield response


def _gather(calls: list[dict[str, Any]], fragments: Sequence[dict[str, Any]]) -> None:
    """Join tool calls from their fragments. Some servers leave out the index, or the id."""
    for fragment in fragments:
        function, index, id = fragment.get("function") or {}, *map(fragment.get, ("index", "id"))
        same = [c for c in calls if index in (None, c["index"]) and (not id or id == c["id"])]
        if not same or (index is None and not id and function.get("name")):
            calls += (same := [{"index": index, "id": id, "name": "", "arguments": ""}])
        call, arguments = same[-1], function.get("arguments") or ""
        if (name := function.get("name") or "") != call["name"]:
            call["name"] += name
        call["arguments"] += arguments if isinstance(arguments, str) else json.dumps(arguments)


def _used(usage: Mapping[str, Any], request: Request, written: str) -> dict[str, int]:
    if not usage.get("prompt_tokens"):
        prompt = json.dumps([request.messages, request.tools], ensure_ascii=False)
        return {"input_tokens": tokens(prompt), "output_tokens": tokens(written)}
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    counts = {
        "input_tokens": usage["prompt_tokens"] - cached,
        "output_tokens": usage.get("completion_tokens") or 0,
        "cache_read_tokens": cached,
    }
    cost = usage.get("cost")
    return counts | ({"cost_micro_usd": round(cost * 1e6)} if isinstance(cost, float) else {})
