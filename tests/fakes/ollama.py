"""A loopback stand-in for Ollama's native API.

    with FakeOllama() as ollama:
        ollama.say("Hello.", Reply("Half a", fault="break"))
        client = AsyncClient(host=ollama.url)

Streamed chats are answered from `turns` and others from `jobs`. Like the real server, it silently
drops the oldest messages of a chat that overflows the window; they are in `request.dropped`.
"""

import hashlib
import json
import os

from tests.fakes.serving import Fake, Reply, require, smallest, tokens

__all__ = ["FakeOllama", "Reply"]

DEFAULT_WINDOW = 4096
CAPABILITIES = ("completion", "tools", "thinking")
NOW = "2026-01-01T00:00:00Z"


def tagged(name):
    return name if ":" in name else f"{name}:latest"


def size(message):
    calls = json.dumps(message["tool_calls"]) if message.get("tool_calls") else ""
    return 4 + tokens((message.get("content") or "") + calls)


def check_parameter(schema):
    """Ollama reads a tool's schema into fixed types, and refuses the whole request otherwise."""
    require(isinstance(schema, dict), "json: cannot unmarshal into api.ToolProperty")
    kinds = {"type": str | list, "description": str, "enum": list, "required": list}
    for name, kind in (kinds | {"anyOf": list, "properties": dict}).items():
        fits = schema.get(name) is None or isinstance(schema[name], kind)
        require(fits, f"json: cannot unmarshal into the field {name}")
    for inner in [*(schema.get("properties") or {}).values(), *(schema.get("anyOf") or ())]:
        check_parameter(inner)


