"""A tool's JSON schema in the few keywords that every server passes on to its model."""

import json
from typing import Any

MAX_NODES, MAX_DEPTH = 5000, 40
TYPES = ("string", "number", "integer", "boolean", "array", "object")
_KEPT = ("type", "description", "enum", "items", "properties", "required", "anyOf")
_UNSAID = ("title", "definitions", "additionalProperties", "nullable")


def plain_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """References are written out, and other keywords become words. Raises ValueError if too big."""
    nodes = 0

    def expand(node: Any, within: tuple[str, ...]) -> tuple[dict[str, Any], tuple[str, ...]]:
        """One level with no `$ref`, `allOf` or lone choice, and the references followed so far."""
        nonlocal nodes
        if (nodes := nodes + 1) > MAX_NODES or len(within) > MAX_DEPTH:
            raise ValueError("its schema is too large")
        node = dict(node) if isinstance(node, dict) else {}
        parts = _listed(node.pop("allOf", None))
        if isinstance(reference := node.pop("$ref", None), str):
            parts.append({"type": "object"} if reference in within else _follow(schema, reference))
            within = (*within, reference)
        choices = _listed(node.pop("anyOf", None)) + _listed(node.pop("oneOf", None))
        choices = [one for one in choices if isinstance(one, dict) and one.get("type") != "null"]
        if len(choices) == 1:
            parts += choices
        elif choices:
            node["anyOf"] = choices
        followed = within
        for part in parts:
            inner, more = expand(part, (*within, ""))
            node = _merged(inner, node)
            followed += tuple(one for one in more[len(within) :] if one)
        return node, followed

    def plain(given: Any, within: tuple[str, ...]) -> dict[str, Any]:
        node, within = expand(given, (*within, ""))
        found: dict[str, Any] = {}
        types = [one for one in _listed(node.get("type")) or [node.get("type")] if one in TYPES]
        choices = [plain(one, within) for one in node.get("anyOf", ())]
        enum = [node.pop("const")] if "const" in node else _listed(node.get("enum"))
        if choices and all("enum" in one for one in choices):
            enum, choices = [value for one in choices for value in one["enum"]], []
        if enum := [value for value in enum if value is not None]:
            types = types or ["string"] * all(isinstance(value, str) for value in enum)
            found["enum"] = enum
        if choices or len(types) > 1:
            found["anyOf"] = choices or [{"type": one} for one in types]
        if isinstance(properties := node.get("properties"), dict):
            types = types or ["object"]
            found["properties"] = {
                name: plain(one, within) for name, one in properties.items() if one is not False
            }
            if required := [
                one for one in found["properties"] if one in _listed(node.get("required"))
            ]:
                found["required"] = required
        if "array" in types:
            found["items"] = plain(node.get("items"), within)
        said = [node["description"]] if isinstance(node.get("description"), str) else []
        said += [
            f"({name}: {json.dumps(value, ensure_ascii=False)})"
            for name, value in node.items()
            if name not in _KEPT and not name.startswith("$") and value is not None
            if name not in _UNSAID or (name == "additionalProperties" and isinstance(value, dict))
        ]
        typed = {"type": types[0]} if len(types) == 1 else {}
        return typed | ({"description": " ".join(said)} if said else {}) | found

    top = plain(schema, ("#",))
    for choice in top.pop("anyOf", ()):  # servers want one object here, so offer each one's fields
        top["properties"] = choice.get("properties", {}) | top.get("properties", {})
    kept = {name: top[name] for name in ("description", "required") if name in top}
    return {"type": "object", "properties": top.get("properties", {})} | kept


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list) else []


def _follow(root: Any, reference: str) -> Any:
    """What a reference within the schema points to. Any other stands for any value."""
    for step in reference.split("/")[1:] if reference.startswith("#/") else [None]:
        root = root.get(step) if isinstance(root, dict) else None
    return root


def _merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    both = base | over
    if isinstance(base.get("properties"), dict) and isinstance(over.get("properties"), dict):
        both["properties"] = base["properties"] | over["properties"]
    both["required"] = _listed(base.get("required")) + _listed(over.get("required"))
    return both
