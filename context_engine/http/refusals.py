"""The limit on wrong tokens."""

import time
from collections import OrderedDict

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

MAX_FAILURES = 10
WINDOW_SECONDS = 60
MAX_ADDRESSES = 10_000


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
