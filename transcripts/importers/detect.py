"""Finding a file's format from its content, and reading it with the right converter."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, Literal

from transcripts.importers import (
    chatgpt,
    claude,
    deepgram,
    deepseek,
    journal,
    livekit,
    messages,
    omi,
    openwebui,
    subtitles,
    whatsapp,
    whisper,
)
from transcripts.importers.conversation import (
    MAX_CHARS,
    Conversation,
    Json,
    Skipped,
    UnknownFormatError,
    UnreadableError,
    first,
    is_unsaid,
    label,
)
from transcripts.importers.journal import Journal
from transcripts.importers.text import BAD_BYTE, BAD_BYTE_REASON
from transcripts.importers.values import Value, values

# A bare list of messages comes last, since other formats have one too. DeepSeek's tree
# looks like ChatGPT's.
_FORMATS = (deepseek, chatgpt, claude, openwebui, livekit, omi, deepgram, whisper, messages)
_KNOWN = (
    "ChatGPT, Claude, DeepSeek, Open WebUI, LiveKit, Omi, Deepgram, Whisper, WhatsApp, "
    "message lists, WebVTT, SRT, journals"
)
_JSON_START = re.compile(r"\s*(?:(?:```|#|//).*\n+){0,20}(?:\{|\[(?!\s*[\w!]))")
#: A file is given up after this many records of no known format.
_PATIENCE = 1000
_MAX_LINES = 2_000_000

#: Annie's notes and memories, the reference MCP server's graph, or Annie's list of erasures.
CuratedFormat = Literal["annie-memory", "mcp-memory", "ledger"]


@dataclass(frozen=True, slots=True)
class Curated:
    """What a user chose to keep or to forget, rather than a conversation."""

    format: CuratedFormat
    data: Any


Found = Conversation | Journal | Curated | Skipped


def read(blocks: Iterator[str]) -> Iterator[Found]:
    """All that a file's text holds. Raises `UnreadableError`, perhaps after some of it."""
    head = next((block for block in blocks if block.strip()), "")
    if not head:
        raise UnknownFormatError("is empty")
    text = chain([head], blocks)
    if whatsapp.matches(head):
        yield from _reported(whatsapp.convert(_whole(text)), "the chat")
    elif _JSON_START.match(head):
        yield from _json(values(text))
    elif subtitles.matches(head):
        yield subtitles.convert(_whole(text))
    else:
        raise _unknown("HTML or XML" if head.lstrip().startswith("<") else "plain text")


def _unknown(kind: str) -> UnknownFormatError:
    return UnknownFormatError(f"is in an unknown format ({kind}); Annie reads {_KNOWN}")


def _whole(blocks: Iterable[str]) -> str:
    data, lines = bytearray(), 0  # as text, one emoji would make it four times the size
    for block in blocks:
        if BAD_BYTE.search(block):
            raise UnreadableError(BAD_BYTE_REASON)
        data += block.encode(errors="replace")
        if len(data) > MAX_CHARS or (lines := lines + block.count("\n")) > _MAX_LINES:
            raise UnreadableError(f"is over {MAX_CHARS >> 20} MB or {_MAX_LINES:,} lines; split it")
    return data.decode()


def _json(stream: Iterator[Value | Skipped]) -> Iterator[Found]:
    """Read up to the first record of a known kind, which says how to read the file."""
    before: list[Value | Skipped] = []
    opening = list(islice(stream, 1))
    if (
        opening
        and isinstance(only := opening[0], Value)
        and not only.array
        and whisper.is_bare(only.data)
    ):
        opening += islice(stream, 1)
        if len(opening) == 1:
            return iter(_conversation(only.data | {"segments": []}, only.where))
    stream = chain(opening, stream)
    for value in islice(stream, _PATIENCE):
        if isinstance(value, Value):
            whole = chain(before, [value], stream)
            if journal.matches(value.data):
                return journal.read(whole)
            if messages.is_message(value.data):
                return _message_lines(whole)
            if whisper.is_segment(value.data):
                return _segment_lines(whole)
            if _is_graph(value.data):
                return _collect(whole, "mcp-memory", _is_graph)
            if _is_erasure(value.data):
                return _collect(whole, "ledger", _is_erasure)
            if _is_known(value.data):
                return (found for item in whole for found in _convert(item))
            # Only enough to name it is kept, so that an unknown file is never held whole.
            record = value.data if isinstance(value.data, dict) else {}
            outline = {key: label(record[key]) for key in islice(record, 6)}
            value = Value(outline, value.where, array=value.array)
        before.append(value)
    if not before:
        raise UnknownFormatError("is an empty list")
    if isinstance(start := before[0], Skipped):
        raise UnreadableError(f"{start.where}: {start.reason}")
    names = ", ".join(key[:30] for key in start.data)
    raise _unknown(f"JSON with the keys {names}" if names else "JSON")


