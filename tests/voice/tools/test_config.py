"""ANNIE_MCP_CONFIG as people save it."""

import json

import pytest

from context_engine.errors import SettingError
from voice.tools.config import MAX_BYTES, read_servers

ENTRY = {"command": "café", "args": ["http://localhost/*a*/", "x,]"]}
CLEAN = json.dumps({"mcpServers": {"a": ENTRY}}, indent=2, ensure_ascii=False)


@pytest.fixture
def read(tmp_path):
    def read(content, local_only=False):
        if isinstance(content, dict):
            content = json.dumps({"mcpServers": content})
        path = tmp_path / "mcp.json"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_servers(path, local_only=local_only)

    return read


@pytest.mark.parametrize(
    "saved",
    [
        *(CLEAN.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        CLEAN.replace("\n", ' // a "note\r\n'),
        CLEAN.replace('"x,]"', '"x,]", /* more\nlater */'),
        CLEAN.replace('"', "”"),
        CLEAN.replace("  ", "\xa0"),
        CLEAN.replace('"', "'").replace("'command'", "command"),
        CLEAN.replace("\n", " // a note\r"),
        CLEAN.replace("mcpServers", "servers"),
        {"a": ENTRY | {"env": None, "autoApprove": []}, "b": {"disabled": True}},
    ],
)
def test_a_file_as_really_saved_reads_like_a_clean_one(read, tmp_path, saved):
    [(name, server)] = read(saved).items()
    assert (name, server.command, server.args) == ("a", ENTRY["command"], ENTRY["args"])
    assert server.cwd == str(tmp_path)


def test_text_in_a_value_stays_as_it_is(read):
    args = ["“Rye” 🍞", "a\xa0b", "C:\\new", "it's // here"]
    assert read({"a": {"command": "x", "args": args}})["a"].args == args


def test_variables_are_filled_in_and_numbers_become_text(read, monkeypatch):
    monkeypatch.setenv("CITY", "Porto")
    args = ["${CITY}", "in ${env:CITY}", "${NO_SUCH:-Faro}", "$CITY", 8080, True]
    [server] = read({"a": {"command": "x", "args": args}}).values()
    assert server.args == ["Porto", "in Porto", "Faro", "$CITY", "8080", "true"]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("", "not JSON"),
        ('/* one\ntwo */\n{"mcpServers" {}}', "not JSON .line 3"),
        ("[]", "should look like"),
        ('{"mcpServers": {"a": {}, "a": {}}}', 'Duplicate key "a"'),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        pytest.param('"\\' * 2000, "not JSON", id="quotes"),
        pytest.param(" " * (MAX_BYTES + 1), "is over", id="large"),
        ({str(n): {} for n in range(101)}, "more than 100"),
        ({"a": "npx"}, "'a' should be an object"),
        ({"a": {}}, "'a': should have either"),
        ({"a": {"command": "x", "args": "-y"}}, "'a': args: should be a valid list"),
        ({"a": {"command": "${NO_SUCH}"}}, "needs the variable NO_SUCH"),
        ({"a": {"url": "localhost:1"}}, "http:// or https://"),
        ({"a": {"url": "http://localhost", "headers": {"K": "a\nb"}}}, "line break"),
    ],
)
def test_a_bad_file_is_refused_with_the_reason(read, content, reason):
    with pytest.raises(SettingError, match=f"ANNIE_MCP_CONFIG.*{reason}"):
        read(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(SettingError, match=r"none\.json.*cannot be read"):
        read_servers(tmp_path / "none.json", local_only=False)


def test_local_only_refuses_a_server_on_another_machine(read):
    near = {"a": ENTRY, "b": {"serverUrl": "http://127.0.0.1:1/mcp"}}
    far = {"c": {"url": "https://tools.invalid/mcp"}}
    assert list(read(near, local_only=True)) == ["a", "b"]
    assert list(read(far)) == ["c"]
    with pytest.raises(SettingError, match=r"ANNIE_LOCAL_ONLY.*'c'"):
        read(near | far, local_only=True)
