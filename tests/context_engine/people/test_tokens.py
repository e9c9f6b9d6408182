"""Who gets in, as whom, and for how long."""

import httpx
import pytest
import websockets

from context_engine.errors import NotFoundError, SettingError
from context_engine.http import refusals
from context_engine.people.tokens import People
from context_engine.store import schema
from tests.fixtures.engine import query


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


async def who(client, token=None, **headers):
    """The user that a request acts as, or the status that refuses it."""
    response = await client.get("/api/me", headers=headers | (bearer(token) if token else {}))
    return response.json()["user"] if response.is_success else response.status_code


def connect(client, token=None):
    url = client.base_url.copy_with(scheme="ws", path="/socket")
    return websockets.connect(str(url), additional_headers=token and bearer(token), proxy=None)


@pytest.fixture
def elsewhere(engine, tmp_path):
    """The tokens as another host sees them: the same database, and a home of its own."""
    return People(engine.database, tmp_path)


async def test_the_first_token_closes_the_server_for_good(engine, client, home):
    assert [await who(client), await who(client, "wrong")] == ["default", 401]
    token = await engine.people.add("mira")
    assert [await who(client), await who(client, token)] == [401, "mira"]
    assert await who(client, Authorization=f"bearer  {token}") == "mira"
    assert (await client.get("/healthz")).status_code == 200
    assert token[6:] not in f"{await query(engine, 'SELECT * FROM tokens')}"
    assert token[6:] not in (home / "tokens.json").read_text()
    assert (home / "tokens.json").stat().st_mode & 0o77 == 0

    await engine.forgetting.erase(await engine.forgetting.plan("mira", everything=True))
    assert await who(client, token) == "mira"
    assert await engine.people.revoke("mira") == 1
    assert [await who(client), await who(client, token)] == [401, 401]


async def test_a_token_gets_in_under_any_name_but_not_from_another_site(engine, client):
    token = await engine.people.add("mira")
    lan = {"Host": "annie.lan:7860"}
    assert await who(client, token, **lan, Origin="https://annie.lan:7860") == "mira"
    assert await who(client, token, **lan, Origin="https://other.example") == 403
    assert await who(client, **lan) == 401


async def test_the_page_signs_in_once_and_keeps_a_cookie(engine, client):
    token = await engine.people.add("mira")
    assert (await client.post("/api/sign-in", json={"token": "wrong"})).status_code == 401
    signed = await client.post("/api/sign-in", json={"token": f" {token}\n"})
    assert signed.json() == {"user": "mira", "read_only": False, "signed_in": True}
    assert {"HttpOnly", "SameSite=strict"} < set(signed.headers["set-cookie"].split("; "))
    assert await who(client) == "mira"
    assert await who(client, "wrong") == 401  # a token that is sent is never passed over
    assert await who(client, Origin="http://other.example") == 403
    await client.post("/api/sign-out")
    assert [await who(client), await who(client, token)] == [401, "mira"]

    origin = {"Origin": str(client.base_url.copy_with(scheme="https"))}
    signed = await client.post("/api/sign-in", json={"token": token}, headers=origin)
    assert "Secure" in signed.headers["set-cookie"]


async def test_a_link_works_once_and_only_while_it_is_fresh(engine, client):
    async def sign_in(code):
        return (await client.post("/api/sign-in", json={"token": code})).status_code

    with pytest.raises(NotFoundError, match="users add mira"):
        await engine.people.invite("mira")
    await engine.people.add("mira")
    stale = await engine.people.invite("mira")
    await query(engine, "UPDATE tokens SET expires_at = now() WHERE kind = 'code'")
    code, unused = [await engine.people.invite("mira", read_only=True) for _ in range(2)]
    assert await who(client, code) == 401
    assert [await sign_in(stale), await sign_in(code), await sign_in(code)] == [401, 200, 401]
    assert (await client.get("/api/me")).json()["read_only"]
    cookie = client.cookies["annie"]
    await client.post("/api/sign-out")
    assert await who(client, cookie) == 401
    await engine.people.revoke("mira")
    assert await sign_in(unused) == 401


