"""What can happen to journals, and to the events about them, under a running engine."""

import os
import shutil
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.faults.promise import level, promise_is_kept
from tests.faults.rig import NO_TIMER, TIMER, stopped, worker
from tests.fixtures.engine import append, header, message, query, session_bytes, stored
from tests.waiting import until
from transcripts.reader import MAX_DEPTH, MAX_LINE_BYTES

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


async def test_a_journal_is_known_by_its_content_wherever_it_goes(engine, journal, home):
    path, doomed = journal("s", "One", end=False), journal("t", "Kept", "Also kept")
    with worker(**NO_TIMER):
        await level(engine)
        path = path.rename(path.with_name("renamed.jsonl"))
        append(path, message("m2", "Two"))
        doomed.unlink()
        await level(engine, unfiled=2)
        away = path.rename(home / "away")
        append(away, message("m3", "Three"))
        away.rename(path.with_name("back.jsonl"))
        await level(engine, unfiled=2)
    path.with_name("back.jsonl").rename(path)
    append(path, message("m4", "Four"))
    with worker(**NO_TIMER):
        await promise_is_kept(engine, unfiled=2)
    assert await stored(engine, "t") == ["Kept", "Also kept"]


async def test_a_file_whose_content_is_swapped_is_read_from_its_start(engine, journal):
    path = journal("a", "One", "Two")
    with worker(**NO_TIMER):
        await level(engine)
        shutil.copy(path, path.with_name("rotated.jsonl"))
        os.truncate(path, 0)
        await level(engine)
        for unfiled, (id, texts) in zip(
            (0, 3, 6),
            [("b", ["Past", "The", "Offset"]), ("c", ["Same", "Big", "Length"]), ("d", ["Less"])],
            strict=True,
        ):
            with path.open("r+b") as same_inode:
                same_inode.write(session_bytes(id, *texts))
                same_inode.truncate()
            await level(engine, unfiled=unfiled)
        path.write_bytes(session_bytes("a", "One", "Ten"))
        await promise_is_kept(engine, unfiled=7, rejects=1)
    assert await stored(engine, "a") == ["One", "Two"]


async def test_copies_add_no_row_and_repeat_no_derived_work(engine, journal, claude):
    path = journal("s", "The boiler broke and Ravi is fixing it.", "Yes", "Yes")
    derived = "SELECT z.xmin::text, last_seq FROM summaries z JOIN search_users USING (user_id)"
    with worker(ANNIE_DISTILL="on", **TIMER):
        await until(lambda: query(engine, "SELECT FROM summaries WHERE due_at IS NULL"))
        before, requests = await query(engine, derived), len(claude.requests)
        shutil.copy(path, path.with_name("copy.jsonl"))
        os.link(path, path.with_name("link.jsonl"))
        path.with_name("older.jsonl").write_bytes(path.read_bytes()[:300])
        os.utime(path)
        await promise_is_kept(engine)
    await engine.derive()
    assert (await query(engine, derived), len(claude.requests)) == (before, requests)
    assert not await query(engine, "SELECT FROM summaries WHERE due_at IS NOT NULL")


@linux
async def test_an_overflow_of_the_event_queue_prompts_a_scan(engine, journal):
    room = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if room > 100_000:
        pytest.skip("this kernel's queue takes too long to fill")
    path = journal("s", "One", end=False)
    noise = [path.with_name(name) for name in "ab"]  # two, since equal events in a row are merged
    with worker(**NO_TIMER) as process:
        await level(engine)
        process.send_signal(signal.SIGSTOP)
        await stopped(process)
        for number in range(room + 10):
            append(noise[number % 2], b".")
        append(path, message("m2", "Its event is dropped"))
        process.send_signal(signal.SIGCONT)
        await promise_is_kept(engine)


async def test_the_timer_makes_up_for_an_observer_that_dies(engine, journal):
    dies = "import context_engine.ingest.watcher as w; w._Handler.dispatch = lambda *_: sys.exit()"
    path = journal("s", "One", end=False)
    with worker(dies, **TIMER):
        for number in range(2, 5):
            await level(engine)
            append(path, message(f"m{number}", "More"))
        await promise_is_kept(engine)


async def test_poison_lines_are_set_aside_whole_and_their_neighbours_land(engine, journal):
    poison = [
        b'{"type": "message", "id"\n',
        b'{"type": "message", "text": "\xff\xfe"}\n',
        message("typed", ["not", "text"]),
        message("role", "Hello", role="narrator"),
        b'{"type": "message", "deep": %b}\n' % (b"[" * 2 * MAX_DEPTH + b"]" * 2 * MAX_DEPTH),
        b"[" * 100_000 + b"\n",
        b"\0" * 512 + b"\n",
    ]
    path = journal("s", "Separator \u2028 inside", "NUL and LONE", end=False)
    path.write_bytes(path.read_bytes().replace(b"NUL", rb"\u0000").replace(b"LONE", rb"\ud800"))
    with worker(**NO_TIMER):
        for number, bad in enumerate(poison):
            append(path, bad + message(f"n{number}", "Fine").replace(b"\n", b"\r\n"))
        path.with_name("new.jsonl").write_bytes(header("new").replace(b'"v": 1', b'"v": 2'))
        await until(lambda: query(engine, "SELECT FROM rejects HAVING count(*) > 7"))
        path.with_name("new.jsonl").unlink()  # its offset stays before the header, for an upgrade
        await promise_is_kept(engine, rejects=len(poison) + 1)
    kept = await query(engine, "SELECT raw FROM rejects WHERE session_id = 's' ORDER BY line")
    assert [raw for (raw,) in kept] == poison


@linux
async def test_memory_and_open_files_stay_bounded(engine, journal):
    def peak_bytes():
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024

    few_files = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))"
    for number in range(1000):
        journal(f"s{number}", "Hello", end=False, user="busy")
    path = journal("s", "Before", end=False)
    with worker(few_files, **NO_TIMER) as process:
        await until(lambda: query(engine, "SELECT FROM messages HAVING count(*) = 1001"))
        before = peak_bytes()
        os.truncate(path, path.stat().st_size + 150 * 2**20)
        await until(lambda: psutil.Process(process.pid).io_counters().read_chars > 150 * 2**20)
        append(path, b"\n" + message("m2", "After"))
        await until(lambda: query(engine, "SELECT FROM messages WHERE text = 'After'"))
        assert peak_bytes() - before < 12 * MAX_LINE_BYTES
        await promise_is_kept(engine, rejects=1)
    assert await query(engine, "SELECT length(raw) FROM rejects") == [(200,)]


@pytest.mark.parametrize("days", [-400, 400])
async def test_clocks_and_file_times_decide_neither_order_nor_progress(engine, journal, days):
    jumps = f"""
import time
real, jump = time.time_ns, [0]
time.time_ns, time.time = lambda: real() + jump[0], lambda: (real() + jump[0]) / 1e9
signal.signal(signal.SIGUSR1, lambda *_: jump.insert(0, {days} * 86_400 * 10**9))
"""
    path = journal("s", "One", end=False)
    times = ["2026-10-25T02:30:00+02:00", "2026-10-25T02:10:00+01:00", *["1999-01-01T00:00Z"] * 2]
    frozen = time.time() + days * 86_400
    with worker(jumps, ANNIE_WATCH="off", **TIMER) as process:
        await level(engine)
        process.send_signal(signal.SIGUSR1)
        for number, at in enumerate(times):
            whole = message(f"n{9 - number}", "Café", at=at)
            for part in (whole[:40], whole[40:]):
                append(path, part)
                os.utime(path, (frozen, frozen))
                await level(engine)
        await promise_is_kept(engine)
