"""Measure what Annie knows after a simulated life; docs/figures.md has the method.

The talks become journals, which are read in order. Each question is then put to a new conversation,
whose model answers nothing, and passes if its evidence is in the last request to that model.
"""

import argparse
import asyncio
import json
import sys
import tempfile
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from replayed import Replay

from context_engine.asker import Asker
from context_engine.distill.summariser import Summariser
from context_engine.engine import Engine
from context_engine.errors import AnnieError
from transcripts.records import End, Message, Session, encode
from transcripts.writer import journal_path
from voice.context import text_of
from voice.conversation.conversation import Conversation
from voice.conversation.events import Words
from voice.conversation.shared import Shared
from voice.llm.backend import RECALL_CHARS
from voice.settings import Settings

USER = "default"
DATED = {"agenda": "Events on their right day", "never_dates": "Events on a day they have left"}
Life = dict[str, Any]


class Mute:
    """A backend and its chat, which keeps each request and says nothing of use."""

    name = model = "mute"
    takes_tools = reads_ahead = billed = weak = False

    def __init__(self, briefing_chars: int) -> None:
        self.briefing_chars, self.recall_chars = briefing_chars, RECALL_CHARS
        self.request: str | None = None
        self.thresholds: dict[str, int] = {}

    def chat(self, context: Any, system: str, *_: object) -> "Mute":
        self._context, self._system = context, system
        return self

    async def reply(self, *_: object) -> AsyncIterator[str]:
        self.request = "\n".join([self._system, *map(text_of, self._context.entries)])
        yield "Hm."

    def has_room(self, *_: object) -> bool:
        return True

    async def warm(self, *_: object) -> None:
        pass

    rest = close = warm


def write_talk(folder: Path, number: int, talk: dict[str, Any], zone: ZoneInfo) -> None:
    id, start = f"talk-{number:04}", datetime.fromisoformat(talk["at"])
    said = [
        Message(
            id=f"m{n}",
            at=start + timedelta(seconds=10 * n),
            role="assistant" if n % 2 else "user",
            text=text,
        )
        for n, text in enumerate(talk["turns"])
    ]
    header = Session(id=id, user=USER, started_at=start, timezone=zone.key, source="voice")
    path = journal_path(folder, USER, id)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(map(encode, [header, *said, End(at=said[-1].at)])))


async def live(engine: Engine, life: Life, replay: Replay | None) -> None:
    """Read each talk as the engine would have, soon after it ended."""
    talks = sorted(life["sessions"], key=lambda talk: datetime.fromisoformat(talk["at"]))
    for number, talk in enumerate(talks):
        engine.agenda.clock = lambda talk=talk: datetime.fromisoformat(talk["at"])
        write_talk(engine.settings.transcripts, number, talk, ZoneInfo(life["timezone"]))
        await engine.ingest(USER)
        await engine.extract(USER)
        if replay:
            await engine.embed(USER)
            await Summariser(engine.settings, engine.database, replay.open).catch_up(USER)
    await engine.embed(USER)


async def ask(shared: Shared, asker: Asker, turns: list[str]) -> str:
    """The last request to the model or, if code gave the answer, that answer."""
    model: Mute = shared.backend
    async with Conversation.open(shared, asker, incognito=True) as conversation:
        for text in turns:
            model.request = None
            conversation.heard(text)
            parts = [part.text async for part in conversation.answer() if isinstance(part, Words)]
            conversation.played(reply := "".join(parts).strip())
    return model.request or reply


