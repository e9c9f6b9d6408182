"""The requests that Anthropic's Messages API refuses, and the models that it serves."""

import hashlib
import json
import re
from dataclasses import dataclass

from tests.fakes.serving import require

EDITING, THRESHOLD, ON_DEMAND = BETAS = (
    "context-management-2025-06-27",
    "compact-2026-01-12",
    "compact-2026-09-04",
)
CLEAR_THINKING, CLEAR_TOOLS, COMPACT = (
    "clear_thinking_20251015",
    "clear_tool_uses_20250919",
    "compact_20260112",
)
FIELDS = (
    "model max_tokens messages system tools tool_choice thinking stream temperature top_p top_k "
    "stop_sequences metadata output_config cache_control context_management compaction service_tier"
)
# For each type: its required fields, then its optional ones.
BLOCKS = {
    "text": ("text", "cache_control citations"),
    "image": ("source", "cache_control"),
    "tool_use": ("id name input", "cache_control caller"),
    "tool_result": ("tool_use_id", "content is_error cache_control"),
    "thinking": ("thinking signature", ""),
    "compaction": ("", "content encrypted_content signature tool_changes cache_control"),
}
EDITS = {
    CLEAR_THINKING: ("", "keep"),
    CLEAR_TOOLS: ("", "trigger keep clear_at_least exclude_tools clear_tool_inputs"),
    COMPACT: ("", "trigger pause_after_compaction instructions"),
}
TOOLS = {
    "custom": ("name input_schema", "description cache_control strict eager_input_streaming"),
    "memory_20250818": ("name", "cache_control"),
}
THINKING = {
    "adaptive": ("", "display"),
    "between_tools": ("", ""),
    "disabled": ("", ""),
    "enabled": ("budget_tokens", "display"),
}


@dataclass(frozen=True)
class Model:
    thinking: tuple
    min_cached: int
    compacts: bool = True
    window: int = 1_000_000
    modern: bool = True  # takes no sampling settings, and binds thinking to its conversation
    summarizes: bool = True  # on demand, given that it compacts

    @property
    def effort(self):
        return "adaptive" in self.thinking

    @property
    def on_demand(self):
        return self.compacts and self.summarizes


MODELS = {
    "claude-haiku-5-5": Model(("adaptive", "disabled"), 512),
    "claude-sonnet-5-5": Model(("adaptive", "between_tools"), 512),
    "claude-opus-5-5": Model(("adaptive",), 512),
    "claude-sonnet-5-6": Model(("adaptive",), 512),
    "claude-opus-5-6": Model(("adaptive",), 512),
    "claude-made-up-1": Model(("adaptive",), 512, summarizes=False),
    "claude-opus-5": Model(("adaptive", "disabled"), 512),
    "claude-sonnet-5": Model(("adaptive", "disabled"), 1024),
    "claude-sonnet-4-6": Model(("adaptive", "enabled", "disabled"), 1024, modern=False),
    "claude-sonnet-4-5": Model(("enabled", "disabled"), 1024, False, 200_000, modern=False),
    "claude-haiku-4-5": Model(("enabled", "disabled"), 4096, False, 200_000, modern=False),
}


def find_model(name):
    model = MODELS.get(re.sub(r"-\d{8}$", "", str(name)))
    require(model, f"model: {name}", 404)
    return model


def blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def edits(body):
    return {edit["type"]: edit for edit in (body.get("context_management") or {}).get("edits", [])}


def thinks(body):
    """Whether thinking is on. Left unsaid, it is on for modern models."""
    unsaid = "adaptive" if find_model(body["model"]).modern else "disabled"
    return body.get("thinking", {}).get("type", unsaid) in ("adaptive", "enabled")


def serial(block):
    """A block as the model sees it: the same with or without a cache breakpoint."""
    return json.dumps({k: v for k, v in block.items() if k != "cache_control"}, ensure_ascii=False)


def digest(text):
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:24]


def sign_summary(summary):
    return f"{digest(summary)}.{digest(digest(summary))}"


class Binding:
    """What a thinking block is bound to: tools, system, and the messages since any summary."""

    def __init__(self, body):
        self.start = digest(
            "".join(map(serial, body.get("tools", []) + blocks(body.get("system"))))
        )
        self.value = self.start

    def add(self, block):
        if block["type"] == "compaction":
            self.value = (
                digest(self.start + block["content"]) if block.get("content") else self.value
            )
        elif block["type"] != "thinking":
            keys = ("text", "id", "input", "tool_use_id", "content")
            self.value = digest(self.value + json.dumps([*map(block.get, keys)], sort_keys=True))

    def sign(self, thinking):
        return f"{digest(thinking)}.{self.value}"


