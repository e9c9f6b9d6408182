import httpx
import pytest
import websockets
from fastapi import WebSocket

from context_engine.errors import AnnieError
from context_engine.http.app import create_app
from context_engine.http.listening import listen, serving


@pytest.fixture
async def client(engine):
    app = create_app(engine)

    @app.websocket("/ws")
    async def greet(socket: WebSocket):
        await socket.accept()
        await socket.send_text("hello")

    with listen("127.0.0.1", 0) as listener:
        async with (
            serving(app, listener) as url,
            httpx.AsyncClient(base_url=url, trust_env=False) as client,
        ):
            yield client


async def test_routes_return_what_the_commands_print(client, journal):
    journal("s", "I keep bees", ("assistant", "Lovely"), title="Hives")
    journal("t", "I keep wasps", user="tomas")

    async def get(path):
        return (await client.get(path)).raise_for_status().json()

    assert await get("/api/sessions") == [
        {
            "id": "s",
            "started_at": "2026-03-04T09:00:00Z",
            "title": "Hives",
            "summary": None,
            "messages": 2,
        }
    ]
    said = {"at": "2026-03-04T09:00:01Z", "role": "user", "speaker": None, "text": "I keep bees"}
    assert (await get("/api/sessions/s"))["messages"][0] == said | {
        "id": "m1",
        "interrupted": False,
    }
    (hit,) = await get("/api/search?q=bees&limit=1&since=2026-03-04&until=2026-03-04")
    found = {"session": "s", "id": "m1", "score": hit["score"], "kind": "message", "remark": None}
    assert hit == said | found
    assert await get("/api/search?q=bees&since=2026-03-05") == []
    assert (await get("/api/search?q=bees&spans=true"))[0]["spans"] == [[7, 11]]
    answer = (await client.post("/api/ask", json={"question": "What about submarines?"})).json()
    assert (answer["sources"], "nothing" in answer["answer"]) == ([], True)
    briefing = await get("/api/briefing")
    assert (briefing.keys(), briefing["status"]) == ({"text", "status"}, "ok")
    assert await get("/api/sessions/s/trace") == await get("/api/usage") == []
    assert (await client.get("/api/sessions/t")).status_code == 404


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/api/search", 422),
        ("/api/search?q=a&limit=0", 422),
        ("/api/search?q=a&since=soonish", 400),
        ("/api/search?q=" + "a" * 3000, 400),
        ("/api/search?q=%00'%22%ED%A0%80", 200),
        ("/api/briefing?scope=%00", 400),
        ("/api/sessions/%00", 404),
    ],
    ids=lambda value: str(value)[:40],
)
async def test_bad_input_gets_a_clear_status(client, journal, path, status):
    journal("s", "I keep bees")
    assert (await client.get(path)).status_code == status


async def test_an_outage_is_never_shown_as_an_empty_memory(client, outage):
    async with outage():
        assert (await client.get("/api/sessions")).status_code == 503
        assert (await client.get("/api/briefing")).json()["status"] == "unavailable"
        assert (await client.get("/healthz")).status_code == 200


async def test_only_annies_own_host_and_origin_get_in(client):
    port = client.base_url.port
    own = [
        {},
        {"Origin": f"http://127.0.0.1:{port}"},
        {"Host": f"LOCALHOST:{port}", "Origin": f"http://localhost:{port}"},
        {"Host": f"[::1]:{port}"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
    ]
    foreign = [
        {"Host": f"other.example:{port}"},
        {"Host": "127.0.0.1.other.example"},
        {"Host": "other.example@localhost"},
        {"Host": "localhost/other.example"},
        {"Host": "[::1"},
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Origin": f"http://127.0.0.1:{port + 1}"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
    ]
    for headers in own + foreign:
        response = await client.get("/api/sessions", headers=headers)
        assert response.status_code == (200 if headers in own else 403), headers


async def test_the_guard_covers_sockets(client):
    address = f"127.0.0.1:{client.base_url.port}"
    async with websockets.connect(
        f"ws://{address}/ws", origin=f"http://{address}", proxy=None
    ) as ws:
        assert await ws.recv() == "hello"
    with pytest.raises(websockets.InvalidStatus, match="403"):
        await websockets.connect(f"ws://{address}/ws", origin="http://other.example", proxy=None)


async def test_the_reference_page_lists_the_routes_and_loads_nothing(client):
    page = (await client.get("/docs")).text
    assert "GET /api/search" in page
    assert 'list of <a href="#Found">' in page
    assert "//" not in page and "<script" not in page


def test_a_busy_port_is_named():
    with listen("127.0.0.1", 0) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(AnnieError, match=f"Port {port} is in use"):
            listen("127.0.0.1", port)
