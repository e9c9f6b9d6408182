"""Why Annie said something: what each reply and memory drew on, read in both directions."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, TypeVar

from pydantic import BaseModel

from context_engine.asker import Asker
from context_engine.errors import NotFoundError, SettingError
from context_engine.language.text import clip
from context_engine.limits import (
    MAX_DEPTH,
    MAX_LINKS,
    MAX_OFFSET,
)
from context_engine.memory.influence_uses import Kind, Use
from context_engine.memory.store import MemoryStore
from context_engine.store.queries import EVERYONE, Connection, Row, rows, sql
from transcripts.text import storable

Direction = Literal["why", "impact"]

TEXT_CHARS = 500
MAX_CHAINS = 5000
#: A chain follows at most this many of the links of any one step.
MAX_BRANCHES = 50
#: After this long, a reply keeps only its best scored uses.
PRUNE_AFTER, KEPT_A_REPLY = timedelta(90), 3


class Node(BaseModel):
    """A message (as `session/id`), a memory, a note or a session, and how its text begins."""

    kind: Kind
    id: str
    text: str
    at: datetime
    role: str | None
    session: str | None


class Link(Node):
    """The other end of one use."""

    how: Literal["briefing", "recall", "tool", "extraction"]
    score: float | None
    used_at: datetime | None = None


class Ranked(Node):
    """Something with the number of its uses, and the sum of their scores."""

    uses: int
    score: float


class Chain(BaseModel):
    """A path that leads away from where it was asked for, one use a step."""

    direction: Direction
    steps: list[Link]


class Window(BaseModel):
    """A page of the uses from `since` up to but not including `until`."""

    since: datetime | None = None
    until: datetime | None = None
    limit: int = 50
    offset: int = 0

    def model_post_init(self, _: object) -> None:
        if not 1 <= self.limit <= MAX_LINKS or not 0 <= self.offset <= MAX_OFFSET:
            raise SettingError(f"limit should be from 1 to {MAX_LINKS:,}, and offset 0 or more.")


_FIRST_PAGE = Window()
N = TypeVar("N", bound=Node)


class Influence:
    """It reads what has been ingested. An unknown id raises `NotFoundError`."""

    def __init__(self, memory: MemoryStore) -> None:
        self._memory, self._database = memory, memory.database

    async def why(self, user: str | Asker, id: str, window: Window = _FIRST_PAGE) -> list[Link]:
        """What influenced it, the best scored first and the briefing last."""
        return await self._neighbours(await self._memory.asker(user), id, "why", window)

    async def impact(self, user: str | Asker, id: str, window: Window = _FIRST_PAGE) -> list[Link]:
        """What it influenced, the latest first."""
        return await self._neighbours(await self._memory.asker(user), id, "impact", window)

    async def top(self, user: str | Asker, window: Window = _FIRST_PAGE) -> list[Ranked]:
        """What was used most, pruned uses included."""
        asker = await self._memory.asker(user)
        async with self._database.connection(asker.user) as connection:
            found = sql.list_influential(connection, user_id=asker.user, **dict(window))
            return self._read(asker, [Ranked(**self._shown(row, asker)) async for row in found])

    async def chain(
        self,
        user: str | Asker,
        id: str,
        window: Window = _FIRST_PAGE,
        *,
        depth: int = 4,
        direction: Direction | Literal["both"] = "both",
    ) -> list[Chain]:
        """The paths back to its causes, then on to its effects. None passes a place twice."""
        if not 1 <= depth <= MAX_DEPTH:
            raise SettingError(f"depth should be from 1 to {MAX_DEPTH}.")
        wanted = min(window.offset + window.limit, MAX_CHAINS)
        branches = window.model_copy(update={"limit": MAX_BRANCHES, "offset": 0})
        ways: list[Direction] = ["why", "impact"] if direction == "both" else [direction]
        chains: list[Chain] = []
        asker = await self._memory.asker(user)
        async with self._database.connection(asker.user) as connection:
            await _require(connection, asker.user, id)
            for way in ways:
                links: dict[str, list[Link]] = {}
                paths: list[list[Link]] = [[]]
                # Depth first, so that each step brings a path nearer, however many there are.
                while paths and len(chains) < wanted:
                    path = paths.pop()
                    seen, onward = [id, *(step.id for step in path)], []
                    if len(path) < depth:
                        if (end := seen[-1]) not in links:
                            links[end] = await self._links(connection, asker, end, way, branches)
                        onward = [link for link in links[end] if link.id not in seen]
                    paths += ([*path, link] for link in reversed(onward))
                    if path and not onward:
                        chains.append(Chain(direction=way, steps=path))
        page = chains[window.offset :]
        self._read(asker, [step for chain in page for step in chain.steps])
        return page

    async def resolve(self, user: str | Asker, uses: Iterable[Use]) -> list[Link]:
        """A trace's uses with their texts, in order, but for those that are gone."""
        uses = [use for use in uses if _is_storable(use.id)]
        asker = await self._memory.asker(user)
        async with self._database.connection(asker.user) as connection:
            found = sql.find_nodes(
                connection, user_id=asker.user, id=list({use.id for use in uses})
            )
            nodes = {row["id"]: self._shown(row, asker) async for row in found}
        links = [Link(**nodes[u.id], how=u.how, score=u.score) for u in uses if u.id in nodes]
        return self._read(asker, links)

    async def prune(self) -> None:
        """Turn everyone's old, low-scored uses into counts."""
        before = datetime.now(UTC) - PRUNE_AFTER
        async with self._database.connection(EVERYONE) as connection:
            users = await rows(sql.list_users_to_prune(connection, before=before))
        for (user,) in users:
            async with self._database.transaction(user) as connection:
                await sql.lock_user(connection, user_id=user)
                await sql.prune_uses(connection, user_id=user, before=before, keep=KEPT_A_REPLY)

    async def _neighbours(
        self, asker: Asker, id: str, way: Direction, window: Window
    ) -> list[Link]:
        async with self._database.connection(asker.user) as connection:
            await _require(connection, asker.user, id)
            return self._read(asker, await self._links(connection, asker, id, way, window))

    async def _links(
        self, connection: Connection, asker: Asker, id: str, way: Direction, window: Window
    ) -> list[Link]:
        query = sql.list_causes if way == "why" else sql.list_effects
        found = query(connection, user_id=asker.user, id=id, **dict(window))
        return [Link(**self._shown(row, asker)) async for row in found]

    def _shown(self, row: Row, asker: Asker) -> dict[str, Any]:
        zone, text = asker.zone, row["text"]
        if row["kind"] == "note":
            path, _, stored = text.partition("\n")
            text = f"{path}: {self._memory.seal.open(stored)}"
        local = {k: v.astimezone(zone) if isinstance(v, datetime) else v for k, v in row.items()}
        return local | {"text": clip(text[: 2 * TEXT_CHARS], TEXT_CHARS)}

    def _read(self, asker: Asker, nodes: list[N]) -> list[N]:
        # A note's path is the model's own words, which the log must not hold.
        ids = {node.id for node in nodes if not node.id.startswith("/")}
        self._memory.audit.later(asker, "view influence", sorted(ids))
        return nodes


def _is_storable(id: str) -> bool:
    return storable(id) == id


async def _require(connection: Connection, user: str, id: str) -> None:
    if not _is_storable(id) or not await rows(sql.find_nodes(connection, user_id=user, id=[id])):
        raise NotFoundError(
            f"{user} has nothing with the id {id[:400]!r}. Give a message as session/id, "
            "a memory's id, a note's path or a session's id."
        )