def check(body, betas):
    """Raise RejectedError unless the service would take this request."""
    _fields(body, "request", "model max_tokens messages", FIELDS)
    model = find_model(body["model"])
    unknown = betas - {*BETAS, "interleaved-thinking-2025-05-14"}
    require(not unknown, f"Unexpected value(s) {sorted(unknown)} for the `anthropic-beta` header")
    least = 1 if body.get("stream") else 0
    require(least <= body["max_tokens"] <= 128_000, "max_tokens: out of range")
    for name in ("temperature", "top_p", "top_k"):
        require(not (model.modern and name in body), f"`{name}` is not supported by this model")
    effort = body.get("output_config", {}).get("effort")
    require(model.effort or not effort, "This model does not support the effort parameter.")
    if "thinking" in body:
        kind = _typed(body["thinking"], "thinking", THINKING)
        require(kind in model.thinking, f"thinking.type: {kind} is not supported by this model")
        if kind == "enabled":
            budget = body["thinking"]["budget_tokens"]
            require(1024 <= budget < body["max_tokens"], "thinking.budget_tokens: out of range")
    for block in blocks(body.get("system")):
        require(_block(block, "system") == "text", "system: only text blocks are allowed")
    _tools(body.get("tools", []))
    _messages(body, model)
    _edits(body, betas, model)
    _compaction(body, betas, model)
    every = [block for message in body["messages"] for block in blocks(message["content"])]
    marked = [body, *body.get("tools", []), *blocks(body.get("system")), *every]
    count = sum(bool(item.get("cache_control")) for item in marked)
    require(count <= 4, f"A maximum of 4 blocks with cache_control may be provided. Found {count}.")
    _thinking(body, every, model)


def _fields(value, where, required, optional):
    require(isinstance(value, dict), f"{where}: Input should be an object")
    for name in required.split():
        require(value.get(name) is not None, f"{where}.{name}: Field required")
    extra = value.keys() - f"{required} {optional}".split()
    require(not extra, f"{where}.{min(extra, default='')}: Extra inputs are not permitted")


def _typed(value, where, types, default=None):
    kind = value.get("type", default) if isinstance(value, dict) else None
    require(kind in types, f"{where}.type: Input tag {kind!r} is not one of {list(types)}")
    _fields(value, where, types[kind][0], f"type {types[kind][1]}")
    return kind


def _block(block, where):
    kind = _typed(block, where, BLOCKS)
    if kind == "text":
        require(block["text"].strip(), f"{where}: text blocks must contain non-whitespace text")
    elif kind == "tool_use":
        require(isinstance(block["input"], dict), f"{where}.input: Input should be an object")
        require(re.fullmatch(r"[\w-]+", block["id"], re.ASCII), f"{where}.id: bad characters")
    elif kind == "tool_result":
        content = block.get("content", "")
        require(isinstance(content, str | list), f"{where}.content: should be a string or list")
        require(content or not block.get("is_error"), f"{where}: an error needs content")
        for inner in content if isinstance(content, list) else []:
            _block(inner, f"{where}.content")
    elif kind == "compaction":
        require(block.get("content") != "", f"{where}.content: cannot be empty")
    return kind


def _tools(tools):
    for index, tool in enumerate(tools):
        where = f"tools.{index}"
        if _typed(tool, where, TOOLS, "custom") == "custom":
            schema = tool["input_schema"]
            require(schema.get("type") == "object", f"{where}.input_schema.type: should be object")
            union = schema.keys() & {"oneOf", "allOf", "anyOf"}
            require(not union, f"{where}.input_schema: no oneOf, allOf or anyOf at the top level")
        else:
            require(tool["name"] == "memory", f"{where}.name: Input should be 'memory'")
        require(re.fullmatch(r"[\w-]{1,64}", tool["name"], re.ASCII), f"{where}.name: bad name")
    require(len({tool["name"] for tool in tools}) == len(tools), "tools: names must be unique")


def _messages(body, model):
    require(body["messages"], "messages: at least one message is required")
    turns = []  # neighbours of one role count as one turn
    for index, message in enumerate(body["messages"]):
        where = f"messages.{index}"
        _fields(message, where, "role content", "")
        role = message["role"]
        require(role in ("user", "assistant"), f"{where}.role: Unexpected role {role!r}")
        require(message["content"], f"{where}: all messages must have non-empty content")
        if not turns or turns[-1][1] != role:
            turns.append((where, role, []))
        for block in blocks(message["content"]):
            kind = _block(block, f"{where}.content")
            owner = {"tool_result": "user", "tool_use": "assistant", "thinking": "assistant"}
            require(owner.get(kind, role) == role, f"{where}: no {kind} in a {role} message")
            turns[-1][2].append(block)

    waiting, used = [], set()
    for where, _, content in turns:
        results = [block["tool_use_id"] for block in content if block["type"] == "tool_result"]
        require(set(results) <= set(waiting), f"{where}: `tool_result` without its `tool_use`")
        require(sorted(results) == sorted(waiting), f"{where}: each `tool_use` needs one result")
        first = all(block["type"] == "tool_result" for block in content[: len(results)])
        require(first, f"{where}: `tool_result` blocks must come first")
        waiting = [block["id"] for block in content if block["type"] == "tool_use"]
        for name in waiting:
            require(name not in used, f"{where}: `tool_use` ids must be unique")
            used.add(name)
    require(not waiting, "messages: the last `tool_use` has no `tool_result`")

    _, role, content = turns[-1]
    paused = content[-1]["type"] == "compaction" and not content[-1].get("signature")
    prefill = role == "assistant" and not paused and not body.get("compaction")
    require(not (prefill and model.compacts), "The conversation must end with a user message.")