async def test_another_host_can_add_a_token_and_end_its_connections(client, elsewhere):
    async with connect(client) as early:
        assert await early.recv() == "default"
        mira, tomas = await elsewhere.add("mira"), await elsewhere.add("tomas")
        assert await who(client, tomas) == "tomas"
        await early.wait_closed()
    async with (
        connect(client, mira) as socket,
        connect(client, tomas) as other,
        client.stream("GET", "/stream", headers=bearer(mira)) as stream,
    ):
        await elsewhere.revoke("mira")
        await socket.wait_closed()
        assert socket.close_code == 1008
        with pytest.raises(httpx.RemoteProtocolError):
            await stream.aread()
        await (await other.ping())
    with pytest.raises(websockets.InvalidStatus, match="403"):
        await connect(client, mira)


async def test_a_start_during_an_outage_locks_nobody_out_and_lets_nobody_else_in(
    engine, open_engine, site, outage
):
    mira, gone = await engine.people.add("mira"), await engine.people.add("gone")
    await engine.people.revoke("gone")
    async with outage(), open_engine() as restarted:
        client = await site(restarted)
        assert [await who(client, t) for t in (mira, gone, "x", None)] == ["mira", 401, 401, 401]
        assert (await client.post("/api/sign-in", json={"token": mira})).status_code == 200
        await site.close()


async def test_losing_the_database_or_the_homes_copy_opens_nothing(engine, client, home):
    token = await engine.people.add("mira")
    for damage in (lambda path: path.write_text("{"), lambda path: path.unlink()):
        damage(home / "tokens.json")
        assert [await who(client), await who(client, token)] == [401, "mira"]
    await query(engine, "DROP SCHEMA annie CASCADE")
    schema.forget_store(home)
    await engine.people.try_refresh()  # which meets the missing table
    await engine.people.refresh()
    assert [await who(client), await who(client, token)] == [401, 401]


async def test_a_new_host_asks_the_database_before_its_first_answer(engine, elsewhere, site):
    await elsewhere.add("mira")
    assert await who(await site(engine)) == 401
    await site.close()


async def test_wrong_tokens_are_limited_and_right_ones_still_get_in(engine, client, monkeypatch):
    token = await engine.people.add("mira")
    stale = [await who(client, Cookie="annie=stale") for _ in range(11)]
    assert [await who(client, "wrong") for _ in range(11)] == stale == [401] * 10 + [429]
    refused = await client.post("/api/sign-in", json={"token": "wrong"})
    assert refused.status_code == 429 and int(refused.headers["retry-after"]) <= 61
    assert await who(client, token) == "mira"
    monkeypatch.setattr(refusals, "WINDOW_SECONDS", 0)
    assert await who(client, "wrong") == 401


async def test_a_long_body_is_refused_whether_or_not_it_gives_its_length(client):
    async def pieces():
        for _ in range(17):
            yield b" " * 2**16

    for path in ("/api/ask", "/api/sign-in", "/mcp"):
        for body in (b" " * (2**20 + 1), pieces()):
            headers = {"Content-Type": "application/json"}
            assert (await client.post(path, content=body, headers=headers)).status_code == 413, path
    assert (await client.post("/api/import", content=b" " * 2**21)).status_code != 413


async def test_listening_beyond_loopback_needs_a_token(engine, site):
    with pytest.raises(SettingError, match=r"--host 0\.0\.0\.0.*annie users add"):
        await site(engine, "0.0.0.0")
    token = await engine.people.add("mira")
    assert await who(await site(engine, "0.0.0.0"), token) == "mira"
    await site.close()


async def test_from_another_machine_only_a_token_counts(client):
    # In process: nothing is sent to this address.
    async with httpx.AsyncClient(
        transport=httpx.ASGITransport(client.app), base_url="http://192.0.2.1"
    ) as far:
        credential = client.app.state.credential
        assert await who(far, Host="localhost") == 401
        assert await who(far, credential, Host="localhost") == 401
        assert await who(client, credential) == "default"


async def test_a_fault_in_a_route_is_logged_without_what_was_said(client, caplog):
    @client.app.get("/faulty")
    async def faulty(q: str):
        raise ValueError(q)

    assert (await client.get("/faulty?q=marzipan")).status_code == 500
    logged = [record.getMessage() for record in caplog.records if record.levelname == "ERROR"]
    assert len(logged) == 1 and "ValueError" in logged[0] and "marzipan" not in logged[0]
