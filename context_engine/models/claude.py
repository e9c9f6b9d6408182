"""The Anthropic API."""

import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from context_engine.errors import SettingError
from context_engine.models.client import TOKEN_KINDS, Answer, Client, ModelError, Request, price_usd
from context_engine.providers import ModelProvider
from context_engine.settings import EngineSettings

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic

SLOW_SECONDS = 180  # a summary or hidden reasoning sends nothing until it is complete
LONG_PROMPT_TOKENS = 100_000
#: Dollars for a million of each of TOKEN_KINDS, and how many times that after a long prompt.
PRICES = {
    r"haiku-5-5": (0.1, 0.5, 0.01, 0.125, 5),
    r"haiku-4-5": (1, 5, 0.1, 1.25, 1),
    r"sonnet-5(-[56])?": (2, 10, 0.2, 2.5, 1),
    r"sonnet-4-[56]": (3, 15, 0.3, 3.75, 1),
    r"opus-5-[56]": (4, 20, 0.2, 5, 1),
    r"opus-(5|4-[5-8])": (5, 25, 0.5, 6.25, 1),
    r"fable-5-1": (10, 50, 0.25, 12.5, 1),
}
UNLISTED = (5, 25, 0.5, 6.25, 1)  # on the high side, so that a budget still holds
#: An error within a stream comes with status 200, so its type decides.
STATUSES = {"invalid_request_error": 400, "rate_limit_error": 429, "overloaded_error": 529}


class Claude(ModelProvider[EngineSettings]):
    key, vendor = "ANTHROPIC_API_KEY", "anthropic"
    edits_context = trusted = True

    @property
    def _prices(self) -> tuple[float, ...]:
        name = self.settings.claude_model
        listed = (usd for key, usd in PRICES.items() if re.search(rf"{key}(-\d{{8}})?$", name))
        return next(listed, UNLISTED)

    def cost_usd(self, usage: Mapping[str, float]) -> float:
        *listed, times = self._prices
        long = {f"{kind}_tokens": usage.get(f"long_{kind}_tokens", 0) for kind in TOKEN_KINDS}
        surcharge = (times - 1) * price_usd(self.settings, long, *listed)
        return price_usd(self.settings, usage, *listed) + surcharge

    def notes(self) -> list[str]:
        settings = self.settings
        guessed = self._prices is UNLISTED and None in (settings.price_input, settings.price_output)
        note = (
            f"Annie knows no price for {settings.claude_model}, so ANNIE_DAILY_BUDGET counts "
            f"${UNLISTED[0]} and ${UNLISTED[1]} for a million tokens in and out. "
            "Set ANNIE_PRICE_INPUT and ANNIE_PRICE_OUTPUT."
        )
        return [note] if guessed and settings.daily_budget is not None else []

    @asynccontextmanager
    async def connect(self) -> AsyncIterator["ClaudeClient"]:
        import anthropic
        import httpx2

        settings, workspace = self.settings, self.settings.anthropic_workspace_id
        assert settings.anthropic_api_key  # the settings allow Claude only with a key
        async with anthropic.AsyncAnthropic(
            api_key=settings.anthropic_api_key.get_secret_value(),
            base_url=settings.anthropic_base_url,
            default_headers={"anthropic-workspace-id": workspace} if workspace else None,
            max_retries=0,  # the SDK would sleep out a `retry-after` of any length
            timeout=SLOW_SECONDS,
            http_client=anthropic.DefaultAsyncHttpxClient(
                limits=httpx2.Limits(keepalive_expiry=120)  # spare each turn a TLS handshake
            ),
        ) as sdk:
            client = ClaudeClient(settings.claude_model, sdk)
            await client.look_up()
            yield client


