"""The page at /docs: the OpenAPI description as plain HTML, which needs no script or network."""

import json
import re
from html import escape
from typing import Any

_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Annie's API</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>:root{color-scheme:light dark}
body{font:1rem/1.5 system-ui;max-width:46rem;margin:auto;padding:1rem;overflow-wrap:anywhere}
a{color:light-dark(#1f6f68,#72cbbf)}ul{columns:20rem;padding:0;list-style:none}
ul,h3{font-family:ui-monospace,monospace}ul{font-size:.85rem}
h3{margin:2rem 0 0;padding-top:1rem;border-top:1px solid #8884}
td{padding-right:1.5rem;vertical-align:baseline}td:first-child{white-space:nowrap}</style>
<h1>Annie's API</h1><p>For tools: <a href="openapi.json">openapi.json</a>. Once any user has a
token, send it as <code>Authorization: Bearer TOKEN</code>.</p>"""
_FACTS = {"default": "default", "minimum": "at least", "maximum": "at most"}


def _type(schema: dict[str, Any]) -> str:
    if name := escape(schema.get("$ref", "").rpartition("/")[2]):
        return f'<a href="#{name}">{name}</a>'
    if "anyOf" in schema:
        return " or ".join(map(_type, schema["anyOf"]))
    if "items" in schema:
        return f"list of {_type(schema['items'])}"
    return escape(" | ".join(map(str, schema.get("enum", [schema.get("type", "any")]))))


def _facts(schema: dict[str, Any]) -> str:
    facts = ["required"] if schema.get("required") is True else []
    facts += [f"{word} {json.dumps(schema[key])}" for key, word in _FACTS.items() if key in schema]
    return escape(", ".join(facts))


def _section(title: str, described: dict[str, Any], fields: dict[str, dict[str, Any]]) -> str:
    prose = re.sub("`([^`]+)`", r"<code>\1</code>", escape(described.get("description", "")))
    rows = "".join(
        f"<tr><td><code>{escape(name)}</code><td>{_type(schema)}<td>{_facts(schema)}"
        for name, schema in fields.items()
    )
    return f'<h3 id="{_anchor(title)}">{escape(title)}</h3><p>{prose}</p><table>{rows}</table>'


def _anchor(title: str) -> str:
    return escape(title.replace(" ", ""))


def _fields(route: dict[str, Any]) -> dict[str, dict[str, Any]]:
    fields = {
        item["name"]: item["schema"] | {"required": item.get("required")}
        for item in route.get("parameters", [])
    }
    success = next((r for status, r in route["responses"].items() if status.startswith("2")), None)
    for name, body in {"(body)": route.get("requestBody"), "(returns)": success}.items():
        for content in (body or {}).get("content", {}).values():
            fields[name] = content.get("schema", {})
    return fields


def reference_page(openapi: dict[str, Any]) -> str:
    routes = {
        f"{method.upper()} {path}": route
        for path, methods in openapi["paths"].items()
        for method, route in methods.items()
    }
    contents = "".join(f'<li><a href="#{_anchor(title)}">{escape(title)}</a>' for title in routes)
    parts = [_HEAD, f"<h2>Routes</h2><ul>{contents}</ul>"]
    parts += [_section(title, route, _fields(route)) for title, route in routes.items()]
    parts.append("<h2>Shapes</h2>")
    for name, shape in openapi["components"]["schemas"].items():
        fields = {
            key: schema | {"required": key in shape.get("required", [])}
            for key, schema in shape.get("properties", {}).items()
        }
        parts.append(_section(name, shape, fields))
    return "\n".join(parts)
