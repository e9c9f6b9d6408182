"""One response of a Realtime call, as the events that tell of it."""

import base64
import json
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from voice.clients.openai.completions import token_counts
from voice.clients.openai.realtime.events import Wishes
from voice.clients.openai.realtime.link import Link, new_id
from voice.clients.openai.realtime.mouth import Mouth
from voice.clients.openai.sound import Wire
from voice.context import Entry
from voice.speech.models import OUTPUT_RATE


@dataclass(eq=False)
class Message:
    """One item of her words."""

    item: dict[str, Any]
    words: list[tuple[float, str]] = field(default_factory=list)
    """Each with the milliseconds of audio before its middle."""
    audio_ms: float = 0
    entry: Entry = None
    """Its place in the conversation, if it has one."""

    def text(self, until_ms: float = float("inf")) -> str:
        return "".join(word for at, word in self.words if at <= until_ms).strip()


class Response:
    """Words go out as text, or through the `mouth` if there is one."""

    def __init__(self, link: Link, wishes: Wishes, mouth: Mouth | None, wire: Wire) -> None:
        self.wishes, self.messages = wishes, list[Message]()
        self.spoken = bool(mouth)
        self.usage: Counter[str] = Counter()
        self.error: str | None = None
        self.plays_until = 0.0
        """When a client that plays it at once will have finished, by the monotonic clock."""
        self.on_audio: Callable[[], None] = lambda: None
        self._link, self._mouth, self._wire = link, mouth, wire
        self._id, self._output = new_id("resp"), list[dict[str, Any]]()
        self._open: Message | None = None
        self._kind, self._field = ("audio", "transcript") if mouth else ("text", "text")
        self._words = "response.output_audio_transcript" if mouth else "response.output_text"

    async def begin(self) -> None:
        await self._link.send("response.created", response=self._fields("in_progress"))

    async def say(self, text: str) -> None:
        if not self._open:
            if not (text := text.lstrip()):
                return
            self._open = await self._begin_message()
        await (self._mouth.say(text) if self._mouth else self.give(text))

    async def give(self, piece: str | bytes) -> None:
        """Send words or audio of the open message."""
        assert self._open
        if isinstance(piece, str):
            self._open.words.append((self._open.audio_ms, piece))
            await self._tell(f"{self._words}.delta", delta=piece)
        elif piece and self._mouth:
            seconds = len(piece) / 2 / OUTPUT_RATE
            self._open.audio_ms += seconds * 1000
            self.plays_until = max(self.plays_until, time.monotonic()) + seconds
            self.on_audio()
            delta = base64.b64encode(self._wire.write(piece)).decode()
            await self._tell("response.output_audio.delta", delta=delta)

    async def sound(self, audio: bytes) -> None:
        """Open a message with audio that is no speech."""
        self._open = await self._begin_message()
        await self.give(audio)

    async def flush(self, *, whole: bool = True) -> Message | None:
        """End the open message, if there is one: once it is all said, or else at once."""
        if not (message := self._open):
            return None
        if self._mouth:
            await (self._mouth.finish() if whole else self._mouth.stop())
            self.error = self.error or self._mouth.error
            await self._tell("response.output_audio.done")
        said = {self._field: message.text()}
        await self._tell(f"{self._words}.done", **said)
        await self._tell("response.content_part.done", part={"type": self._kind} | said)
        message.item["content"] = [{"type": f"output_{self._kind}"} | said]
        self._open = None
        await self._end_item(message.item, "completed" if whole else "incomplete")
        return message

    async def call(self, id: str, name: str, given: object) -> None:
        """Have the client run one of its tools."""
        item = {"type": "function_call", "name": name, "call_id": id, "arguments": ""}
        await self._begin_item(item)
        item["arguments"] = arguments = json.dumps(given)
        await self._tell("response.function_call_arguments.delta", call_id=id, delta=arguments)
        await self._tell(
            "response.function_call_arguments.done", call_id=id, name=name, arguments=arguments
        )
        await self._end_item(item, "completed")

    async def end(self, cancelled_by: str | None = None) -> None:
        fields = self._fields("completed")
        if cancelled_by:
            details: dict[str, Any] = {"type": "cancelled", "reason": cancelled_by}
            fields |= {"status": "cancelled", "status_details": details}
        elif self.error:
            details = {"type": "failed", "error": {"type": "server_error", "message": self.error}}
            fields |= {"status": "failed", "status_details": details}
        read, cached, written = token_counts(self.usage)
        fields["usage"] = {
            "total_tokens": read + written,
            "input_tokens": read,
            "output_tokens": written,
            "input_token_details": {"text_tokens": read, "cached_tokens": cached},
            "output_token_details": {"text_tokens": written},
        }
        await self._link.send("response.done", response=fields)

    def _fields(self, status: str) -> dict[str, Any]:
        return {
            "id": self._id,
            "object": "realtime.response",
            "status": status,
            "output": self._output,
            "output_modalities": [self._kind],
            "metadata": self.wishes.metadata,
        }

    async def _begin_message(self) -> Message:
        message = Message({"type": "message", "role": "assistant", "content": []})
        self.messages.append(message)
        await self._begin_item(message.item)
        await self._tell("response.content_part.added", part={"type": self._kind, self._field: ""})
        if self._mouth:
            await self._mouth.begin(self.give)
        return message

    async def _begin_item(self, item: dict[str, Any]) -> None:
        item |= {"id": new_id("item"), "object": "realtime.item", "status": "in_progress"}
        self._output.append(item)
        await self._link.send("response.output_item.added", **self._place(), item=item)
        if self.wishes.conversation != "none":
            await self._link.add(item, done=False)

    async def _end_item(self, item: dict[str, Any], status: str) -> None:
        item["status"] = status
        await self._link.send("response.output_item.done", **self._place(), item=item)
        if self.wishes.conversation != "none":
            await self._link.send("conversation.item.done", item=item)

    def _place(self) -> dict[str, Any]:
        return {"response_id": self._id, "output_index": len(self._output) - 1}

    async def _tell(self, type: str, **fields: object) -> None:
        place = self._place() | {"item_id": self._output[-1]["id"], "content_index": 0}
        await self._link.send(type, **place, **fields)
