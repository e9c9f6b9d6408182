"""Each format gives what was said, by whom and when, and nothing else."""

import json
from zoneinfo import ZoneInfo

import pytest

from tests.fixtures.engine import header, line, message, session_bytes
from tests.fixtures.exports import NOON, chat, chatgpt, jsonl, node, vtt


def test_chatgpt_gives_the_visible_branch_without_hidden_text_or_tools(shelf):
    hidden = {"is_visually_hidden_from_conversation": True}
    voice = {"content_type": "audio_transcription", "text": "Is the pool open?"}
    cited = 'Yes, at \ue200entity\ue202["place","Lido",0]\ue201.\ue200cite\ue202turn0search1\ue201'
    mapping = {
        "root": {"message": None, "parent": None},
        "profile": node("root", "user", "I like short answers.", at=None, metadata=hidden),
        "ask": node("profile", "user", {"content_type": "image_asset_pointer"}, voice),
        "first": node("ask", "assistant", "An answer that was retried.", at=NOON + 900),
        "call": node("ask", "assistant", "search('pool')", recipient="web"),
        "result": node("call", "tool", "Opening hours"),
        "thought": node("result", "assistant", "Let me think.", kind="thoughts"),
        "answer": node("thought", "assistant", cited, at=NOON + 5.25),
    }
    shelf.add([{"id": "c", "title": "Swim", "mapping": mapping, "current_node": "answer"}])
    assert shelf.said("role", "text", "at") == [
        ("user", "Is the pool open?", "2026-03-04T12:00:00.000+00:00"),
        ("assistant", "Yes, at Lido.", "2026-03-04T12:00:05.250+00:00"),
    ]
    (session,) = shelf.records("session")
    assert (session["source"], session["title"]) == ("chatgpt", "Swim")


def test_without_a_current_node_the_latest_leaf_is_followed_and_a_cycle_ends(shelf):
    mapping = {
        "a": node("a", "user", "Name a tree."),
        "new": node("a", "assistant", "Rowan.", at=NOON + 9),
        "old": node("a", "assistant", "Oak.", at=NOON + 1),
    }
    shelf.add([{"id": "c", "mapping": mapping}])
    assert shelf.said() == ["Name a tree.", "Rowan."]


def test_a_broken_record_is_reported_and_the_rest_are_read(shelf):
    odd = {"id": "x", "mapping": {"a": {"message": "text"}}}
    report = shelf.add([{"title": "Lost"}, chatgpt("a", "Hi"), odd, chatgpt("b", " "), 7])
    assert (report.ok, report.sessions, report.rejected) == (True, 1, 4)
    assert [remark.reason for remark in report.skipped[:3]] == [
        'record 1 ("Lost"): holds no messages',
        "record 3: looks like the chatgpt format, but a part has another shape",
        "record 4: nothing is said in this conversation",
    ]


def test_claude_leaves_out_retries_thinking_and_attachments(shelf):
    def entry(id, parent, sender, minute, *content, **more):
        at = f"2026-02-01T09:0{minute}:00Z"
        known = {"uuid": id, "parent_message_uuid": parent, "sender": sender, "created_at": at}
        return known | {"content": list(content), **more}

    thinking = {"type": "thinking", "thinking": "Hmm."}
    messages = [
        entry("1", "0", "human", 0, text="Fix it.", attachments=[{"extracted_content": "code"}]),
        entry("2", "1", "assistant", 1, {"type": "text", "text": "No."}),
        entry("3", "1", "assistant", 2, thinking, {"type": "text", "text": "Done."}, text="Hmm."),
    ]
    shelf.add([{"uuid": "c", "chat_messages": messages}])
    assert shelf.said("role", "text") == [("user", "Fix it."), ("assistant", "Done.")]


