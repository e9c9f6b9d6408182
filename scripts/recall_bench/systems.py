"""The systems that are compared. Each answers a question with turn ids and the seconds it took."""

import json
import math
import subprocess
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from context_engine.embedded.downloads import Model, ensure
from context_engine.engine import Engine
from context_engine.errors import AnnieError
from context_engine.language.en.vocabulary import STOP_WORDS
from context_engine.language.en.words import terms
from context_engine.recall.shortlist import K1, B
from context_engine.settings import EngineSettings
from recall_bench.data import Conversation, asked_at

System = Callable[[Conversation, str, int], Awaitable[tuple[list[str], float]]]

_MEM0_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")


def annie(engine: Engine) -> System:
    async def search(conversation: Conversation, question: str, limit: int):
        now, started = asked_at(conversation), time.perf_counter()
        hits = await engine.searcher.search(conversation.user, question, limit=limit, now=now)
        seconds = time.perf_counter() - started
        conversation.saved_chars.update({hit.id: len(hit.text) for hit in hits if not hit.session})
        return [hit.id for hit in hits], seconds

    return search


def bm25(conversations: list[Conversation]) -> System:
    """Textbook BM25 over "speaker: text", with Annie's terms."""
    indexes = {}
    for conversation in conversations:
        texts = {
            turn.id: terms(f"{turn.speaker or ''}: {turn.text}") for turn in conversation.turns
        }
        mean = sum(map(len, texts.values())) / len(texts)
        postings = indexes[conversation.user] = defaultdict(dict)
        for id, text in texts.items():
            for term, count in Counter(text).items():
                postings[term][id] = count / (count + K1 * (1 - B + B * len(text) / mean))

    async def search(conversation: Conversation, question: str, limit: int):
        started, scores = time.perf_counter(), Counter()
        for term in dict.fromkeys(terms(question)):
            holders = indexes[conversation.user][term]
            rarity = math.log((len(conversation.turns) + 1) / (len(holders) + 0.5))
            for id, weight in holders.items():
                scores[id] += rarity * weight
        return [id for id, _ in scores.most_common(limit)], time.perf_counter() - started

    return search


@contextmanager
def mem0(
    python: str, conversations: list[Conversation], settings: EngineSettings
) -> Iterator[System]:
    """Mem0 in a process of its own, which times its searches itself."""

    def flatten(source: Path, target: Path) -> None:
        for name in model.files:
            (source / name).rename(target / Path(name).name)

    files = ("onnx/model.onnx", *_MEM0_FILES)
    model = Model("MiniLM for Mem0", "Xenova/all-MiniLM-L6-v2", files, 91, flatten)
    setup = {
        "model": str(ensure(model, settings.cache)),
        "folder": str(settings.home / "mem0"),
        "stop_words": sorted(STOP_WORDS),
        "turns": {
            each.user: [(t.id, f"({t.at:%d %B %Y}) {t.speaker}: {t.text}") for t in each.turns]
            for each in conversations
        },
    }
    command = [python, "-I", str(Path(__file__).with_name("mem0_side.py"))]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as child:

        def ask(request: object):
            print(json.dumps(request), file=child.stdin, flush=True)
            if not (reply := child.stdout.readline()):
                raise AnnieError(
                    f"Mem0 failed under {python}; docs/figures.md says how to set it up."
                )
            return json.loads(reply)

        async def search(conversation: Conversation, question: str, limit: int):
            return ask([conversation.user, question, limit])

        ask(setup)
        yield search
