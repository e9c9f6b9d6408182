"""Who is asking, as one value."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from context_engine.errors import SettingError
from context_engine.limits import MAX_LABEL_CHARS
from transcripts.records import USER_NAME

#: The subject of a memory that is about whoever is asking.
USER = "user"


def checked(user: str, scope: str | None = None) -> str:
    """The user's name, once it and the scope are known to be well formed."""
    if not isinstance(user, str) or not USER_NAME.fullmatch(user):
        raise SettingError("A user's name is made of a-z, 0-9, _ and -, 63 at most.")
    if scope and (len(scope) > MAX_LABEL_CHARS or not scope.isprintable()):
        raise SettingError(f"A scope is a label of at most {MAX_LABEL_CHARS} printable characters.")
    return user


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
    zone_assumed: bool = False
    """Whether no client gave the zone, so that it says nothing new about where the user is."""
    voice: str | None = None
    """The voice that the user has chosen, if any."""

    def __post_init__(self) -> None:
        checked(self.user, self.scope)

    def now(self) -> datetime:
        return datetime.now(self.zone)


def name_of(user: str | Asker) -> str:
    """The user's name, once it is known to be well formed."""
    return user.user if isinstance(user, Asker) else checked(user)