def test_open_webui_is_read_once_whether_wrapped_or_with_its_keys_sorted(shelf):
    reply = '<details type="reasoning" done="true">\n> Hmm\n</details>\nAt dawn.'
    tree = {
        "z": {"parentId": None, "role": "user", "content": "When?", "timestamp": NOON},
        "b": {"parentId": "z", "role": "assistant", "content": reply, "timestamp": NOON + 1},
    }
    history = {"messages": tree, "currentId": "b"}
    chat = {"id": "", "history": history, "messages": [*tree.values()], "timestamp": NOON * 1000}
    shelf.add(chat)
    shelf.add(json.dumps([{"chat": chat}], sort_keys=True))
    assert shelf.said() == ["When?", "At dawn."]
    assert shelf.records("session")[0]["started_at"] == "2026-03-04T12:00:00.000+00:00"


def test_message_lists_leave_out_system_text_and_tools(shelf):
    openai = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Any rain?"},
        {"role": "assistant", "tool_calls": [{"id": "1"}]},
        {"role": "tool", "content": "80%"},
        {"role": "Assistant ", "content": "Likely."},
    ]
    anthropic = [
        {"role": "user", "content": [{"type": "text", "text": "Any rain?"}]},
        {"role": "assistant", "content": [{"type": "tool_use", "input": {"text": "rain"}}]},
        {"role": "user", "content": [{"type": "tool_result", "content": "80%"}]},
        {"role": "assistant", "content": [{"type": "Text", "text": "Likely."}]},
    ]
    assert shelf.add(openai).formats == {"messages": 1}
    assert shelf.add({"system": "Be brief.", "messages": anthropic}).formats == {"anthropic": 1}
    assert shelf.said("role", "text") == [("user", "Any rain?"), ("assistant", "Likely.")] * 2


def test_fragments_are_joined_unless_much_time_passed(shelf):
    times = {" My code": "09:00:01", " is four.": "09:00:03", "Hello again.": "11:00:00"}
    lines = [
        {"role": "user", "content": c, "timestamp": f"2026-03-04 {t}"} for c, t in times.items()
    ]
    report = shelf.add(jsonl(lines), zone=ZoneInfo("Asia/Kolkata"))
    assert shelf.said("text", "at") == [
        ("My code is four.", "2026-03-04T09:00:01.000+05:30"),
        ("Hello again.", "2026-03-04T11:00:00.000+05:30"),
    ]
    assert "read as Asia/Kolkata" in report.notes[0].reason


def test_a_time_that_could_be_two_days_is_refused(shelf):
    report = shelf.add([{"role": "user", "content": "Hi", "timestamp": "03/04/2026 09:00"}])
    assert (report.ok, shelf.said()) == (False, [])
    assert "'03/04/2026 09:00' is unclear" in report.skipped[0].reason


@pytest.mark.parametrize(
    "content",
    [
        jsonl([chat("A", "B"), chat("C", "D")]),
        [chat("A", "B"), chat("C", "D")],
        jsonl([{"messages": chat("A", "B")}, {"messages": chat("C", "D")}]),
        {"conversations": [chatgpt("1", "A", "B"), chatgpt("2", "C", "D")]},
        jsonl(m | {"session_id": n} for m in chat("A", "B") for n in (1, 2)).replace("B", "C", 1),
    ],
)
def test_a_file_can_hold_several_conversations(shelf, content):
    report = shelf.add(content)
    assert (report.sessions, report.messages, report.rejected) == (2, 4, 0)


def test_livekit_keeps_interruptions(shelf):
    said = {"type": "message", "created_at": NOON}
    items = [
        {"id": "0", "type": "agent_handoff"},
        said | {"id": "1", "role": "system", "content": ["Be brief."]},
        said | {"id": "2", "role": "assistant", "content": ["It leaves at"], "interrupted": True},
        {"id": "3", "type": "function_call_output", "output": "nine"},
        said | {"id": "4", "role": "user", "content": ["Stop."]},
    ]
    assert shelf.add({"items": items}).formats == {"livekit": 1}
    assert shelf.add({"chat_history": {"items": items}}).known == 1
    assert shelf.said("text", "interrupted") == [("It leaves at", True), ("Stop.", None)]


