"""A strict loopback stand-in for Anthropic's Messages and Models APIs.

    with FakeClaude() as claude:
        claude.say("Hello.", Reply(tools=[("weather", {"city": "Porto"})]), Reply(status=529))
        client = AsyncAnthropic(api_key=claude.key, base_url=claude.url)

Streamed requests are answered from `turns`, others from `jobs`, and both kinds of compaction from
`summaries`, where an empty reply is a failed summary. A token is four characters.
"""

import json
import secrets

from tests.fakes import anthropic_context as context
from tests.fakes import anthropic_rules as rules
from tests.fakes.serving import (
    CHARS_PER_TOKEN,
    Fake,
    RejectedError,
    Reply,
    Script,
    require,
    smallest,
    tokens,
)

__all__ = ["FakeClaude", "Reply"]

NO_WORKSPACE = (
    "anthropic-workspace-id is required when authenticating with an identity-linked API key"
)
ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class FakeClaude(Fake):
    key = "sk-ant-loopback-only"

    def __init__(self, *, record=True, window=None, models_api=True):
        super().__init__(record=record)
        self.window = window  # in place of the model's own
        self.models_api = models_api  # a gateway may have none
        self.workspace = None  # set for a key that is not scoped to one
        self.credit = True
        self.lifecycle = "active"
        self.summaries = Script(lambda request: f"A summary of {len(request.dropped)} messages.")
        self.cache = context.Cache()

    @property
    def variables(self):
        """The settings that point Annie here."""
        return {
            "LLM_BACKEND": "claude",
            "ANTHROPIC_API_KEY": self.key,
            "ANTHROPIC_BASE_URL": self.url,
        }

    def default_job(self, request):
        body = request.body
        if name := body.get("tool_choice", {}).get("name"):
            schema = next(tool["input_schema"] for tool in body["tools"] if tool["name"] == name)
            return Reply(tools=[(name, smallest(schema))])
        output = body.get("output_config", {}).get("format")
        return json.dumps(smallest(output["schema"])) if output else "Noted."

    def error_body(self, status, message, code=None):
        error = {"type": ERRORS.get(status, "api_error"), "message": message}
        details = {"details": {"error_code": code}} if code else {}
        return {"type": "error", "error": error | details, "request_id": "req_loopback"}

    def serve(self, request, http):
        require(request.headers.get("x-api-key") == self.key, "invalid x-api-key", 401)
        require(request.headers.get("anthropic-version"), "anthropic-version: header is required")
        require(len(http.data) <= 32_000_000, "Request exceeds the maximum size", 413)
        if request.path.startswith("/v1/models") and self.models_api:
            name = request.path.removeprefix("/v1/models").strip("/")
            listing = {"data": [*map(describe, rules.MODELS)], "has_more": False}
            answer = describe(name) | {"lifecycle": self.lifecycle} if name else listing
            self.accept(request)
            return http.send_json(answer)
        require((request.method, request.path) == ("POST", "/v1/messages"), "Not found", 404)
        require(request.headers.get("anthropic-workspace-id") == self.workspace, NO_WORKSPACE)
        require(self.credit, "Your credit balance is too low to access the Anthropic API.")
        require(self.lifecycle != "retired", f"model: {request.body.get('model')}", 404)
        betas = {beta.strip() for beta in request.headers.get("anthropic-beta", "").split(",")}
        try:
            json.dumps(request.body, ensure_ascii=False, allow_nan=False).encode()
            rules.check(request.body, betas - {""})
        except (TypeError, AttributeError, ValueError) as error:
            raise RejectedError(f"The request body is malformed: {error}") from error
        return self.answer(request, http)

    def answer(self, request, http):
        body = request.body
        model, edits = rules.find_model(body["model"]), rules.edits(body)
        request.kind = "turn" if body.get("stream") else "job"
        request.sent_tokens = context.count(body, body["messages"])
        request.seen = context.since_summary(body["messages"])
        for name, apply in (
            (rules.CLEAR_THINKING, context.clear_thinking),
            (rules.CLEAR_TOOLS, context.clear_tools),
        ):
            if name in edits and (report := apply(body, request.seen, edits[name])):
                request.edits.append(report)
        request.tokens = context.count(body, request.seen)
        window = self.window or model.window
        require(request.tokens <= window, f"prompt is too long: {request.tokens} tokens > {window}")

        iterations = []

        def bill(kind, content):
            usage = self.cache.bill(body, request.seen, model.min_cached)
            output = sum(map(context.size, content))
            iterations.append({"type": kind, **usage, "output_tokens": output})

        demand, edit = body.get("compaction"), edits.get(rules.COMPACT)
        over = edit and request.tokens > (edit.get("trigger") or {"value": 150_000})["value"]
        summary, reply, content, stop = None, Reply(), [], "compaction"
        if demand or over:
            request.dropped, request.instructions = (
                request.seen,
                (demand or edit).get("instructions"),
            )
            summary = self.summaries.next(request)
            text = "".join(summary.chunks) or None
            content = [{"type": "compaction", "content": text}]
            bill("compaction", content)
        if demand:
            request.kind, reply, summary = "summary", summary, None
            content = [content[0] | {"signature": rules.sign_summary(text)}] if text else []
            stop = stop if text else reply.stop or "end_turn"
        elif over and summary.status != 200:
            reply = summary
        elif not (over and edit.get("pause_after_compaction")):
            if over and text:
                block = content[0] | {"cache_control": {"type": "ephemeral"}}
                cached = iterations[0]["input_tokens"] < request.tokens
                request.seen = [{"role": "assistant", "content": [block] if cached else content}]
                request.tokens = context.count(body, request.seen)
            reply = self.reply_to(request, body.get("stream"))
            said, stop = compose(body, content, reply)
            content = content + said
            bill("message", said)

        last = {name: value for name, value in iterations[-1].items() if name != "type"}
        request.usage = last if iterations[-1]["type"] == "message" else dict.fromkeys(last, 0)
        if demand or over:
            request.usage["iterations"] = iterations
        self.accept(request)

        message = {
            "id": f"msg_{secrets.token_hex(8)}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "stop_reason": stop,
            "stop_sequence": None,
            "usage": request.usage,
        }
        if stop == "refusal":
            message["stop_details"] = {"type": "refusal", "category": None, "explanation": None}
        if edits:
            message["context_management"] = {"applied_edits": request.edits}
        if demand and reply.status == 529:
            http.pause(reply.delay, reply.hold)
            http.send_json(self.error_body(529, "Try again", "compaction_unavailable"), 529)
        elif not http.begin(reply):
            return
        elif body.get("stream"):
            self.stream(http, message, reply, summary)
        elif reply.fault:
            http.fail(reply.fault)
        else:
            if summary:
                http.pause(summary.delay, summary.hold)
            http.send_json(message)

    def stream(self, http, message, reply, summary):
        def frame(kind, **data):
            return f"event: {kind}\ndata: {json.dumps({**data, 'type': kind})}\n\n"

        def send(kind, **data):
            http.write(frame(kind, **data))

        error = frame("error", **self.error_body(reply.error_status, "Scripted failure"))
        ending = {key: message.pop(key, None) for key in ("stop_reason", "stop_details")}
        edits = message.pop("context_management", None)
        usage = {key: value for key, value in message["usage"].items() if key != "iterations"}
        http.start_stream("text/event-stream")
        opening = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 0}}
        send("message_start", message=message | opening)
        send("ping")
        for index, block in enumerate(message["content"]):
            start, deltas = split(block, reply)
            send("content_block_start", index=index, content_block=start)
            if summary and index == 0:
                http.pause(summary.delay, summary.hold)
                if summary.fault:
                    return http.fail(summary.fault, error)
            for delta in deltas:
                send("content_block_delta", index=index, delta=delta)
                http.pause(reply.gap)
            if reply.fault and index == len(message["content"]) - 1:
                break
            send("content_block_stop", index=index)
        if reply.fault:
            return http.fail(reply.fault, error)
        delta = ending | {"stop_sequence": None}
        send("message_delta", delta=delta, usage=message["usage"], context_management=edits)
        send("message_stop")
        return http.end_stream()


