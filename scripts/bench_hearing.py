"""Play recordings of people to Annie, beside plain faster-whisper and stock Pipecat.

FOLDER holds the recordings and a `manifest.json`: a list of objects with `file`, `text`,
`language`, `kind` and perhaps `speaker`. The kinds `command`, `read`, `spontaneous` and
`incomplete` count for word errors; `noise` and `nonspeech` have no text, and must make no turn.
A `noise` file with "talk" in its name is left out. Each clip is a call of its own,
over a hiss at -66 dBFS, in each condition:

  clean   as recorded
  noise   with a `noise` clip 10 dB lower
  quiet   20 dB lower
  reverb  in a room that rings for 0.5 s
  phone   300 to 3,400 Hz
  talk    with another speaker 15 dB lower, from a second before it until four after

Calls run on a simulated clock, so a busy machine changes no figure. With --ws, Annie's go through
`annie serve` in real time. ANNIE_STT_MODEL and ANNIE_LANGUAGE apply to every arm.

--replies measures something else, on a server of its own: whether a reply ends whole despite each
`backchannel` and `nonspeech` clip, and despite its own echo at -20 dB; whether each "stop" ends it;
and how soon she falls silent.
"""

import argparse
import asyncio
import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from hearing_bench import clips, figures

ARMS = ("annie", "plain", "stock")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER")
    add("--arms", nargs="+", choices=ARMS, default=ARMS)
    add("--conditions", nargs="+", choices=clips.CONDITIONS, default=clips.CONDITIONS)
    add("--half", type=int, choices=(1, 2), help="by speaker: tune on one, and judge by the other")
    add("--only", type=re.compile, default="", metavar="PATTERN", help="of the files' names")
    add("--ws", nargs="?", const=True, metavar="URL", help="a running server; else one is started")
    add("--at-once", type=int, choices=(1, 2, 3), default=1, help="calls, with --ws")
    add("--replies", action="store_true", help="play sounds over her replies")
    add("-v", "--verbose", action="store_true", help="show what was heard in each clip")
    add("--json", action="store_true")
    options = parser.parse_args()
    if not (options.folder / "manifest.json").is_file():
        parser.error(f"{options.folder} has no manifest.json")
    return options


def _counts(clip: clips.Clip, arm: str, condition: str, language: str) -> bool:
    scored = clip.kind in figures.SPEECH and clip.language == language
    return scored or (condition == "clean" and arm != "plain" and clip.kind != "talk")


def main() -> None:
    options = parse()
    from hearing_bench import arms, replies
    from loguru import logger

    from voice.settings import Settings

    logger.remove()
    settings = Settings.load().model_copy(update={"stt": "local", "tts": "off"})
    every = clips.load(options.folder)
    chosen = [c for c in every if options.half in (None, c.half) and options.only.search(c.file)]
    rows = []

    def show(row: dict) -> None:
        rows.append(row)
        if not options.json:
            print(*(f"{key}={value}" for key, value in row.items()), flush=True)

    if options.replies:
        with arms.own_server(settings) as url:
            show(asyncio.run(replies.measure(url, chosen)))
    for arm in () if options.replies else options.arms:
        with ExitStack() as stack:
            if url := arm == "annie" and options.ws:
                url = stack.enter_context(arms.own_server(settings)) if url is True else url
                hear = arms.served(url)
                each = stack.enter_context(ThreadPoolExecutor(options.at_once)).map
            else:
                hear, each = getattr(arms, arm)(settings), map
            for condition in options.conditions:
                played = [c for c in chosen if _counts(c, arm, condition, settings.base_language)]
                sounds = (clips.play(clip, condition, every) for clip in played)
                results = list(zip(played, each(hear, sounds), strict=True))
                for clip, turns in results if options.verbose else ():
                    heard = " | ".join(text for text, _ in turns)
                    print(f"{arm} {condition} {clip.file}: {heard}", file=sys.stderr)
                row = figures.summary(results, settings.base_language)
                show({"arm": arm, "condition": condition} | row)
    if options.json:
        print(json.dumps(rows, indent=2))


if __name__ == "__main__":
    main()