def test_omi_gives_other_people_and_times_from_the_start(shelf):
    segments = [
        {"text": "Lunch?", "speaker": "SPEAKER_00", "is_user": True, "start": 0},
        {"text": "On Friday.", "speaker": "SPEAKER_01", "is_user": False, "start": 61.5},
    ]
    shelf.add({"id": "o", "started_at": "2025-01-15T11:00:00Z", "transcript_segments": segments})
    assert shelf.said("role", "speaker", "at") == [
        ("user", "SPEAKER_00", "2025-01-15T11:00:00.000+00:00"),
        ("other", "SPEAKER_01", "2025-01-15T11:01:01.500+00:00"),
    ]


@pytest.mark.parametrize("copy", ["words", "paragraphs", "utterances"])
def test_deepgram_is_read_once_with_speaker_zero(shelf, copy):
    spoken = [(0, "Ready,"), (0.0, "set."), (1.0, "Go.")]
    pieces = [{"speaker": s, "start": n, "text": text} for n, (s, text) in enumerate(spoken)]
    words = [p | {"word": "x", "punctuated_word": p["text"]} for p in pieces]
    best = {"transcript": "Ready, set. Go.", "words": words}
    results = {"channels": [{"alternatives": [best]}]}
    if copy != "words":
        best["paragraphs"] = {"paragraphs": [p | {"sentences": [p]} for p in pieces]}
    if copy == "utterances":
        results["utterances"] = [p | {"transcript": p["text"]} for p in pieces]
    shelf.add({"metadata": {"created": "2023-11-02T13:00:00Z"}, "results": results}, me="0")
    assert shelf.said("role", "speaker", "text", "at") == [
        ("user", "Speaker 0", "Ready, set.", "2023-11-02T13:00:00.000+00:00"),
        ("other", "Speaker 1", "Go.", "2023-11-02T13:00:02.000+00:00"),
    ]


def test_webvtt_gives_voices_without_ids_notes_or_markup(shelf):
    shelf.add(
        "WEBVTT - Weekly\n\nNOTE made by a tool\n\nintro/1\n00:01.000 --> 00:02.000 align:start\n"
        "<v.loud Mira Sen>Salt &amp;\n<i>pepper</i>,</v>\n\nNOTE\nnot said\n\n"
        "intro/2\n00:02.000 --> 00:03.000\n<v Mira Sen>if x &lt; 3.\n<v Ravi>Note: fine.\n\n"
        "01:00:03.000 --> 01:00:04.000\nGood.",
        me="mira  SEN",
    )
    assert shelf.said("role", "speaker", "text") == [
        ("user", "Mira Sen", "Salt & pepper, if x < 3."),
        ("other", "Ravi", "Note: fine."),
        ("other", None, "Good."),
    ]


@pytest.mark.parametrize(
    ("cues", "turns"),
    [
        (
            ["mira: We meet at 9:30.", "Ravi K: One thing:\nno nuts."],
            [("mira", "We meet at 9:30."), ("Ravi K", "One thing: no nuts.")],
        ),
        (["Hello.", "Remember: milk.", "Bye."], [(None, "Hello. Remember: milk. Bye.")]),
        (["- MIRA: Tea?\n- Yes.", "Now.", "Ok."], [("MIRA", "Tea?"), (None, "- Yes. Now. Ok.")]),
        (["so<00:00:01.000><c> it</c>", "so it", "so it\ngoes"], [(None, "so it goes")]),
    ],
)
def test_a_prefix_is_a_speaker_only_where_the_file_names_speakers(shelf, cues, turns):
    shelf.add(vtt(*cues))
    assert shelf.said("speaker", "text") == turns


@pytest.mark.parametrize("gap", ["\n", "\n\n", "\n\n\n"])
def test_srt_keeps_spoken_numbers_and_survives_an_empty_cue(shelf, gap):
    cues = ["{\\an8}<font color=red>The year was</font>", "", "1984", "I think."]
    timing = "00:00:01,000 --> 00:00:02,000"
    report = shelf.add(
        gap.join(f"{n}\n{timing}\n{cue}" for n, cue in enumerate(cues, 1)), me="Mira"
    )
    assert shelf.said("role", "text") == [("other", "The year was 1984 I think.")]
    assert "names no speakers" in report.notes[-1].reason


