"""The manual names what exists, and its links lead somewhere."""

import re
from pathlib import Path

import pytest
import typer

from context_engine.mcp.tools import TOOLS
from voice.cli import app
from voice.settings import Settings

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
COMMON = {"--user", "--json"}


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def links(page):
    """Each relative link, as a file and an anchor."""
    for target in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings}


def commands(command, path):
    """The flags of each visible command that runs by itself."""
    inner = getattr(command, "commands", {})
    if not inner or command.invoke_without_command:
        options = [one for one in command.params if one.param_type_name == "option"]
        flags = {
            flag for one in options if not one.hidden for flag in one.opts + one.secondary_opts
        }
        yield path, flags - COMMON
    for name, one in inner.items():
        if not one.hidden:
            yield from commands(one, f"{path} {name}")


def test_the_reference_has_exactly_the_commands_and_their_flags():
    text = (DOCS / "commands.md").read_text()
    listed = {"annie": set(re.findall(r"`annie (--\w+)`", text))}
    for group, names, rest in re.findall(r"(?m)^(annie(?: [a-z]+)?) ([a-z|]+)([^#\n]*)", text):
        for name in names.split("|"):
            listed[f"{group} {name}"] = set(re.findall(r"--?[a-z][a-z-]*", rest))
    assert listed == dict(commands(typer.main.get_command(app), "annie"))


def test_every_mcp_tool_is_listed():
    assert set(TOOLS) <= set(re.findall(r"`(\w+)`", (DOCS / "mcp.md").read_text()))


def test_the_readme_links_every_page():
    assert set(PAGES[1:]) <= {path for path, _ in links(PAGES[0])}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_settings_exist(page):
    for path, anchor in links(page):
        assert path.exists()
        assert not anchor or anchor in anchors(path), f"{path.name}#{anchor}"
    assert set(re.findall(r"\bANNIE_\w*[A-Z]\b", page.read_text())) <= set(Settings.variables())
