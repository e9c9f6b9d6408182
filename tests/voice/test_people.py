"""Calls in a household: tokens, revoking, limits and TLS."""

import asyncio
import ipaddress
import itertools
import json
import logging
import ssl
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from aiortc import AudioStreamTrack, RTCConfiguration, RTCPeerConnection, RTCSessionDescription
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519

from context_engine.errors import AnnieError, SettingError
from context_engine.http.listening import listen
from tests.waiting import until
from voice import server
from voice.clients.rtvi.client import Client
from voice.clients.rtvi.routes import ice_servers
from voice.clients.talk.session import talk

DOGS = {"tomas": "Rexford", "tomas2": "Biscuit"}


def api(annie, token, **options):
    headers = {"Authorization": f"Bearer {token}"}
    return httpx.AsyncClient(
        base_url=annie.url, headers=headers, trust_env=False, timeout=120, **options
    )


def call(annie, token, **options):
    return Client.call(annie.url, token, greet=False, **options)


async def test_two_people_whose_calls_overlap_stay_apart(serve, engine, claude, caplog):
    caplog.set_level(logging.INFO)
    tokens = {user: await engine.people.add(user) for user in DOGS}
    annie = await serve()
    async with call(annie, tokens["tomas"]) as one, call(annie, tokens["tomas2"]) as two:
        await asyncio.gather(
            one.type("My dog is called Rexford."), two.type("My dog is called Biscuit.")
        )
    await annie.journal(one, user="tomas")
    await annie.journal(two, user="tomas2")

    for user, other in (("tomas", "tomas2"), ("tomas2", "tomas")):
        async with call(annie, tokens[user]) as later:
            await later.type("What is my dog called?")
        async with api(annie, tokens[user]) as client:
            paths = ("briefing", "search?q=dog", "memories", "sessions")
            shown = [(await client.get(f"/api/{path}")).text for path in paths]
            assert DOGS[user] in shown[0] and DOGS[user] in shown[1]
            assert len(json.loads(shown[3])) == 2 and DOGS[other] not in str(shown)
            metrics = (await client.get("/metrics")).text
        asked = json.dumps(claude.streamed[-1].body)
        assert DOGS[user] in asked and DOGS[other] not in asked
        with pytest.raises(AnnieError, match="choose the user"):
            await call(annie, tokens[user], user=other).__aenter__()

    async with api(annie, tokens["tomas"]) as client:
        await client.post("/api/forget", json={"everything": True, "confirm": True})
    assert not await engine.search("tomas", "Rexford")
    assert await engine.search("tomas2", "Biscuit")
    for nobody in ("", "*", None):
        with pytest.raises(SettingError):
            await engine.search(nobody, "dog")
    with pytest.raises(AnnieError, match="wants a token"):
        await call(annie, "").__aenter__()
    for private in (*DOGS.values(), *tokens.values(), annie.token, claude.key):
        assert private not in caplog.text + metrics


async def test_revoking_ends_that_users_calls_and_no_others(serve, engine, claude):
    mira, tomas = await engine.people.add("mira"), await engine.people.add("tomas")
    annie = await serve()
    async with (
        call(annie, mira) as hers,
        annie.call(user="mira") as typed,
        call(annie, tomas) as his,
    ):
        await hers.type("Last words.")
        await engine.people.revoke("mira")
        await until(lambda: hers.ended and typed.ended)
        assert (await annie.journal(hers, "message", "mira"))[0]["text"] == "Last words."
        assert (await his.type("Still there?")).reply


async def test_calls_are_limited_for_each_user_and_go_on_without_the_database(
    serve, engine, claude, outage
):
    mira, tomas = await engine.people.add("mira"), await engine.people.add("tomas")
    reader = await engine.people.add("mira", read_only=True)
    annie = await serve(ANNIE_CALLS_PER_USER=2)
    async with outage(), AsyncExitStack() as stack:
        entering = (stack.enter_async_context(call(annie, t)) for t in (mira, mira, mira, tomas))
        *hers, his = await asyncio.gather(*entering, return_exceptions=True)
        (refusal,) = [one for one in hers if isinstance(one, Exception)]
        assert "ANNIE_CALLS_PER_USER allows 2" in str(refusal)
        assert (await his.type("Hello?")).reply
        async with api(annie, mira) as client:
            assert (await client.post("/api/offer", json={"sdp": "m=audio"})).status_code == 429
        with pytest.raises(AnnieError, match="wants a token"):
            await call(annie, reader).__aenter__()


@asynccontextmanager
async def webrtc(client):
    peer = RTCPeerConnection(RTCConfiguration(iceServers=[]))
    peer.addTrack(AudioStreamTrack())
    peer.createDataChannel("chat")
    try:
        await peer.setLocalDescription(await peer.createOffer())
        offer = {"sdp": peer.localDescription.sdp, "type": "offer"}
        answer = (await client.post("/api/offer", json=offer)).raise_for_status().json()
        await peer.setRemoteDescription(RTCSessionDescription(answer["sdp"], answer["type"]))
        await until(lambda: peer.connectionState == "connected")
        yield peer, answer["pc_id"]
    finally:
        await peer.close()


