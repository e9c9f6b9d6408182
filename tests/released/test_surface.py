"""A program written against a release keeps working."""

import json
from functools import reduce
from importlib import import_module
from pathlib import Path

import httpx
import pytest

from tests.released import surface

RELEASES = {
    path.stem: json.loads(path.read_text()) for path in Path(__file__).parent.glob("*.json")
}
each_release = pytest.mark.parametrize("release", RELEASES.values(), ids=RELEASES)


def accepts(now, then):
    """Whether every call that fitted the parameters `then` fits those of `now`."""

    def bare(parameters):
        return [one.strip("*=") for one in parameters]

    def positional(parameters):
        return bare(one for one in parameters if one[0] != "*")

    def required(parameters):
        return set(bare(one for one in parameters if one[-1] != "="))

    return (
        positional(now)[: len(positional(then))] == positional(then)
        and set(bare(then)) <= set(bare(now))
        and required(now) <= required(then)
    )


@pytest.mark.parametrize(
    ("now", "fits"),
    [
        ("a, b=, *c=", True),
        ("a=, b=, d=, c=", True),
        ("b=, a, *c=", False),
        ("a, b, *c=", False),
        ("a, *b=, *c=", False),
        ("a, b=", False),
        ("a, b=, *c=, *d", False),
    ],
)
def test_a_signature_may_only_grow(now, fits):
    assert accepts(now.split(", "), ["a", "b=", "*c="]) == fits


@each_release
def test_each_name_is_at_its_old_path_with_its_old_signature(release):
    broken = []
    for name, then in release["names"].items():
        module, _, path = name.partition(":")
        try:
            now = surface.takes(reduce(getattr, path.split("."), import_module(module)))
        except (ImportError, AttributeError) as error:
            broken.append(f"{name}: {error}")
            continue
        if then is not None and not accepts(now or [], then.split(", ") if then else []):
            broken.append(f"{name}({then}) is now {now}")
    assert not broken


@each_release
@pytest.mark.parametrize("kind", surface.LISTS)
def test_nothing_has_been_taken_away(release, kind):
    assert not set(release[kind]) - set(surface.LISTS[kind]())


@each_release
async def test_a_server_has_the_routes_of_calls_and_every_metric(release, serve, claude):
    annie = await serve()
    async with annie.call() as call:
        await call.type("Hello.")
    async with httpx.AsyncClient(base_url=annie.url) as client:
        routes = surface.routes((await client.get("/openapi.json")).json())
        metrics = (await client.get("/metrics")).text
    assert {"POST /api/offer", "PATCH /api/offer", "GET /api/calls"} <= set(routes)
    assert not [name for name in release["metrics"] if f"# HELP {name}" not in metrics]
