"""Background work gives way to calls."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from context_engine import activity
from tests.waiting import until
from transcripts import locks


def test_bulk_work_rests_only_beside_a_call_and_never_for_long(home, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(activity.time, "monotonic", lambda: now[0])
    pace = activity.Pace(home)

    def rest_after(seconds):
        now[0] += seconds
        rest = 0
        for sleep in pace.rests():
            now[0] += sleep
            rest += sleep
        return round(rest, 2)

    assert rest_after(0.1) == 0
    with activity.live_call(home):
        assert [rest_after(seconds) for seconds in (0.01, 0.09, 0.1, 60)] == [0, 0.9, 0.9, 3]
        with activity.open_turn(home):
            assert rest_after(0.1) == 10.9
            now[0] += 0.1
            rests = pace.rests()
            assert [round(next(rests), 2) for _ in range(3)] == [0.9, 0.05, 0.05]
        assert list(rests) == []


def test_an_idle_call_holds_up_nothing_until_its_next_turn(home):
    with activity.live_call(home):
        assert not activity.model_is_free(home, shared=True)
        os.utime(home / "calls.lock", (0, 0))
        assert activity.model_is_free(home, shared=True)
        with activity.open_turn(home):
            assert activity.call_is_live(home)
        assert activity.call_is_live(home)
    assert not activity.call_is_live(home)


@pytest.mark.heavy
def test_the_worker_lowers_its_session_too_where_linux_shares_time_by_session():
    code = (
        "import os, pathlib; from context_engine.activity import lower_priority;"
        "lower_priority(os.getpid());"
        "group = pathlib.Path('/proc/self/autogroup');"
        "print(min(5, os.nice(0)), group.read_text().split()[-1] if group.exists() else 5)"
    )
    shown = subprocess.check_output([sys.executable, "-c", code], start_new_session=True)
    assert shown.split() == [b"5", b"5"]


async def test_a_turn_is_marked_without_holding_up_the_event_loop(home):
    path = home / "turns.lock"
    with ExitStack() as turn:
        with locks.exclusive(path):  # on this thread, the mark would wait here for ever
            turn.enter_context(activity.open_turn(home))
        await until(lambda: locks.is_held(path))
    await until(lambda: not locks.is_held(path))