async def measure(engine: Engine, life: Life, chars: int, verbose: bool) -> None:
    zone = ZoneInfo(life["timezone"])
    now = datetime.fromisoformat(life["now"]).astimezone(zone)

    @dataclass(frozen=True)
    class Then(Asker):
        def now(self) -> datetime:
            return now

    asker, shared = Then(USER, zone), Shared(engine.settings, engine, Mute(chars))
    engine.agenda.clock = lambda: now
    await engine.warm(USER)
    passed, asked = Counter[str](), Counter[str]()
    for question in life["questions"]:
        request = await ask(shared, asker, question["turns"])
        lacks = [one for one in question["must"] if not holds(request, one)]
        asked[kind := question.get("kind", "other")] += 1
        passed[kind] += not lacks
        if lacks and verbose:
            print(f"  Lacks {lacks}: {' / '.join(question['turns'])}")
            print(f"    It ends: {request[-300:]!r}")
    kinds = ", ".join(f"{kind} {passed[kind]}/{count}" for kind, count in asked.items())
    print(f"Evidence in the prompt: {share(passed.total(), asked.total())}; {kinds}")

    memories = await engine.memory.memories(asker, all=True)
    moved = {item.id for item in await engine.agenda.items(asker, all=True)}
    ended = [m.text for m in memories if m.valid_to and m.id not in moved]
    held = [m.text for m in memories if m.current]
    wrongly = [
        words
        for words in life.get("still_true", [])
        if any(holds(text, [words]) for text in ended)
        and not any(holds(text, [words]) for text in held)
    ]
    print(f"True facts ended: {len(wrongly)} of {len(life.get('still_true', []))} {wrongly or ''}")

    items = await engine.agenda.items(asker)

    def stands(event: dict[str, Any]) -> bool:
        days = (str(i.due_at.date()) for i in items if i.due_at and holds(i.text, event["key"]))
        return event["date"] in days

    for key, label in DATED.items():
        events = life.get(key, [])
        print(f"{label}: {share(sum(map(stands, events)), len(events))}")
        if verbose and (wrong := [e for e in events if stands(e) != (key == "agenda")]):
            print(f"  Wrong: {wrong}")
    if verbose:
        print(f"\n{(await engine.briefing(asker, max_chars=chars)).text}\n")


def holds(text: str, any_of: list[str]) -> bool:
    return any(words.lower() in text.lower() for words in any_of)


def share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / max(1, whole):.0%})"


async def run(arguments: argparse.Namespace, path: Path, home: Path) -> None:
    life = json.loads(path.read_bytes())
    replay = arguments.replay and Replay(arguments.replay)
    home.chmod(0o711)  # Under root, PostgreSQL runs as another user.
    settings = Settings(
        home=home,
        cache=Settings.load().cache,
        timezone=life["timezone"],
        recall_ms=5000,
        distill="all" if replay else "off",
        trust_model="on",
        **({"embedding_model": arguments.model} if arguments.model else {}),
    )
    async with Engine.open(settings) as engine:
        await live(engine, life, replay)
        if replay and arguments.requests:
            lines = (json.dumps(one, ensure_ascii=False) + "\n" for one in replay.missing)
            arguments.requests.write_text("".join(lines), "utf-8")
        if replay:
            print(f"Requests with no answer in {arguments.replay}: {len(replay.missing)}")
        for chars in arguments.chars or [settings.briefing_chars]:
            print(f"\n## {path.name}, with a briefing of {chars:,} characters")
            await measure(engine, life, chars, arguments.verbose)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("lives", nargs="+", type=Path, metavar="LIFE", help="JSON files, as in scripts/lives")
    add("--chars", nargs="+", type=int, metavar="N", help="sizes of the briefing")
    add("--model", help="as ANNIE_EMBEDDING_MODEL; off for keywords alone")
    add("--replay", type=Path, metavar="FILE", help="a strong model's answers, as JSON lines")
    add("--requests", type=Path, metavar="FILE", help="write the requests that have no answer")
    add("--verbose", action="store_true", help="name what is missing, and print the briefing")
    arguments = parser.parse_args()
    if arguments.requests and not (arguments.replay and len(arguments.lives) == 1):
        parser.error("--requests takes one life, and --replay, whose file may be empty.")
    try:
        for path in arguments.lives:
            with tempfile.TemporaryDirectory(prefix="annie-life-") as home:
                asyncio.run(run(arguments, path, Path(home)))
    except (AnnieError, OSError, json.JSONDecodeError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
