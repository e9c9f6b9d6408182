"""Importing again adds only what is new."""

import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fixtures.engine import append, message, session_bytes
from tests.fixtures.exports import NOON, Shelf, chat, chatgpt, jsonl, node, vtt
from transcripts import locks
from transcripts.importers import store


def erase(path, text):
    lines = path.read_bytes().splitlines(keepends=True)
    for number, line in enumerate(lines):
        if text.encode() in line:
            mark = json.dumps({"type": "forgotten", "id": json.loads(line)["id"]})
            lines[number] = mark.encode().ljust(len(line) - 1) + b"\n"
    path.write_bytes(b"".join(lines))


def test_a_later_export_appends_what_grew_and_what_branched(shelf):
    shelf.add([chatgpt("a", "Name a tree.", "Oak.")])
    (path,) = shelf.paths()
    before, inode = path.read_bytes(), path.stat().st_ino
    later = chatgpt("a", "Name a tree.", "Oak.", title="Renamed", current_node="thanks")
    later["mapping"]["retry"] = node("a-0", "assistant", "Rowan.")
    later["mapping"]["thanks"] = node("retry", "user", "Thanks.")

    report = shelf.add([later])
    assert (report.sessions, report.messages) == (0, 2)
    assert shelf.said() == ["Name a tree.", "Oak.", "Rowan.", "Thanks."]
    assert path.read_bytes().startswith(before)
    assert (path.stat().st_ino, path.stat().st_mode & 0o777) == (inode, 0o600)
    assert json.loads(path.read_bytes().splitlines()[-1])["type"] == "end"

    after = path.read_bytes()
    assert shelf.add([later, chatgpt("a", "Name a tree.", "Oak.")]).known == 2
    assert path.read_bytes() == after


def test_a_reply_that_was_finished_later_is_revised_and_never_reverted(shelf):
    short, long = [chatgpt("a", "Count.", "One,")], [chatgpt("a", "Count.", "One, two.")]
    assert [shelf.add(export).revised for export in (short, long, short, long)] == [0, 1, 0, 0]
    assert shelf.said("text", "rev")[1:] == [("One,", None), ("One, two.", 1)]


def test_a_log_without_ids_is_recognised_as_it_grows(shelf):
    lines = [*chat("Hello.", "I need"), {"role": "user", "content": "a taxi."}, *chat("Where to?")]
    for count in (1, 2, 3, 4, 2):
        shelf.add(jsonl(lines[:count]), f"copy {count}")
    assert len(shelf.paths()) == 1
    assert shelf.said("id", "text") == [
        ("m1", "Hello."),
        ("m2", "I need"),
        ("m2", "I need a taxi."),
        ("m3", "Where to?"),
    ]


@settings(max_examples=40)
@given(st.lists(st.text("ab", min_size=1, max_size=7), min_size=1, max_size=6))
def test_calls_that_begin_alike_are_neither_mixed_nor_doubled(calls):
    with tempfile.TemporaryDirectory() as folder:
        shelf = Shelf(Path(folder))
        shelf.add([chat(*call) for call in calls])
        journals = [path.read_bytes().splitlines() for path in shelf.paths()]
        stored = ["".join(json.loads(line).get("text", "") for line in j) for j in journals]
        assert set(stored) <= set(calls)
        assert all(any(text.startswith(call) for text in stored) for call in calls)
        assert shelf.add([chat(*call) for call in reversed(calls)]).known == len(calls)


@pytest.mark.parametrize(
    "cue",
    [
        "{0}\n00:00:0{0},000 --> 00:00:0{0},900\n{1}: {2}\n\n",
        "00:0{0}.000 --> 00:0{0}.900\n<v {1}>{2}</v>\n\n",
    ],
    ids=["srt", "webvtt"],
)
def test_subtitles_cut_at_any_byte_are_completed_by_the_whole_file(tmp_path, cue):
    lines = ["One.", "Two.", "Three.", "Four.", "Five.", "Zoë &amp; me.", "Tea?", "Yes."]
    speakers = ["Mira", "Ravi"] * 3 + ["Ravi", "Mira"]
    cues = [cue.format(n, *said) for n, said in enumerate(zip(speakers, lines, strict=True))]
    head = ("WEBVTT\n\n" * ("<v" in cue) + "".join(cues[:5])).encode()
    whole = head + "".join(cues[5:]).encode()
    for cut in range(len(head), len(whole)):
        (folder := tmp_path / str(cut)).mkdir()
        shelf = Shelf(folder)
        shelf.add(whole[:cut])
        shelf.add(whole)
        latest = list(dict(shelf.said("id", "text")).values())
        assert len(shelf.paths()) == 1, whole[:cut]
        assert latest == [*lines[:5], "Zoë & me. Tea?", "Yes."], whole[:cut]


