"""A tool as a server lists it, put in a form that the SDK and every model accept."""

import re
from typing import Any

from jsonschema import Draft202012Validator, SchemaError

_UNIONS = ("allOf", "anyOf", "oneOf")


def usable(listed: dict[str, Any]) -> dict[str, Any] | None:
    """The parts of a tool that Annie uses, or None: one that a model refuses fails every turn."""
    name, schema = listed.get("name"), listed.get("inputSchema") or {}
    if not (isinstance(name, str) and isinstance(schema, dict) and (schema := _plain(schema))):
        return None
    words = listed.get("description") or listed.get("title")
    return {"name": name, "description": str(words or ""), "inputSchema": schema}


def _plain(schema: dict[str, Any]) -> dict[str, Any] | None:
    """The schema as a plain object, which is all that Claude takes."""
    try:
        Draft202012Validator.check_schema(schema)
    except (SchemaError, RecursionError):
        return None
    # A top-level union becomes optional properties; the server still checks the arguments.
    shapes: dict[str, list[Any]] = {}
    for part in (branch for union in _UNIONS for branch in schema.get(union, [])):
        for name, shape in (part.get("properties", {}) if isinstance(part, dict) else {}).items():
            if shape not in shapes.setdefault(name, []):
                shapes[name].append(shape)
    properties = {name: {"anyOf": each} if each[1:] else each[0] for name, each in shapes.items()}
    properties |= schema.get("properties", {})
    if not all(re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name) for name in properties):
        return None
    rest = {key: value for key, value in schema.items() if key not in (*_UNIONS, "$schema")}
    return rest | {"type": "object", "properties": properties}
