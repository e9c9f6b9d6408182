"""Files as people save them, in folders and zips, of any length."""

import codecs
import json
import os
import tracemalloc
import zipfile
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.fixtures.exports import chat, chatgpt, jsonl, vtt, zipped
from transcripts.importers import files, text, values

WORDS = "Zoë’s café costs 5 €."
TEXTS = {
    "vtt": vtt(f"<v Mira>{WORDS}"),
    "json": json.dumps(chat(WORDS), ensure_ascii=False, indent=1),
    "jsonl": jsonl(chat(WORDS)),
}
SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "cp1252": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "cr": lambda text: f"\n\n{text}\x1a".replace("\n", "\r").encode(),
    "nfd": lambda text: text.replace("ë", "e\u0308").encode(),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("kind", TEXTS)
def test_a_file_saved_another_way_is_the_same_conversation(shelf, kind, saved):
    shelf.add(TEXTS[kind])
    report = shelf.add(SAVED[saved](TEXTS[kind]))
    assert (report.known, report.rejected, shelf.said()) == (1, 0, [WORDS])


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        ("Привет, как дела?", "cp1251"),
        ("こんにちは", "shift_jis"),
        ("今天天气很好", "gbk"),
        ("Dziękuję, był miły", "cp1250"),
        ("Děkuji, přijdu", "cp1250"),
        ("Teşekkürler", "cp1254"),
        ("The café isn’t open", "mac_roman"),
        ("Unmarked", "utf-16-le"),
    ],
)
def test_another_encoding_is_never_passed_over_and_can_be_named(shelf, words, encoding):
    report = shelf.add(vtt(words).encode(encoding))
    assert "--encoding" in (report.skipped or report.notes[::-1])[0].reason
    for path in shelf.paths():
        path.unlink()
    shelf.add(vtt(words).encode(encoding), encoding=encoding)
    assert shelf.said() == [words]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_outranks_the_named_encoding(shelf, encoding):
    shelf.add(vtt(WORDS).encode(encoding), encoding="cp1251")
    assert shelf.said() == [WORDS]


