"""Time Annie's replies beside stock Pipecat's, from the last sample of speech to the first audio.

Speech is streamed in real time into `/ws` of the real `annie serve`, over a store of 10,000
messages. The arms take turns in whole calls of six lines, each warmed before its first:

  annie          default settings
  stock          Pipecat's own services and defaults, with the same models and prompt
  expert         Pipecat tuned: greedy 8-bit Whisper, the voice fed by clause, one BLAS thread
  memory_off     ANNIE_MEMORY=off
  recording_off  an incognito call
  after_call     an incognito call, begun while the work that follows a call is under way
  import         an incognito call, while another user imports 50,000 messages

The cloud profile has fakes with fixed delays in place of Claude and Deepgram. The caller talks
over a reply that is still going after --listen seconds, which gives the barge-in times; gaps are
counted up to then. A line that one of Annie's skills answers counts for no arm, except in
`skill_to_stock_p50`. Between its lines the caller's microphone hears a hiss.
Run it on a quiet machine. For a quick look: --arms annie --turns 12 -v
"""

import argparse
import json
import os
import sys
from pathlib import Path

import bench  # noqa: F401 (makes tests/ importable)

import tests.fakes.anthropic
import tests.fakes.deepgram
import tests.fakes.ollama
import tests.fixtures.annie  # noqa: F401 (these stay this checkout's, whichever Annie is measured)

ARMS = ("annie", "stock", "expert", "memory_off", "recording_off", "after_call", "import")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--profile", choices=("local", "cloud"), default="local")
    add("--arms", nargs="+", choices=ARMS, default=ARMS, metavar="ARM")
    add(
        "--turns", type=int, default=30, help="for annie, stock and expert; the script has 30 lines"
    )
    add("--every-round", action="store_true", help="give the other arms as many turns")
    add("--messages", type=int, default=10_000, help="in the store")
    add("--listen", type=float, default=2, metavar="SECONDS", help="to each reply, at most")
    add("--minutes", type=float, default=12, help="the other arms are cut short to end in time")
    add("--noise", type=float, default=-60, metavar="DBFS", help="of the hiss; -200 is silence")
    add("--recordings", type=Path, metavar="FOLDER", help="people's, as for bench_hearing.py")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="a setting for Annie")
    add("--checkout", type=Path, help="measure the Annie in this folder")
    add("-v", "--verbose", action="store_true", help="describe each turn")
    add("--json", action="store_true")
    options = parser.parse_args()
    if options.turns < 1 or options.messages < 100 or options.listen <= 0:
        parser.error("use at least 1 turn and 100 messages, and a positive --listen")
    if options.recordings and not (options.recordings / "manifest.json").is_file():
        parser.error(f"{options.recordings} has no manifest.json")
    if options.recordings and options.profile == "cloud":
        parser.error("the fake of Deepgram knows only the script, so use --recordings locally")
    if not all("=" in setting for setting in options.set):
        parser.error("--set takes NAME=VALUE")
    if options.checkout and not (options.checkout / "voice" / "__main__.py").is_file():
        parser.error(f"{options.checkout} is not a checkout of Annie")
    return options


def main() -> None:
    options = parse()
    checkout = str((options.checkout or Path(__file__).parent.parent).resolve())
    sys.path.insert(0, checkout)
    os.environ["PYTHONPATH"] = checkout
    if not Path(checkout, "voice", "clients").is_dir():  # an older layout, for its own script
        own = str(Path(checkout, "scripts", "bench_latency.py"))
        os.execv(sys.executable, [sys.executable, own, *sys.argv[1:]])
    from call_bench import figures, latency

    results = latency.measure(options)
    if options.json:
        print(json.dumps(results, indent=2))
    else:
        figures.show(results)


if __name__ == "__main__":
    main()