def compose(body, opening, reply):
    """The blocks of a scripted reply, and its stop reason."""
    content, text = [], "".join(reply.chunks)
    if reply.thinking and rules.thinks(body):
        binding = rules.Binding(body)
        for message in [*body["messages"], {"content": opening}]:
            for block in rules.blocks(message["content"]):
                binding.add(block)
        signature = binding.sign(reply.thinking)
        content.append({"type": "thinking", "thinking": reply.thinking, "signature": signature})
    if kept := text[: body["max_tokens"] * CHARS_PER_TOKEN]:
        content.append({"type": "text", "text": kept})
    if tokens(text) > body["max_tokens"]:
        return content, "max_tokens"
    for name, arguments in reply.tools:
        call = {"type": "tool_use", "id": f"toolu_{secrets.token_hex(12)}"}
        content.append(call | {"name": name, "input": arguments})
    return content, reply.stop or ("tool_use" if reply.tools else "end_turn")


def split(block, reply):
    """A block as it starts in a stream, and the deltas that complete it."""
    match block:
        case {"type": "text", "text": text}:
            chunks = reply.chunks if "".join(reply.chunks) == text else [text]
            return block | {"text": ""}, [{"type": "text_delta", "text": c} for c in chunks]
        case {"type": "thinking"}:
            fields = ("thinking", "signature")
            deltas = [{"type": f"{name}_delta", name: block[name]} for name in fields]
            return block | dict.fromkeys(fields, ""), deltas
        case {"type": "tool_use", "input": arguments}:
            data = json.dumps(arguments) if arguments else ""
            parts = ("", data[: len(data) // 2], data[len(data) // 2 :])
            deltas = [{"type": "input_json_delta", "partial_json": part} for part in parts]
            return block | {"input": {}}, deltas
        case {"signature": _}:
            return block, []
    return block | {"content": None}, [{"type": "compaction_delta", "content": block["content"]}]


def describe(name):
    """A model's entry in the Models API."""
    model = rules.find_model(name)

    def can(supported=True, **parts):
        return {"supported": supported} | {key: {"supported": on} for key, on in parts.items()}

    plain = "batch citations code_execution image_input pdf_input structured_outputs"
    editing = {rules.CLEAR_THINKING: True, rules.CLEAR_TOOLS: True, rules.COMPACT: model.compacts}
    types = {kind: can(kind in model.thinking) for kind in rules.THINKING}
    effort = dict.fromkeys(("low", "medium", "high", "max"), model.effort)
    return {
        "type": "model",
        "id": name,
        "display_name": name,
        "created_at": "2026-01-01T00:00:00Z",
        "lifecycle": "active",
        "max_input_tokens": model.window,
        "max_tokens": 128_000,
        "capabilities": dict.fromkeys(plain.split(), can())
        | {
            "compaction": can(model.on_demand, summarize=model.on_demand),
            "context_management": can(**editing),
            "effort": can(model.effort, **effort),
            "server_tools": can(web_search=True, code_execution=True),
            "thinking": can() | {"types": types},
        },
    }
