"""The events that a Realtime client sends, and the settings of its session."""

import base64
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from voice.clients.openai.realtime.link import EventError
from voice.clients.openai.shapes import MAX_TOOLS, STORABLE, Function, Schema, Text
from voice.clients.openai.sound import WireFormat
from voice.conversation.guest import Guest

Id = Annotated[str, Field(max_length=200), STORABLE]
Modalities = list[Literal["text", "audio"]]


class Format(BaseModel):
    type: WireFormat = "audio/pcm"
    rate: Literal[24000, 8000] | None = None


class TurnDetection(BaseModel):
    """Either type is Annie's own turn-taking."""

    type: Literal["server_vad", "semantic_vad"] = "server_vad"
    create_response: bool = True
    interrupt_response: bool = True


class Input(BaseModel):
    format: Format = Format(rate=24000)
    turn_detection: TurnDetection | None = TurnDetection()


class Output(BaseModel):
    format: Format = Format(rate=24000)


class Audio(BaseModel):
    input: Input = Input()
    output: Output = Output()


class FunctionTool(Function):
    type: Literal["function"] = "function"


class Settings(BaseModel):
    type: Literal["realtime"] = "realtime"
    instructions: Text = ""
    output_modalities: Modalities = ["audio"]
    audio: Audio = Audio()
    tools: list[FunctionTool] = Field([], max_length=MAX_TOOLS)
    tool_choice: Text | Schema = "auto"

    def updated(self, changes: dict[str, Any]) -> "Settings":
        """Raises ValidationError."""
        return Settings.model_validate(_merged(self.model_dump(), changes))

    def guest(self, tools: list[FunctionTool] | None = None) -> Guest:
        """`tools` are one response's own."""
        usual = self.tools if self.tool_choice != "none" else []
        return Guest(self.instructions.strip(), tuple(tool.tool() for tool in tools or usual))


def _merged(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """A null changes nothing, but for turning the detection of turns off."""
    merged = dict(old)
    for key, value in new.items():
        if key == "turn_detection" and isinstance(value, dict):
            merged[key] = _merged({}, value)
        elif isinstance(value, dict) and key in ("audio", "input", "output"):
            merged[key] = _merged(old.get(key, {}), value)
        elif value is not None or key == "turn_detection":
            merged[key] = value
    return merged


class Content(BaseModel):
    type: Literal["input_text", "output_text", "text", "input_audio", "output_audio", "audio"]
    text: Text | None = None
    transcript: Text | None = None
    audio: str | None = Field(None, exclude=True)


class Item(BaseModel):
    type: Literal["message", "function_call", "function_call_output"] = "message"
    id: Id | None = None
    role: Literal["user", "assistant", "system"] | None = None
    content: list[Content] | None = None
    call_id: Id | None = None
    name: Id | None = None
    arguments: Text | None = None
    output: Text | None = None

    @property
    def text(self) -> str:
        said = (part.text or part.transcript for part in self.content or ())
        return "\n".join(filter(None, [*said, self.output])).strip()


class Wishes(BaseModel):
    """What a client asks of one response."""

    conversation: Literal["auto", "none"] | None = None
    input: list[Item] | None = None
    instructions: Text | None = None
    metadata: Schema | None = None
    output_modalities: Modalities | None = None
    tools: list[FunctionTool] | None = Field(None, max_length=MAX_TOOLS)
    tool_choice: Any = None


class Update(BaseModel):
    type: Literal["session.update"]
    session: dict[str, Any]


class Append(BaseModel):
    type: Literal["input_audio_buffer.append"]
    audio: str


class Commit(BaseModel):
    type: Literal["input_audio_buffer.commit"]


class Clear(BaseModel):
    type: Literal["input_audio_buffer.clear"]


class Create(BaseModel):
    type: Literal["conversation.item.create"]
    item: Item


class Retrieve(BaseModel):
    type: Literal["conversation.item.retrieve"]
    item_id: Id


class Delete(BaseModel):
    type: Literal["conversation.item.delete"]
    item_id: Id


class Truncate(BaseModel):
    type: Literal["conversation.item.truncate"]
    item_id: Id
    audio_end_ms: int = Field(ge=0)


class Respond(BaseModel):
    type: Literal["response.create"]
    response: Wishes | None = None


class Cancel(BaseModel):
    type: Literal["response.cancel"]


Event = Update | Append | Commit | Clear | Create | Retrieve | Delete | Truncate | Respond | Cancel
_EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="type")])


def parsed(data: Any) -> Event:
    if not isinstance(data, dict):
        raise EventError("invalid_json", "Send each event as a JSON object.")
    try:
        return _EVENT.validate_python(data)
    except ValidationError as error:
        raise fault(error) from None


def fault(error: ValidationError, within: str = "") -> EventError:
    wrong = error.errors()[0]
    if not wrong["loc"]:
        known = wrong.get("ctx", {}).get("expected_tags", "an event with a `type`")
        return EventError("invalid_event", f"Annie takes no such event. Send {known}.", "type")
    param = within + ".".join(map(str, wrong["loc"][0 if within else 1 :]))
    return EventError("invalid_value", f"{param}: {wrong['msg']}", param)


def decoded(audio: str) -> bytes:
    try:
        return base64.b64decode(audio, validate=True)
    except ValueError:
        raise EventError("invalid_value", "The audio is not in base64.", "audio") from None
