"""What `scripts/fuzz.py` feeds bytes to. Each target raises if Annie breaks a promise on them."""

import asyncio
import io
import json
import posixpath
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from context_engine.errors import AnnieError
from context_engine.language.durations import read_duration
from context_engine.language.en.times import read_when
from context_engine.language.templates import matches
from context_engine.language.when import UnclearTime, following
from context_engine.memory.commands import MAX_PATH_CHARS, ROOT, Command, Folder, normalised
from tests.faults.hostile import subjects
from tests.fixtures.engine import START, line, session_bytes
from tests.fixtures.exports import NOON, Shelf, as_bytes, chat, chatgpt, jsonl, vtt, zipped
from transcripts.reader import BadLineError, lines, parse
from transcripts.records import encode
from voice.clients.openai.history import History
from voice.clients.openai.shapes import ChatRequest
from voice.clients.wyoming.events import Events
from voice.speech.spoken import spoken


def read_journal(data):
    """Every byte is in one line, and each line is refused or is a record that can be stored."""
    found = list(lines(io.BytesIO(data)))
    assert b"".join(one.raw for one in found) == data
    assert not found or (found[-1].end, found[-1].checksum) == (len(data), zlib.crc32(data))
    assert not found or list(lines(io.BytesIO(data), found[0])) == found[1:]
    for one in found:
        try:
            record = parse(one)
        except BadLineError as error:
            storable(str(error))
            continue
        if record:
            storable(json.loads(record.model_dump_json()))
            assert type(parse(next(lines(io.BytesIO(encode(record)))))) is type(record)


