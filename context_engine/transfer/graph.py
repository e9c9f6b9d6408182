"""Importing the reference memory server's `memory.jsonl`."""

import asyncio
from collections.abc import Callable, Iterator
from typing import Any

from pydantic import ValidationError

from context_engine.engine import Engine
from context_engine.ingest.erasing import was_forgotten
from context_engine.memory.graph import TYPE, Fact, editing
from context_engine.memory.shapes import Entity, Relation

#: The user's calls cannot be ingested during a transaction, so none is long.
FACTS_A_BATCH = 200


async def load_graph(
    engine: Engine, user: str, items: list[dict[str, Any]], skip: Callable[[str], None]
) -> int:
    """Add the facts that are new, and return how many. `skip` is told of what is left out."""
    given, erased = list(_facts(items, skip)), await engine.forgetting.erased(user)
    kept = await asyncio.to_thread(
        lambda: [fact for fact in given if not was_forgotten(fact._asdict(), erased)]
    )
    if forgotten := len(given) - len(kept):
        skip(f"Not saved, because it has been forgotten. Changes: {forgotten:,}")
    added, asker = 0, await engine.asker(user)
    for start in range(0, len(kept), FACTS_A_BATCH):
        async with editing(engine.memory, asker) as edit:
            for fact in kept[start : start + FACTS_A_BATCH]:
                if fact.key != TYPE or fact.subject not in edit.typed:
                    added += await edit.add(fact)
        for remark in edit.remarks():
            skip(remark.removesuffix("."))
    return added


def _facts(items: list[dict[str, Any]], skip: Callable[[str], None]) -> Iterator[Fact]:
    for number, item in enumerate(items, 1):
        try:
            if item["type"] == "relation":
                yield Fact.of_relation(Relation.model_validate(item))
            else:
                entity = Entity.model_validate(item)
                yield Fact.of_type(entity)
                yield from (Fact(entity.name, text) for text in entity.observations)
        except ValidationError as error:
            first = error.errors()[0]
            skip(f"record {number}: {'.'.join(map(str, first['loc']))}: {first['msg']}")
