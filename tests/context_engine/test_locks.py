import asyncio
import fcntl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from transcripts import locks


def test_sharers_keep_out_an_exclusive_holder_until_the_last_leaves(tmp_path):
    path = tmp_path / "lock"
    with locks.shared(path):
        with locks.shared(path):
            pass
        with pytest.raises(BlockingIOError), locks.exclusive(path, wait=False):
            pass
    with locks.exclusive(path, wait=False):
        assert locks.is_held(path)
    assert not locks.is_held(path)


def test_asking_about_a_lock_creates_nothing(tmp_path):
    assert not locks.is_held(tmp_path / "lock")
    assert not list(tmp_path.iterdir())


def test_a_killed_holder_frees_its_lock(tmp_path):
    script = "import sys, context_engine.locks as l\nwith l.shared(sys.argv[1]): input('.')"
    command = [sys.executable, "-c", script, tmp_path / "lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.read(1) == b"."
        assert locks.is_held(tmp_path / "lock")
        holder.kill()
        holder.wait()
    assert not locks.is_held(tmp_path / "lock")


async def test_a_waiting_task_can_be_cancelled_and_takes_nothing(tmp_path):
    path = tmp_path / "lock"
    with locks.exclusive(path), pytest.raises(TimeoutError):
        async with asyncio.timeout(0.05), locks.acquire(path):
            pass
    assert not locks.is_held(path)


def test_probers_see_no_holder_in_each_other_and_turn_none_away(tmp_path):
    (path := tmp_path / "lock").touch()

    def probe():
        return sum(locks.is_held(path) for _ in range(2000))

    with ThreadPoolExecutor() as pool:
        assert [one.result() for one in [pool.submit(probe), pool.submit(probe)]] == [0, 0]
        probers = [pool.submit(probe), pool.submit(probe)]
        while not all(one.done() for one in probers):
            with locks.exclusive(path, wait=False):
                pass


@pytest.mark.parametrize("way", [fcntl.LOCK_SH, fcntl.LOCK_EX])
def test_a_bare_flock_counts_as_a_holder(tmp_path, way):
    with (tmp_path / "lock").open("w") as file:
        fcntl.flock(file, way)
        assert locks.is_held(tmp_path / "lock")
