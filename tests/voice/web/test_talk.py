import re
import threading
from datetime import UTC, datetime

import pytest
from playwright.async_api import expect

from tests.fakes.serving import Reply
from tests.voice.web.helpers import (
    HEBREW,
    MARKUP,
    SPY,
    Proxy,
    api,
    tls_context,
    type_message,
    write_session,
)
from tests.waiting import until

pytestmark = pytest.mark.asyncio(loop_scope="session")

LONG_AGO = datetime(2024, 5, 6, 9, tzinfo=UTC)


def said(page, role):
    return page.get_by_role("log").locator(f".{role} > .said")


async def start_talking(page):
    await page.get_by_role("button", name="Start talking").click()
    await expect(said(page, "assistant").first).to_contain_text("Hi")


async def spoken_turn(page):
    await start_talking(page)
    greeting = await page.evaluate("seen.played")
    await expect(said(page, "user").filter(has_text="near the river").first).to_be_visible()
    await expect(said(page, "assistant").filter(has_text="I heard you.").first).to_be_visible()
    assert await page.evaluate("seen.played") > greeting


async def test_a_spoken_turn_is_heard_answered_aloud_and_recorded(visit, site):
    page = await visit(before=SPY)
    await spoken_turn(page)

    seen = await page.evaluate("seen")
    assert seen["asked"][0]["echoCancellation"] is True
    assert seen["locks"] == 1
    assert re.search("connecting.*listening.*thinking.*speaking", " ".join(seen["states"]))
    assert "river" in site.claude.streamed[-1].last_text
    await expect(page.get_by_role("meter", name="Context")).to_have_attribute(
        "aria-valuetext", re.compile(r"^[1-9][\d,]* tokens · clears tools at 50K · compacts at 80K")
    )
    await until(lambda: page.evaluate("level.value > 0.3"))

    (session,) = await api(page, site, "calls")
    await page.get_by_role("button", name="Hang up").click()
    assert await page.evaluate("seen.tracks.map((track) => track.readyState)") == ["ended"]
    journal = site.home / "transcripts" / "default" / f"{session}.jsonl"
    await until(lambda: '"reason":"hangup"' in journal.read_text())
    assert "near the river" in journal.read_text()


async def test_audio_flows_both_ways_through_a_tls_proxy_with_another_name(visit, site, tmp_path):
    async with Proxy(site).serving(site.sockets["https"], tls_context(tmp_path)):
        page = await visit(url=site.public["https"], before=SPY)
        sockets = []
        page.on("websocket", lambda socket: sockets.append(socket.url))
        await spoken_turn(page)
        assert sockets[0].startswith(site.public["https"].replace("https", "wss"))
        await page.close()


async def test_an_insecure_origin_explains_that_the_microphone_needs_https(visit, site):
    async with Proxy(site).serving(site.sockets["http"]):
        page = await visit(url=site.public["http"])
        await page.get_by_role("button", name="Start talking").click()
        await expect(page.locator("#alerts")).to_contain_text("microphone needs HTTPS")
        await type_message(page, "Typing still works.")
        await expect(said(page, "assistant")).to_have_text("I heard you.")
        await page.close()


async def test_typing_needs_no_microphone_and_markup_stays_text(visit, site):
    page = await visit(before=SPY)
    finish = threading.Event()
    site.claude.say(Reply(MARKUP, hold=finish))
    await type_message(page, HEBREW)
    await expect(page.locator("#state")).to_have_text("Thinking…")
    finish.set()

    await expect(said(page, "assistant")).to_have_text(MARKUP)
    await expect(said(page, "user")).to_have_text(HEBREW)
    await expect(said(page, "user")).to_have_css("direction", "rtl")
    await expect(page.locator("#state")).to_have_text("Ready")
    assert await page.locator("main img, main script, #live *").count() == 0
    assert await page.evaluate("seen.asked") == []


async def test_a_reply_links_to_the_memories_behind_it(visit, site):
    write_session(site, "locker", "Hello there.", "The code of my gym locker is 4172.", at=LONG_AGO)
    for number in range(12):  # which crowd it out of the briefing
        write_session(site, f"walk{number}", f"I walked {number} miles along the coast path.")
    page = await visit()
    await until(lambda: api(page, site, "search?q=locker"))
    await type_message(page, "What is the code of my gym locker?")

    await page.get_by_role("log").get_by_text("Drew on").click()
    await page.get_by_role("link", name="locker is 4172").click()
    await expect(page.locator(".line:focus")).to_contain_text("locker is 4172")
    await page.get_by_role("link", name="Talk").click()
    await expect(page.locator("#state")).to_have_text("Ready")


