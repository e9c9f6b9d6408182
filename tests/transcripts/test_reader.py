import codecs
import io
import json
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.fixtures.engine import START, header, line, message, session_bytes
from transcripts import reader
from transcripts.reader import BadHeaderError, BadLineError, Line, lines, parse
from transcripts.records import Message, encode

CLEAN = session_bytes("s", "Café at nine", ("assistant", "那只猫\u2028叫团子\x85"))


def records(data):
    return [record for one in lines(io.BytesIO(data)) if (record := parse(one))]


def one(raw):
    return parse(Line(number=2, raw=raw))


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + CLEAN,
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        b"\n \t\n" + CLEAN.replace(b"\n", b"  \n\n "),
        CLEAN.replace(b"\n", b"\n" + codecs.BOM_UTF8),
        CLEAN + b"\x1a",
        CLEAN + line(type="weather", sky="grey"),
        CLEAN.replace(b'"role"', b'"colour": [1], "role"'),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved):
    assert records(saved) == records(CLEAN)
    assert len(records(CLEAN)) == 4


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
def test_a_wide_encoding_is_named(encoding):
    with pytest.raises(BadHeaderError, match=r"UTF-16 or UTF-32.*UTF-8"):
        records(CLEAN.decode().encode(encoding))


@pytest.mark.parametrize(
    ("raw", "reason"),
    [
        (b'{"type": "message", "text": "secret', "not JSON"),
        (b'["secret"]', "not a JSON object"),
        (b'{"text": "secret"}', 'no "type"'),
        (b'{"type": ["secret"]}', 'no "type"'),
        (message("m", "secret é").decode().encode("cp1252"), "not UTF-8"),
        (message("m", ["secret"]), '"text" of this message'),
        (message("m", "secret", role="secret"), '"role" of this message'),
        (message("m", "secret", at="2026-03-04T09:00:00"), '"at" of this message.*timezone'),
        (message("m", "secret", at="0001-01-01T00:00:00+14:00"), "outside the years"),
        (message("m", "secret", rev=-1), '"rev"'),
        (message("m" * 201, "secret"), '"id"'),
        (b'{"type": "trace", "n": ' + b"9" * 5000 + b"}", "thousands of digits"),
        (b'{"a":' * 65 + b"1" + b"}" * 65, "64 levels"),
        (b"[" * 200_000, "64 levels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_has_a_reason_that_quotes_nothing(raw, reason):
    with pytest.raises(BadLineError, match=reason) as caught:
        one(raw)
    assert "secret" not in str(caught.value)


def test_a_newer_format_is_refused_by_name():
    with pytest.raises(BadHeaderError, match="format 2 is newer"):
        one(line(type="session", v=2, anything="else"))


def test_a_session_id_cannot_be_a_path():
    with pytest.raises(BadHeaderError, match='"id"'):
        one(header("../other"))


def test_what_postgres_cannot_hold_is_replaced_and_the_rest_kept():
    text = message("m", "TEXT").replace(b"TEXT", rb"a\u0000b\ud83dc\ud83d\ude00\\u0000")
    assert one(text).text == "a\ufffdb\ufffdc😀\\u0000"
    trace = line(type="trace", id="r", at=START, n="N").replace(b'"N"', b"[NaN, 1e999, 1.5]")
    assert one(trace).n == [None, None, 1.5]


def test_brackets_in_text_are_not_nesting():
    assert one(message("m", "[{" * 500)).text == "[{" * 500


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_the_size_limit_is_exact_and_reading_resumes_after_a_longer_line(monkeypatch, ending):
    monkeypatch.setattr(reader, "MAX_LINE_BYTES", 300)
    sizes = [300, 301, 302, 5000, 10]
    data = b"".join(b"x" * size + ending for size in sizes) + b"x" * 900
    found = [line for line in lines(io.BytesIO(data)) if line.raw.strip()]
    assert [line.oversize for line in found] == [False, True, True, True, False, True]
    assert [line.complete for line in found] == [True] * 5 + [False]
    assert max(len(line.raw) for line in found if line.oversize) == reader.OVERSIZE_PREFIX_BYTES
    assert (found[-1].end, found[-1].checksum) == (len(data), zlib.crc32(data))


def test_reading_resumes_from_a_cut_at_any_byte():
    for cut in range(len(CLEAN)):
        first = [line for line in lines(io.BytesIO(CLEAN[:cut])) if line.complete]
        rest = lines(io.BytesIO(CLEAN), first[-1] if first else None)
        assert [*first, *rest] == list(lines(io.BytesIO(CLEAN)))


@given(st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"])))
def test_any_text_comes_back_as_it_was_written(text):
    said = Message(id="m", at=START, role="user", text=text)
    assert records(encode(said)) == [said]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=5,
)


@given(
    st.sampled_from(["session", "message", "tool", "summary", "trace", "end", "forgotten"]),
    st.dictionaries(st.sampled_from(["v", "id", "at", "rev", "text", "input", "block"]), VALUES),
)
def test_any_json_is_a_record_or_a_bad_line(kind, changes):
    good = {"id": "a", "user": "u", "role": "user", "text": "", "name": "n"}
    times = dict.fromkeys(["at", "started_at"], START.isoformat())
    try:
        record = one(json.dumps({"type": kind} | good | times | changes).encode())
    except BadLineError:
        return
    assert record.type == kind
    assert "\\u0000" not in record.model_dump_json().replace("\\\\", "")


@pytest.mark.parametrize("kind", ["MESSAGE", " message "])
def test_a_type_is_known_however_it_was_typed(kind):
    assert one(line(type=kind, id="m1", at=START, role="user", text="Hi")).text == "Hi"
