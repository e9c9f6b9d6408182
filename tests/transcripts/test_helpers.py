"""The text and file helpers that every layer shares."""

import unicodedata
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from transcripts.disk import replacing
from transcripts.records import Address, Forgotten, Message, latest
from transcripts.text import decode, normalized

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0\r\x1a\ufeff"))


@given(TEXT, st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]))
def test_any_unicode_file_is_read_as_written(text, encoding):
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("text", ["é", "A=José", "“Zoë”", "£5 – ½", "Grüße", "À bientôt, déjà été"])
def test_a_short_windows_file_is_read_as_written(text):
    assert decode(text.encode("cp1252")) == text


@pytest.mark.parametrize("data", ["A=1".encode("utf-16-le"), b"\x81\x8d\xff"])
def test_what_is_no_text_is_refused(data):
    with pytest.raises(ValueError, match="Save it as UTF-8"):
        decode(data)


MARKS = st.text("\u0301\u0316\u034f\u0345\u0f73\u3099\uff9e\u0344\u2122😀", min_size=64)


@given(st.text(), MARKS, st.sampled_from(["NFC", "NFKC", "NFKD"]))
def test_long_runs_of_marks_are_normalised_as_the_standard_says(text, marks, form):
    assert normalized(form, text + marks + text) == unicodedata.normalize(form, text + marks + text)


def test_a_file_is_replaced_whole_and_private_or_not_at_all(tmp_path):
    path = tmp_path / "file"
    with replacing(path) as file:
        file.write(b"old")
    with pytest.raises(TypeError), replacing(path) as file:
        file.writelines([b"half", None])
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"old", 0o600)
    assert list(tmp_path.iterdir()) == [path]


def test_an_address_is_a_tuple_that_joins_and_parts_at_the_first_slash():
    address = Address.parse("call/a/b")
    assert (f"{address}", address.id) == ("call/a/b", "a/b")
    assert address in {("call", "a/b")}


def test_the_latest_revision_keeps_the_first_place_and_the_forgotten_stay_out():
    def said(id, rev, text=""):
        return Message(id=id, rev=rev, text=text, role="user", at=datetime.now(UTC))

    records = [said("a", 0), said("b", 0, "only"), Forgotten(id="c"), said("a", 2, "new")]
    found = latest([*records, said("a", 1), said("a", 2, "rival"), said("c", 1)])
    assert [record.text for record in found.values()] == ["new", "only"]
