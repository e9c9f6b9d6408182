"""What programs can reach: Python names, commands, settings, routes, MCP tools and metrics.

Run in a release's checkout, `python -m tests.released.surface > tests/released/VERSION.json` saves
what every later one must still offer.
"""

import inspect
import json
import pkgutil
import re
from functools import cached_property
from importlib import import_module
from pathlib import Path
from unittest.mock import Mock

import typer

PACKAGES = ("voice", "context_engine", "transcripts")
DOCUMENTED = {"context_engine.settings": ["EngineSettings"]}


def parameters(function):
    """Each public parameter as in a signature: `*` before a keyword, `=` after an optional one."""
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    return [
        "*" * (one.kind in (one.KEYWORD_ONLY, one.VAR_KEYWORD))
        + one.name
        + "=" * (one.default is not one.empty or one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD))
        for one in found
        if one.name not in ("self", "cls") and not one.name.startswith("_")
    ]


def takes(value):
    called = inspect.isclass(value) or inspect.isroutine(value)
    return parameters(value) if called and not isinstance(value, cached_property) else None


def is_ours(value):
    return inspect.isclass(value) and value.__module__.partition(".")[0] in PACKAGES


def names():
    found = {}
    for package in map(import_module, PACKAGES):
        inside = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
        for path in [package.__name__, *(one.name for one in inside)]:
            if path.endswith(("__main__", "reaper")):
                continue
            module = import_module(path)
            for name in [*getattr(module, "__all__", ()), *DOCUMENTED.get(path, ())]:
                found[f"{path}:{name}"] = takes(value := getattr(module, name))
                for base in filter(is_ours, getattr(value, "__mro__", ())):
                    for member in vars(base):
                        if not member.startswith(("_", "model_")):
                            found[f"{path}:{name}.{member}"] = takes(getattr(value, member))
    return found


def commands(command=None, path="annie"):
    from voice.cli import app

    command = command or typer.main.get_command(app)
    found = [path, *(f"{path} {flag}" for one in command.params for flag in one.opts)]
    for name, inner in getattr(command, "commands", {}).items():
        found += commands(inner, f"{path} {name}")
    return sorted(found)


def variables():
    from voice.settings import Settings

    return sorted(Settings.variables())


def routes(schema):
    """Each operation of an OpenAPI description, each of its parameters, and each model's keys."""
    found = []
    for path, operations in schema["paths"].items():
        for method, operation in operations.items():
            found.append(route := f"{method.upper()} {path}")
            found += [f"{route} {one['name']}" for one in operation.get("parameters", ())]
    for name, model in schema["components"]["schemas"].items():
        found += [f"{name.rpartition('__')[2]}.{key}" for key in model.get("properties", ())]
    return sorted(set(found))


def engine_routes():
    from context_engine.api import create_app

    return routes(create_app(Mock(settings=Mock(public_url=None))).openapi())


def tools():
    from context_engine.mcp.tools import TOOLS

    return sorted(
        f"{name} {side} {key}"
        for name, tool in TOOLS.items()
        for side in ("arguments", "result")
        for key in ["", *getattr(tool, side).model_json_schema().get("properties", ())]
    )


def metrics():
    page = Path(__file__).parents[2] / "docs" / "operations.md"
    return sorted(set(re.findall(r"`(annie_\w+)", page.read_text())))


LISTS = {"commands": commands, "variables": variables, "routes": engine_routes, "tools": tools}

if __name__ == "__main__":
    lists = {kind: read() for kind, read in LISTS.items()}
    signatures = {name: found and ", ".join(found) for name, found in names().items()}
    signatures = {name: "" if text == [] else text for name, text in signatures.items()}
    print(json.dumps({"names": signatures, "metrics": metrics(), **lists}, indent=0))