def _inner(data: object) -> list[Any]:
    """The conversations in a wrapper, as web APIs return them."""
    inner = first(data, "conversations", "chats", "data") if isinstance(data, dict) else None
    return inner if isinstance(inner, list) else []


def _as_record(data: object) -> Json:
    return data if isinstance(data, dict) else {"messages": data}


def _is_known(data: object) -> bool:
    records = map(_as_record, [data, *_inner(data)[:_PATIENCE], _inner(data)])
    return any(
        record.get("type") == "annie-memory" or any(form.matches(record) for form in _FORMATS)
        for record in records
    )


def _convert(value: Value | Skipped) -> Iterator[Found]:
    if isinstance(value, Skipped):
        yield value
    elif (record := _as_record(value.data)).get("type") == "annie-memory":
        yield Curated("annie-memory", record)
    elif (inner := _inner(record)) and not any(form.matches(record) for form in _FORMATS):
        for number, item in enumerate([inner] if messages.is_message(inner[0]) else inner, 1):
            yield from _conversation(_as_record(item), f"record {number}")
    else:
        yield from _conversation(record, value.where)


def _conversation(record: Json, where: str) -> Iterable[Found]:
    form = next((form for form in _FORMATS if form.matches(record)), None)
    if title := label(first(record, "title", "name")):
        where = f'{where} ("{title[:60]}")'
    if form is None:
        return [Skipped(where, "holds no messages")]
    try:
        return _reported(form.convert(record), where)
    except UnreadableError as error:
        return [Skipped(where, str(error))]
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError):
        name = form.__name__.rpartition(".")[2]
        return [Skipped(where, f"looks like the {name} format, but a part has another shape")]


def _reported(conversation: Conversation, where: str) -> list[Found]:
    reason = conversation.left_out()
    return [conversation, Skipped(where, reason)] if reason else [conversation]


def _segment_lines(stream: Iterable[Value | Skipped]) -> Iterator[Found]:
    segments: list[Json] = []
    yield from _gather(stream, "whisper", whisper.is_segment, segments)
    yield from _conversation({"segments": segments}, "the segments")


def _message_lines(stream: Iterable[Value | Skipped]) -> Iterator[Found]:
    """Loose messages: a conversation for each array, and for each conversation id among them."""
    groups: dict[str | None, list[Json]] = {}
    array, chars = 0, 0

    def finish() -> Iterator[Found]:
        for name in list(groups):
            yield from _conversation({"messages": groups.pop(name)}, name or "the messages")

    for value in stream:
        if isinstance(value, Skipped) or not isinstance(record := value.data, dict):
            yield from _convert(value)
            continue
        if value.array != array:
            yield from finish()
            array, chars = value.array, 0
        if (chars := chars + value.size) > MAX_CHARS:
            raise UnreadableError(f"has over {MAX_CHARS >> 20} MB of messages in a list; split it")
        if isinstance(record.get("role"), str):
            name = label(first(record, "conversation_id", "session_id", "call_id", "thread_id"))
            groups.setdefault(name, []).append(record)
        elif "type" not in record or (
            first(record, "text", "content", "transcript") and not is_unsaid(record["type"])
        ):  # the rest are tool calls and events
            yield Skipped(value.where, 'has no "role"')
    yield from finish()


def _is_graph(data: object) -> bool:
    return isinstance(data, dict) and (
        (data.get("type") == "entity" and "observations" in data)
        or (data.get("type") == "relation" and "relationType" in data)
    )


def _is_erasure(data: object) -> bool:
    return isinstance(data, dict) and (data.keys() == {"done"} or {"id", "at", "salt"} <= {*data})


def _collect(
    stream: Iterable[Value | Skipped], format: CuratedFormat, belongs: Callable[[object], bool]
) -> Iterator[Found]:
    items: list[Json] = []
    yield from _gather(stream, format, belongs, items)
    yield Curated(format, items)


def _gather(
    stream: Iterable[Value | Skipped],
    format: str,
    belongs: Callable[[object], bool],
    items: list[Json],
) -> Iterator[Skipped]:
    """Add to `items` what belongs to the format, and report the rest."""
    chars = 0
    for value in stream:
        if isinstance(value, Skipped):
            yield value
        elif (chars := chars + value.size) > MAX_CHARS:
            raise UnreadableError(f"is over {MAX_CHARS >> 20} MB, the limit for its format")
        elif belongs(value.data):
            items.append(value.data)
        else:
            yield Skipped(value.where, f"is no part of the {format} format")