class FakeOllama(Fake):
    model = "loopback:1b"

    def __init__(self, *, record=True, capabilities=CAPABILITIES):
        super().__init__(record=record)
        self.models = {self.model: list(capabilities)}  # those pulled, with their capabilities
        self.context_length = 131_072  # the most that a model was trained for
        self.prompt_speed = 5000  # tokens a second, as reported; it takes no time
        self.parameters = None  # their number, if it is to be reported
        self.recurrent = False  # such a model cannot resume within a short prompt
        self.always_thinks = False  # as gpt-oss does
        self._cached = ""
        self.pull_error = None  # a message, to make pulls fail midway
        self.blobs = set()

    @property
    def variables(self):
        """The settings that point Annie here."""
        return {"LLM_BACKEND": "ollama", "OLLAMA_HOST": self.url, "ANNIE_OLLAMA_MODEL": self.model}

    @property
    def truncated(self):
        """The requests that did not fit their window."""
        return [request for request in self.requests if request.tokens < request.sent_tokens]

    def default_job(self, request):
        schema = request.body.get("format")
        return (
            json.dumps(smallest(schema if isinstance(schema, dict) else {})) if schema else "Noted."
        )

    def error_body(self, status, message, code=None):
        return {"error": message}

    def capabilities(self, request):
        name = request.body.get("model", "")
        require(tagged(name) in self.models, f"model '{name}' not found", 404)
        return self.models[tagged(name)]

    def serve(self, request, http):
        body, status, answer = request.body, 200, {}
        match request.path.strip("/").split("/"):
            case ["api", "chat"]:
                return self.chat(request, http)
            case ["api", "pull" | "create" as action]:
                return self.install(request, http, action)
            case [""] | ["api", "version"]:
                answer = {"version": "0.33.0"}
            case ["api", "tags" | "ps"]:
                entry = {"modified_at": NOW, "size": 1_000_000, "digest": "0" * 64, "details": {}}
                answer = {"models": [entry | {"name": m, "model": m} for m in self.models]}
            case ["api", "show"]:
                info = {"general.architecture": "fake", "fake.context_length": self.context_length}
                info |= {"general.parameter_count": self.parameters} if self.parameters else {}
                answer = {"capabilities": self.capabilities(request), "model_info": info}
            case ["api", "delete"]:
                self.capabilities(request)
                del self.models[tagged(body["model"])]
            case ["api", "blobs", digest] if request.method == "HEAD":
                status = 200 if digest in self.blobs else 404
            case ["api", "blobs", digest]:
                actual = f"sha256:{hashlib.sha256(http.data).hexdigest()}"
                require(digest == actual, "digest mismatch")
                self.blobs.add(digest)
                status = 201
            case _:
                require(False, "404 page not found", 404)
        self.accept(request)
        return http.send_json(answer, status)

    def install(self, request, http, action):
        body = request.body
        files = set((body.get("files") or {}).values())
        require(files <= self.blobs, "a file has not been uploaded")
        require(action == "pull" or files or body.get("from"), "neither 'from' or 'files' given")
        self.accept(request)
        error = self.pull_error if action == "pull" else None
        if not error:
            self.models[tagged(body["model"])] = list(CAPABILITIES)
        last = {"error": error} if error else {"status": "success"}
        if not body.get("stream", True):
            return http.send_json(last, 500 if error else 200)
        layer = {"status": "pulling 000000000000", "digest": "sha256:" + "0" * 64, "total": 1000}
        steps = [
            {"status": "pulling manifest"},
            *(layer | {"completed": n} for n in (0, 500, 1000)),
        ]
        http.start_stream("application/x-ndjson")
        for line in [*(steps if action == "pull" else [{"status": "parsing GGUF"}]), last]:
            http.write(json.dumps(line) + "\n")
        return http.end_stream()

    def fit(self, request):
        """Drop the oldest messages until the rest fit, but no system message, nor the last."""
        body, messages = request.body, request.messages
        asked = (body.get("options") or {}).get("num_ctx") or DEFAULT_WINDOW
        window = min(asked, self.context_length)
        total = tokens(json.dumps(body["tools"])) if body.get("tools") else 0
        total = request.sent_tokens = total + sum(map(size, messages))
        for message in messages:
            if total > window and message["role"] != "system" and message is not messages[-1]:
                request.dropped.append(message)
                total -= size(message)
            else:
                request.seen.append(message)
        request.tokens = min(total, window)

    def chat(self, request, http):
        body, able = request.body, self.capabilities(request)
        for field, needs in (("model", "completion"), ("tools", "tools"), ("think", "thinking")):
            require(
                needs in able or not body.get(field), f"{body['model']} does not support {needs}"
            )
        for tool in body.get("tools") or ():
            check_parameter(tool["function"].get("parameters", {}))
        for message in request.messages:
            require(isinstance(message.get("content", ""), str), "content should be a string")
            for call in message.get("tool_calls") or []:
                require(isinstance(call["function"]["arguments"], dict), "arguments: not an object")

        def line(done=False, **message):
            message = {"role": "assistant", "content": ""} | message
            return {"model": body["model"], "created_at": NOW, "message": message, "done": done}

        if not request.messages:
            self.accept(request)
            return http.send_json(line(True) | {"done_reason": "load"})
        streaming = body.get("stream", True)
        self.fit(request)
        reply = self.reply_to(request, streaming)
        text, extras = "".join(reply.chunks), {}
        if self.always_thinks:
            extras["thinking"] = "Hm."
        elif reply.thinking and "thinking" in able and body.get("think") is not False:
            extras["thinking"] = reply.thinking
        calls = [{"function": {"name": name, "arguments": value}} for name, value in reply.tools]
        prompt = json.dumps(request.seen)
        same = os.path.commonprefix([self._cached, prompt])  # noqa: RUF071 (no path)
        self._cached = prompt
        unread = (
            request.tokens if self.recurrent or len(same) < 100 else tokens(prompt[len(same) :])
        )
        reading, writing = int(unread / self.prompt_speed * 1e9), tokens(text) * 10_000_000
        request.usage = {
            "prompt_eval_count": request.tokens,
            "prompt_eval_duration": reading,
            "eval_count": tokens(text),
            "eval_duration": writing,
            "load_duration": 0,
            "total_duration": reading + writing,
        }
        ending = request.usage | {"done_reason": reply.stop or "stop"}
        self.accept(request)

        if not http.begin(reply):
            return None
        if not streaming:
            whole = line(True, content=text, **extras, tool_calls=calls or None) | ending
            return http.fail(reply.fault) if reply.fault else http.send_json(whole)
        http.start_stream("application/x-ndjson")
        parts = [
            extras,
            *({"content": c} for c in reply.chunks),
            *({"tool_calls": [c]} for c in calls),
        ]
        for part in filter(None, parts):
            http.write(json.dumps(line(**part)) + "\n")
            http.pause(reply.gap)
        if reply.fault:
            return http.fail(reply.fault, '{"error": "the model runner has stopped"}\n')
        http.write(json.dumps(line(True) | ending) + "\n")
        return http.end_stream()
