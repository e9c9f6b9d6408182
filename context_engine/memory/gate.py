"""The one decision on every write: save it, hold it for approval, or refuse it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from context_engine.errors import AnnieError
from context_engine.language.en.credentials import holds_secret
from context_engine.language.en.words import bare_words
from context_engine.memory.records import Origin, Outcome, Written
from context_engine.settings import EngineSettings

OWNER = ("cli", "api", "import")
MAX_PENDING = 1000

REASONS = {
    "incognito": "this conversation is off the record",
    "secret": "it looks like a password, a key or a card number, and those are never kept",
    "off": "memory is switched off",
    "read-only": "memory is read-only",
    "review": "memory is in review mode",
    "outside": "it follows an outside tool's result and does not quote the user",
    "weak": "the model that drew it is too weak to be trusted",
    "unquoted": "the user did not say the words that the model gave as its source",
    "borrowed": "its source is pasted, quoted or make-believe",
    "unsure": "its source is a question, a wish or a supposition",
    "invented": "it has a name or a number that the user did not give",
    "unrelated": "it says something that the user's words do not",
    "another": "the user's words seem to be about somebody else",
    "unfinished": "the user's words suggest that it is not done",
    "undated": "its date or time is missing, or is not the one that the user gave",
    "unplaced": "what it would end or move is not clear",
    "forgotten": "what it comes from has been forgotten",
    "rejected": "it was rejected before",
    "full": "that part of memory is full, so something must be removed first",
    "backlog": "too many writes are waiting for approval already",
}


class RefusedError(AnnieError):
    """The gate did not let a write through."""


class Verdict(NamedTuple):
    outcome: Literal["saved", "pending", "refused"]
    reason: str | None = None


def judge(
    settings: EngineSettings, origin: Origin, text: str, added: Sequence[str] | None = None
) -> Verdict:
    """Decide on a write that would store `text`.

    `added` is the new wording that a model brings in. None stands for a change that can quote
    nobody, such as a deletion.
    """
    if origin.incognito:
        return Verdict("refused", "incognito")
    if holds_secret(text):
        return Verdict("refused", "secret")
    if origin.by in OWNER:
        return Verdict("saved")
    if settings.memory in ("off", "read-only"):
        return Verdict("refused", settings.memory)
    if origin.by == "user":
        return Verdict("saved")
    if origin.tainted and (added is None or not quotes(added, origin.said)):
        return Verdict("pending", "outside")
    if settings.memory == "review":
        return Verdict("pending", "review")
    return Verdict("pending", origin.doubt) if origin.doubt else Verdict("saved")


def quotes(lines: Sequence[str], said: Sequence[str]) -> bool:
    """Whether each line is, word for word, a stretch of one of the user's messages."""
    heard = "\n".join(map(bare_words, said))
    return all(words in heard for words in map(bare_words, lines) if words.strip())


def written(outcome: Outcome, reason: str | None = None, id: str | None = None) -> Written:
    """The decision, with a sentence that explains it."""
    message = {
        "saved": "Saved",
        "merged": "Already saved",
        "pending": "Not saved yet: it waits for approval",
        "refused": "Not saved",
    }[outcome]
    because = f", because {REASONS[reason]}" if reason in REASONS else ""
    return Written(outcome=outcome, id=id, reason=reason, message=f"{message}{because}.")
