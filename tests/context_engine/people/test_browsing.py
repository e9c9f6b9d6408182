"""The routes that the page needs, where a browser does not reach their edges."""

from datetime import UTC, datetime

from context_engine.store.queries import EVERYONE
from tests.fixtures.exports import vtt


async def test_a_link_loses_the_rights_that_its_user_lost_meanwhile(engine):
    people = engine.people
    await people.add("mira")
    (full,) = await people.tokens()
    await people.add("mira", read_only=True)
    first, second = await people.invite("mira"), await people.invite("mira")
    assert not people.grant(await people.redeem(first)).read_only
    await people.revoke("mira", full.id)
    assert people.grant(await people.redeem(second)).read_only


async def test_a_corrected_date_outlasts_another_import_and_an_emptied_database(engine, client):
    captions = vtt("<v Ines>The survey starts.", "<v Bo>At the harbour.")

    async def upload():
        return (await client.post("/api/import?modified=1700000000", content=captions)).json()

    route = f"/api/sessions/{(await upload())['conversations'][0]['session']}"
    for _ in range(2):
        moved = (await client.patch(route, json={"started_at": "2020-02-03T04:05"})).json()
        times = [moved["started_at"], *(one["at"] for one in moved["messages"]), moved["ended_at"]]
        assert times == [f"2020-02-03T04:05:0{second}Z" for second in "0011"]
    assert (await upload())["conversations"][0]["outcome"] == "known"

    async with engine.database.connection(EVERYONE) as connection:
        await connection.execute("DELETE FROM users")
    assert not (await engine.ingest()).rejected
    assert (await client.get(route)).json() | {"summary": None} == moved | {"summary": None}


async def test_only_an_import_is_moved_and_only_into_the_past(client, journal):
    before = (path := journal("call", "Hello.", source="voice")).read_bytes()
    for start, why in {datetime.now(UTC).isoformat(): "Only an", "9999-12-31T23:59": "now"}.items():
        answer = await client.patch("/api/sessions/call", json={"started_at": start})
        assert (answer.status_code, why in answer.json()["detail"]) == (400, True)
    assert path.read_bytes() == before


async def test_a_request_for_another_user_is_refused_whole(client):
    answer = await client.post("/api/memories?as=mira", json={"text": "I keep bees"})
    assert answer.status_code == 401
    assert (await client.get("/api/memories?as=default")).json() == []
