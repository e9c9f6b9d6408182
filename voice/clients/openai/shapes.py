"""What OpenAI's clients send. A field that Annie has no use for is accepted and ignored."""

import json
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field

from context_engine.errors import SettingError
from context_engine.settings import zone
from transcripts.text import storable
from voice.call.protocol import MAX_TEXT_CHARS
from voice.conversation.guest import guest_tool
from voice.tools import Tool

MODEL = "annie"
MAX_TOOLS, MAX_MESSAGES = 128, 20_000
MAX_SCHEMA_CHARS, MAX_SCHEMA_DEPTH = 100_000, 40

STORABLE = AfterValidator(storable)
Text = Annotated[str, Field(max_length=MAX_TEXT_CHARS), STORABLE]


def _bounded(schema: dict[str, Any]) -> dict[str, Any]:
    level: list[Any] = [schema]
    for _ in range(MAX_SCHEMA_DEPTH):
        inner = (one.values() if isinstance(one, dict) else one for one in level)
        level = [one for some in inner for one in some if isinstance(one, dict | list)]
    if level or len(json.dumps(schema, ensure_ascii=False, allow_nan=False).encode()) > (
        MAX_SCHEMA_CHARS
    ):
        raise ValueError(f"is over {MAX_SCHEMA_DEPTH} levels or {MAX_SCHEMA_CHARS:,} characters")
    return schema


Schema = Annotated[dict[str, Any], AfterValidator(_bounded)]


class Options(BaseModel):
    """What a client may ask of a conversation, in the query."""

    scope: str | None = Field(None, max_length=200)
    timezone: str | None = Field(None, max_length=100)
    incognito: bool = False

    def check(self) -> None:
        try:
            if self.timezone:
                zone(self.timezone)
        except ValueError as error:
            raise SettingError(f"timezone {error}, not {self.timezone!r}.") from None


class Function(BaseModel):
    name: str = Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")
    description: Text | None = None
    parameters: Schema | None = None

    def tool(self) -> Tool:
        schema: dict[str, Any] = {"properties": {}} | (self.parameters or {}) | {"type": "object"}
        return guest_tool(self.name, self.description or self.name, schema)


class FunctionTool(BaseModel):
    type: Literal["function"] = "function"
    function: Function


class Called(BaseModel):
    name: Text
    arguments: Text = ""


class ToolCall(BaseModel):
    id: Text
    function: Called


class ContentPart(BaseModel):
    type: Text
    text: Text | None = None


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Text | list[ContentPart] | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: Text | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content if part.text).strip()
        return (self.content or "").strip()


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: Schema | None = None


class ChatRequest(BaseModel):
    messages: list[ChatMessage] = Field(min_length=1, max_length=MAX_MESSAGES)
    model: Text | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    tools: list[FunctionTool] | None = Field(None, max_length=MAX_TOOLS)
    tool_choice: Any = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    response_format: ResponseFormat | None = None
    n: Literal[1] | None = None
    user: Text | None = None

    @property
    def token_limit(self) -> int | None:
        """Some clients send 0 or -1 for none."""
        limit = self.max_completion_tokens or self.max_tokens
        return limit if limit and limit > 0 else None
