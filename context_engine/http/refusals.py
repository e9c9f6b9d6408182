"""How a refusal is worded, and the limit on wrong tokens."""

import json
import time
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import Response

MAX_FAILURES = 10
WINDOW_SECONDS = 60
MAX_ADDRESSES = 10_000

_OPENAI_KINDS = {
    401: ("invalid_request_error", "invalid_api_key"),
    403: ("permission_error", None),
    429: ("rate_limit_error", "rate_limit_exceeded"),
}


def is_openai(path: str) -> bool:
    return path == "/v1" or path.startswith("/v1/")


def openai_error(message: str, status: int, param: str | None = None) -> dict[str, Any]:
    usual = "server_error" if status >= 500 else "invalid_request_error", None
    kind, code = _OPENAI_KINDS.get(status, usual)
    return {"error": {"message": message, "type": kind, "param": param, "code": code}}


def problem(
    path: str, detail: Any, status: int, headers: Mapping[str, str] | None = None
) -> Response:
    """An error in the shape that a route's clients know. `detail` is words, or a list of faults."""
    body = {"detail": detail}
    if is_openai(path) and isinstance(detail, list) and detail[0]["type"] == "json_invalid":
        words = f"The body is not valid JSON, at character {detail[0]['loc'][-1]}."
        body, status = openai_error(words, 400), 400
    elif is_openai(path) and isinstance(detail, list):
        param = ".".join(map(str, detail[0]["loc"][1:])) or "body"
        body, status = openai_error(f"{param}: {detail[0]['msg']}", 400, param), 400
    elif is_openai(path):
        body = openai_error(detail, status)
    # Escaped, since a message may quote half of a surrogate pair, which UTF-8 cannot hold.
    return Response(json.dumps(body), status, headers, "application/json")


class Refusals:
    """Counts wrong tokens by address. Past the limit, they no longer reach the database."""

    def __init__(self) -> None:
        self._counts: OrderedDict[str, tuple[float, int]] = OrderedDict()

    def count(self, connection: HTTPConnection) -> None:
        """Note an attempt with an unknown token, and refuse it if it is one too many."""
        address, now = connection.client.host if connection.client else "", time.monotonic()
        since, count = self._counts.pop(address, (now, 0))
        if now - since > WINDOW_SECONDS:
            since, count = now, 0
        self._counts[address] = (since, count + 1)
        if len(self._counts) > MAX_ADDRESSES:
            self._counts.popitem(last=False)
        if count >= MAX_FAILURES:
            wait = int(since + WINDOW_SECONDS - now) + 1
            detail = f"Too many wrong tokens. Try again in {wait} seconds."
            raise HTTPException(429, detail, {"Retry-After": str(wait)})
