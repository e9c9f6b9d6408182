"""Every format, dropped in the inbox twice, once of them slowly."""

from datetime import UTC, datetime

from context_engine.transfer import inbox
from tests.fixtures.engine import append, query
from tests.fixtures.exports import NOON, as_bytes, chat, chatgpt, jsonl, vtt, zipped

AT = "2026-03-04T12:00:00Z"
ASKED = {"role": "user", "content": "Any rain?"}
#: Each file has two turns, and is dated by its content or else by its name.
SAMPLES = {
    "chatgpt.zip": zipped(
        {f"conversations-00{n}.json": [chatgpt(str(n), f"Part {n}.")] for n in (0, 1)}
    ),
    "claude.json": [
        {
            "uuid": "c",
            "created_at": AT,
            "chat_messages": [{"sender": who, "text": who} for who in ("human", "assistant")],
        }
    ],
    "openwebui.json": {
        "timestamp": NOON * 1000,
        "history": {
            "currentId": "b",
            "messages": {"a": ASKED, "b": {"parentId": "a", "role": "assistant", "content": "No."}},
        },
    },
    "messages.jsonl": jsonl(one | {"timestamp": AT} for one in chat("Hello.", "Is it café time?")),
    "anthropic.2026-03-04.json": {"system": "Be brief.", "messages": chat("Yes?", "Nothing.")},
    "livekit.json": {
        "items": [
            one | {"type": "message", "id": str(n), "created_at": NOON}
            for n, one in enumerate(chat("It leaves at nine.", "Thanks."))
        ]
    },
    "omi.json": {
        "started_at": AT,
        "transcript_segments": [{"text": "Lunch?", "is_user": True}, {"text": "On Friday."}],
    },
    "deepgram.json": {
        "metadata": {"created": AT},
        "results": {"utterances": [{"speaker": n, "transcript": "Go."} for n in (0, 1)]},
    },
    "webvtt.2026-03-04.vtt": vtt("<v Mira>We leave on the fourteenth.", "<v Ravi>Agreed."),
    "srt.2026-03-04.srt": "".join(
        f"{n}\n00:00:0{n},000 --> 00:00:0{n},900\n{cue}\n\n"
        for n, cue in enumerate(["Mira: Tea?", "Ravi: Yes."])
    ),
}


async def test_every_format_arrives_whole_dated_and_once(engine, home, monkeypatch):
    monkeypatch.setattr(inbox, "SETTLE_SECONDS", 0.05)
    (folder := home / "inbox").mkdir()
    files = {name: as_bytes(content) for name, content in SAMPLES.items()}
    for name, data in files.items():
        append(folder / name, data[: len(data) * 2 // 3])
    await inbox.sweep(engine)
    for name, data in files.items():
        append(folder / name, data[len(data) * 2 // 3 :])
        (folder / f"copy of {name}").write_bytes(data)
    (folder / "budget.pdf").write_bytes(b"%PDF-1.7")
    await inbox.sweep(engine)

    noon = datetime.fromtimestamp(NOON, UTC)
    assert await query(
        engine,
        "SELECT source, started_at, count(*) FROM sessions s"
        " JOIN messages USING (user_id, session_id) GROUP BY 1, 2 ORDER BY 1",
    ) == sorted((name.partition(".")[0], noon, 2) for name in SAMPLES)
    assert "budget.pdf: is a PDF" in (folder / "_reports/budget.pdf.txt").read_text()
