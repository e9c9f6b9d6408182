"""The memories that are in force, and how rules are put to a model."""

from collections.abc import Collection

from context_engine.memory.records import Kind, Memory
from context_engine.store.queries import Connection, sql

RULES = "The user's standing instructions, which you always follow:"


def rules_text(rules: Collection[str]) -> str:
    return "\n".join([RULES, *(f"- {rule}" for rule in rules)]) if rules else ""


async def in_force(
    connection: Connection, user: str, scope: str | None, kind: Kind, limit: int | None = None
) -> list[Memory]:
    """The current memories that a scope sees, newest first."""
    found = sql.list_in_force(connection, user_id=user, scope=scope, kind=kind, limit=limit)
    return [Memory(**row) async for row in found]