class ClaudeClient(Client):
    """Jobs use `ask`. A call's chat speaks the Messages API itself, through `create`."""

    label = "Claude"
    key_variable, model_variable = "ANTHROPIC_API_KEY", "ANNIE_CLAUDE_MODEL"
    address_variable = "ANTHROPIC_BASE_URL"

    def __init__(self, model: str, sdk: "AsyncAnthropic") -> None:
        super().__init__(model, sdk.base_url.host, 200_000)
        self._sdk = sdk
        self._capabilities: dict[str, Any] = {}
        self.thinking: dict[str, Any] = {}
        """The fields on thinking that `settle` found the model to take."""
        self.compacts = True

    async def look_up(self) -> None:
        """Ask the Models API what the model can do."""
        with suppress(ModelError), self.errors():  # a gateway may have none; a request will tell
            info = await self._sdk.beta.models.retrieve(self.model, timeout=10)
            known: Any = info.to_dict(warnings=False) if hasattr(info, "to_dict") else {}
            self._capabilities = known.get("capabilities") or {}
            self.window = known.get("max_input_tokens") or self.window
            if known.get("lifecycle") == "retired":
                raise SettingError(f"{self.model} is retired. Set ANNIE_CLAUDE_MODEL to another.")
            if known.get("lifecycle") == "deprecated":
                self.notes.append(f"{self.model} is deprecated, and will be retired.")

    def can(self, *path: str) -> bool | None:
        """What the Models API says of a capability, or None if it did not answer."""
        found = self._capabilities
        for name in path:
            found = found.get(name) or {}
        return bool(found.get("supported")) if self._capabilities else None

    async def create(self, **fields: Any) -> Any:
        with self.errors():
            # As `messages=`, the SDK would walk the whole history again, on the event loop.
            extra = {"messages": fields.pop("messages")}
            return await self._sdk.beta.messages.create(
                model=self.model, messages=[], extra_body=extra, **fields
            )

    async def settle(self, *, think: bool, max_tokens: int, **fields: Any) -> Any:
        """Make a request with thinking on, or as far down as the model allows."""
        ways = self._ways_to_think(think)
        while True:
            self.thinking = ways.pop(0)
            budget = self.thinking.get("thinking", {}).get("budget_tokens", 0)
            output = self.thinking.get("output_config", {}) | fields.get("output_config", {})
            merged = self.thinking | fields | ({"output_config": output} if output else {})
            try:
                return await self.create(max_tokens=max_tokens + budget, **merged)
            except ModelError as error:
                if not (ways and error.status == 400 and re.search("thinking|effort", error.said)):
                    raise

    def _ways_to_think(self, on: bool) -> list[dict[str, Any]]:
        if on:
            budget = {"thinking": {"type": "enabled", "budget_tokens": 2048}}
            adaptive = self.can("thinking", "types", "adaptive") is not False
            return [{"thinking": {"type": "adaptive"}}, budget] if adaptive else [budget]
        off = [
            kind for kind in ("disabled", "between_tools") if self.can("thinking", "types", kind)
        ]
        ways: list[dict[str, Any]] = [{"thinking": {"type": kind}} for kind in off]
        if self.can("effort", "low") is not False:
            ways.append({"output_config": {"effort": "low"}})
        return [*ways, {}]

    async def ask(self, request: Request) -> AsyncGenerator[str | Answer]:
        from anthropic import transform_schema

        system, *messages = request.messages
        fields: dict[str, Any] = {"system": system["content"], "messages": messages}
        if request.schema:
            shape = {"type": "json_schema", "schema": transform_schema(request.schema)}
            fields["output_config"] = {"format": shape}
        reply = await self.settle(think=False, max_tokens=request.max_tokens, **fields)
        if reply.stop_reason != "refusal":
            yield "".join(block.text for block in reply.content if block.type == "text")
        yield Answer(used(reply.usage.to_dict()), whole=reply.stop_reason == "end_turn")

    @contextmanager
    def errors(self) -> Iterator[None]:
        import anthropic
        import httpx2

        try:
            yield
        except anthropic.APIStatusError as error:
            body = error.body.get("error") if isinstance(error.body, dict) else None
            body = body if isinstance(body, dict) else {}
            kind, code = str(body.get("type", "error")), body.get("details")
            said = f"{kind}: {body.get('message', '')}" + (f" {code}" if code else "")
            status = STATUSES.get(kind, 500) if error.status_code == 200 else error.status_code
            if status < 429 and "anthropic-workspace-id" in said:
                raise ModelError(
                    "Claude needs to know the key's workspace. Set ANTHROPIC_WORKSPACE_ID, or "
                    "make ANTHROPIC_API_KEY a key that belongs to one workspace.",
                    "Sorry, my Anthropic key needs a workspace.",
                    said=said,
                ) from None
            failure = self.failure(status, said, error.response.headers.get("retry-after"))
            if status == 400 and "compact" in said and not code:
                raise NoCompactionError(failure.cause, failure.notice, said=failure.said) from None
            raise failure from None
        except (anthropic.APIError, httpx2.TransportError) as error:
            raise self.unreachable(error) from None
        except TimeoutError:
            raise self.stalled() from None


class NoCompactionError(ModelError):
    """The model has no compaction."""


def used(usage: Mapping[str, Any]) -> dict[str, int]:
    """The API's count of one pass. After a long prompt it is also counted as `long_`."""
    names = ("input", "output", "cache_read_input", "cache_creation_input")
    counts = {
        f"{kind}_tokens": usage.get(f"{name}_tokens") or 0
        for kind, name in zip(TOKEN_KINDS, names, strict=True)
    }
    long = sum(counts.values()) - counts["output_tokens"] > LONG_PROMPT_TOKENS
    return counts | {f"long_{name}": count for name, count in counts.items() if long}
