"""What Anthropic's servers do to a prompt: count it, edit it and cache it."""

import time

from tests.fakes.anthropic_rules import CLEAR_THINKING, CLEAR_TOOLS, blocks, serial
from tests.fakes.serving import text_of, tokens

CLEARED = "[Tool result cleared]"
LOOKBACK = 20  # how many blocks before a breakpoint are tried for a cache hit


def size(block):
    kind = block.get("type")
    if kind in ("text", "thinking"):
        return tokens(block[kind])
    if kind in ("tool_result", "compaction"):
        return 8 + tokens(text_of(block.get("content")))
    return tokens(serial(block))


def head(body):
    return body.get("tools", []) + blocks(body.get("system"))


def count(body, messages):
    content = (block for message in messages for block in blocks(message["content"]))
    return sum(map(size, head(body))) + sum(map(size, content))


def since_summary(messages):
    """A copy of the messages that the model still reads: the last summary and what follows."""
    kept = []
    for message in messages:
        content = []
        for block in blocks(message["content"]):
            if block["type"] != "compaction":
                content.append(block)
            elif block.get("content"):
                kept, content = [], [block]
        if content:
            kept.append({"role": message["role"], "content": content})
    return kept


def clear_thinking(body, messages, edit):
    keep = edit.get("keep", {"value": 1})
    if keep in ("all", {"type": "all"}):
        return None
    before = count(body, messages)
    turns = [m for m in messages if any(block["type"] == "thinking" for block in m["content"])]
    old = turns[: -keep["value"]]
    for message in old:
        message["content"] = [b for b in message["content"] if b["type"] != "thinking"]
    saved = before - count(body, messages)
    report = {"type": CLEAR_THINKING, "cleared_thinking_turns": len(old)}
    return report | {"cleared_input_tokens": saved} if old else None


def clear_tools(body, messages, edit):
    uses = [b for message in messages for b in message["content"] if b["type"] == "tool_use"]
    trigger = edit.get("trigger") or {"type": "input_tokens", "value": 100_000}
    before = count(body, messages)
    if (len(uses) if trigger["type"] == "tool_uses" else before) <= trigger["value"]:
        return None
    keep = (edit.get("keep") or {"value": 3})["value"]
    uses = [use for use in uses if use["name"] not in (edit.get("exclude_tools") or [])]
    old = {use["id"] for use in uses[: max(len(uses) - keep, 0)]}
    inputs = edit.get("clear_tool_inputs") or []

    def cleared(block):
        if block.get("tool_use_id") in old:
            return block | {"content": CLEARED}
        if block.get("id") in old and (inputs is True or block["name"] in inputs):
            return block | {"input": {}}
        return block

    after = [message | {"content": [*map(cleared, message["content"])]} for message in messages]
    saved = max(before - count(body, after), 0)
    if not old or saved < (edit.get("clear_at_least") or {"value": 0})["value"]:
        return None
    messages[:] = after
    return {"type": CLEAR_TOOLS, "cleared_tool_uses": len(old), "cleared_input_tokens": saved}


class Cache:
    """Prefixes that ended at a breakpoint, each with its lifetime and the time of its last use."""

    def __init__(self):
        self.entries = {}

    def clear(self):
        self.entries = {}

    def bill(self, body, messages, min_cached):
        """Split a prompt's tokens into those read from the cache, written to it, and neither."""
        now = time.monotonic()
        items = [("", block) for block in head(body)]
        items += [(m["role"], block) for m in messages for block in m["content"]]
        thinking = str(body.get("thinking"))
        key, total, prefixes, marks = body["model"], 0, [], {}
        for index, (role, block) in enumerate(items):
            key = hash((key, role, role and thinking, serial(block)))
            total += size(block)
            prefixes.append((key, total))
            last = body.get("cache_control") if index == len(items) - 1 else None
            if (mark := block.get("cache_control") or last) and total >= min_cached:
                marks[index] = 3600 if mark.get("ttl") == "1h" else 300

        read = cached = 0
        for index in marks:
            for key, length in prefixes[max(index - LOOKBACK, 0) : index + 1]:
                life, used = self.entries.get(key, (0, now))
                if now - used < life:
                    read, self.entries[key] = max(read, length), (life, now)
        for index, life in marks.items():
            key, cached = prefixes[index]
            self.entries[key] = (life, now)
        return {
            "input_tokens": total - cached,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": cached - read,
        }
