"""What every format is converted to, and the steps that several formats share."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any

from transcripts.reader import YEARS
from transcripts.records import Role
from transcripts.text import normalized, storable

#: The most text that one conversation may take up in its file. It is held in memory whole.
MAX_CHARS = 64 * 2**20
#: Fragments are joined up to this length, so that a lecture is still found by the passage.
JOINED_CHARS = 1200
JOINED_SECONDS = 300
#: A smaller number counts seconds from the start of the conversation, a larger one from 1970.
_EPOCH_FROM = 10**8

_UNSPOKEN = {"system", "developer", "tool", "function"}
_ROLES: dict[str, Role] = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "bot", "model", "agent"), "assistant"),
}
#: The types of block that hold speech, and parts of the names of those that never do.
_SAID = {"text", "input_text", "output_text", "multimodal_text", "message", "refusal", "voice_note"}
_UNSAID = re.compile(
    "think|thought|reason|tool|function|call|search|brows|tether|webpage|code|execution|computer"
    "|context|compaction|image|video|file|document|attach|inline_?data|source|citation|budget|error"
)
_ABOUT_A_MESSAGE = re.compile("model|name|author|speaker|meta|status|usage|time|_at$|follow")
_PROSE = re.compile(r"[^\W\d_](?: [^\W\d_]|[.?!]$)|[^\0-\x7f]")

Json = dict[str, Any]
#: A moment (local time if it has no zone), a time since the start, or unknown.
When = datetime | timedelta | None


class UnreadableError(ValueError):
    """A file or a record cannot be imported. The message gives the reason, and quotes no speech."""


class UnknownFormatError(UnreadableError):
    """The file holds no conversation in any known format."""


@dataclass(frozen=True, slots=True)
class Skipped:
    """A record that was left out. The rest of its file is still read."""

    where: str
    reason: str


@dataclass(frozen=True, slots=True)
class Turn:
    role: Role
    text: str
    when: When = None
    #: The source's own id for the message.
    key: str | None = None
    speaker: str | None = None
    interrupted: bool = False
    #: What else the message held, that may be speech but was not understood.
    unread: tuple[str, ...] = ()
    #: Another export of the conversation may lack a caption, and word an edited turn otherwise.
    caption: bool = False
    edited: bool = False


@dataclass(slots=True)
class Conversation:
    source: str
    turns: list[Turn]
    #: The source's own id for the conversation. Without one, it is known by how it begins.
    key: str | None = None
    started: When = None
    title: str | None = None
    #: Whether neighbouring turns of one speaker are pieces of one message.
    fragments: bool = False
    #: For the report: what was assumed, and what was not understood.
    notes: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    #: Set if keys are only times and names, which other conversations may share. It holds every
    #: message's key, those without words too.
    stamps: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.title = label(self.title)
        kinds = [*self.unread, *(kind for turn in self.turns for kind in turn.unread)]
        self.unread = list(dict.fromkeys(kinds))
        self.turns = [
            replace(turn, text=text, speaker=label(turn.speaker))
            for turn in self.turns
            if (text := storable(turn.text.strip("\0")).strip())
        ]
        if not self.turns:
            raise UnreadableError(self.left_out() or "nothing is said in this conversation")

    def left_out(self) -> str | None:
        kinds = ", ".join(self.unread[:5]) + (" and more" if self.unread[5:] else "")
        return f"left out what Annie does not understand: {kinds}" if kinds else None

    def joined(self) -> list[Turn]:
        turns: list[Turn] = []
        for turn in self.turns:
            if self.fragments and turns and _continues(turns[-1], turn):
                text = f"{turns[-1].text} {turn.text}"
                turns[-1] = replace(turns[-1], text=text, interrupted=turn.interrupted)
            else:
                turns.append(turn)
        return turns


def _continues(last: Turn, turn: Turn) -> bool:
    if (last.role, last.speaker) != (turn.role, turn.speaker) or last.interrupted:
        return False
    # What is said much later keeps its own time.
    moments = [t.when.timestamp() for t in (last, turn) if isinstance(t.when, datetime)]
    if moments and max(moments) - min(moments) > JOINED_SECONDS:
        return False
    return len(last.text) < JOINED_CHARS * (1 if last.text.endswith((*".?!。",)) else 2)


def label(value: object) -> str | None:
    """A name, title or id as one short line, or None if it is empty."""
    if not isinstance(value, str | int):
        return None
    return storable(" ".join(str(value).split()))[:500] or None


def plain(text: str) -> str:
    """The text for comparing, without the differences that saving a file again can make."""
    return " ".join(normalized("NFKC", text).split())


def keyword(value: object) -> str:
    """A role or type, however it was typed."""
    return plain(str(value or "")).lower().rstrip(".")


def said_by(
    sender: object,
    content: object,
    at: object,
    key: str | None = None,
    *,
    within: Json,
    speaker: str | None = None,
    interrupted: bool = False,
) -> Turn:
    """A chat message as a turn, blank if nobody said it. An unknown role is a person's name.

    `within` is the whole message. If its content is empty, the words may be under another key.
    """
    unread: list[str] = []
    if (name := keyword(sender)) in _UNSPOKEN:
        return Turn("other", "")
    text = spoken(content, unread)
    if not name:
        return Turn("other", "", unread=("a message without a role",) if text else ())
    if not text:
        unread += [] if content else _stray(within)
        return Turn("other", "", unread=tuple(unread))
    role = _ROLES.get(name, "other")
    speaker = speaker or (str(sender) if role == "other" else None)
    return Turn(role, text, when(at), key, speaker, interrupted, tuple(unread))


def _stray(record: Json) -> Iterator[str]:
    for key, value in record.items():
        name = key.lower()
        if not (is_unsaid(name) or _ABOUT_A_MESSAGE.search(name)) and _has_prose(value):
            yield f'text under "{key[:40]}"'


def _has_prose(value: object) -> bool:
    if isinstance(value, dict):
        return any(_stray(value))
    if isinstance(value, list):
        return any(map(_has_prose, value))
    return isinstance(value, str) and bool(_PROSE.search(value))


def is_unsaid(kind: object) -> bool:
    """Whether a type names reasoning, a tool's work, an attachment or the like."""
    return bool(_UNSAID.search(keyword(kind)))


