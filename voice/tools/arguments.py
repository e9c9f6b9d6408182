"""Mending a model's arguments to fit a tool's schema.

Small models quote numbers, write a list as text, and fill every optional field with a blank. A
value that fits is never changed, and one with no plain meaning is left for the tool to refuse.
"""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from jsonschema import Draft202012Validator, validators
from pydantic import FiniteFloat, TypeAdapter
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

MAX_DEPTH = 40  # references followed, one inside another
_FROM_TEXT: dict[str, TypeAdapter[Any]] = {
    "integer": TypeAdapter(int),
    "number": TypeAdapter(int | FiniteFloat),
    "boolean": TypeAdapter(bool),
}


def mend(arguments: object, schema: dict[str, Any]) -> object:
    """The arguments as they were plainly meant. Those given are not modified."""
    try:
        return _Mender(schema).mend(arguments, schema)
    except RecursionError:  # a schema that refers to itself without end
        return arguments


class _Mender:
    def __init__(self, root: dict[str, Any]) -> None:
        # With no registry of ours, the validator would fetch a `$ref` to an address.
        registry: Registry[Any] = Registry()
        validator = validators.extend(Draft202012Validator, {"$ref": self._check_ref})
        self._validator = validator(root, registry=registry)
        self._resolver = registry.resolver_with_root(DRAFT202012.create_resource(root))
        self._depth = 0
        self._reading: set[tuple[str, int]] = set()

    def fits(self, value: Any, schema: Any) -> bool:
        with suppress(Unresolvable):
            return bool(self._validator.evolve(schema=schema).is_valid(value))
        return False

    def mend(self, value: Any, schema: Any) -> Any:
        if not isinstance(schema, dict) or self.fits(value, schema):
            return value
        if "$ref" in schema:
            with suppress(Unresolvable), self._following():
                value = self.mend(value, self._resolver.lookup(schema["$ref"]).contents)
        for part in schema.get("allOf", []):
            value = self.mend(value, part)

        kinds = schema.get("type", [])
        if kinds and not self.fits(value, {"type": kinds}):
            kinds = [kinds] if isinstance(kinds, str) else kinds
            tries = [one for kind in kinds for one in self._read_as(kind, value, schema)]
            return self._first(tries, schema, value)
        if isinstance(value, dict):
            value = self._fields(value, schema)
        elif isinstance(value, list):
            shapes = schema.get("prefixItems", []) + [schema.get("items", True)] * len(value)
            value = [self.mend(item, shape) for item, shape in zip(value, shapes, strict=False)]
        elif not self.fits(value, schema):
            choices = [schema["const"]] if "const" in schema else schema.get("enum", [])
            meant = [choice for choice in choices if _spelling(choice) == _spelling(value)]
            value = meant[0] if len(meant) == 1 else value

        for union in ("anyOf", "oneOf"):
            if union in schema and not self.fits(value, {union: schema[union]}):
                tries = [self.mend(value, branch) for branch in schema[union]]
                value = self._first(tries, {union: schema[union]}, value)
        return value

    def _read_as(self, kind: str, value: Any, schema: dict[str, Any]) -> list[Any]:
        if (key := (kind, id(value))) in self._reading:  # a list of lists would wrap it for ever
            return []
        self._reading.add(key)
        tries = [self.mend(one, schema | {"type": kind}) for one in _readings(value, kind)]
        self._reading.remove(key)
        return tries

    def _first(self, tries: list[Any], schema: Any, given: Any) -> Any:
        # Where one value or a list will do, it stays what it was.
        in_order = sorted(tries, key=lambda one: isinstance(one, list) != isinstance(given, list))
        return next((one for one in in_order if self.fits(one, schema)), given)

    @contextmanager
    def _following(self) -> Iterator[None]:
        # Python's own limit will not do: jsonschema's Rust parts panic when they meet it.
        if self._depth >= MAX_DEPTH:
            raise RecursionError
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def _check_ref(self, *arguments: Any) -> list[Any]:
        with self._following():
            return list(Draft202012Validator.VALIDATORS["$ref"](*arguments))

    def _fields(self, given: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
        patterns = schema.get("patternProperties", {})
        fields = {}
        for name, value in given.items():
            other = next(
                (shape for pattern, shape in patterns.items() if re.search(pattern, name)),
                schema.get("additionalProperties", True),
            )
            shape = schema.get("properties", {}).get(name, other)
            mended = self.mend(value, shape)
            if self.fits(mended, shape) or name in schema.get("required", []) or not _blank(mended):
                fields[name] = mended
        return fields


def _readings(value: Any, kind: str) -> list[Any]:
    """What a value of another type could mean as this one."""
    text = value.strip() if isinstance(value, str) else ""
    if kind in ("array", "object") and text[:1] + text[-1:] in ("[]", "{}"):
        return _parsed(text)
    if kind == "array":
        return [] if _blank(value) else [[value]]
    if kind == "null":
        return [None] if _spelling(value) in ("null", "none") else []
    if isinstance(value, list):
        return value if len(value) == 1 else []
    if kind == "string" and isinstance(value, int | float):
        return [json.dumps(value)]
    if kind in _FROM_TEXT:
        with suppress(ValueError):
            return [_FROM_TEXT[kind].validate_python(_spelling(value))]
    return []


def _parsed(text: str) -> list[Any]:
    """The value of JSON, or of a list or object as Python prints it, if the text is either."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, TypeError, SyntaxError, MemoryError):
            return [json.loads(json.dumps(parse(text), allow_nan=False))]
    return []


def _spelling(value: Any) -> str:
    return (value if isinstance(value, str) else json.dumps(value)).strip().casefold()


def _blank(value: Any) -> bool:
    return _spelling(value) in ("", "null", "none", "[]", "{}")
