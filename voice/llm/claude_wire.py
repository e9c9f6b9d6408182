"""A context as Claude's Messages API takes it. Whatever the history, the request is valid."""

from collections.abc import Iterator, Sequence
from typing import Any

from voice.context import Entry, calls_of, role_of, text_of

Block = dict[str, Any]
CACHED = {"cache_control": {"type": "ephemeral"}}


def messages(entries: Sequence[Entry], *, to_answer: bool = True) -> list[dict[str, Any]]:
    """The `messages` of a request, with a cache breakpoint at their end."""
    wire: list[dict[str, Any]] = []
    for role, blocks in _parts(entries):
        if wire and wire[-1]["role"] == role:
            wire[-1]["content"] += blocks
        elif blocks:
            wire.append({"role": role, "content": list(blocks)})
    if not wire or (wire[0]["role"] != "user" and wire[0]["content"][0]["type"] != "compaction"):
        wire.insert(0, {"role": "user", "content": _text("(The call begins.)")})
    if to_answer and wire[-1]["role"] != "user":
        wire.append({"role": "user", "content": _text("(Go on.)")})
    wire[-1]["content"][-1] = wire[-1]["content"][-1] | CACHED
    return wire


def _parts(entries: Sequence[Entry]) -> Iterator[tuple[str, list[Block]]]:
    results = {entry["tool_call_id"]: entry for entry in entries if role_of(entry) == "tool"}
    said: list[Block] = []  # a reply's words, which its reasoning must precede
    for entry in entries:
        role = role_of(entry)
        if role == "provider":
            yield entry.message["role"], entry.message["content"]
        elif role == "assistant":
            said += _text(text_of(entry))
            if calls := calls_of(entry):
                uses = [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in calls]
                yield "assistant", [*entry.get("thinking", ()), *said, *uses]
                yield "user", [_result(id, results.get(id)) for id, _, _ in calls]
                said = []
        elif role != "tool" and (blocks := _text(text_of(entry))):
            yield "assistant", said
            yield "user", blocks
            said = []
    yield "assistant", said


def _text(text: str) -> list[Block]:
    return [{"type": "text", "text": text.strip()}] if text.strip() else []


def _result(id: str, entry: Entry) -> Block:
    text = text_of(entry).strip()
    failed = {"is_error": True} if not entry or entry.get("is_error") else {}
    return {"type": "tool_result", "tool_use_id": id, "content": text or "No result."} | failed
