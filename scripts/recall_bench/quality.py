"""How much labelled evidence a search finds, and what the relevance cut does."""

from itertools import accumulate
from statistics import fmean

import numpy as np

from context_engine.engine import Engine
from context_engine.store.queries import EVERYONE
from recall_bench.data import Conversation, Labelled, asked_at
from recall_bench.systems import System, annie

BUDGET_CHARS = 2000
SMALL_BUDGET_CHARS = 300
DEPTH = 50
TIMED = 250


def share(question: Labelled, ids: list[str]) -> float:
    return len(question.evidence.intersection(ids)) / len(question.evidence)


def within_budget(conversation: Conversation, ids: list[str]) -> list[str]:
    """The leading turns whose texts together fit the budget."""
    chars = {turn.id: len(turn.text) for turn in conversation.turns} | conversation.saved_chars
    used = accumulate(chars[id] for id in ids)
    return [id for id, total in zip(ids, used, strict=True) if total <= BUDGET_CHARS]


async def compare(systems: dict[str, System], conversations: list[Conversation]) -> None:
    """Print how much of the evidence each system finds; by category, in the top 10."""
    asked = [(each, question) for each in conversations for question in each.questions]
    categories = sorted({question.category for _, question in asked} - {""})
    heads = ["System", "Within 2,000 characters", "Top 10", *categories]
    print(f"\n{sum(len(each.turns) for each in conversations):,} messages, {len(asked)} questions")
    print(f"\n| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
    for name, search in systems.items():
        budget, top = [], []
        for each, question in asked:
            ids, _ = await search(each, question.text, DEPTH)
            budget.append(share(question, within_budget(each, ids)))
            top.append(share(question, ids[:10]))
        shares = [fmean(budget), fmean(top)] + [
            fmean(value for value, (_, q) in zip(top, asked, strict=True) if q.category == category)
            for category in categories
        ]
        print(f"| {name} | {' | '.join(f'{value:.1%}' for value in shares)} |", flush=True)


async def speed(systems: dict[str, System], conversations: list[Conversation]) -> None:
    """Print each system's time for the top 10, after one search in each conversation."""
    asked = [(each, question.text) for each in conversations for question in each.questions]
    p95 = {}
    print("\n| System | p50 ms | p95 ms |\n|---|---|---|")
    for name, search in systems.items():
        for each in conversations:
            await search(each, each.questions[-1].text, 10)
        seconds = [(await search(*one, 10))[1] for one in asked[:: max(1, len(asked) // TIMED)]]
        p50, p95[name] = np.percentile(seconds, [50, 95]) * 1000
        print(f"| {name} | {p50:.1f} | {p95[name]:.1f} |", flush=True)
    if "Mem0" in p95:
        print(f"\nAnnie's p95 is {p95['Annie'] / p95['Mem0']:.2f} of Mem0's.")


async def cut(engine: Engine, conversations: list[Conversation], small_talk: list[str]) -> None:
    """Print what per-turn recall keeps, what it drops, and what it adds uncalled for."""
    kept, small, dropped, lines, chatter, recalled, listed = [], [], [], [], [], [], []

    async def search(each: Conversation, text: str) -> list[str]:
        return (await annie(engine)(each, text, DEPTH))[0]

    async def recall(each: Conversation, text: str, chars: int = BUDGET_CHARS) -> list[str]:
        hits = await engine.searcher.recall(each.user, text, max_chars=chars, now=asked_at(each))
        # Of a message and a memory with the very same words, recall keeps one.
        same = {turn.text: turn.id for turn in each.turns}
        return [hit.id if hit.session else same.get(hit.text, hit.id) for hit in hits]

    for each in conversations:
        for question in each.questions:
            ids = await recall(each, question.text)
            kept.append(share(question, ids))
            lines.append(len(ids))
            small.append(share(question, await recall(each, question.text, SMALL_BUDGET_CHARS)))
            if share(question, within_budget(each, await search(each, question.text))):
                dropped.append(not kept[-1])
        chatter += [bool(await recall(each, text)) for text in small_talk]
        recalled += [bool(await recall(each, text)) for text in each.unanswerable]
        listed += [bool(await search(each, text)) for text in each.unanswerable]
    print(
        f"\nPer-turn recall holds {fmean(kept):.1%} of the evidence, in {fmean(lines):.1f} lines; "
        f"given {SMALL_BUDGET_CHARS} characters, {fmean(small):.1%}."
    )
    for label, outcomes in (
        ("The cut drops all the evidence that search found", dropped),
        ("Recall adds lines to small talk", chatter),
        ("Recall adds lines to a question with no answer in memory", recalled),
        ("Search lists something for such a question", listed),
    ):
        if outcomes:
            print(f"{label}: {sum(outcomes)} of {len(outcomes)} ({fmean(outcomes):.1%}).")


async def storage(engine: Engine) -> None:
    """Print the bytes on disk for each message, with indexes."""
    async with engine.database.connection(EVERYONE) as connection:
        count = await connection.fetchval("SELECT count(*) FROM messages")
        size = "SELECT pg_total_relation_size(CAST($1 AS text))"
        tables = ("messages", "search_entries", "search_vectors")
        sizes = [
            f"{await connection.fetchval(size, name) / count:,.0f} in {name}" for name in tables
        ]
    print(f"\nBytes a message: {', '.join(sizes)}.")