@pytest.mark.parametrize("before", range(-9, 1))
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_character_may_fall_on_the_edge_of_a_block(encoding, before):
    content = (
        "é" + "a" * (text.BLOCK_BYTES // len("aa".encode(encoding)[-4:]) * 2 + before) + "😀€é"
    )
    data = bytearray(content.encode(encoding))

    def read(size):
        block, data[:size] = bytes(data[:size]), b""
        return block

    assert "".join(text.decode(read, None, lambda note: None)) == content


def test_a_bad_byte_and_a_lone_surrogate_are_marked(shelf):
    good = json.dumps([chatgpt("a", "Half \ud83d"), chatgpt("b", "café"), chatgpt("c", "BAD")])
    report = shelf.add(
        good.replace("\\u00e9", "é").encode().replace(b"BAD", b"\xe9"), encoding="utf-8"
    )
    assert sorted(shelf.said()) == ["Half \ufffd", "café", "\ufffd"]
    assert "no text in utf-8" in report.notes[-1].reason


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_a_named_encoding_keeps_a_chat_whose_last_character_is_cut(shelf, encoding):
    whole = ("14/03/2026, 09:15 - Zed: café\n" * 4 + "14/03/2026, 09:16 - Zed: Tea €").encode(
        encoding
    )
    report = shelf.add(whole[:-1], encoding=encoding)
    assert shelf.said() == [*["café"] * 4, "Tea \ufffd"]
    assert f"no text in {encoding}" in report.notes[-1].reason
    assert shelf.add(whole, encoding=encoding).revised == 1


def test_a_guessed_encoding_says_how_to_forget_the_garbled_copy(shelf):
    report = shelf.add(vtt("Привет, как дела?").encode("cp1251"))
    assert f"`annie forget --session {shelf.paths()[0].stem}`" in report.notes[-1].reason


def test_a_text_file_that_cannot_be_decoded_is_skipped_in_a_zip_too(shelf):
    unmarked = "14.03.26, 09:15 - Jürgen: Grüße".encode("utf-16-le")
    report = shelf.add(zipped({"chat.txt": unmarked, "blob.dat": b"\0\1\2"}))
    assert (report.rejected, report.ignored) == (1, 1)
    assert "name its encoding" in report.skipped[0].reason


@pytest.mark.parametrize("form", ["```json\n{}\n```\n", "// saved by hand\n{}", "{},\n"])
def test_json_copied_from_elsewhere_is_read(shelf, form):
    report = shelf.add(form.format(json.dumps(chat("Hi"), indent=1)))
    assert (shelf.said(), report.rejected) == (["Hi"], 0)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@given(st.lists(JSON, max_size=5), st.integers(1, 9), st.booleans())
def test_json_reads_the_same_however_it_is_cut_into_blocks(items, size, escaped):
    whole = json.dumps(items, ensure_ascii=escaped, indent=1)
    blocks = (whole[start : start + size] for start in range(0, len(whole), size))
    assert [value.data for value in values.values(blocks)] == items


def test_an_export_cut_short_gives_its_whole_conversations_and_says_so(shelf):
    whole = json.dumps([chatgpt("a", "One"), chatgpt("b", "Two")])
    report = shelf.add(whole[:-30])
    assert (report.ok, shelf.said()) == (False, ["One"])
    assert "cut short" in report.skipped[0].reason
    assert shelf.add(whole).messages == 1


def test_limits_of_size_and_nesting_are_refused_by_name(shelf, monkeypatch):
    assert "nested too deeply" in shelf.add("[" * 200_000).skipped[0].reason
    monkeypatch.setattr(values, "MAX_CHARS", 2**20)
    assert "is over 1 MB" in shelf.add([chatgpt("a", "x" * 2**22)]).skipped[0].reason


def test_a_record_of_countless_parts_is_refused_before_it_is_built(shelf):
    (path := shelf.folder / "big.json").write_text('{"messages": [' + "{}," * 2_000_000 + "{}]}")
    shelf.add(chat("Loads the modules"))
    tracemalloc.start()
    try:
        assert "too many parts" in shelf.add_path(path).skipped[0].reason
        assert tracemalloc.get_traced_memory()[1] < 60 * 2**20
    finally:
        tracemalloc.stop()


@given(st.lists(JSON, max_size=5), st.integers(1, 9), st.sampled_from(["", '{"torn": "a\n']))
def test_json_that_is_measured_first_reads_the_same(items, size, torn):
    records = [{'"]\\': item} for item in items]
    whole = "{}\n" + torn + jsonl(records)
    blocks = (whole[start : start + size] for start in range(0, len(whole), size))
    with mock.patch.object(values, "_SMALL_CHARS", 2):
        found = [value.data for value in values.values(blocks) if isinstance(value, values.Value)]
    assert found == [{}, *records]


def test_memory_does_not_grow_with_the_export(shelf):
    path = shelf.folder / "big.zip"
    export = [chatgpt(str(n), "Hi", unused=os.urandom(100_000).hex()) for n in range(100)]
    path.write_bytes(zipped({"conversations.json": export}, zipfile.ZIP_STORED))
    shelf.add(chat("Loads the modules"))
    read = []
    tracemalloc.start()
    try:
        assert shelf.add_path(path, progress=read.append).sessions == 100
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 4
    finally:
        tracemalloc.stop()
    assert sum(read) == path.stat().st_size


def test_an_export_in_several_files_and_nested_zips_imports_fully(shelf):
    inner = {"conversations-001.json": [chatgpt("b", "Two")], "photo.dat": b"\x89PNG\r\n"}
    members = {
        "export/conversations-000.json": [chatgpt("a", "One")],
        "export/part 2.zip": zipped(inner),
        "export/chat.html": "<html>",
        "export/user.json": {"id": "user-1"},
        "export/budget.csv": "a,b\n",
        "__MACOSX/export/._conversations-000.json": b"\0\5\x16\7",
        "export/.DS_Store": b"\0\0\0\1",
    }
    report = shelf.add(zipped(members), "all.zip")
    assert (report.ok, sorted(shelf.said()), report.ignored) == (True, ["One", "Two"], 3)
    assert [remark.file for remark in report.skipped] == ["all.zip/export/budget.csv"]


def test_what_is_passed_over_is_called_what_it_is(shelf):
    members = {"conversations.json": [chatgpt("a", "One")], "x.png": "stub", "b.json": '{"a":'}
    members |= {"bad.zip": "junk", "conversations/2026-01-02 bread s1.md": "# Bread"}
    report = shelf.add(zipped(members), "all.zip")
    assert [remark.file for remark in report.ignored_files] == ["all.zip/x.png"]
    assert [remark.reason[:17] for remark in report.skipped] == [
        "is not valid JSON",
        "is damaged, or is",
    ]
    assert "copies for reading" in report.notes[-1].reason


def test_a_folder_is_read_in_depth_past_pipes_and_broken_links(shelf):
    (folder := shelf.folder / "drop" / "deep").mkdir(parents=True)
    (folder / "no extension").write_text(vtt("Hello."))
    (folder / "gone").symlink_to("nowhere")
    (folder / "loop").symlink_to(folder.parent)
    os.mkfifo(folder / "pipe")
    report = shelf.add_path(folder.parent)
    assert shelf.said() == ["Hello."]
    assert [remark.file for remark in report.skipped] == ["drop/deep/gone", "drop/deep/pipe"]


def nested(depth):
    return zipped({"in": nested(depth - 1) if depth > 1 else chat("Deep")})


def with_password():
    data = bytearray(zipped({"a.json": chat("Hi")}))
    data[data.index(b"PK\1\2") + 8] |= 1
    return bytes(data)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: zipped({"a.json": b" " * 2**26}), "500 times its size"),
        (lambda: zipped(dict.fromkeys("abcdefghijk", "")), "unpacks to over 10 files"),
        (lambda: nested(files.MAX_DEPTH + 1), "inside 4 other zips"),
        (lambda: zipped({"a.json": chat("Hi")})[:-20], "damaged or cut short"),
        (lambda: zipped({"a": chat("Hi")}, zipfile.ZIP_STORED).replace(b"Hi", b"Ho"), "damaged"),
        (lambda: zipped({"a.json": chat("Hi")}, zipfile.ZIP_BZIP2), "unusual way"),
        (lambda: zipped({"[Content_Types].xml": "<x/>"}), "office document"),
        (with_password, "needs a password"),
        (lambda: zipped({"photo.png": b"\x89PNG"}), "holds no conversations"),
    ],
)
def test_a_zip_that_cannot_be_trusted_or_read_is_refused(shelf, monkeypatch, make, reason):
    monkeypatch.setattr(files, "MAX_MEMBERS", 10)
    report = shelf.add(make())
    assert (report.ok, shelf.said()) == (False, [])
    assert reason in report.skipped[0].reason