async def test_a_dropped_link_sounds_a_tone_and_keeps_its_session(visit, site):
    async with Proxy(site).serving() as proxy:
        page = await visit(url=proxy.url, before=SPY)
        await page.get_by_role("button", name="Options").click()
        await page.get_by_label("Push to talk").check()
        await start_talking(page)
        before = await api(page, site, "calls")

        proxy.cut()
        await expect(page.locator("#state")).to_have_text("Reconnecting…")
        assert await page.evaluate("seen.notes") > 0
        await type_message(page, "Typed while the link was down.")
        proxy.up = True

        await expect(said(page, "assistant").last).to_have_text("I heard you.")
        assert await api(page, site, "calls") == before
        assert await said(page, "user").all_inner_texts() == ["Typed while the link was down."]
        assert await said(page, "assistant").count() == 2  # no second greeting
        await page.close()


async def test_waking_from_suspension_replaces_the_link_and_keeps_the_session(visit, site):
    page = await visit(before=SPY)
    await type_message(page, "Before the nap.")
    await expect(said(page, "assistant")).to_have_count(1)
    before = await api(page, site, "calls")

    async with page.expect_websocket(lambda socket: f"resume={before[0]}" in socket.url):
        await page.evaluate("{ const now = Date.now; Date.now = () => now() + 3_600_000; } 0")
    await type_message(page, "After the nap.")
    await expect(said(page, "assistant")).to_have_count(2)
    assert "Before the nap." in site.claude.streamed[-1].prompt
    assert await api(page, site, "calls") == before


async def test_mute_push_to_talk_and_a_changed_headset_reach_the_microphone(visit):
    page = await visit(before=SPY)
    await start_talking(page)

    def open_is(expected):
        return until(lambda: page.evaluate(f"seen.tracks.at(-1).enabled === {expected}"))

    await page.get_by_role("button", name="Mute").click()
    await open_is("false")
    await page.evaluate("seen.tracks[0].dispatchEvent(new Event('ended'))")
    await until(lambda: page.evaluate("seen.tracks.length === 2"))
    await open_is("false")
    await page.get_by_role("button", name="Mute").click()
    await open_is("true")

    await page.get_by_role("button", name="Options").click()
    (chosen,) = await page.get_by_role("combobox", name="Microphone").select_option(index=2)
    await until(lambda: page.evaluate("seen.tracks.length === 3"))
    assert await page.evaluate("seen.tracks[2].getSettings().deviceId") == chosen
    assert await page.evaluate("seen.tracks[1].readyState") == "ended"

    await page.get_by_label("Push to talk").check()
    await open_is("false")
    await page.get_by_role("button", name="Hold to talk").focus()
    await page.keyboard.down("Space")
    await open_is("true")
    await page.keyboard.up("Space")
    await open_is("false")


async def test_a_second_tab_can_take_the_call_over(visit, site):
    first = await visit()
    await type_message(first, "Said in the first tab.")
    await expect(said(first, "assistant")).to_have_count(1)
    before = await api(first, site, "calls")

    second = await visit()
    await second.get_by_role("button", name="Take over").click()
    await expect(first.locator("#alerts")).to_contain_text("moved to another tab")
    await expect(said(second, "user").first).to_have_text("Said in the first tab.")
    await expect(second.locator("#state")).to_have_text("Listening")
    assert await api(second, site, "calls") == before


async def test_incognito_leaves_no_words_behind(visit, site):
    page = await visit()
    await page.get_by_role("button", name="Options").click()
    await page.get_by_label("Incognito").check()
    await type_message(page, "A surprise party for the neighbours.")
    await expect(said(page, "assistant")).to_have_count(1)
    await expect(page.locator("#state")).to_have_text("Ready · incognito")
    await page.get_by_role("button", name="End chat").click()
    assert not any("surprise party" in path.read_text() for path in site.home.rglob("*.jsonl"))


async def test_words_typed_to_an_unreachable_server_are_given_back(visit, site):
    async with Proxy(site).serving() as proxy:
        page = await visit(url=proxy.url)
    await type_message(page, "Do not lose this.")
    await expect(page.locator("#alerts")).to_contain_text("can’t be reached")
    await expect(page.get_by_role("textbox", name="Message")).to_have_value("Do not lose this.")