def _edits(body, betas, model):
    if body.get("context_management") is None:
        return
    _fields(body["context_management"], "context_management", "", "edits")
    listed = body["context_management"].get("edits", [])
    for index, edit in enumerate(listed):
        where = f"context_management.edits.{index}"
        kind = _typed(edit, where, EDITS)
        beta = THRESHOLD if kind == COMPACT else EDITING
        require(beta in betas, f"{where}: {kind} requires the beta {beta}")
        if kind == COMPACT:
            require(model.compacts, f"{where}: {body['model']} does not support {kind}")
            _amount(edit, where, "trigger", 50_000, "input_tokens")
        elif kind == CLEAR_TOOLS:
            _amount(edit, where, "trigger", 1, "input_tokens", "tool_uses")
            _amount(edit, where, "keep", 0, "tool_uses")
            _amount(edit, where, "clear_at_least", 0, "input_tokens")
        else:
            require(index == 0, f"{where}: {kind} must be the first edit")
            require(thinks(body), f"{where}: {kind} requires thinking to be enabled")
            if edit.get("keep") not in ("all", {"type": "all"}):
                _amount(edit, where, "keep", 1, "thinking_turns")
    require(len(edits(body)) == len(listed), "context_management.edits: duplicate edit")


def _amount(edit, where, name, least, *units):
    if edit.get(name) is not None:
        _typed(edit[name], f"{where}.{name}", dict.fromkeys(units, ("value", "")))
        value = edit[name]["value"]
        require(type(value) is int and value >= least, f"{where}.{name}: must be at least {least}")


def _compaction(body, betas, model):
    found = [
        ((index, place), block)
        for index, message in enumerate(body["messages"])
        for place, block in enumerate(blocks(message["content"]))
        if block["type"] == "compaction"
    ]
    require(model.compacts or not found, f"{body['model']} does not support compaction blocks")
    for position, block in found:
        if not block.get("signature"):
            require(THRESHOLD in betas, f"compaction blocks require the beta {THRESHOLD}")
            continue
        require(ON_DEMAND in betas, f"signed compaction blocks require the beta {ON_DEMAND}")
        require(len(found) == 1, "messages: only one compaction block is allowed")
        require(COMPACT not in edits(body), f"{COMPACT} cannot run with a signed compaction block")
        require(position == (0, 0), "The block must be first", code="compaction_block_misplaced")
        content, _, seal = block["signature"].partition(".")
        require(seal == digest(content), "Bad signature", code="compaction_signature_invalid")
        same = content == digest(block.get("content") or "")
        require(same, "The summary was changed", code="compaction_content_mismatch")

    if (asked := body.get("compaction")) is None:
        return
    require(ON_DEMAND in betas, f"compaction: requires the beta {ON_DEMAND}")
    require(model.on_demand, f"compaction: {body['model']} does not support compaction")
    _typed(asked, "compaction", {"summarize": ("", "instructions")})
    require(len(asked.get("instructions") or "") <= 16_384, "compaction.instructions: too long")
    clashes = {
        "context_management": body.get("context_management") is not None,
        "stop_sequences": body.get("stop_sequences"),
        "output_config.format": body.get("output_config", {}).get("format"),
        "tool_choice": body.get("tool_choice", {}).get("type") in ("any", "tool"),
    }
    for name, clash in clashes.items():
        require(not clash, f"compaction: cannot be combined with {name}")
    more = sum(len(blocks(message["content"])) for message in body["messages"]) > len(found)
    require(more, "Nothing to summarize", code="compaction_nothing_to_summarize")


def _thinking(body, every, model):
    summaries = [i for i, b in enumerate(every) if b["type"] == "compaction" and b.get("content")]
    every = every[max(summaries, default=0) :]
    if not any(block["type"] == "thinking" for block in every):
        return
    binding = Binding(body)
    for block in every:
        if block["type"] == "thinking":
            text, _, bound = block["signature"].partition(".")
            require(text == digest(block["thinking"]), "Invalid `signature` in `thinking` block")
            same = bound == binding.value or not model.modern
            require(same, "The `thinking` block is bound to a different conversation")
        binding.add(block)
