"""A session as Markdown, in which whatever was said stays plain text."""

import re
from collections.abc import Iterable
from datetime import tzinfo

from context_engine.language.text import safe
from transcripts.records import Message, Session

# Only what could start markup is escaped, so that the file also reads well as it is.
_INLINE = re.compile(r"[\\`*_\[\]<|~$#]|&(?=#?\w+;)")
_LINE_START = re.compile(r"^(?:[-+=>]|\d+(?=[.)]))")


def escape(text: str) -> str:
    """Text that renders as itself, line for line."""
    lines = []
    for line in safe(text).expandtabs(4).splitlines():
        words = _INLINE.sub(r"\\\g<0>", line.strip())
        words = _LINE_START.sub(lambda m: f"{m[0]}\\" if m[0].isdigit() else f"\\{m[0]}", words)
        indent = len(line) - len(line.lstrip()) if words else 0
        lines.append("\xa0" * indent + words)  # four plain spaces would start a code block
    return re.sub(r"(?<=[^\n])\n(?=[^\n])", "  \n", "\n".join(lines))


def one_line(text: str) -> str:
    return escape(" ".join(text.split()))


def session(
    header: Session,
    messages: Iterable[Message],
    *,
    title: str | None,
    summary: str | None,
    zone: tzinfo,
    assistant: str,
) -> str:
    start = header.started_at.astimezone(zone)
    facts = [f"{start:%A %d %B %Y, %H:%M %Z}", header.source, header.scope, f"session {header.id}"]
    parts = [f"# {one_line(title or 'Conversation')}", one_line(" · ".join(filter(None, facts)))]
    if summary:
        parts.append(f"**Summary:** {one_line(summary)}")
    own = header.source in (None, "voice")
    names = {"user": "You", "assistant": assistant if own else "Assistant", "other": "Someone"}
    for message in messages:
        at = message.at.astimezone(zone)
        time = f"{at:%H:%M}" if at.date() == start.date() else f"{at:%Y-%m-%d %H:%M}"
        name = one_line(message.speaker or "") or one_line(names[message.role])
        cut = ", interrupted" if message.interrupted else ""
        # The quotation mark keeps a message from passing for another speaker's.
        said = "\n".join(f"> {line}" for line in escape(message.text).split("\n"))
        parts.append(f"**{name}** ({time}{cut})\n\n{said}")
    return "\n\n".join(parts) + "\n"