def test_a_number_that_ends_a_double_spaced_file_is_speech(shelf):
    shelf.add(vtt("The year was", "1984").replace("\n", "\r\r\n").rstrip())
    assert shelf.said() == ["The year was 1984"]


def test_a_broken_timing_is_named_instead_of_stored_as_speech(shelf):
    report = shelf.add(vtt("One.", "Two.").replace("00:01.500", "00:0l.500"))
    assert (shelf.said(), report.skipped[0].reason[:16]) == ([], "line 6 should be")


def test_a_long_speech_is_cut_into_passages_without_losing_a_word(shelf):
    cues = [f"This is sentence number {n} of a very long talk about rivers." for n in range(58)]
    shelf.add(vtt(*cues))
    assert len(shelf.said()) == 3
    assert " ".join(shelf.said()) == " ".join(cues)


def test_journals_keep_their_ids_and_become_the_importing_users(shelf):
    bad = b'{"type":"message","id":"m9"}\n{"type":"mess\n'
    first = session_bytes("one", "Hi", user="mira", end=False, scope="work") + bad
    first += message("m1", "Hi there", rev=1) + line(type="forgotten", id="m2")
    report = shelf.add(first + session_bytes("two", "Bye"))
    assert (report.sessions, report.messages, report.rejected) == (2, 2, 2)
    assert [path.name for path in shelf.paths()] == ["one.jsonl", "two.jsonl"]
    assert [(s["user"], s.get("scope")) for s in shelf.records("session")] == [
        ("default", "work"),
        ("default", None),
    ]
    assert shelf.said("id", "rev") == [("m1", None), ("m1", 1), ("m1", None)]
    assert shelf.records("forgotten") == [{"type": "forgotten", "id": "m2"}]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (header("../../escape"), '"id" of this session'),
        (header("s").replace(b'"v": 1', b'"v": 2'), "format 2 is newer"),
        ({"invoices": [], "total": 3}, "unknown format (JSON with the keys invoices, total)"),
        ("name,text\nMira,Hi\n", "unknown format (plain text)"),
        ("[09:00] Mira: Hi\n", "unknown format (plain text)"),
        ("<html></html>", "unknown format (HTML or XML)"),
        (b"%PDF-1.7", "is a PDF"),
        (b"\x1f\x8b\x08", "no zip"),
        ("", "is empty"),
        ("[]", "is an empty list"),
    ],
)
def test_what_cannot_be_read_is_named_and_nothing_is_stored(shelf, content, reason):
    report = shelf.add(content, "odd.json")
    assert (report.ok, report.rejected, shelf.paths()) == (False, 1, [])
    assert report.skipped[0].file == "odd.json"
    assert reason in report.skipped[0].reason


def webui(**reply):
    asked = {"role": "user", "content": "When?"}
    return {"chat": {"messages": [asked, {"role": "assistant", **reply}]}}


@pytest.mark.parametrize("content", ["", '<details type="reasoning">Hmm.</details>', "At dawn."])
def test_open_webui_replies_may_be_items_under_output(shelf, content):
    output = [
        {"type": "reasoning", "content": [{"type": "output_text", "text": "Hmm."}]},
        {"type": "function_call_output", "output": [{"type": "input_text", "text": "05:10"}]},
        {"type": "message", "content": [{"type": "output_text", "text": "At dawn."}]},
    ]
    report = shelf.add(webui(content=content, output=output))
    assert (shelf.said(), report.rejected) == (["When?", "At dawn."], 0)


@pytest.mark.parametrize(
    ("fields", "words", "reported"),
    [
        (["product_entity", '["turn0product1","Alto Pan"]'], "Alto Pan", 0),
        (["entity", r'["film", "The \"Long\" Caf\u00e9", "1990"]'], 'The "Long" Café', 0),
        (["url", "Pan Shop", "https://example.org"], "Pan Shop", 0),
        (["url", "https://example.org"], "https://example.org", 0),
        (["video", "Frying well", "turn0search3"], "Frying well", 0),
        (["products", '{"selections":[["turn0product1","A"],["turn0product2","B"]]}'], "A, B", 0),
        (["filecite", "turn0file0", "L1-L4"], "", 0),
        (["genui", '{"chart": {"title": "Pans"}}'], "", 1),
    ],
)
def test_chatgpt_marks_give_their_words(shelf, fields, words, reported):
    mark = "\ue202".join(fields)
    report = shelf.add([chatgpt("a", "Which?", f"Try \ue200{mark}\ue201.")])
    assert (shelf.said()[1], report.rejected) == (f"Try {words}.", reported)


