"""Outside tools, on real MCP servers."""

import asyncio
import json
import logging
import socket
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from anthropic import AsyncAnthropic

from tests.fakes.serving import Fake, RejectedError
from tests.waiting import until
from voice.tools import Toolbox, checks, outside_tools

pytestmark = pytest.mark.heavy

HERE = Path(__file__).parent
KITCHEN = {"command": sys.executable, "args": [str(HERE / "mcp_server.py")]}


def old(*names, **schemas):
    schemas = {name: {} for name in names} | schemas
    return lists(*({"name": n, "inputSchema": {"type": "object"} | s} for n, s in schemas.items()))


def lists(*tools):
    return {"command": sys.executable, "args": [str(HERE / "old_server.py"), json.dumps(tools)]}


def gone(*pids):
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE:
                return False
    return True


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def servers(home, configure, monkeypatch):
    monkeypatch.setattr("voice.tools.outside.WAIT_SECONDS", 120)

    def servers(**entries):
        (home / "mcp.json").write_text(json.dumps({"mcpServers": entries}))
        return configure(ANNIE_MCP_CONFIG="mcp.json", ANNIE_TOOL_SECONDS=120)

    return servers


@asynccontextmanager
async def toolbox(settings):
    async with outside_tools(settings) as tools:
        yield Toolbox(settings, tools)


@contextmanager
def process(*command, **options):
    with subprocess.Popen([sys.executable, *map(str, command)], **options) as running:
        try:
            yield running
        finally:
            running.kill()


async def test_no_config_means_no_tools(configure):
    async with outside_tools(configure()) as tools:
        assert tools == []


async def test_every_kind_of_result_comes_back_as_text(servers, caplog):
    caplog.set_level(logging.DEBUG)
    settings = servers(k=KITCHEN | {"disabledTools": ["die"]})
    async with toolbox(settings) as box:
        assert (await box.call("k__echo", {"text": "Olá, marzipan"})).text == "Olá, marzipan"
        assert (await box.call("k__echo", {"text": ""})).text == "The tool returned nothing."
        assert (await box.call("k__picture", {})).text == "A loaf\n[image left out]"
        assert (await box.call("k__echo", {})).error
        failed = await box.call("k__fail", {})
        assert failed.error and "The oven is cold." in failed.text
        assert (await box.call("k__die", {})).decision == "unknown"

        hasty = Toolbox(settings.model_copy(update={"tool_seconds": 0.1}), box.tools)
        assert "No answer came" in (await hasty.call("k__hang", {})).text
        both = await asyncio.gather(box.call("k__meet", {}), box.call("k__meet", {}))
        assert [outcome.text for outcome in both] == ["met", "met"]
    assert "marzipan" not in caplog.text


async def test_a_server_gets_its_own_variables_and_leaves_nothing(servers, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "not-for-tools")
    monkeypatch.setenv("FLOUR", "rye")
    async with toolbox(servers(k=KITCHEN | {"env": {"BREAD": "${FLOUR}"}})) as box:
        seen = json.loads((await box.call("k__environment", {})).text)
        pids = (await box.call("k__spawn", {})).text.split()
        assert not any(map(gone, pids))
    assert seen["BREAD"] == "rye"
    assert not seen.keys() & {"ANTHROPIC_API_KEY", "ANNIE_HOME", "FLOUR"}
    await until(lambda: gone(*pids))


async def test_a_server_that_dies_is_started_again(servers):
    async with toolbox(servers(k=KITCHEN)) as box:
        lost = await box.call("k__die", {})
        assert lost.error and "'k' was lost" in lost.text
        pids = (await box.call("k__spawn", {})).text.split()
        psutil.Process(int(pids[0])).kill()
        await until(lambda: gone(*pids))
        await asyncio.sleep(0.1)  # a few turns of the loop, to read the closed pipe
        assert (await box.call("k__echo", {"text": "back"})).text == "back"


async def test_a_server_does_not_outlive_a_killed_annie(servers):
    servers(old=old("pid"))
    script = (
        "import asyncio; from voice.settings import Settings; from voice.tools import *\n"
        "async def main():\n"
        "    async with outside_tools(Settings.load()) as [tool]:\n"
        "        print(await tool.run({}), flush=True); await asyncio.sleep(300)\n"
        "asyncio.run(main())"
    )
    with process("-c", script, stdout=subprocess.PIPE) as annie:
        pid = json.loads(annie.stdout.readline())["pid"]
    await until(lambda: gone(pid))


