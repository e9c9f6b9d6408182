"""Measure how many calls Annie carries at once, beside stock Pipecat, and her ingest under load.

Each call is another user's, with real audio in room noise, voice detection and turn detection,
against fakes of Claude and Deepgram in another process. A level of load holds if every turn is
answered, and the p95 of the steady turns (all but a call's first) stays within 1.25 times that of
the same server's lone call. The callers and the fakes share the machine with the server.

`ingest` times one user's lines from the journal to the database, idle and while another imports.
`connections` counts those that pass PgBouncer by. Run it on a quiet machine.
"""

import argparse
import json
from pathlib import Path

import bench  # noqa: F401 (makes tests/ importable)
from call_bench import figures, load

PARTS = ("annie", "stock", "ingest", "connections")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="*", choices=PARTS, default=PARTS)
    add("--calls", type=int, default=20, help="at the first level of load")
    add("--stock-calls", type=int, default=4, help="at stock Pipecat's first level")
    add("--workers", type=int, default=2, help="for `annie serve`")
    add("--runs", type=int, default=2, help="of the loads, to show how far they differ")
    add("--release", type=lambda path: Path(path).resolve(), help="a checkout to compare CPU with")
    add("--cpu-calls", type=int, default=5, help="at once, for that and for the connections")
    add("--levels", type=int, default=3, help="to try for each server, at about 30 s each")
    add("--users", type=int, default=60, help="and so the most calls to try")
    add("--imported", type=int, default=100_000, help="messages in the bulk import")
    add("--lag-seconds", type=float, default=20, help="for which lines are timed beside it")
    add("--json", action="store_true")
    options = parser.parse_args()
    counts = options.calls, options.stock_calls, options.cpu_calls
    if options.release and not (options.release / "voice").is_dir():
        parser.error("--release should be a checkout of Annie")
    if not 2 <= min(counts) <= max(counts) <= options.users <= 100:
        parser.error("use at least 2 calls, no fewer users, and at most 100 users")
    if min(options.levels, options.runs) < 1 or options.imported < 100 or options.lag_seconds < 1:
        parser.error("use at least 1 run, 1 level, 100 imported messages and 1 second")
    results = load.measure(options)
    if options.json:
        print(json.dumps(results, indent=2))
    else:
        figures.show(results)


if __name__ == "__main__":
    main()
