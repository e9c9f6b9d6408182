"""A seeded history of everyday talk, with the script's facts planted in its older half."""

import asyncio
import hashlib
import random
import shutil
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import context_engine
from call_bench import script
from context_engine.engine import Engine
from context_engine.settings import EngineSettings
from transcripts.records import End, Message, Session, encode
from transcripts.writer import journal_path

MESSAGES_A_SESSION = 20
KEPT_STORES = 4

# The dog, the sister, the car and the rest turn up here too, so that a keyword alone finds little.
SLOTS = {
    "who": "my sister, my brother, my neighbour, my manager, my mother, my cousin, Priya, Tomas, "
    "Helen, Marcus, Aiko, Daniel, Noor, the plumber, an old friend, my landlord, the dentist",
    "thing": "the boiler, my laptop, the car, the bike, the fridge, my phone, the printer, "
    "the washing machine, the back door, the kettle, the router, the lawn mower, my watch",
    "task": "renew the insurance, book the train, clear the garage, file the tax return, paint the "
    "hall, walk the dog, feed the cat, return the parcel, prune the roses, finish the report, "
    "pay the water bill, sort the photos, get a key cut, plan the budget, wash the windows",
    "food": "lentil soup, mushroom risotto, fish pie, a green curry, pancakes, roast chicken, "
    "apple crumble, dumplings, a bean stew, flatbread, noodles, lemon cake, a tomato salad",
    "place": "the library, the coast, the market, the office, the park, the museum, the station, "
    "the gym, the cinema, the lake, the clinic, the university, the garden centre, the old town",
    "topic": "volcanoes, interest rates, chess openings, the Roman empire, sourdough, jazz, tides, "
    "solar panels, bird migration, sleep, old maps, black holes, composting, photography, pensions",
    "when": "on Monday, on Tuesday, on Thursday, on Friday, at the weekend, after lunch, "
    "this evening, in the morning, before the holidays, this month, after work, around noon",
    "mood": "tired, cheerful, worried, restless, relieved, proud, annoyed, calm, hopeful, rushed",
    "count": "two, three, four, five, six, eight, ten, twelve, fifteen, twenty, thirty, forty",
}
EXCHANGES = """\
I have to {task} {when}, and {who} offered to help.
Good. With help you can {task} in {count} minutes.

I met {who} at {place} and we talked about {topic}.
What made {topic} come up at {place}?

Something is wrong with {thing}; it stopped {count} times {when}.
I would have {thing} looked at {when}, before it gets worse.

I am cooking {food} for {who} {when}.
Allow {count} minutes more than the recipe for {food} says.

I feel {mood} because I still need to {task}.
It is natural to feel {mood}. Could you {task} {when}?

Explain {topic} to me, since {who} asked about it {when}.
Start with one example of {topic}; {count} pages of a good book will do.

It took {count} minutes to reach {place} {when}, and I arrived {mood}.
Next time, leave for {place} {count} minutes earlier.

Should I lend {thing} to {who} for {count} days?
Only if you can do without {thing} {when}.

We had {food} near {place}, and {who} seemed {mood}.
It sounds as if {food} was a fine choice, even with someone {mood}.

I read about {topic} for {count} minutes and forgot to {task}.
Then {task} first {when}, and keep {topic} as the reward.

Fixing {thing} cost {count} pounds, which left me {mood}.
For {thing}, {count} pounds is not unusual.

Remind me to ring {who} {when} about the trip to {place}.
Noted: a call {when}, about {place}.
"""


def write_history(folder: Path, user: str, messages: int) -> None:
    """Journals that end a day ago. The same user and size give the same words."""
    chance, now = random.Random(f"{user} {messages}"), datetime.now(UTC)
    exchanges = list(_exchanges(chance, messages // 2))
    places = chance.sample(range(len(exchanges) // 2), len(script.FACTS))
    for place, line in zip(places, script.FACTS, strict=True):
        exchanges[place] = (line.fact, "I will remember that.")
    texts = [text for exchange in exchanges for text in exchange]
    for first in range(0, len(texts), MESSAGES_A_SESSION):
        at = now - timedelta(days=1, minutes=(len(texts) - first) * 10**6 // max(len(texts), 10**4))
        said = [
            Message(id=f"m{n}", at=at, role="assistant" if n % 2 else "user", text=text)
            for n, text in enumerate(texts[first : first + MESSAGES_A_SESSION])
        ]
        path = journal_path(folder, user, f"s{first}")
        path.parent.mkdir(parents=True, exist_ok=True)
        records = [Session(id=path.stem, user=user, started_at=at), *said, End(at=at)]
        path.write_bytes(b"".join(map(encode, records)))


def fill(settings: EngineSettings, sizes: dict[str, int]) -> None:
    """Give an empty home these users' messages, indexed. A copy is kept for the next run."""
    stores = settings.cache / "bench" / "stores"
    kept = stores / _version(sizes)
    if kept.exists():
        kept.touch()
        shutil.copytree(kept, settings.home, dirs_exist_ok=True)
        return
    for user, messages in sizes.items():
        write_history(settings.transcripts, user, messages)
    asyncio.run(_index(settings))
    shutil.copytree(settings.home, new := stores / settings.home.name)
    new.rename(kept).touch()
    for old in sorted(stores.iterdir(), key=lambda path: path.stat().st_mtime)[:-KEPT_STORES]:
        shutil.rmtree(old)


def _exchanges(chance: random.Random, count: int) -> Iterator[tuple[str, str]]:
    slots = {name: choices.split(", ") for name, choices in SLOTS.items()}
    templates = EXCHANGES.split("\n\n")
    for _ in range(count):
        chosen = {name: chance.choice(choices) for name, choices in slots.items()}
        said, reply = chance.choice(templates).format(**chosen).splitlines()
        yield said, reply


async def _index(settings: EngineSettings) -> None:
    async with Engine.open(settings) as engine:
        await engine.ingest()
        await engine.derive()


def _version(sizes: dict[str, int]) -> str:
    """Changes with the history, the schema and the code that indexes."""
    root = Path(context_engine.__file__).parent.parent
    files = [
        Path(__file__),
        *root.glob("sql/migrations/*"),
        *root.glob("context_engine/recall/*.py"),
    ]
    digest = hashlib.sha256(repr([sizes, script.FACTS]).encode())
    for file in sorted(files, key=lambda file: file.name):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]