@pytest.mark.parametrize(("transport", "path"), [("streamable-http", "mcp"), ("sse", "sse")])
async def test_a_web_server_is_reached_again_after_a_restart(servers, transport, path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = (HERE / "mcp_server.py", transport, port)
    with process(*command) as first:
        await until(lambda: listening(port))
        async with toolbox(servers(web={"url": f"http://127.0.0.1:{port}/{path}"})) as box:
            big = await box.call("web__echo", {"text": "x" * 1_500_000})
            assert not big.error and "1,500,000 characters" in big.text
            assert (await box.call("web__die", {})).error
            first.wait()
            assert "cannot be reached" in (await box.call("web__echo", {"text": "a"})).text
            with process(*command):
                await until(lambda: listening(port))
                assert (await box.call("web__echo", {"text": "back"})).text == "back"


async def test_odd_names_and_schemas_suit_claude_and_reach_the_right_tool(servers, claude):
    names = ["a.b", "a_b", "x" * 100 + "1", "x" * 100 + "2", "天気"]
    schemas = {
        "either": {"anyOf": [{"properties": {"city": {"type": "string"}}}, {"required": ["z"]}]},
        "invalid": {"properties": {"n": {"type": "int"}}},
        "odd_key": {"properties": {"$filter": {}}},
    }
    async with toolbox(servers(**{"My server": old(*names, **schemas)})) as box:
        results = [json.loads((await box.call(tool.name, {})).text) for tool in box.tools]
    assert [result["name"] for result in results] == [tool.origin[1] for tool in box.tools]
    assert {result["name"] for result in results} == {*names, "either"}
    assert gone(results[0]["pid"])
    tools = {tool.name: tool.schema for tool in box.tools}
    assert list(tools["My_server__either"]["properties"]) == ["city"]
    async with AsyncAnthropic() as client:
        await client.messages.create(
            model="claude-haiku-5-5",
            max_tokens=10,
            messages=[{"role": "user", "content": "Hello"}],
            tools=[{"name": tool.name, "input_schema": tool.schema} for tool in box.tools],
        )


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ({"command": "no-such-program --flag"}, "no-such-program was not found"),
        ({"command": "sh", "cwd": "missing"}, "is not a folder"),
        (
            {
                "command": "sh -c",
                "args": [r'printf "\033[31mBad token %s\007" "$TOKEN" >&2'],
                "env": {"TOKEN": "very-secret"},
            },
            "Bad token …",
        ),
    ],
)
async def test_a_server_that_cannot_start_is_named_by_the_doctor(servers, entry, reason):
    before = psutil.Process().children()
    [bad] = await checks(servers(bad=entry))
    assert (bad.name, bad.ok) == ("MCP server 'bad'", False)
    assert reason in bad.detail and "ANNIE_MCP_CONFIG" in bad.remedy
    assert set(psutil.Process().children()) <= set(before)


async def test_servers_that_are_down_or_die_cost_only_their_own_tools(servers, caplog):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = {"url": f"http://127.0.0.1:{closed.getsockname()[1]}/mcp"}
        async with toolbox(servers(tv=down, dies={"command": "false"}, good=old("t"))) as box:
            assert [tool.name for tool in box.tools] == ["good__t"]
            assert not (await box.call("good__t", {})).error
    tv, dies = caplog.messages
    assert "'tv' cannot be started" in tv and "Start it" in tv
    assert "'dies' cannot be started" in dies


