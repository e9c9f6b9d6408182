"""The tools. Each is a function from its arguments' model to its result's."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_type_hints

from pydantic import BaseModel, Field

from context_engine.asker import Asker
from context_engine.briefing.compose import Briefing
from context_engine.engine import Engine
from context_engine.language.period import period
from context_engine.limits import (
    MAX_QUERY_CHARS,
)
from context_engine.memory import graph
from context_engine.memory.graph import Edit, Fact
from context_engine.memory.shapes import (
    Added,
    Addition,
    Deleted,
    Deletion,
    Entities,
    Entity,
    Graph,
    Name,
    Relations,
    Shape,
)
from context_engine.recall.hit import Hit
from transcripts.phrases import plain

Effect = Literal["reads", "adds", "deletes"]
Function = TypeVar("Function", bound=Callable[[Any, Any], Awaitable[BaseModel]])

MAX_NODE_QUERY_CHARS = 2048


@dataclass(frozen=True)
class Access:
    """The memory that a client is given. No argument of a tool can change it."""

    engine: Engine
    user: str
    scope: str | None = None
    read_only: bool = False

    async def asker(self) -> Asker:
        return await self.engine.asker(self.user, scope=self.scope, actor="mcp")

    async def graph(self, wanted: Callable[[Entity], bool]) -> Graph:
        return await graph.read(self.engine.memory, await self.asker(), wanted)


@dataclass(frozen=True)
class McpTool:
    """`run` takes an `Edit` if it changes the graph, and otherwise an `Access`."""

    run: Callable[[Any, Any], Awaitable[BaseModel]]
    effect: Effect
    arguments: type[BaseModel]
    result: type[BaseModel]
    edits: bool


TOOLS: dict[str, McpTool] = {}


def tool(effect: Effect) -> Callable[[Function], Function]:
    def register(run: Function) -> Function:
        hints = get_type_hints(run)
        TOOLS[run.__name__] = McpTool(run, effect, hints["asked"], hints["return"], "edit" in hints)
        return run

    return register


class Nothing(Shape):
    pass


class Search(Shape):
    query: str = Field(max_length=MAX_QUERY_CHARS, description="Words or a question.")
    limit: int = Field(10, ge=1, le=100)
    since: str | None = Field(None, description="The first day, as YYYY-MM-DD.")
    until: str | None = Field(None, description="The last day.")


class Hits(Shape):
    hits: list[Hit]


@tool("reads")
async def search_sessions(access: Access, asked: Search) -> Hits:
    """Find what was said in the user's past conversations: dated messages, the best first."""
    asker = await access.asker()
    since, until = period(asked.since, asked.until, asker.now())
    hits = await access.engine.search(
        asker, asked.query, limit=asked.limit, since=since, until=until
    )
    return Hits(hits=hits)


@tool("reads")
async def get_briefing(access: Access, asked: Nothing) -> Briefing:
    """Get an overview of the user: what is known, what is open, and recent conversations."""
    return await access.engine.briefing(await access.asker())


@tool("reads")
async def read_graph(access: Access, asked: Nothing) -> Graph:
    """Get all that is currently known, as entities and the relations between them."""
    return await access.graph(lambda _: True)


class Query(Shape):
    query: str = Field(max_length=MAX_NODE_QUERY_CHARS)


@tool("reads")
async def search_nodes(access: Access, asked: Query) -> Graph:
    """Find the entities whose name, type or observations contain a text, with their relations."""
    needle = plain(asked.query)
    return await access.graph(
        lambda e: any(needle in plain(text) for text in (e.name, e.entity_type, *e.observations))
    )


class Names(Shape):
    names: list[Name]


@tool("reads")
async def open_nodes(access: Access, asked: Names) -> Graph:
    """Get entities by their exact names, with their relations."""
    names = set(asked.names)
    return await access.graph(lambda entity: entity.name in names)


@tool("adds")
async def create_entities(edit: Edit, asked: Entities) -> Entities:
    """Add entities, and return those that are new. One that exists is left as it is."""
    return Entities(entities=[new for one in asked.entities if (new := await edit.create(one))])


@tool("adds")
async def create_relations(edit: Edit, asked: Relations) -> Relations:
    """Link entities that exist, and return the relations that are new."""
    edit.require(name for one in asked.relations for name in (one.source, one.to))
    return Relations(relations=[r for r in asked.relations if await edit.add(Fact.of_relation(r))])


class Additions(Shape):
    observations: list[Addition]


class Results(Shape):
    results: list[Added]


@tool("adds")
async def add_observations(edit: Edit, asked: Additions) -> Results:
    """Add facts to entities that exist, and return those that are new."""
    edit.require(one.entity_name for one in asked.observations)
    results = []
    for one in asked.observations:
        added = [text for text in one.contents if await edit.add(Fact(one.entity_name, text))]
        results.append(Added(entity_name=one.entity_name, added_observations=added))
    return Results(results=results)


class EntityNames(Shape):
    entity_names: list[Name]


@tool("deletes")
async def delete_entities(edit: Edit, asked: EntityNames) -> Deleted:
    """Remove entities from the graph, with their observations and relations."""
    names = set(asked.entity_names)
    ended = await edit.end(lambda fact: not names.isdisjoint(fact.names))
    gone = names & {name for fact in ended for name in fact.names}
    return _deleted(edit, "entities", len(gone), len(names))


class Deletions(Shape):
    deletions: list[Deletion]


@tool("deletes")
async def delete_observations(edit: Edit, asked: Deletions) -> Deleted:
    """Remove facts from entities. Give each exactly as the graph has it."""
    chosen = {Fact(one.entity_name, text) for one in asked.deletions for text in one.observations}
    return _deleted(edit, "observations", len(await edit.end(chosen.__contains__)), len(chosen))


@tool("deletes")
async def delete_relations(edit: Edit, asked: Relations) -> Deleted:
    """Remove relations from the graph."""
    chosen = set(map(Fact.of_relation, asked.relations))
    return _deleted(edit, "relations", len(await edit.end(chosen.__contains__)), len(chosen))


def _deleted(edit: Edit, what: str, count: int, asked: int) -> Deleted:
    whole = f"{what.capitalize()} deleted successfully"
    message = whole if count == asked else f"Deleted {count} of {asked} {what}."
    return Deleted(success=not edit.refused, message=message)
