"""What a client may send into a call."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import soxr
from google.protobuf.message import DecodeError
from pipecat.frames.frames import (
    CancelFrame,
    EndFrame,
    Frame,
    InputAudioRawFrame,
    InputTransportMessageFrame,
    LLMMessagesAppendFrame,
    OutputTransportMessageUrgentFrame,
)
from pipecat.frames.protobufs import frames_pb2
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
from pipecat.processors.frameworks.rtvi.models import ClientMessage, SendTextData
from pipecat.processors.frameworks.rtvi.processor import RTVIProcessor
from pipecat.serializers.protobuf import ProtobufFrameSerializer

from voice.conversation.conversation import Conversation
from voice.speech.models import INPUT_RATE

MAX_TEXT_CHARS = 400_000
MAX_MESSAGE_BYTES = 4 * 2**20
_ACCEPTED = ("client-ready", "client-message", "send-text", "disconnect-bot")
_UNREADABLE = "unreadable"
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_MODES = ("voiced", "muted", "push")


class Serializer(ProtobufFrameSerializer):
    """Pipecat's protobuf frames, with audio of any common rate made 16 kHz mono."""

    def __init__(self) -> None:
        super().__init__()
        self._rate, self._resampler = INPUT_RATE, soxr.ResampleStream(INPUT_RATE, INPUT_RATE, 1)

    async def serialize(self, frame: Frame) -> str | bytes | None:
        # The transport offers these too, and the protocol has no form for them.
        return None if isinstance(frame, EndFrame | CancelFrame) else await super().serialize(frame)

    async def deserialize(self, data: str | bytes) -> Frame | None:
        with suppress(DecodeError, TypeError):
            sent = frames_pb2.Frame.FromString(data)  # type: ignore[attr-defined]
            if sent.HasField("message") and (frame := await super().deserialize(data)):
                return frame
            sound = sent.audio
            audio, rate, channels = sound.audio, sound.sample_rate, sound.num_channels
            if 8000 <= rate <= 192_000 and channels in (1, 2) and len(audio) % (2 * channels) == 0:
                return self._converted(audio, rate, channels)
        return InputTransportMessageFrame(message={"type": _UNREADABLE})

    def _converted(self, audio: bytes, rate: int, channels: int) -> InputAudioRawFrame | None:
        if (rate, channels) != (INPUT_RATE, 1):
            if rate != self._rate:
                self._rate, self._resampler = rate, soxr.ResampleStream(rate, INPUT_RATE, 1)
            samples = np.frombuffer(audio, np.int16).reshape(-1, channels)
            mono = self._resampler.resample_chunk(samples.mean(axis=1, dtype=np.float32))
            audio = mono.clip(-32768, 32767).astype(np.int16).tobytes()
        return InputAudioRawFrame(audio, INPUT_RATE, 1) if audio else None


class ClientMessages(RTVIProcessor):
    """RTVI, narrowed to the messages that Annie serves. Typed words are never dropped.

    A text whose id is a UUID is recorded under that id, and once however often it is sent.
    """

    def __init__(self, conversation: Conversation, output: FrameProcessor) -> None:
        super().__init__()
        self._conversation, self._output = conversation, output
        self._taken: set[str] = set()  # on this connection, and perhaps not yet recorded
        self._text_id: str | None = None

    async def caught_up(self) -> None:
        """Wait until the messages received so far have entered the pipeline."""
        await self._message_queue.join()

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        if isinstance(frame, InputTransportMessageFrame) and (fault := _fault(frame.message)):
            await self.send_error(fault)
        else:
            await super().process_frame(frame, direction)

    async def push_frame(
        self, frame: Frame, direction: FrameDirection = FrameDirection.DOWNSTREAM
    ) -> None:
        if isinstance(frame, OutputTransportMessageUrgentFrame):  # several for each word
            await self._output.queue_frame(frame)
            return
        if isinstance(frame, LLMMessagesAppendFrame):
            frame.interruptible = False
            if self._text_id in self._conversation.heard_ids:
                frame.messages.clear()  # only its answer is owed
            elif self._text_id:
                frame.messages[-1]["id"] = self._text_id  # type: ignore[index, typeddict-unknown-key]
        await super().push_frame(frame, direction)

    async def _handle_send_text(
        self, data: SendTextData, message_id: str, user_id: str | None = None
    ) -> None:
        conversation = self._conversation
        self._text_id = id = message_id if _UUID.fullmatch(message_id) else None
        if id in self._taken:
            return
        if id:
            self._taken.add(id)
        if id in conversation.heard_ids:
            await self.send_server_message({"type": "repeat", "id": id})
            last = [message["id"] for message in conversation.transcript()[-1:]]
            if not conversation.owes_answer or [id] != last:
                return
        await super()._handle_send_text(data, message_id, user_id)

    async def _handle_client_message(self, msg_id: str, data: Any) -> None:
        conversation = self._conversation
        if data.t == "mode" and isinstance(data.d, dict):
            conversation.client_mode = {name: bool(data.d.get(name)) for name in _MODES}
        elif data.t == "transcript":
            if not conversation.turn:  # which has just done so
                await conversation.model.drop_forgotten()
            found = {"messages": conversation.transcript(), "mode": conversation.client_mode}
            await self.send_server_response(ClientMessage(msg_id=msg_id, type=data.t), found)
        else:
            await super()._handle_client_message(msg_id, data)


def _fault(message: Any) -> str | None:
    kind = message.get("type") if isinstance(message, dict) else None
    if kind == _UNREADABLE:
        return "Send Pipecat protobuf frames: RTVI messages, or 16-bit audio of 8 to 192 kHz."
    if kind not in _ACCEPTED:
        return f"Annie takes these RTVI messages: {', '.join(_ACCEPTED)}."
    if kind == "send-text":
        text = message["data"].get("content") if isinstance(message.get("data"), dict) else None
        if not isinstance(text, str) or not text.strip():
            return "The text is empty."
        if len(text) > MAX_TEXT_CHARS:
            return f"The text is over {MAX_TEXT_CHARS:,} characters. Send it in parts."
    return None