def test_an_assumed_date_is_stated_and_does_not_move(shelf):
    (path := shelf.folder / "talk.vtt").write_text(vtt("<v A>One."))
    os.utime(path, (NOON, NOON))
    note = shelf.add_path(path).notes[0].reason
    assert note == "has no date, so it is dated 2026-03-04 12:00 UTC, from when it was last changed"
    shelf.add(vtt("<v A>One.", "<v B>Two."), "copy.vtt")
    assert shelf.said("at") == [
        ("2026-03-04T12:00:00.500+00:00",),
        ("2026-03-04T12:00:01.500+00:00",),
    ]


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("GMT20240115-103000_Recording.vtt", "2024-01-15T10:30:00"),
        ("Standup 2024-01-15.vtt", "2024-01-15T12:00:00"),
        ("Memo 2024-01-15 at 09.05.vtt", "2024-01-15T09:05:00"),
    ],
)
def test_a_date_in_the_name_dates_a_file_that_has_none(shelf, name, start):
    shelf.add(vtt("Hello."), name)
    assert shelf.records("session")[0]["started_at"].startswith(start)


def test_me_can_be_given_or_corrected_later_and_is_kept_when_left_out(shelf):
    meeting = vtt("Mira: Tea?", "Ravi: No walnuts for me.")

    def roles():
        return dict(shelf.said("speaker", "role"))

    assert shelf.add(meeting).notes[-1].reason.endswith("--me and one of: Mira, Ravi")
    assert roles() == {"Mira": "other", "Ravi": "other"}
    assert shelf.add(meeting, me="ravi").revised == 1
    assert shelf.add(meeting, me="Mira").revised == 2
    assert shelf.add(meeting).known == 1
    assert "no speaker called Myra" in shelf.add(meeting, me="Myra").notes[0].reason
    assert roles() == {"Mira": "user", "Ravi": "other"}


@pytest.mark.parametrize(
    "export",
    [
        lambda *texts: [chatgpt("a", *texts)],
        lambda *texts: chat(*texts),
        lambda *texts: session_bytes("s", *texts),
    ],
)
def test_an_erased_message_never_returns(shelf, export):
    shelf.add(export("Hello.", "My PIN is 4821.", "Noted."))
    erase(shelf.paths()[0], "4821")
    report = shelf.add(export("Hello.", "My PIN is 4821.", "Noted.", "Bye."))
    assert (report.erased, shelf.said()) == (1, ["Hello.", "Noted.", "Bye."])


@pytest.mark.parametrize("kept", [0, 10, 60, -70, -5])
def test_a_journal_torn_by_a_crash_is_completed(shelf, kept):
    export = [chatgpt("a", "One.", "Two.")]
    shelf.add(export)
    (path,) = shelf.paths()
    lines = path.read_bytes().splitlines()
    path.write_bytes(path.read_bytes()[:kept])
    shelf.add(export)
    assert [line for line in path.read_bytes().splitlines() if line in lines] == lines


def test_a_live_session_is_left_alone(shelf, monkeypatch):
    monkeypatch.setattr(store, "LOCK_SECONDS", 0.1)
    shelf.add(session_bytes("s", "One.", end=False))
    with locks.shared(shelf.paths()[0]):
        assert shelf.add(session_bytes("s", "One.", end=False)).known == 1
        report = shelf.add(session_bytes("s", "One.", "Two."))
    assert (report.ok, shelf.said()) == (False, ["One."])
    assert "in use" in report.skipped[0].reason


def test_another_text_under_the_same_id_is_a_reported_conflict(shelf):
    shelf.add(session_bytes("s", "One.", end=False))
    append(shelf.paths()[0], message("m2", "Two."))
    report = shelf.add(session_bytes("s", "One.", "Too."))
    assert shelf.said() == ["One.", "Two."]
    assert "m2 is stored with other text" in report.skipped[0].reason


def test_a_message_too_long_for_a_journal_is_reported(shelf):
    report = shelf.add([chatgpt("a", "Hi.", "x" * 2**23, "Bye.")])
    assert (shelf.said(), report.skipped[0].reason) == (["Hi.", "Bye."], "a message is over 8 MB")


def test_imports_at_the_same_time_write_each_message_once(shelf):
    export = [chatgpt(str(n), "One.", "Two.") for n in range(30)]
    with ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(lambda name: shelf.add(export, name), "abcd"))
    assert sum(report.messages for report in reports) == len(shelf.said()) == 60
    assert len(shelf.records("session")) == 30
