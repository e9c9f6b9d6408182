"""The configured language model, for work outside a call: one request, one answer, paid for."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from context_engine.models.client import Answer, Client, RefusalError, Request
from context_engine.models.client import ModelError as ModelError
from context_engine.models.client import tokens as tokens
from context_engine.settings import EngineSettings
from context_engine.store import usage
from context_engine.store.database import Database
from context_engine.store.queries import EVERYONE, sql

Shape = TypeVar("Shape", bound=BaseModel)

CLOUD_SECONDS = 120
OWN_SECONDS = 900  # a CPU can need minutes to read a full window
INPUT_TOKENS = 50_000
TEMPLATE_TOKENS = 40


class BadAnswerError(ModelError):
    """The model answered, but not with anything usable."""


async def over_budget(settings: EngineSettings, database: Database) -> bool:
    """Whether another request would cost money that ANNIE_DAILY_BUDGET does not allow."""
    if settings.daily_budget is None or not settings.model.billed:
        return False
    async with database.connection(EVERYONE) as connection:
        return await usage.spent_today(connection, settings.zone()) >= settings.daily_budget


@dataclass(frozen=True)
class LanguageModel:
    """Each method raises `ModelError`. Cancelling one ends its request."""

    name: str
    _client: Client
    _settings: EngineSettings
    _database: Database

    @property
    def weak(self) -> bool:
        return self._client.weak

    @property
    def _output_tokens(self) -> int:
        return min(self._client.job_tokens, self._client.window // 4)

    def room(self, instructions: str) -> int:
        """How many `tokens` of text may follow the instructions. A server may cut more silently."""
        window = self._client.window - self._output_tokens - TEMPLATE_TOKENS
        return min(window, INPUT_TOKENS) - tokens(instructions)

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
                f"The request is too long for the model. Raise {self._client.window_variable}."
            )
        if await over_budget(self._settings, self._database):
            raise ModelError("Today's ANNIE_DAILY_BUDGET is spent. Raise it, or wait for tomorrow.")
        messages = [{"role": "system", "content": instructions}, {"role": "user", "content": text}]
        request = Request(messages, self._output_tokens, schema=schema)
        seconds = CLOUD_SECONDS if self._settings.model.billed else OWN_SECONDS
        try:
            answer = await self._client.complete(request, seconds)
        except RefusalError:
            answer = Answer()
        except ModelError as error:  # a job's error is stored, so it must quote nothing
            raise ModelError(error.cause) from None
        async with self._database.connection(user) as connection:
            await sql.add_spending(
                connection,
                user_id=user,
                purpose=purpose,
                model=self.name,
                usage=answer.usage,
                cost_usd=usage.cost_usd(self._settings, answer.usage),
            )
        if not (said := answer.text.rpartition("</think>")[2].strip()) or (
            schema and not answer.whole
        ):
            raise BadAnswerError(f"{self.name} refused, said nothing, or was cut off.")
        return said

    async def fill(
        self, user: str, purpose: str, instructions: str, text: str, shape: type[Shape]
    ) -> Shape:
        """The answer as a checked object. The instructions should describe its fields."""
        answer = await self.write(user, purpose, instructions, text, shape.model_json_schema())
        # A model that is not held to the schema may add a code fence, or words of its own.
        outermost = answer[answer.find("{") : answer.rfind("}") + 1]
        try:
            return shape.model_validate_json(outermost.replace("\\u0000", "\\u0020"))
        except ValidationError:
            raise BadAnswerError(f"{self.name} did not answer in the JSON asked for.") from None


@asynccontextmanager
async def language_model(
    settings: EngineSettings, database: Database
) -> AsyncIterator[LanguageModel]:
    """Yield the model, starting the private Ollama for the length of the block if need be."""
    if settings.distill == "off":
        raise ModelError("ANNIE_DISTILL is off, so the engine uses no language model.")
    async with settings.model.connect() as client:
        yield LanguageModel(client.model, client, settings, database)
