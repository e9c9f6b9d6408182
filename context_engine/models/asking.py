"""The configured language model, for work outside a call: one request, one answer, paid for."""

import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from context_engine.errors import AnnieError
from context_engine.settings import EngineSettings
from context_engine.store import usage
from context_engine.store.database import EVERYONE, Database, sql

Shape = TypeVar("Shape", bound=BaseModel)

CLAUDE_SECONDS = 120
CLAUDE_INPUT_TOKENS = 50_000
CLAUDE_OUTPUT_TOKENS = 4000  # a model that always thinks spends some of these on it
OLLAMA_SECONDS = 900  # a CPU can need minutes to read a full window
OLLAMA_OUTPUT_TOKENS = 500
TEMPLATE_TOKENS = 40


class ModelError(AnnieError):
    """The model cannot be asked just now."""


class BadAnswerError(ModelError):
    """The model answered, but not with anything usable."""


@dataclass(frozen=True)
class _Answer:
    text: str
    whole: bool
    usage: dict[str, int]


_Request = Callable[[str, str, dict[str, Any] | None], Awaitable[_Answer]]


def tokens(text: str) -> int:
    """A high estimate. Small vocabularies spend a token on each digit and each non-ASCII byte."""
    plain = text.encode("ascii", "ignore")
    dear = len(text.encode(errors="replace")) - len(plain.translate(None, b"0123456789\n"))
    return dear + math.ceil(len(plain) / 3)


async def over_budget(settings: EngineSettings, database: Database) -> bool:
    """Whether another request would cost money that ANNIE_DAILY_BUDGET does not allow."""
    if settings.daily_budget is None or settings.backend != "claude":
        return False
    async with database.connection(EVERYONE) as connection:
        return await usage.spent_today(connection, settings.zone()) >= settings.daily_budget


@dataclass(frozen=True)
class LanguageModel:
    """Each method raises `ModelError`. Cancelling one ends its request."""

    name: str
    _input_tokens: int
    _request: _Request
    _settings: EngineSettings
    _database: Database

    def room(self, instructions: str) -> int:
        """How many `tokens` of text may follow the instructions. Ollama would cut more silently."""
        return self._input_tokens - tokens(instructions)

    async def write(
        self,
        user: str,
        purpose: str,
        instructions: str,
        text: str,
        schema: dict[str, Any] | None = None,
    ) -> str:
        """The model's answer to the text. Its cost is recorded for the user, under `purpose`."""
        if tokens(text) > self.room(instructions):
            raise BadAnswerError(
                "The request is too long for the model. Raise ANNIE_OLLAMA_CONTEXT."
            )
        if await over_budget(self._settings, self._database):
            raise ModelError("Today's ANNIE_DAILY_BUDGET is spent. Raise it, or wait for tomorrow.")
        answer = await self._request(instructions, text, schema)
        async with self._database.connection(user) as connection:
            await sql.add_spending(
                connection,
                user_id=user,
                purpose=purpose,
                model=self.name,
                usage=answer.usage,
                cost_usd=usage.cost_usd(self._settings, answer.usage),
            )
        if not answer.text.strip() or (schema and not answer.whole):
            raise BadAnswerError(f"{self.name} refused, said nothing, or was cut off.")
        return answer.text.strip()

    async def fill(
        self, user: str, purpose: str, instructions: str, text: str, shape: type[Shape]
    ) -> Shape:
        """The answer as a checked object. The instructions should describe its fields."""
        answer = await self.write(user, purpose, instructions, text, shape.model_json_schema())
        try:
            return shape.model_validate_json(answer.replace("\\u0000", "\\u0020"))
        except ValidationError:
            raise BadAnswerError(f"{self.name} did not answer in the JSON asked for.") from None


@asynccontextmanager
async def language_model(
    settings: EngineSettings, database: Database
) -> AsyncIterator[LanguageModel]:
    """Yield the model, starting the private Ollama for the length of the block if need be."""
    if settings.distill == "off":
        raise ModelError("ANNIE_DISTILL is off, so the engine uses no language model.")
    async with (_claude if settings.backend == "claude" else _ollama)(settings) as backend:
        yield LanguageModel(*backend, settings, database)


@asynccontextmanager
async def _claude(settings: EngineSettings) -> AsyncIterator[tuple[str, int, _Request]]:
    import anthropic

    async def request(instructions: str, text: str, schema: dict[str, Any] | None) -> _Answer:
        try:
            reply = await client.messages.create(
                model=settings.claude_model,
                max_tokens=CLAUDE_OUTPUT_TOKENS,
                system=instructions,
                messages=[{"role": "user", "content": text}],
                output_config=(
                    {
                        "format": {
                            "type": "json_schema",
                            "schema": anthropic.transform_schema(schema),
                        }
                    }
                    if schema
                    else anthropic.omit
                ),
            )
        except anthropic.APIStatusError as error:
            remedy = {
                401: "Check ANTHROPIC_API_KEY.",
                402: "Check the account's billing.",
                403: "Check what ANTHROPIC_API_KEY may use.",
                400: "Check ANNIE_CLAUDE_MODEL and the account's spend limit.",
                404: "Check ANNIE_CLAUDE_MODEL.",
            }.get(error.status_code, "Try again later.")
            raise ModelError(f"Claude answered with status {error.status_code}. {remedy}") from None
        except anthropic.APIError:
            raise ModelError(
                "Claude did not answer. Check the network, and ANTHROPIC_BASE_URL."
            ) from None
        used = reply.usage
        return _Answer(
            "".join(block.text for block in reply.content if block.type == "text")
            if reply.stop_reason != "refusal"
            else "",
            reply.stop_reason == "end_turn",
            {
                "input_tokens": used.input_tokens,
                "output_tokens": used.output_tokens,
                "cache_read_tokens": used.cache_read_input_tokens or 0,
                "cache_write_tokens": used.cache_creation_input_tokens or 0,
            },
        )

    assert settings.anthropic_api_key  # the settings allow Claude only with a key
    async with anthropic.AsyncAnthropic(
        api_key=settings.anthropic_api_key.get_secret_value(),
        base_url=settings.anthropic_base_url,
        timeout=CLAUDE_SECONDS,
        max_retries=0,  # the SDK would sleep out a `retry-after` of any length
    ) as client:
        yield settings.claude_model, CLAUDE_INPUT_TOKENS, request


@asynccontextmanager
async def _ollama(settings: EngineSettings) -> AsyncIterator[tuple[str, int, _Request]]:
    import httpx
    from ollama import ResponseError

    from context_engine.embedded.ollama import chat_model

    async def request(instructions: str, text: str, schema: dict[str, Any] | None) -> _Answer:
        try:
            reply = await client.chat(
                model.name,
                [{"role": "system", "content": instructions}, {"role": "user", "content": text}],
                think=False,
                format=schema,
                options={"num_ctx": model.context, "num_predict": output, "temperature": 0.2},
            )
        except ResponseError as error:
            raise ModelError(
                f"Ollama answered with status {error.status_code}. Check ANNIE_OLLAMA_MODEL."
            ) from None
        except (httpx.HTTPError, ConnectionError, ValueError):
            raise ModelError("Ollama did not answer. Run `annie doctor`.") from None
        return _Answer(
            reply.message.content or "",
            reply.done_reason != "length",
            {"input_tokens": reply.prompt_eval_count or 0, "output_tokens": reply.eval_count or 0},
        )

    async with chat_model(settings) as model, model.client(OLLAMA_SECONDS) as client:
        output = min(OLLAMA_OUTPUT_TOKENS, model.context // 4)
        yield model.name, model.context - output - TEMPLATE_TOKENS, request
