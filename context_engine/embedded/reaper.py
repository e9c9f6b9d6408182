"""Stops a private server whose users were all killed, as by `kill -9` or a closed terminal.

One runs beside each server, as a bare script, so that it costs little time and memory. Its standard
input is a pipe that the server holds open, so it ends with the server.
"""

import fcntl
import os
import select
import signal
import sys
from contextlib import suppress


def server_ends_within(seconds: float) -> bool:
    return bool(select.select([sys.stdin], [], [], seconds)[0])


def watch(pid: int, gate: int, users: int) -> None:
    while not server_ends_within(2):
        try:
            fcntl.flock(gate, fcntl.LOCK_EX | fcntl.LOCK_NB)
            fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            fcntl.flock(gate, fcntl.LOCK_UN)
            continue
        fcntl.flock(users, fcntl.LOCK_UN)
        for number in (signal.SIGINT, signal.SIGKILL):
            with suppress(ProcessLookupError):
                os.killpg(pid, number)
            if server_ends_within(30):
                break
        return


if __name__ == "__main__":
    watch(*map(int, sys.argv[1:]))
