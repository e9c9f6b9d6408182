"""A language model whose answers come from a file, so that a benchmark can be repeated.

    replay = Replay(path)
    await Summariser(settings, database, replay.open).catch_up(user)

The file has a JSON line for each answer: `{"key", "purpose", "answer"}`. A request for changes
that it lacks gets none, and is added to `missing` with its key. Set ANNIE_TRUST_MODEL=on.

What is Known in a request depends on the answers before it. So that a whole life can be answered at
once, `old` may be the `text` of an earlier answer instead of the label that it will have.
"""

import hashlib
import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, cast

from context_engine.models.asking import INPUT_TOKENS, LanguageModel, Shape

_KNOWN = re.compile(r"^\[(\w+)\] (.*) \([^()]*\)$", re.MULTILINE)
NO_SUMMARY = {"title": "", "summary": "", "mood": "", "promises": [], "questions": []}


class Replay:
    name, weak = "replayed", False

    def __init__(self, path: Path) -> None:
        lines = path.read_text("utf-8").splitlines() if path.exists() else []
        found = map(json.loads, filter(str.strip, lines))
        self._answers = {(one["purpose"], one["key"]): one["answer"] for one in found}
        self.missing: list[dict[str, str]] = []

    @asynccontextmanager
    async def open(self, *_: object) -> AsyncIterator[LanguageModel]:
        yield cast(LanguageModel, self)

    def room(self, instructions: str) -> int:
        return INPUT_TOKENS

    async def fill(
        self, user: str, purpose: str, instructions: str, text: str, shape: type[Shape]
    ) -> Shape:
        answer: Any = self._answers.get((purpose, key := key_of(text)))
        if answer is None and purpose == "changes":
            asked = {"key": key, "purpose": purpose, "instructions": instructions, "request": text}
            self.missing.append(asked)
        if answer and purpose == "changes":
            labels = {line: label for label, line in _KNOWN.findall(text)}
            changes = answer.get("changes", [])
            answer = {
                "changes": [c | {"old": labels.get(old := c.get("old", ""), old)} for c in changes]
            }
        return shape.model_validate(answer or (NO_SUMMARY if purpose == "summary" else {}))


def key_of(request: str) -> str:
    """By the talk alone, without the dates that code spells out, so that other changes keep it."""
    talk = re.sub(r" \[[^\[\]]*\]", "", request.rpartition("\n\nTalk:\n")[2])
    return hashlib.sha256(talk.encode()).hexdigest()[:12]
