"""Telling `annie talk` which of its settings the home's running server does not share."""

import hmac
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from context_engine.reach import Reach, find
from voice.handover import revealed
from voice.settings import Settings

FILE = "server-settings.json"


@contextmanager
def published(settings: Settings, reach: Reach) -> Iterator[None]:
    """Leave a mark of each of the server's settings in the home, if commands find that server."""
    path, ours = settings.home / FILE, find(settings.home) == reach
    if ours:
        with suppress(OSError):  # a full disk costs only the remark
            path.touch(0o600)
            path.write_text(json.dumps(_marks(settings, reach)))
    try:
        yield
    finally:
        if ours:
            path.unlink(missing_ok=True)


def variables(settings: Settings, reach: Reach) -> list[str]:
    """Those that are set here, to another value than the server's."""
    try:
        theirs = json.loads((settings.home / FILE).read_text())
    except (OSError, ValueError):
        return []
    return [
        name
        for name, mark in _marks(settings, reach).items()
        if settings.source(name) != "default" and theirs.get(name) != mark and name != "ANNIE_HOME"
    ]


def _marks(settings: Settings, reach: Reach) -> dict[str, str]:
    """Hashes, since some values are secrets."""
    values = revealed(settings, defaults=True)
    return {
        name: hmac.new(reach.token.encode(), ascii(values.get(name)).encode(), "sha256").hexdigest()
        for name in settings.variables()
    }
