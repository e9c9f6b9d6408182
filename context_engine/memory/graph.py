"""The knowledge graph, as a view of current facts.

An observation is a fact about a subject, and a relation is a fact with an object. An entity's type
is its fact with the key `TYPE`.
"""

from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from typing import NamedTuple

from context_engine.asker import USER, Asker
from context_engine.errors import NotFoundError
from context_engine.memory import facts, gate
from context_engine.memory.records import Draft, Origin
from context_engine.memory.shapes import Entity, Graph, Relation
from context_engine.memory.store import MemoryStore
from context_engine.store.queries import Connection, Row, rows, sql

TYPE = "entity type"
_ORIGIN = Origin("mcp")


class Fact(NamedTuple):
    """One piece of the graph."""

    subject: str
    text: str
    key: str | None = None
    object: str | None = None

    @classmethod
    def of_type(cls, entity: Entity) -> "Fact":
        return cls(entity.name, entity.entity_type, TYPE)

    @classmethod
    def of_relation(cls, relation: Relation) -> "Fact":
        # Annie reads a fact's text, so it names the object too.
        return cls(relation.source, f"{relation.relation_type} {relation.to}", None, relation.to)

    @classmethod
    def of_row(cls, row: Row) -> "Fact":
        return cls(row["subject"], row["text"], TYPE if row["key"] == TYPE else None, row["object"])

    @property
    def names(self) -> list[str]:
        return [self.subject, self.object] if self.object else [self.subject]


async def _current(connection: Connection, asker: Asker) -> list[Row]:
    """The facts in force, oldest first."""
    among = {"user_id": asker.user, "scope": asker.scope, "kind": "fact", "limit": None}
    return (await rows(sql.list_in_force(connection, **among)))[::-1]


async def read(memory: MemoryStore, asker: Asker, wanted: Callable[[Entity], bool]) -> Graph:
    """The wanted entities, and the relations that have one of them at either end."""
    async with memory.database.connection(asker.user) as connection:
        found = [(row["id"], Fact.of_row(row)) for row in await _current(connection, asker)]
    entities: dict[str, Entity] = {}
    for _, fact in found:
        for name in fact.names:
            if name not in entities:
                type = "person" if name == USER else "entity"
                entities[name] = Entity(name=name, entity_type=type, observations=[])
        if fact.key == TYPE:
            entities[fact.subject].entity_type = fact.text
        elif not fact.object:
            entities[fact.subject].observations.append(fact.text)
    entities = {name: entity for name, entity in entities.items() if wanted(entity)}
    shown = {id: fact for id, fact in found if not entities.keys().isdisjoint(fact.names)}
    memory.audit.later(asker, "read graph", shown)
    relations = [
        Relation.model_construct(
            source=fact.subject, to=fact.object, relation_type=fact.text.removesuffix(ending)
        )
        for fact in shown.values()
        if fact.object and (ending := f" {fact.object}")
    ]
    return Graph(entities=list(entities.values()), relations=relations)


class Edit:
    """Changes to one user's graph, each through the gate, in a transaction that has locked them."""

    def __init__(
        self, memory: MemoryStore, connection: Connection, asker: Asker, current: list[Row]
    ) -> None:
        self._settings, self._connection = memory.settings, connection
        self._asker, self._user, self._current = asker, asker.user, current
        self._facts = set(map(Fact.of_row, current))
        self.names = {USER} | {name for fact in self._facts for name in fact.names}
        self.typed = {fact.subject for fact in self._facts if fact.key == TYPE}
        #: What the gate did not save, as counts of its outcomes and their explanations.
        self.unsaved = Counter[tuple[str, str]]()

    def require(self, names: Iterable[str]) -> None:
        if missing := [name for name in names if name not in self.names]:
            raise NotFoundError(f"Entity with name {missing[0]} not found")

    async def add(self, fact: Fact) -> bool:
        """Whether the fact is new, and now in force."""
        if fact in self._facts:
            return False
        draft = Draft(
            fact.text,
            "fact",
            fact.subject,
            fact.key,
            fact.object,
            self._asker.scope,
            self._asker.now(),
        )
        written = await facts.save(self._connection, self._settings, self._user, draft, _ORIGIN)
        if written.outcome in ("pending", "refused"):
            self.unsaved[written.outcome, written.message] += 1
            return False
        self._facts.add(fact)
        return True

    async def create(self, entity: Entity) -> Entity | None:
        """What was saved of an entity. One that was created before is left as it is."""
        if entity.name in self.typed:
            return None
        self.typed.add(entity.name)
        typed = await self.add(Fact.of_type(entity))
        saved = [text for text in entity.observations if await self.add(Fact(entity.name, text))]
        return entity.model_copy(update={"observations": saved}) if typed or saved else None

    async def end(self, chosen: Callable[[Fact], bool]) -> set[Fact]:
        """End the chosen facts, which stay as dated history, and return them."""
        ended = set()
        for row in self._current:
            if chosen(fact := Fact.of_row(row)):
                at = max(self._asker.now(), row["said_at"])
                said = Draft("", scope=row["scope"], at=at)
                if await facts.close(
                    self._connection, self._settings, self._user, row["id"], said, _ORIGIN
                ):
                    ended.add(fact)
                else:
                    reason = gate.REASONS[self._settings.memory]
                    self.unsaved["refused", f"Not deleted, because {reason}."] += 1
        return ended

    def remarks(self) -> list[str]:
        return [f"{message} Changes: {count:,}." for (_, message), count in self.unsaved.items()]

    @property
    def refused(self) -> bool:
        return any(outcome == "refused" for outcome, _ in self.unsaved)


@asynccontextmanager
async def editing(memory: MemoryStore, asker: Asker) -> AsyncIterator[Edit]:
    async with memory.writing(asker.user) as connection:
        yield Edit(memory, connection, asker, await _current(connection, asker))
