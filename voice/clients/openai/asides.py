"""Requests that an app makes for itself: probes, titles, tags. Nothing is recalled or recorded."""

import json
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import UTC

from pipecat.processors.aggregators.llm_context import LLMContext

from context_engine.activity import open_turn
from context_engine.store.usage import cost_usd
from voice.clients.openai.history import History
from voice.clients.openai.shapes import ChatRequest
from voice.context import Entry
from voice.conversation.shared import Shared
from voice.recorder import Recorder
from voice.turn import Turn

#: Nobody who wants an answer allows so few tokens for it.
PROBE_TOKENS = 16
#: An app's order stands at the start or the end of its message.
ORDER_CHARS = 400

_GAP = r"[^.?!\n]{0,60}?"
_LABEL = r"\b(?:titles?|tags|name|headline|follow-up (?:questions|prompts))\b"
_FORM = (
    r"\b(?:words?|characters?|letters|punctuation|lead-in|preamble|quot\w+|emojis?|markdown|case|"
    r"language|format\w*|short|concise|brief|topics?|themes?|gist|summar\w+|captur\w+|describ\w+|"
    r"user|assistant|AI)\b"
)
# It is the chat at hand, unless the sentence goes on to say which other one: by a noun, by the
# speaker's own affairs, or by a phrase that is not about the form of the answer.
_TALK = (
    r"\b(?:this|the|our)(?: following| above| given| provided| current| whole| entire)? "
    r"(?:conversation|chat|dialog(?:ue)?)(?: history| transcript)?"
    r"(?![^.?!:\n]{0,200}\b(?:I|my|mine)\b)"
    r"(?=\s*(?:[^\w\s']|$)|\s+(?:(?:as|an?|so|thus|above|below|based|please|and)\b|"
    rf"(?:in|into)\b{_GAP}{_LABEL}|{_GAP}{_FORM}))"
)
_ORDER = re.compile(
    r"(?<!not )(?<!n't )(?<!never )\b(?:"
    r"(?:generate|create|write|provide|suggest|give|produce|make|come up with)"
    r"(?: me)? (?!the\b|me\b)"
    rf"{_GAP}{_LABEL}(?:{_GAP}\bfor |{_GAP}\b(?:summari|describ|captur|categori){_GAP}){_TALK}"
    rf"|(?:give|summari[sz]e) {_TALK}{_GAP}{_LABEL})",
    re.I,
)


def is_aside(request: ChatRequest, history: History) -> bool:
    """Whether the app is asking, and not the user."""
    last, shape = history.last, request.response_format
    if (request.token_limit or PROBE_TOKENS + 1) <= PROBE_TOKENS:
        return True
    if (shape and shape.type != "text") or not last.asked or (last.reply and not last.results):
        return True
    if last.asked.startswith("### Task:") or "<chat_history>" in last.asked:
        return True
    prompt = "" if history.guest.tools else history.guest.instructions[:ORDER_CHARS]
    return any(map(_ORDER.search, (last.asked[:ORDER_CHARS], last.asked[-ORDER_CHARS:], prompt)))


def prompt(request: ChatRequest, history: History) -> tuple[str, list[Entry]]:
    """A request's own system prompt and messages."""
    system = history.guest.instructions
    if (shape := request.response_format) and shape.type != "text":
        schema = (shape.json_schema or {}).get("schema")
        system += "\nAnswer with one JSON value and nothing else."
        system += f" Its schema: {json.dumps(schema)}" if schema else ""
    return system.strip(), [entry for step in history.steps for entry in step.entries()]


async def answer(
    shared: Shared, user: str, system: str, entries: list[Entry], turn: Turn
) -> AsyncGenerator[str]:
    """The bare model's reply, as it wrote it."""
    system = system or f"You are {shared.settings.name}, an assistant."
    if not entries or entries[-1]["role"] == "assistant":
        entries.append({"role": "user", "content": "(Go on.)"})
    context = Recorder(LLMContext(entries), user, incognito=True, zone=UTC).editor
    chat = shared.backend.chat(context, system, [], lambda _: None)
    try:
        with open_turn(shared.settings.home):
            async with aclosing(chat.reply(turn)) as response:
                async for item in response:
                    if isinstance(item, str):
                        yield item
    finally:
        shared.metrics.observe(turn)
        shared.budget.add(cost_usd(shared.settings, turn.usage))
        await chat.close()
