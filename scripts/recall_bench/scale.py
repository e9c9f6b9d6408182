"""Search time as one user's history grows, and as users multiply.

Messages are random mixes of the conversations' sentences, so rare words are scarcer than in life
and each word has more holders. They go through journals and ingest. To spare an hour of
embedding, the model reads each distinct sentence once; a message's word vectors are those of its
sentences, and its own vector is their sum. Questions are embedded as in any search. Larger
histories and further users are copies, made inside the database.
"""

import random
import re
import time
from collections.abc import Iterator
from datetime import timedelta
from unittest.mock import patch

import numpy as np
import psutil

from context_engine.engine import Engine
from context_engine.language.en.words import words
from context_engine.recall import embedding, encoder
from context_engine.store.queries import EVERYONE
from recall_bench.data import Conversation, Turn, asked_at, write_journals
from transcripts.writer import journal_path

SESSION_MESSAGES = 100
QUESTIONS = 300
MAX_INGESTED = 100_000
# Among many users, each question goes to another one who has this much; the rest have little.
ACTIVE_MESSAGES, IDLE_MESSAGES = 200, 10
_BREAK = "  "
_SENTENCE_END = re.compile(r"(?<=[.!?]) ")


class Mixer:
    """Makes messages from real sentences, and their vectors from the sentences' vectors."""

    def __init__(self, conversations: list[Conversation]) -> None:
        self._conversations = conversations
        self._vectors: dict[str, tuple[np.ndarray, bytes]] = {}
        self._pools = [
            [
                part
                for turn in each.turns
                for part in _SENTENCE_END.split(" ".join(turn.text.split()))
            ]
            for each in conversations
        ]
        questions = [question.text for each in conversations for question in each.questions]
        self.questions = random.Random(0).sample(questions, min(QUESTIONS, len(questions)))
        self.now = max(map(asked_at, conversations))

    def write(self, engine: Engine, user: str, messages: int) -> None:
        """Write the user's journals, unless an earlier run got to the last of them."""
        folder, last = engine.settings.transcripts, (messages - 1) // SESSION_MESSAGES
        if not journal_path(folder, user, f"s{last * SESSION_MESSAGES}").exists():
            for session in self._sessions(user, messages):
                write_journals(folder, user, session)

    async def embed(self, engine: Engine, user: str | None = None) -> None:
        with (
            patch.object(encoder.Encoder, "signs", lambda model, text: self._signs(model, text)),
            patch.object(embedding, "BATCH", 2000),
        ):
            await engine.searcher.embed(user)

    def _sessions(self, user: str, messages: int) -> Iterator[list[Turn]]:
        """Sessions that each draw on one conversation, spread over its dates."""
        chance, pools = random.Random(user), self._pools
        for start in range(0, messages, SESSION_MESSAGES):
            which = chance.randrange(len(pools))
            turns, pool = self._conversations[which].turns, pools[which]
            at = chance.choice(turns).at + timedelta(days=chance.randint(-3, 3))
            yield [
                Turn(
                    f"s{start}",
                    f"m{n}",
                    at,
                    "user",
                    turns[n % 2].speaker,
                    _BREAK.join(chance.choices(pool, k=chance.randint(1, 5))),
                )
                for n in range(min(SESSION_MESSAGES, messages - start))
            ]

    def _signs(self, model: encoder.Encoder, text: str) -> tuple[bytes, bytes]:
        for sentence in (sentences := text.split(_BREAK)):
            if sentence not in self._vectors:
                whole, each = model.encode(sentence, list(words(sentence)))
                self._vectors[sentence] = whole, np.packbits(each > 0).tobytes()
        wholes, each = zip(*map(self._vectors.get, sentences), strict=True)
        return np.packbits(sum(wholes) > 0).tobytes(), b"".join(each)