def first(record: Json, *names: str) -> Any:
    """The value of the first of these keys that is not empty."""
    return next((record[name] for name in names if record.get(name) not in (None, "", [])), None)


def when(value: object) -> When:
    """An ISO 8601 time, a Unix time in any unit from seconds down, or seconds since the start."""
    if value in (None, "") or (isinstance(value, float) and math.isnan(value)):
        return None
    try:
        if isinstance(value, str) and not re.fullmatch(r"\s*\d+(\.\d*)?\s*", value):
            moment = datetime.fromisoformat(value.strip().upper().removesuffix("UTC").strip())
            moment = moment.replace(tzinfo=UTC) if "UTC" in value.upper() else moment
        elif 0 <= (seconds := float(value)) < _EPOCH_FROM:  # type: ignore[arg-type]
            return timedelta(seconds=seconds)
        else:
            unit = next(unit for unit in (1, 1e3, 1e6, 1e9) if seconds / unit < 1e11)
            moment = datetime.fromtimestamp(seconds / unit, UTC)
        if moment.year in YEARS:
            return moment
    except (ValueError, TypeError, OverflowError, OSError, StopIteration):
        pass
    raise UnreadableError(
        f"the time {str(value)[:40]!r} is unclear; write it like 2026-03-04T09:00:00+01:00"
    )


def spoken(content: object, unread: list[str] | None = None) -> str:
    """The words in a message's content: a string, or blocks. Unknown ones are added to `unread`."""
    if isinstance(content, list):
        return "\n\n".join(filter(None, (spoken(part, unread).strip() for part in content)))
    if not isinstance(content, dict):
        return "" if content is None else str(content)
    kind = keyword(first(content, "type", "content_type") or "text")
    if kind in _SAID or "audio" in kind:
        words = first(content, "text", "transcript", "parts", "content", "refusal", "value")
        if words is None and unread is not None:
            unread += _stray(content)
        return "" if content.get("thought") else spoken(words, unread)
    if unread is not None and not is_unsaid(kind):
        unread.append(f'content of the type "{kind[:40]}"')
    return ""


def branch(parents: Mapping[str, str | None], leaf: object, times: Iterable[When]) -> list[str]:
    """The ids from the root down to `leaf`, or to the latest leaf if that is not in the tree."""
    seconds = [time.timestamp() if isinstance(time, datetime) else 0 for time in times]
    keys = sorted(parents, key=dict(zip(parents, seconds, strict=True)).__getitem__)
    parents = dict(parents)
    for previous, key in pairwise(keys):
        # A message that the export lacks must not take all before it along.
        if parents[key] not in parents and parents[key] not in (None, "", parents[keys[0]]):
            parents[key] = previous
    if not isinstance(leaf, str) or leaf not in parents:
        inner = set(parents.values())
        leaf = next((key for key in reversed(keys) if key not in inner), None)
    path: dict[str, None] = {}
    while isinstance(leaf, str) and leaf in parents and leaf not in path:
        path[leaf] = None
        leaf = parents[leaf]
    return list(reversed(path))
