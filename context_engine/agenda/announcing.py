"""What she says of something that falls due outside a call."""

from datetime import datetime

from context_engine.language.catalogue import say
from context_engine.language.saying import say_when
from context_engine.language.when import When


def announcement(
    language: str, kind: str, text: str, missed: datetime | None, now: datetime
) -> str:
    """Her sentence. If it is late, `missed` is when it was due, in the user's zone."""
    words = say(language, "reminders.rings", text=text.rstrip("."))
    if kind == "timer":
        words = say(language, "timers.rings", timer=text)
    if not missed:
        return words
    when = say_when(When(missed), now.astimezone(missed.tzinfo), language)
    return say(language, "reminders.late", words=words, when=when)
