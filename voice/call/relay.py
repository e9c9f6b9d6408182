"""What Pipecat's aggregators gather, passed on to the conversation."""

from collections.abc import Sequence
from typing import Any

from pipecat.frames.frames import CancelFrame, Frame, InterruptionFrame
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMAssistantAggregator

from voice.context import role_of, text_of
from voice.conversation.conversation import Conversation


class Relay(LLMContext):
    """The aggregators' context. It holds only the last message, which RTVI reports."""

    def __init__(self, conversation: Conversation) -> None:
        super().__init__()
        self._conversation = conversation
        self._cutting_off = False

    def watch(self, assistant: LLMAssistantAggregator) -> None:
        """Learn which replies were cut off."""

        def before(_: object, frame: Frame) -> None:
            if isinstance(frame, InterruptionFrame | CancelFrame):
                self._cutting_off = True

        def after(_: object, frame: Frame) -> None:
            if isinstance(frame, InterruptionFrame | CancelFrame):
                self._cutting_off = False

        assistant.add_event_handler("on_before_process_frame", before)
        assistant.add_event_handler("on_after_process_frame", after)

    def add_message(self, message: Any) -> None:
        self.set_messages([message])
        if role_of(message) == "user":
            self._conversation.heard(text_of(message), message.get("id"))
        elif role_of(message) == "assistant":
            self._conversation.played(text_of(message), interrupted=self._cutting_off)

    def add_messages(self, messages: Sequence[Any]) -> None:
        for message in messages:
            self.add_message(message)
