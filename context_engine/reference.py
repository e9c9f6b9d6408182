"""The page at /docs: the OpenAPI description as plain HTML, which needs no script or network."""

from html import escape
from typing import Any

_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Annie's API</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>:root{color-scheme:light dark}body{font:1rem/1.5 system-ui;max-width:46rem;margin:auto;
padding:1rem}h3{font-family:monospace;margin:2rem 0 0}td{padding-right:1.5rem}</style>
<h1>Annie's API</h1><p>For tools: <a href="openapi.json">openapi.json</a></p>"""


def _type(schema: dict[str, Any]) -> str:
    if name := escape(schema.get("$ref", "").rpartition("/")[2]):
        return f'<a href="#{name}">{name}</a>'
    if "anyOf" in schema:
        return " or ".join(map(_type, schema["anyOf"]))
    if "items" in schema:
        return f"list of {_type(schema['items'])}"
    return escape(" | ".join(map(str, schema.get("enum", [schema.get("type", "any")]))))


def _table(fields: dict[str, dict[str, Any]]) -> str:
    cells = (f"<tr><td><code>{escape(n)}</code><td>{_type(s)}" for n, s in fields.items())
    return f"<table>{''.join(cells)}</table>"


def reference_page(openapi: dict[str, Any]) -> str:
    parts = [_HEAD, "<h2>Routes</h2>"]
    for path, methods in openapi["paths"].items():
        for method, route in methods.items():
            fields = {item["name"]: item["schema"] for item in route.get("parameters", [])}
            bodies = {
                "(body)": route.get("requestBody"),
                "(returns)": route["responses"].get("200"),
            }
            for name, body in bodies.items():
                for content in (body or {}).get("content", {}).values():
                    fields[name] = content.get("schema", {})
            parts.append(f"<h3>{method.upper()} {escape(path)}</h3>")
            parts.append(f"<p>{escape(route.get('description', ''))}</p>{_table(fields)}")
    parts.append("<h2>Shapes</h2>")
    for name, schema in openapi["components"]["schemas"].items():
        parts.append(f'<h3 id="{escape(name)}">{escape(name)}</h3>')
        parts.append(f"<p>{escape(schema.get('description', ''))}</p>")
        parts.append(_table(schema.get("properties", {})))
    return "\n".join(parts)
