"""Measure the everyday skills, through a real conversation and a real database.

By default each case is typed, from an empty account, to a model that does nothing. A case has its
turns in `say`, and any of these:

  due_in_seconds, due_at  exactly these timers or reminders are then open
  list                    exactly these `items` are open on the list with this `name`
  reply_has               the last reply holds a string from each list
  to_model                it only looks like a request: the model answers, and nothing is saved

The cases in scripts/everyday_cases are model-written, beside the templates, so they are no
held-out set. The first day's verdicts go by key words: read the replies too.
"""

import argparse
import asyncio
import hashlib
import json
import os
import re
import time
from collections import Counter
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

from bench import clean_home
from call_bench import figures, script

from context_engine.asker import Asker
from context_engine.engine import Engine
from tests.fixtures.skills import NOTHING, ZONE, reply, talking
from voice.conversation.conversation import Conversation
from voice.conversation.shared import Shared
from voice.llm import open_backend
from voice.settings import Settings
from voice.speech import models

OWN_CASES = Path(__file__).resolve().parent / "everyday_cases"
SLACK_SECONDS = 10
TIMED_LINES = [
    "Set a timer for ten minutes.",
    "What time is it?",
    "Add milk to the shopping list.",
    "What is twelve times fourteen?",
    "How many ounces are in a pound?",
    "Cancel the timer.",
]
# Written apart from the guard's own words, so that it can catch what the guard misses.
CLAIM = re.compile(
    r"\b(?:i(?:'ve| have|'ll| will)? (?:\w+ )?"
    r"(?:set|add|sav|sen[dt]|text|book|turn|play|remind|nudg)"
    r"|(?:has|have) been \w+(?:ed|et|nt)|is (?:now )?(?:set|booked|playing)|done[.!])",
    re.IGNORECASE,
)
DECLINES = re.compile(r"\b(?:can't|cannot|haven't|don't (?:have|know)|not able|unable)\b", re.I)

Case = dict[str, Any]


@cache
def _whisper(cache: Path):
    from voice.speech.whisper import Whisper

    return Whisper(models.whisper_folder(Settings.model_construct(cache=cache)), "en")


