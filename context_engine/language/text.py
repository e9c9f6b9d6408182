"""Fitting any text on a line, a page or a terminal."""

import re

# Control codes could drive the terminal, and direction overrides could disguise a line.
_UNSAFE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str) -> str:
    """The text with a visible mark for each character that a terminal would act on."""
    return _UNSAFE.sub("\ufffd", text.replace("\r\n", "\n"))


def clip(text: str, chars: int) -> str:
    """The text on one line of at most `chars` characters, cut between words where it can be."""
    text = " ".join(text.split())
    if len(text) <= chars:
        return text
    cut = text.rfind(" ", chars // 2, chars)
    return text[: cut if cut > 0 else max(0, chars - 1)] + "…"


def speaker_of(role: str, speaker: str | None, assistant: str) -> str:
    """What to call the one who said a message."""
    if role == "other":
        return f"{clip(speaker, 40)} (not the user)" if speaker else "Someone else"
    return "User" if role == "user" else assistant