def storable(value):
    """PostgreSQL takes neither NUL, nor a lone surrogate, nor NaN."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    assert rb"\u0000" not in text.replace(b"\\\\", b"")


def import_file(data):
    """Any file gives a report and only readable journals, and a second import adds nothing."""
    with tempfile.TemporaryDirectory() as folder:
        shelf = Shelf(Path(folder))
        report = shelf.add(data)
        report.model_dump_json()
        written = {path: path.read_bytes() for path in shelf.paths()}
        for journal in written.values():
            assert all(parse(one) for one in lines(io.BytesIO(journal)))
        assert {path.name for path in Path(folder).iterdir()} <= {"file", "transcripts"}
        if written:
            again = shelf.add_path(shelf.folder / "file")
            assert (again.sessions, again.messages) == (0, 0)


def use_notes(data):
    """Whatever a command says, it is refused or touches only well-formed paths in the folder."""
    text = data.decode(errors="surrogateescape")
    commands = [{"command": "create", "path": text, "file_text": "x"}]
    with suppress(ValueError, RecursionError):
        commands += [given] if isinstance(given := json.loads(text), dict) else []
    for given in commands:
        paths = [f"{ROOT}/a.md", f"{ROOT}/people/mira.md"]
        folder = Folder([{"id": p, "path": p, "text": "One\nTwo\n", "chars": 8} for p in paths])
        with suppress(AnnieError):
            storable(folder.run(Command.read(given)))
        for path in folder.changes:
            assert path.startswith(f"{ROOT}/") and len(path) <= MAX_PATH_CHARS
            assert path == posixpath.normpath(path) == normalised(path)
        storable(folder.changes)


def say(data):
    """Any words are a request or none, and a time that is read from them can be followed."""
    text = data.decode(errors="replace")
    list(matches(text, "en", subjects(), name="Annie"))
    assert (length := read_duration(text)) is None or length >= 0
    with suppress(UnclearTime):
        if (when := read_when(text, START)) and when.repeat:
            assert following(when.repeat, when.at, when.at) > when.at
    spoken(text, "en").encode()


def ask_for_chat(data):
    """A body is refused, or is a history with something to answer."""
    with suppress(ValidationError, AnnieError):
        assert History(ChatRequest.model_validate_json(data)).steps


def send_to_wyoming(data):
    """Bytes are events until they are refused or run out."""

    async def read():
        (reader := asyncio.StreamReader()).feed_data(data)
        reader.feed_eof()
        events = Events(reader, None)
        with suppress(EOFError, AnnieError):
            while True:
                assert isinstance((await events.read()).data, dict)

    asyncio.run(read())


_AT = START.isoformat()
_JOURNAL = session_bytes("s", "Café", ("assistant", "Yes"), title="T", continues="r") + b"".join(
    [
        line(type="tool", id="t", at=_AT, name="n", input={"a": [1.5]}, output="o"),
        line(type="summary", id="z", at=_AT, through="m1", text="T", block={"b": 1}, rev=1),
        line(type="trace", id="r", at=_AT, reply="m2", usage={"input_tokens": 1}),
        line(type="forgotten", id="m1"),
    ]
)
_SAID = {"role": "user", "content": "Hi", "timestamp": NOON}
_WORD = {"word": "hi", "start": 0.5, "speaker": 0}
_CLAUDE = {"uuid": "a", "sender": "human", "created_at": _AT, "text": "Hi"}
_EXPORTS = [
    _JOURNAL,
    [chatgpt("a", "Hi", "Hello", title="T")],
    [{"uuid": "c", "name": "T", "chat_messages": [_CLAUDE, _CLAUDE | {"uuid": "b"}]}],
    {"id": "w", "chat": {"history": {"currentId": "a", "messages": {"a": _SAID}}}},
    {"items": [_SAID | {"type": "message", "id": "i", "created_at": NOON}]},
    {"id": "o", "started_at": _AT, "transcript_segments": [{"text": "Hi", "start": 1.5}]},
    {
        "metadata": {"created": _AT},
        "results": {"channels": [{"alternatives": [{"words": [_WORD]}]}]},
    },
    {"system": "Be brief", "messages": chat("Hello", "Hi")},
    jsonl([_SAID, _SAID | {"conversation_id": "c", "timestamp": _AT}]),
    jsonl([{"type": "entity", "name": "Mira", "observations": ["Keeps bees"]}]),
    jsonl([{"id": "e", "at": _AT, "salt": "0" * 32, "sessions": ["s"]}]),
    vtt("<v Mira>Hi &amp; <i>bye</i></v>", "Tomas: Hello"),
    "1\n00:00:01,000 --> 00:00:02,000\nMira: Hi\n\n2\n00:00:03,000 --> 00:00:04,000\nYes\n",
    vtt("Hi").encode("utf-16"),
    {"text": " Hi", "language": "en", "segments": [{"id": 0, "start": 0, "end": 1, "text": " Hi"}]},
    "04/03/2026, 09:00 - Mira: Hi\nthere\n14/03/2026, 09:01 - Tomas: <Media omitted>\n",
    "[3/4/26, 9:00:00\u202fAM] Mira: Hi\n[3/14/26, 9:01:00\u202fPM] Tomas: Yes\n",
    zipped({"a/conversations.json": [chatgpt("a", "Hi")], "b.vtt": vtt("Hi")}),
]
_NOTES = [
    f"{ROOT}/people/ｔomas .md",
    f"{ROOT}/../etc/%2e",
    {"command": "create", "path": f"{ROOT}/b.md", "file_text": "x"},
    {"command": "view", "path": f"{ROOT}/a.md", "view_range": [1, 2]},
    {"command": "str_replace", "path": f"{ROOT}/a.md", "old_str": "One", "new_str": "1"},
    {"command": "insert", "path": f"{ROOT}/a.md", "insert_line": 1, "insert_text": "x"},
    {"command": "rename", "old_path": f"{ROOT}/people", "new_path": f"{ROOT}/kin"},
    {"command": "delete", "path": f"{ROOT}/people"},
]
_SPEECH = [
    "Remind me every second Tuesday at 9:30 pm to pay $1,250.50",
    "every last Friday of the month at noon until June",
    "Annie, set a timer for an hour and a half, please",
    "on the 3rd of March 2027 at quarter to five",
    "what is 15% of 2 1/2 miles in km",
]
_CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
_CHAT = {
    "model": "annie",
    "tools": [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}],
    "messages": [
        {"role": "system", "content": "Be brief"},
        {"role": "user", "content": [{"type": "text", "text": "<context>a</context>Hi"}]},
        {"role": "assistant", "tool_calls": [_CALL]},
        {"role": "tool", "tool_call_id": "c", "content": "1"},
    ],
}
_EVENT = (
    b'{"type": "audio-chunk", "data": {"rate": 1}, "data_length": 2, "payload_length": 2}\n{}ab'
)

#: Each target, with the inputs that fuzzing starts from.
TARGETS = {
    "journal": (read_journal, [_JOURNAL, *_JOURNAL.splitlines(keepends=True)]),
    "importers": (import_file, [as_bytes(export) for export in _EXPORTS]),
    "notes": (use_notes, [as_bytes(note) for note in _NOTES]),
    "speech": (say, [text.encode() for text in _SPEECH]),
    "chat": (ask_for_chat, [as_bytes(_CHAT)]),
    "wyoming": (send_to_wyoming, [_EVENT, b'{"type": "describe"}\n']),
}