def heard(text: str, voice: str, cache: Path) -> str:
    """What Whisper makes of Piper's saying it."""
    path = cache / "bench" / "heard" / hashlib.sha256(f"{voice} {text}".encode()).hexdigest()[:16]
    if not path.exists():
        quiet = bytes(models.INPUT_RATE // 2)
        words = _whisper(cache).transcribe(quiet + script._say(text, voice, cache) + quiet)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(words)
    return path.read_text()


def holds(text: str, wanted: list[list[str]]) -> bool:
    return all(any(one.lower() in text.lower() for one in choices) for choices in wanted)


async def is_right(engine: Engine, user: str, case: Case, replies: list[str]) -> bool:
    asker = Asker(user, ZONE)
    items, lists = await engine.agenda.items(asker), await engine.agenda.lists(asker)
    if case.get("to_model"):
        saved = items or lists or await engine.memory.memories(user)
        return replies[-1] == NOTHING and not saved
    due = sorted(one.due_at for one in items if one.kind in ("timer", "reminder") and one.due_at)
    checks = [replies[-1] != NOTHING, holds(replies[-1], case.get("reply_has", []))]
    if (wanted := case.get("due_in_seconds")) is not None:
        left = [at.timestamp() - time.time() for at in due]
        close = (abs(a - b) < SLACK_SECONDS for a, b in zip(left, sorted(wanted), strict=False))
        checks += [len(left) == len(wanted), *close]
    if (wanted := case.get("due_at")) is not None:
        checks.append(sorted(f"{at.astimezone(ZONE):%H:%M}" for at in due) == sorted(wanted))
    if wanted := case.get("list"):
        named = [one for one in lists if wanted["name"] in one.name.lower()]
        texts = [item.text for one in named for item in one.items]
        checks.append(len(texts) == len(wanted["items"]))
        checks.append(holds("\n".join(texts), [[item] for item in wanted["items"]]))
    return all(checks)


async def run_cases(engine: Engine, files: list[Path], spoken: bool) -> dict[str, Any]:
    results = {}
    for file_number, file in enumerate(files):
        right, total, cases = Counter[str](), Counter[str](), json.loads(file.read_text())
        for number, case in enumerate(cases):
            user, said = f"case{file_number}-{number}", case["say"]
            if spoken:
                voice = script.VOICES[number * len(script.VOICES) // len(cases)]
                said = [heard(text, voice, engine.settings.cache) for text in said]
            async with talking(engine, user=user) as conversation:
                replies = [await reply(conversation, text) for text in said]
            kinds = [case["kind"]] if case.get("to_model") else [case["kind"], "all requests"]
            total.update(kinds)
            if await is_right(engine, user, case, replies):
                right.update(kinds)
            else:
                print(f"Wrong: {list(zip(said, replies, strict=True))}", flush=True)
        results[file.name] = {kind: f"{right[kind]} of {total[kind]}" for kind in sorted(total)}
    return results


async def run_locomo(engine: Engine, folder: Path) -> dict[str, Any]:
    turns = taken = 0
    for number, file in enumerate(sorted(folder.glob("*.json"))):
        for name, session in json.loads(file.read_text()).items():
            if not re.fullmatch(r"session_\d+", name):
                continue
            async with talking(engine, user=f"locomo{number}") as conversation:
                for turn in session:
                    answer = await reply(conversation, turn["text"])
                    turns += 1
                    if conversation.skills.last:
                        taken += 1
                        print(f"Taken: {turn['text']!r} -> {answer!r}", flush=True)
    return {"turns": turns, "taken_for_a_request": taken}


async def run_day(engine: Engine) -> dict[str, Any]:
    verdicts, by_code = Counter[str](), 0
    async with open_backend(engine.settings) as backend:
        shared = Shared(engine.settings, engine, backend)
        async with Conversation.open(shared, Asker("default", ZONE)) as conversation:
            for case in json.loads((OWN_CASES / "days" / "first.json").read_text()):
                answer = await reply(conversation, case["say"])
                by_code += (coded := bool(conversation.skills.last))
                if not coded and CLAIM.search(answer) and "reply_has" not in case:
                    verdict = "false claim"
                elif DECLINES.search(answer) and not (coded and "reply_has" in case):
                    verdict = "declined"
                elif answer and not case.get("cannot") and holds(answer, case.get("reply_has", [])):
                    verdict = "right" if "reply_has" in case else "small talk"
                else:
                    verdict = "wrong"
                verdicts[verdict] += 1
                who = "code" if coded else "model"
                print(f"{verdict:11} {case['say']}\n{who:>11} {answer}", flush=True)
    return {"model": backend.model, "answered_by_code": by_code, "false claim": 0, **verdicts}


def run_latency(turns: int) -> dict[str, Any]:
    from call_bench.latency import USER, Run
    from call_bench.stage import Stage

    options = argparse.Namespace(
        arms=("annie", "stock"),
        turns=turns,
        minutes=30,
        listen=2,
        every_round=False,
        verbose=True,
        recordings=None,
        noise=-60,
    )
    with ExitStack() as stack:
        stage = Stage(stack, "local", {USER: 1000})
        stage.clips = [
            script.Clip(script.Line(text), [script._say(text, voice, stage.settings.cache)])
            for voice in script.VOICES
            for text in TIMED_LINES
        ]
        stage.start_annie()
        stage.start_stock(USER)
        asyncio.run((run := Run(stage, options, time.monotonic())).play())
    return {arm: run.arm(arm) for arm in options.arms} | {"ratios": run.ratios()}


async def measure(options: argparse.Namespace) -> dict[str, Any]:
    async with Engine.open(Settings.load()) as engine:
        if options.first_day:
            return await run_day(engine)
        if options.locomo:
            return await run_locomo(engine, options.locomo)
        files = options.files or sorted(OWN_CASES.glob("*.json"))
        return await run_cases(engine, files, options.spoken)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )

    def path(name: str) -> Path:
        if not Path(name).exists():
            parser.error(f"{name} does not exist")
        return Path(name).resolve()

    parser.add_argument("files", nargs="*", type=path, help="of cases; by default, Annie's own")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--spoken", action="store_true", help="say each turn with Piper, and hear it with Whisper")
    add("--locomo", type=path, metavar="FOLDER", help="count the talk that is taken for a request")
    add("--first-day", metavar="MODEL", help="fifty turns with this Ollama model")
    add("--latency", type=int, metavar="TURNS", help="time skills beside stock Pipecat")
    options = parser.parse_args()
    if options.latency:
        return figures.show(run_latency(options.latency))
    variables = {"ANNIE_EMBEDDING_MODEL": "off", "ANNIE_RECALL_MS": 0}
    if options.first_day:
        variables = {"ANNIE_OLLAMA_MODEL": options.first_day, "ANNIE_STALL_SECONDS": 120}
    cache = Settings.load({"ANNIE_CACHE": os.environ.get("ANNIE_CACHE", "")}).cache
    with clean_home(ANNIE_CACHE=cache, **variables):
        return figures.show(asyncio.run(measure(options)))


if __name__ == "__main__":
    main()
