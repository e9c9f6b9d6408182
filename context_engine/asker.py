"""Who is asking, as one value."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo


@dataclass(frozen=True)
class Asker:
    """Whose memory a request reaches, and the calendar and language in which it is meant."""

    user: str
    zone: ZoneInfo
    scope: str | None = None
    language: str = "en"
    actor: str | None = "engine"
    """Whom the audit log names. None keeps an incognito call out of it."""
    session: str | None = None

    def now(self) -> datetime:
        return datetime.now(self.zone)