async def test_a_webrtc_call_is_its_users_alone_and_ends_with_the_token(
    serve, engine, claude, monkeypatch
):
    monkeypatch.setattr("aioice.ice.get_host_addresses", lambda **_: ["127.0.0.1"])
    mira, tomas = await engine.people.add("mira"), await engine.people.add("tomas")
    annie = await serve()
    async with api(annie, mira) as hers, api(annie, tomas) as his, webrtc(hers) as (peer, id):
        patch = {"pc_id": id, "candidates": []}
        assert (await hers.patch("/api/offer", json=patch)).status_code == 200
        assert (await his.patch("/api/offer", json=patch)).status_code == 404
        takeover = {"sdp": peer.localDescription.sdp, "pc_id": id, "restart_pc": True}
        assert (await his.post("/api/offer", json=takeover)).json()["pc_id"] != id

        async with api(annie, annie.token, params={"user": "mira"}) as home:

            async def calls():
                return (await home.get("/api/calls")).json()

            async def ended():
                return await calls() == []

            await until(calls)
            await engine.people.revoke("mira")
            await until(lambda: peer.connectionState == "closed")
            await until(ended)


async def test_a_malformed_offer_is_refused_and_starts_no_call(serve, claude):
    offers = [
        {},
        {"sdp": ["m=audio"]},
        {"sdp": "m=audio"},
        {"sdp": "m=audio", "type": []},
        {"sdp": "m=audio", "pc_id": ["a"]},
        {"sdp": "m=audio", "requestData": {"scope": 1}},
        {"sdp": "v=0\r\nm=audio 9 RTP/AVP 0\r\n"},
        {"pc_id": [], "candidates": 1},
    ]
    async with api(annie := await serve(), annie.token) as client:
        for offer, method in itertools.product(offers, ("POST", "PATCH")):
            response = await client.request(method, "/api/offer", json=offer)
            assert response.is_client_error, (method, offer)
        assert (await client.get("/api/calls")).json() == []


@pytest.fixture
def certificate(tmp_path):
    """A self-signed certificate for 127.0.0.1, with its key in the same file."""
    key, now = ed25519.Ed25519PrivateKey.generate(), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=Annie")
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    day = timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    signed = builder.add_extension(address, critical=False).sign(key, None)
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    (path := tmp_path / "annie.pem").write_bytes(signed.public_bytes(pem) + secret)
    return path


async def test_with_a_certificate_annie_serves_https_and_talk_still_gets_in(
    serve, engine, claude, certificate, home, capsys
):
    token = await engine.people.add("mira")
    annie = await serve(ANNIE_TLS_CERT=certificate)
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trusting.load_verify_locations(certificate)
    async with api(annie, "", verify=trusting, auth=("proxy", "its own")) as client:
        assert client.base_url.scheme == "https"
        assert (await client.get("/")).is_success and (
            await client.get("/static/main.js")
        ).is_success
        signed = await client.post("/api/sign-in", json={"token": token})
        assert "Secure" in signed.headers["set-cookie"]
        assert (await client.get("/api/me")).json()["user"] == "mira"
    with server.published(home, annie.reach):
        assert (home / "server.json").stat().st_mode & 0o777 == 0o600
        options = {"out": None, "as_json": True, "user": "mira", "resume": None}
        await talk(annie.settings, ["Hello."], None, **options)
    assert json.loads(capsys.readouterr().out)["turns"][0]["reply"]
    assert len(await engine.sessions("mira")) == 1


@pytest.mark.parametrize(
    ("host", "variables", "named"),
    [
        ("0.0.0.0", {}, "annie users add"),
        ("127.0.0.1", {"ANNIE_TLS_CERT": "missing.pem"}, "ANNIE_TLS_CERT"),
        ("127.0.0.1", {"ANNIE_TLS_CERT": __file__}, "PEM"),
        ("127.0.0.1", {"ANNIE_TLS_KEY": "key.pem"}, "needs ANNIE_TLS_CERT"),
        ("127.0.0.1", {"ANNIE_TURN_URL": "turn:relay.example"}, "ANNIE_TURN_PASSWORD"),
    ],
)
async def test_an_unsafe_start_is_refused_before_anything_is_loaded(
    configure, database_url, monkeypatch, host, variables, named
):
    monkeypatch.setattr("voice.services.open_services", None)
    with pytest.raises(SettingError, match=named), listen(host, 0) as listener:
        await server.running(configure(**variables), listener, print).__aenter__()


def test_the_ice_settings_become_servers(configure):
    assert ice_servers(configure()) == []
    settings = configure(
        ANNIE_STUN_URL="stun:relay.example",
        ANNIE_TURN_URL="turns:relay.example:5349",
        ANNIE_TURN_USERNAME="annie",
        ANNIE_TURN_PASSWORD="hunter2",
    )
    assert [(one.urls, one.username, one.credential) for one in ice_servers(settings)] == [
        ("stun:relay.example", None, None),
        ("turns:relay.example:5349", "annie", "hunter2"),
    ]
    assert "hunter2" not in repr(settings)