@pytest.mark.parametrize(
    ("script", "wait", "patience", "told"),
    [
        ("test -e up || exit", 120, 120, "cannot be started"),
        ("until test -e up; do sleep 0.02; done", 0.05, 120, "has not answered yet"),
        ("test -e up || exec cat >/dev/null", 120, 0.2, "no answer came"),
    ],
    ids=["dies", "slow", "hangs"],
)
async def test_a_server_that_comes_back_is_in_later_calls(
    servers, home, monkeypatch, caplog, script, wait, patience, told
):
    monkeypatch.setattr("voice.tools.outside.WAIT_SECONDS", wait)
    monkeypatch.setattr("voice.tools.server.START_SECONDS", patience)
    monkeypatch.setattr("voice.tools.server.FIRST_PAUSE_SECONDS", 0.01)
    args = ["-c", f'{script}; exec "$@"', "sh", sys.executable, *old("t")["args"]]
    settings = servers(late={"command": "sh", "args": args})
    async with outside_tools(settings) as tools:
        earlier = Toolbox(settings, tools)
        assert told in caplog.text
        monkeypatch.setattr("voice.tools.server.START_SECONDS", 120)
        (home / "up").touch()
        await until(lambda: tools)
        assert not (await Toolbox(settings, tools).call("late__t", {})).error
    assert earlier.tools == []


async def test_a_badly_listed_tool_is_mended_or_left_out_alone(servers):
    kept = [
        {"name": "bare"},
        {"name": "untyped", "inputSchema": {"properties": {"any": True}}},
        {"name": "odd", "description": 5, "inputSchema": {}, "outputSchema": 1, "annotations": []},
    ]
    bad = [{"name": "text", "inputSchema": "none"}, {"inputSchema": {}}, "junk"]
    bad += [{"name": name, "inputSchema": {"required": True}} for name in ("wrong", "off")]
    good, problem = await checks(servers(s=lists(*bad, *kept) | {"disabledTools": ["off"]}))
    assert (good.ok, good.detail) == (True, "s__bare, s__untyped, s__odd")
    assert not problem.ok and problem.detail.endswith("left out: 'text', None, 'wrong'")


async def test_a_server_gets_mended_arguments_and_valid_ones_as_they_are(servers):
    fields = {"days": {"type": "array"}, "hour": {"type": "integer"}, "zone": {"enum": ["a"]}}
    either = [{"properties": {"id": {"type": kind}}} for kind in ("string", "integer")]
    async with toolbox(servers(s=old(wake={"properties": fields, "oneOf": either}))) as box:
        sent = {"days": '["mon"]', "hour": "7", "zone": "", "id": "12"}
        got = json.loads((await box.call("s__wake", sent)).text)["arguments"]
    assert got == {"days": ["mon"], "hour": 7, "id": "12"}


@pytest.mark.parametrize("path", ["mcp", "sse"])
async def test_a_refused_key_is_named_by_status_and_not_shown(servers, path):
    class Locked(Fake):
        default_job = None

        def serve(self, request, http):
            raise RejectedError("No entry", 401)

        def error_body(self, *_):
            return {}

    with Locked() as locked:
        entry = {"url": f"{locked.url}/{path}?key=secret", "headers": {"X-Key": "secret-too"}}
        [web] = await checks(servers(web=entry))
    assert "HTTP 401" in web.detail
    assert locked.rejected[0].headers["x-key"] == "secret-too"
    assert "secret" not in str(web)


async def test_an_expired_session_is_renewed_and_the_tool_runs_once(servers):
    class Forgetful(Fake):
        default_job, session, runs = None, 1, 0

        def serve(self, request, http):
            method, current = request.body.get("method"), str(self.session)
            stale = request.headers.get("mcp-session-id", current) != current
            self.runs += method == "tools/call" and not stale
            info = {"serverInfo": {"name": "f", "version": "1"}, "capabilities": {"tools": {}}}
            result = {
                "initialize": {"protocolVersion": "2025-06-18", **info},
                "notifications/initialized": {},
                "tools/list": {"tools": [{"name": "t", "inputSchema": {"type": "object"}}]},
                "tools/call": {"content": [{"type": "text", "text": current}]},
            }.get(method)
            if stale or result is None:
                return http.send_json({}, 404 if stale else 405)
            data = json.dumps({"jsonrpc": "2.0", "id": request.body.get("id"), "result": result})
            http.send_response(200 if result else 202)
            http.send_header("content-type", "application/json")
            http.send_header("content-length", str(len(data)))
            http.send_header("mcp-session-id", current)
            http.end_headers()
            return http.wfile.write(data.encode())

    with Forgetful() as web:
        async with toolbox(servers(web={"url": web.url})) as box:
            web.session = 2
            assert (await box.call("web__t", {})).text == "2"
    assert web.runs == 1
