"""A strict loopback stand-in for a server with OpenAI's chat API.

    with FakeOpenAI() as server:
        server.say("Hello.", Reply(tools=[("weather", {"city": "Porto"})]))
        client = AsyncOpenAI(api_key=server.key, base_url=f"{server.url}/v1")

It is as strict as the strictest of them: roles alternate, and an overlong prompt is refused.
"""

import json
import re

from tests.fakes.ollama import check_parameter, size
from tests.fakes.serving import Fake, require, smallest, tokens

FIELDS = (
    "model messages stream stream_options tools temperature max_tokens max_completion_tokens "
    "response_format reasoning_effort"
)
CODES = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}


class FakeOpenAI(Fake):
    key = "sk-loopback-only"
    model = "loopback-7b"

    def __init__(self, *, record=True):
        super().__init__(record=record)
        self.window = 8192
        self.listed = [{"id": self.model, "max_model_len": self.window}]  # None: no such route
        self.refuses = {}  # a field of the request, and the message with which it is refused
        self.thinks = False  # unless told not to
        self.cost = None  # dollars a request, as OpenRouter reports them
        self.fragments = fragments

    @property
    def variables(self):
        """The settings that point Annie here."""
        url = f"{self.url}/v1"
        return {"LLM_BACKEND": "openai", "OPENAI_BASE_URL": url, "OPENAI_API_KEY": self.key}

    def default_job(self, request):
        shape = request.body.get("response_format")
        return json.dumps(smallest(shape["json_schema"]["schema"])) if shape else "Noted."

    def error_body(self, status, message, code=None):
        error = {"message": message, "type": "invalid_request_error", "code": CODES.get(status)}
        return {"error": error}

    def serve(self, request, http):
        given = request.headers.get("authorization")
        require(not self.key or given == f"Bearer {self.key}", f"Incorrect key: {given}", 401)
        if request.path == "/v1/models" and self.listed is not None:
            self.accept(request)
            return http.send_json({"object": "list", "data": self.listed})
        require(request.path == "/v1/chat/completions", "Not found", 404)
        self.check(request)
        body = request.body
        reply = self.reply_to(request, body.get("stream"))
        text = "".join(reply.chunks)
        request.usage = {"prompt_tokens": request.tokens, "completion_tokens": tokens(text)}
        request.usage |= {"cost": self.cost} if self.cost else {}
        self.accept(request)
        if not http.begin(reply):
            return None
        stop = reply.stop or ("tool_calls" if reply.tools else "stop")
        thinks = self.thinks and body.get("reasoning_effort") != "none"
        opening = {"role": "assistant"} | ({"reasoning_content": "Hm."} if thinks else {})
        if not body.get("stream"):
            choice = {"index": 0, "message": opening | {"content": text}, "finish_reason": stop}
            whole = {"object": "chat.completion", "choices": [choice], "usage": request.usage}
            return http.fail(reply.fault) if reply.fault else http.send_json(whole)

        def send(*choices, **more):
            chunk = {"object": "chat.completion.chunk", "choices": choices} | more
            http.write(f"data: {json.dumps(chunk)}\n\n")

        http.start_stream("text/event-stream")
        http.write(": keep-alive\n\n")
        calls = ({"tool_calls": [part]} for part in self.fragments(reply.tools))
        for delta in [opening, *({"content": chunk} for chunk in reply.chunks), *calls]:
            send({"index": 0, "delta": delta, "finish_reason": None})
            http.pause(reply.gap)
        if reply.fault:
            error = json.dumps(self.error_body(500, "The engine died"))
            return http.fail(reply.fault, f"data: {error}\n\n")
        send({"index": 0, "delta": {}, "finish_reason": stop})
        if body.get("stream_options", {}).get("include_usage"):
            send(usage=request.usage)
        http.write("data: [DONE]\n\n")
        return http.end_stream()

    def check(self, request):
        body = request.body
        for name, value in body.items():
            require(name in FIELDS.split(), f"Unrecognized request argument supplied: {name}")
            require(name not in self.refuses, self.refuses.get(name))
            require(value != [], f"Invalid '{name}': empty array")
        require(body.get("model") == self.model, "The model does not exist", 404)
        require(body.get("stream") or "stream_options" not in body, "stream_options needs stream")
        for tool in body.get("tools", ()):
            require(re.fullmatch(r"[\w-]{1,64}", tool["function"]["name"]), "Invalid tool name")
            require(tool["function"]["parameters"].get("type") == "object", "Invalid schema")
            check_parameter(tool["function"]["parameters"])
        last, waiting = None, []
        for message in request.messages:
            role = message["role"]
            extra = message.keys() - {"role", "content", "tool_calls", "tool_call_id"}
            require(not extra, f"Unknown parameter in a message: {extra}")
            if role == "tool":
                require(message["tool_call_id"] in waiting, "A tool message answers no call")
                waiting.remove(message["tool_call_id"])
            else:
                after = {"system": [None], "user": [None, "system", "assistant", "tool"]}
                require(last in after.get(role, ["user", "tool"]), "Roles must alternate")
                require(not waiting, "Each tool call must be followed by its tool message")
                for call in message.get("tool_calls", ()):
                    require(isinstance(call["function"]["arguments"], str), "arguments: no string")
                    waiting.append(call["id"])
            last = role
        require(not waiting, "Each tool call must be followed by its tool message")
        request.seen = request.messages
        request.tokens = sum(map(size, request.seen)) + tokens(json.dumps(body.get("tools", "")))
        request.sent_tokens = request.tokens
        limit = body.get("max_tokens") or body.get("max_completion_tokens") or 0
        require(request.tokens + limit <= self.window, "The maximum context length is exceeded")


def fragments(tools):
    """Parallel calls as they may stream: first each one's name, then their arguments, mixed."""
    for index, (name, _) in enumerate(tools):
        function = {"name": name, "arguments": ""}
        yield {"index": index, "id": f"call_{index}", "type": "function", "function": function}
    for part in (slice(5), slice(5, None)):
        for index, (_, arguments) in enumerate(tools):
            yield {"index": index, "function": {"arguments": json.dumps(arguments)[part]}}
