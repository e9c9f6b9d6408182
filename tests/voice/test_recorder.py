import copy
import errno
import os
import stat
from datetime import UTC

import pytest
from pipecat.processors.aggregators.llm_context import LLMContext, LLMSpecificMessage

from tests.fixtures.annie import read_journal
from tests.waiting import until
from transcripts import locks
from voice.recorder import Recorder


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


@pytest.fixture
def recorder(tmp_path):
    context = LLMContext([{"role": "system", "content": "Be brief."}, user("Introduce yourself.")])
    return Recorder(context, folder=tmp_path, zone=UTC, snapshot_seconds=0.05)


@pytest.fixture
def journal(recorder, tmp_path):
    return tmp_path / "default" / f"{recorder.session_id}.jsonl"


def said(journal):
    return [record["text"] for record in read_journal(journal) if record["type"] == "message"]


async def test_only_what_was_said_is_recorded(recorder, journal):
    async with recorder:
        recorder.context.add_messages(
            [
                {"role": "developer", "content": "(It is now 09:20.)"},
                user("Yes"),
                user("  "),
                LLMSpecificMessage("anthropic", {"type": "thought"}),
                user("Yes"),
            ]
        )
    assert said(journal) == ["Yes", "Yes"]
    assert [record["type"] for record in read_journal(journal)][::3] == ["session", "end"]
    assert stat.S_IMODE(journal.stat().st_mode) == 0o600


async def test_the_timer_alone_saves_a_turn_while_the_journal_stays_locked(recorder, journal):
    async with recorder:
        recorder.context.add_message(user("Line\u2028break, \0 and \ud800"))
        await until(lambda: journal.exists() and said(journal))
        assert locks.is_held(journal)
    assert said(journal) == ["Line\u2028break, \0 and \ud800"]
    assert not locks.is_held(journal)


async def test_a_message_edited_in_place_gets_a_higher_rev(recorder, journal):
    async with recorder:
        recorder.context.add_message(reply := assistant("Sure"))
        recorder.snapshot()
        reply["content"] = "Sure, I'll"
    first, second = read_journal(journal)[1:3]
    assert second == first | {"rev": 1, "text": "Sure, I'll"}


async def test_a_context_rebuilt_from_copies_records_nothing_twice(recorder, journal):
    async with recorder:
        recorder.context.add_messages([user("Yes"), assistant("Good."), user("Yes")])
        recorder.snapshot()
        recorder.context.set_messages([*copy.deepcopy(recorder.context.messages), user("Yes")])
    assert said(journal) == ["Yes", "Good.", "Yes", "Yes"]


async def test_a_tool_is_recorded_once_its_result_is_in(recorder, journal):
    call = {"id": "a", "function": {"name": "fare", "arguments": '{"to": "Ghent"}'}}
    result = {"role": "tool", "tool_call_id": "a", "content": "IN_PROGRESS"}
    async with recorder:
        recorder.context.add_messages([{"role": "assistant", "tool_calls": [call]}, result])
        recorder.snapshot()
        result["content"] = "12 euros"
    (tool,) = [record for record in read_journal(journal) if record["type"] == "tool"]
    assert (tool["name"], tool["input"], tool["output"]) == ("fare", {"to": "Ghent"}, "12 euros")


@pytest.mark.parametrize("room_returns", ["during the call", "after the call"])
async def test_turns_are_held_while_the_disk_is_full(recorder, journal, monkeypatch, room_returns):
    write, troubles, room = os.write, [], [10**6]

    def cramped(fd, data):
        if not journal.exists() or not os.path.samestat(os.fstat(fd), journal.stat()):
            return write(fd, data)
        if not room[0]:
            raise OSError(errno.ENOSPC, "No space left on device")
        room[0] -= (written := write(fd, data[: room[0]]))
        return written

    monkeypatch.setattr(os, "write", cramped)
    recorder.on_trouble = troubles.append
    async with recorder:
        await until(lambda: journal.exists() and journal.stat().st_size)
        room[0] = 20  # half a line
        recorder.context.add_message(user("One"))
        await until(lambda: troubles)
        recorder.context.add_message(user("Two"))
        if room_returns == "during the call":
            room[0] = 10**6
            await until(lambda: not recorder.failing)
    room[0] = 10**6
    await until(lambda: not locks.is_held(journal))
    assert said(journal) == ["One", "Two"]
    assert read_journal(journal)[-1]["type"] == "end"
    assert [bool(trouble) for trouble in troubles] == [True, False]


@pytest.mark.parametrize("folder", ["journals", None])
async def test_a_host_bots_settings_are_its_own(home, monkeypatch, folder):
    unreadable = "not a setting at all\n" if folder else ""
    (home / ".env").write_text(f"LLM_BACKEND=bedrock\nANNIE_MEMORY=perhaps\n{unreadable}")
    monkeypatch.setenv("ANNIE_TIMEZONE", "Asia/Tokyo")
    async with Recorder(LLMContext(), folder=folder):
        pass
    [path] = (home / (folder or "transcripts")).glob("default/*.jsonl")
    assert '"timezone":"Asia/Tokyo"' in path.read_text()