async def _copy(engine: Engine, source: str, targets: list[str], times: int = 1) -> None:
    """Give each target the source's history, so many times over, unless an earlier run did."""
    embedded = not encoder.is_off(engine.settings)
    repeated = ["sessions", "messages", "search_entries", *["search_vectors"] * embedded]
    async with engine.database.transaction(EVERYONE) as connection:
        last_seq = "SELECT last_seq FROM search_users WHERE user_id = $1"
        if not targets or await connection.fetchval(last_seq, targets[0]):
            return
        entries = await connection.fetchval(last_seq, source)
        await connection.execute("SET LOCAL session_replication_role = replica")  # no key checks
        for n in range(times):
            changed = {
                "user_id": "target",
                "session_id": f"session_id || '-{n}'",
                "seq": f"seq + {n * entries}",
                "last_seq": f"{times * entries}",
                "embedded_seq": f"{times * entries * embedded}",
            }
            for table in repeated if n else ["users", "search_users", *repeated]:
                statement = await connection.prepare(f"SELECT * FROM {table}")
                values = [changed.get(c.name, c.name) for c in statement.get_attributes()]
                await connection.execute(
                    f"INSERT INTO {table} SELECT {', '.join(values)} "
                    f"FROM unnest(CAST($2 AS text[])) AS target, {table} WHERE user_id = $1",
                    source,
                    targets,
                )
    await engine.database.analyse()


async def _timed(engine: Engine, mixer: Mixer, user: str, question: str) -> float:
    started = time.perf_counter()
    await engine.searcher.search(user, question, now=mixer.now)
    return (time.perf_counter() - started) * 1000


async def history(engine: Engine, mixer: Mixer, sizes: list[int]) -> None:
    """Print a row for each size of one user's history."""
    p95 = []
    print("\n| Messages | Ingested a second | First read, s | Memory, MB | p50 ms | p95 ms |")
    print("|---|---|---|---|---|---|")
    for size in sizes:
        times = -(-size // MAX_INGESTED)
        user = f"scale-{size // times}"
        mixer.write(engine, user, size // times)
        started = time.perf_counter()
        added = (await engine.ingest(user)).messages
        rate = f"{added / (time.perf_counter() - started):,.0f}" if added else "kept"
        await mixer.embed(engine, user)
        if times > 1:
            source, user = user, f"copies-{size}{'-off' * encoder.is_off(engine.settings)}"
            await _copy(engine, source, [user], times)

        before = psutil.Process().memory_info().rss
        first = await _timed(engine, mixer, user, mixer.questions[0]) / 1000
        grown = (psutil.Process().memory_info().rss - before) / 1e6
        took = [await _timed(engine, mixer, user, question) for question in mixer.questions]
        middle, high = np.percentile(took, [50, 95])
        p95.append(high)
        cells = f"{size:,} | {rate} | {first:.2f} | {grown:.0f} | {middle:.1f} | {high:.1f}"
        print(f"| {cells} |", flush=True)
    if len(sizes) > 1:
        print(f"\np95 at {sizes[-1]:,} is {p95[-1] / p95[0]:.2f} times that at {sizes[0]:,}.")


async def crowd(alone: Engine, crowded: Engine, mixer: Mixer, users: int) -> None:
    """Print search time for a lone user, and for users of the same size among many."""
    active = min(users, len(mixer.questions))
    for engine in (alone, crowded):
        mixer.write(engine, "u0", ACTIVE_MESSAGES)
        if engine is crowded:
            mixer.write(engine, "idle", IDLE_MESSAGES)
        await engine.ingest()
        await mixer.embed(engine)
        await engine.database.analyse()
    await _copy(crowded, "u0", [f"u{n}" for n in range(1, active)])
    await _copy(crowded, "idle", [f"u{n}" for n in range(active + 1, users)])
    for question in mixer.questions[:10]:  # PostgreSQL settles on its plans.
        await _timed(alone, mixer, "u0", question)
        await _timed(crowded, mixer, "idle", question)

    asked = [(f"u{n % active}", question) for n, question in enumerate(mixer.questions)]
    first = [await _timed(crowded, mixer, user, question) for user, question in asked]
    # In turns, so that a change in the machine's load falls on both.
    lone, later = [], []
    for user, question in asked:
        lone.append(await _timed(alone, mixer, "u0", question))
        later.append(await _timed(crowded, mixer, user, question))
    print("\n| Users | p50 ms | p95 ms | p95 against one user's |\n|---|---|---|---|")
    for label, times in (
        ("1", lone),
        (f"{users:,}, index in memory", later),
        (f"{users:,}, each user's first search", first),
    ):
        middle, high = np.percentile(times, [50, 95])
        print(f"| {label} | {middle:.1f} | {high:.1f} | {high / np.percentile(lone, 95):.2f} |")