def test_a_message_missing_from_the_tree_costs_only_itself(shelf):
    export = chatgpt("a", "One.", "Two.", "Three.", "Four.")
    del export["mapping"]["a-1"]
    shelf.add([export])
    assert shelf.said() == ["One.", "Three.", "Four."]


def deepseek(*nodes):
    mapping = {"root": {"parent": None, "message": None}}
    for number, (parent, fragments) in enumerate(nodes, 1):
        parts = [{"type": kind, "content": text} for kind, text in fragments.items()]
        message = {"inserted_at": f"2026-04-02T10:00:0{number}+08:00", "fragments": parts}
        mapping[str(number)] = {"parent": parent, "message": message}
    return [{"id": "d", "inserted_at": "2026-04-02T10:00:00+08:00", "mapping": mapping}]


def test_deepseek_gives_the_latest_branch_without_reasoning_or_citations(shelf):
    reply = {"THINK": "Hmm.", "TOOL_SEARCH": "tides", "RESPONSE": "At six[citation:2]."}
    report = shelf.add(
        deepseek(("root", {"REQUEST": "High tide?"}), ("1", {"RESPONSE": "No."}), ("1", reply))
    )
    assert (report.formats, report.rejected) == ({"deepseek": 1}, 0)
    assert shelf.said("role", "text", "at") == [
        ("user", "High tide?", "2026-04-02T10:00:01.000+08:00"),
        ("assistant", "At six.", "2026-04-02T10:00:03.000+08:00"),
    ]


POEM = {"type": "poem", "lines": "Roses are red."}
ASKED = {"role": "user", "content": "When?"}


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ([ASKED, {"role": "assistant", "content": [POEM]}], 'type "poem"'),
        ([ASKED, {"role": "assistant", "answer": "At dawn."}], 'under "answer"'),
        ([ASKED, {"role": "assistant", "parts": [{"said": "At dawn."}]}], 'under "said"'),
        ([ASKED, {"type": "transcript", "text": "At dawn."}], 'no "role"'),
        ({"messages": [ASKED, {"content": "At dawn."}]}, "without a role"),
        (webui(content="", reply={"body": "At dawn."}), 'under "reply"'),
        (webui(content="", output=[POEM]), 'type "poem"'),
        (deepseek(("root", {"REQUEST": "When?"}), ("1", {"POEM": "Roses."})), 'type "poem"'),
        (
            {
                "mapping": {
                    "a": node(None, "user", "When?"),
                    "b": node("a", "bot", "Hi", kind="ode"),
                }
            },
            'type "ode"',
        ),
        (
            {"chat_messages": [{"sender": "human", "text": "When?", "content": [POEM]}]},
            'type "poem"',
        ),
        ({"text": "When? At dawn.", "segments": [{"start": 0, "text": "When?"}]}, "no segment"),
    ],
)
def test_what_is_not_understood_is_reported_and_the_rest_is_kept(shelf, content, named):
    report = shelf.add(content)
    assert (shelf.said(), report.rejected) == (["When?"], 1)
    assert named in report.skipped[0].reason


@pytest.mark.parametrize(
    "cues",
    [
        [" \nwe sow", "we sow\n ", "we sow\nthe beans", "the beans\n ", "the beans\nin May"],
        ["we sow", "we sow\nthe beans", "we sow\nthe beans\nin", "the beans\nin\nMay"],
        ["we", "we sow", "we sow\nthe", "we sow\nthe beans", "the beans\nin May"],
        ["we sow\nthe beans", "the beans\nin May"],
    ],
)
def test_rolling_captions_give_each_line_once(shelf, cues):
    shelf.add(vtt(*cues))
    assert shelf.said() == ["we sow the beans in May"]


@pytest.mark.parametrize(
    "cues", [["No.", "No.", "No."], ["I", "I think so."], ["Go\nhome", "home", "Now.", "Ok."]]
)
def test_what_is_said_twice_stays_twice(shelf, cues):
    shelf.add(vtt(*cues))
    assert shelf.said() == [" ".join(" ".join(cues).split())]


@pytest.mark.parametrize(
    ("cue", "speaker"),
    [
        ("ravi's iPad: Yes.", "ravi's iPad"),
        ("Ravi's laptop: Yes.", "Ravi's laptop"),
        ("jan de wit: Yes.", "jan de wit"),
        ("+44 7700 900123: Yes.", "+44 7700 900123"),
        ("3rd floor: Yes.", "3rd floor"),
        ("and the point is: Friday.", None),
        ("two options: tea or milk.", None),
        ("1984: A year.", None),
    ],
)
def test_a_meeting_name_may_be_typed_any_way_even_if_some_cues_have_none(shelf, cue, speaker):
    shelf.add(vtt("Mira Sen: Ready?", cue, "Ana Roy: Go.", "Sorry, muted.", "Mira Sen: Good."))
    assert shelf.said("speaker", "text")[1] == (speaker, "Yes." if speaker else cue)


SEGMENTS = [
    {"id": 0, "start": 1.5, "end": 3.0, "text": " Ring the plumber.", "tokens": [1, 2]},
    {"id": 1, "start": 3.0, "end": 4.0, "text": " Today."},
]
WHOLE = " Ring the plumber. Today."
PIECES = [" Ring", " the", " plum", "ber.", " [BLANK_AUDIO]", " Today."]


@pytest.mark.parametrize(
    ("content", "second"),
    [
        ({"text": WHOLE, "segments": SEGMENTS, "language": "en"}, "01.5"),
        ({"text": WHOLE}, "00.0"),
        (SEGMENTS, "01.5"),
        (jsonl(SEGMENTS), "01.5"),
        ({"task": "transcribe", "duration": 4, "text": WHOLE, "words": [{"word": "Ring"}]}, "00.0"),
        ({"text": WHOLE, "chunks": [{"timestamp": [1.5, None], "text": WHOLE}]}, "01.5"),
        ({"transcription": [{"offsets": {"from": 1500}, "text": text} for text in PIECES]}, "01.5"),
        ({"transcription": [{"timestamps": {"from": "00:00:01,500"}, "text": WHOLE}]}, "01.5"),
    ],
)
def test_whisper_is_read_once_in_each_of_its_shapes(shelf, content, second):
    report = shelf.add(content, "memo 2026-03-04.json")
    assert (report.formats, report.rejected) == ({"whisper": 1}, 0)
    assert shelf.said("text", "at") == [(WHOLE.strip(), f"2026-03-04T12:00:{second}00+00:00")]


def test_a_time_that_is_not_a_number_and_a_stray_nul_cost_no_words(shelf):
    shelf.add({"segments": [{"start": float("nan"), "text": "One."}]})
    shelf.add(vtt("Two.\0"))
    assert sorted(shelf.said()) == ["One.", "Two."]


@pytest.mark.parametrize(
    "content", [[{"text": "A"}], jsonl([{"text": "A"}] * 2), {"text": "A", "id": 1}, {"text": 1}]
)
def test_other_json_with_a_text_is_not_whisper(shelf, content):
    assert "unknown format" in shelf.add(content).skipped[0].reason


@pytest.mark.parametrize("shared", [0, 1, 6])
def test_recordings_that_open_alike_stay_apart(shelf, shared):
    memos = [{"text": "Testing. " * shared + end} for end in ("Buy milk.", "Ring Eva.")]
    assert [shelf.add(memo).sessions for memo in memos * 2] == [1, 1, 0, 0]
    assert sorted(shelf.said()) == [memo["text"] for memo in memos]


def test_whisper_speakers_can_be_me(shelf):
    segments = [segment | {"speaker": segment["id"]} for segment in SEGMENTS]
    shelf.add({"segments": segments}, me="0")
    assert shelf.said("role", "speaker") == [("user", "Speaker 0"), ("other", "Speaker 1")]
