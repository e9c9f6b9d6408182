import re
import threading
from datetime import UTC, datetime

import pytest
import pytest_asyncio
from playwright.async_api import expect

from tests.fakes.serving import Reply
from tests.voice.web.helpers import (
    HEBREW,
    MARKUP,
    SPY,
    Proxy,
    api,
    follow,
    journal_of,
    press,
    recorded,
    said,
    tls_context,
    type_message,
    write_session,
)
from tests.waiting import until

pytestmark = pytest.mark.asyncio(loop_scope="session")

LONG_AGO = datetime(2024, 5, 6, 9, tzinfo=UTC)


LIVE = "seen.tracks.filter((track) => track.readyState === 'live').map((track) => track.enabled)"


def microphones_are(page, expected):
    """Wait until the open microphones are these, each as whether it lets sound through."""
    return until(lambda: page.evaluate(f"String({LIVE}) === '{expected}'"))


async def chat(page, text):
    replies = await said(page, "assistant").count()
    await type_message(page, text)
    await expect(said(page, "assistant")).to_have_count(replies + 1)


async def start_talking(page):
    await page.get_by_role("button", name="Start talking").click()
    await expect(page.locator("#gauge")).to_contain_text("tokens")


async def spoken_turn(page):
    await start_talking(page)
    await expect(said(page, "assistant").first).to_contain_text("Hi")
    greeting = await page.evaluate("seen.played")
    await expect(said(page, "user").filter(has_text="near the river").first).to_be_visible()
    await expect(said(page, "assistant").filter(has_text="I heard you.").first).to_be_visible()
    assert await page.evaluate("seen.played") > greeting


@pytest_asyncio.fixture(loop_scope="session")
async def tls_proxy(site, tmp_path):
    async with Proxy(site).serving(site.sockets["https"], tls_context(tmp_path)):
        yield site.public["https"]


async def test_a_spoken_turn_through_a_tls_proxy_is_answered_and_recorded(visit, site, tls_proxy):
    page = await visit(url=tls_proxy, before=SPY)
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

    (session,) = await page.evaluate("fetch('api/calls').then((answer) => answer.json())")
    await page.get_by_role("button", name="Hang up").click()
    assert await page.evaluate("seen.tracks.map((track) => track.readyState)") == ["ended"]
    journal = journal_of(site, session)
    await until(lambda: '"reason":"hangup"' in journal.read_text())
    assert "near the river" in journal.read_text()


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
        await expect(said(page, "assistant")).to_contain_text("Hi")
        before = await api(page, site, "calls")

        proxy.cut()
        await expect(page.locator("#state")).to_have_text("Reconnecting…")
        assert await page.evaluate("seen.notes") > 0
        await type_message(page, "Typed while the link was down.")
        await follow(page, "History")
        await expect(page.locator("#on-call")).to_contain_text("Microphone muted · Link lost")
        await follow(page, "Talk")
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
    await page.keyboard.down("Space")  # the box that was just ticked has the focus
    await open_is("true")
    await page.keyboard.up("Space")
    await open_is("false")
    await expect(page.get_by_label("Push to talk")).to_be_checked()

    await follow(page, "Today")
    await press(page, "Hang up")
    await microphones_are(page, "")


async def test_a_typed_chat_stays_typed_and_whole_when_it_moves_between_tabs(visit, site):
    first = await visit(before=SPY)
    await chat(first, "Said in the first tab.")
    before = await api(first, site, "calls")

    second = await visit(beside=first)
    await press(second, "Take over")
    await expect(second.get_by_role("textbox", name="Message")).to_be_focused()
    await expect(first.locator("#alerts")).to_contain_text("moved to another tab")
    await expect(said(second, "assistant")).to_have_count(1)
    await chat(second, "Said in the second.")
    assert await api(second, site, "calls") == before

    await press(first, "Take it back")
    await expect(first.locator("#log .said")).to_have_text([text for _, text in recorded(site)])
    await expect(first.locator("#state")).to_have_text("Ready")
    assert [await page.evaluate("seen.asked") for page in (first, second)] == [[], []]

    await press(second, "End chat")
    await type_message(second, "A chat of its own.")
    await expect(said(second, "assistant")).to_have_count(1)
    await press(first, "Start talking")
    await microphones_are(first, "true")
    await press(second, "Start talking")
    await press(second, "Take over")
    await microphones_are(second, "true")
    await microphones_are(first, "")


async def test_a_muted_call_stays_muted_over_a_takeover_and_a_reload(visit):
    first = await visit(before=SPY)
    await start_talking(first)
    await press(first, "Mute")

    second = await visit(before=SPY)
    await press(second, "Take over")
    await microphones_are(second, "false")
    await microphones_are(first, "")

    await second.reload()
    await expect(second.locator("#alerts")).to_contain_text("microphone is off")
    assert await second.evaluate("seen.asked") == []
    await press(second, "Continue")
    await microphones_are(second, "false")
    await expect(second.get_by_role("button", name="Mute")).to_have_attribute(
        "aria-pressed", "true"
    )


async def test_incognito_takes_a_call_over_survives_a_reload_and_leaves_no_words(visit, site):
    first = await visit()
    await chat(first, "On the record.")
    page = await visit()
    await press(page, "Options")
    await page.get_by_label("Incognito").check()
    await page.reload()
    await expect(page.locator("#welcome")).to_contain_text(
        "nothing that you say", use_inner_text=True
    )
    await expect(page.get_by_text("is remembered")).to_be_hidden()

    await press(page, "Take over")
    await expect(first.locator("#alerts")).to_contain_text("moved to another tab")
    await expect(said(page, "assistant")).to_have_count(1)
    await chat(page, "A surprise party for the neighbours.")
    assert "surprise" not in await page.evaluate("JSON.stringify(sessionStorage)")
    await page.reload()
    await expect(page.locator("#state")).to_have_text("Ready · incognito")
    await expect(said(page, "user")).to_have_text(["On the record.", re.compile("surprise")])
    await press(page, "End chat")
    assert recorded(site) == [("user", "On the record."), ("assistant", "I heard you.")]


async def test_the_chat_and_the_text_wait_through_an_outage_and_a_reload(visit, site):
    async with Proxy(site).serving() as proxy:
        page = await visit(url=proxy.url, before=SPY, service_workers="allow")
        await chat(page, "Before the outage.")
        all_kept = """Promise.all(
            ["./", ...performance.getEntriesByType("resource").map(({ name }) => name)]
                .filter((url) => url === "./" || url.includes("/static/"))
                .map((url) => caches.match(url))
        ).then((found) => found.every(Boolean))"""
        await until(lambda: page.evaluate(all_kept))
        await until(lambda: page.evaluate("Boolean(navigator.serviceWorker.controller)"))
        proxy.cut()
        await type_message(page, "Do not lose this.")
        await page.get_by_role("textbox", name="Message").fill("Nor this")

        await page.reload()
        await expect(page.locator("#unsent")).to_contain_text("Do not lose this.Not sent yet")
        await expect(said(page, "user")).to_have_text(["Before the outage."])
        await expect(page.get_by_role("textbox", name="Message")).to_have_value("Nor this")
        await press(page, "Start talking")
        await expect(page.locator("#alerts")).to_contain_text("Check that the server is running")
        assert await page.evaluate("seen.asked") == []

        proxy.up = True
        await expect(said(page, "assistant")).to_have_count(2)
        await expect(page.locator("#unsent")).to_be_empty()
        await page.close()


async def test_a_message_whose_answer_is_cut_off_is_recorded_and_answered_once(visit, site):
    async with Proxy(site).serving() as proxy:
        page = await visit(url=proxy.url)
        await chat(page, "Hello.")
        finish = threading.Event()
        for count, reply in [(4, Reply("Answered.")), (5, Reply("Never sent.", hold=finish))]:
            proxy.answering = False
            site.claude.say(reply)
            await type_message(page, "The same words.")
            await until(
                lambda count=count: len(recorded(site)) == count and not site.claude.turns.queue
            )
            proxy.cut()
            proxy.up = proxy.answering = True
            await expect(page.locator("#log .said")).to_have_count(count + count % 2)
            await expect(page.locator("#unsent")).to_be_empty()
        finish.set()
        texts = ["Hello.", "I heard you.", "The same words.", "Answered."]
        texts += ["The same words.", "I heard you."]
        await expect(page.locator("#log .said")).to_have_text(texts)
        await until(lambda: [text for _, text in recorded(site)] == texts)
        await page.close()


async def test_a_past_session_goes_on_and_the_captions_follow_the_journal(visit, site):
    write_session(site, "garden", *(f"Row {n} has leeks." for n in range(30)), at=LONG_AGO)
    page = await visit("#/session/garden", before=SPY)
    await press(page, "Continue")
    await expect(said(page, "user").last).to_be_in_viewport()

    finish = threading.Event()
    site.claude.say(Reply("Leeks, thirty times. " * 40, hold=finish))
    await type_message(page, "What is in the rows?")
    await follow(page, "History")
    finish.set()
    await expect(page.locator("#log .assistant")).to_have_count(1)
    await follow(page, "Talk")
    await expect(page.locator("#log .assistant > :last-child")).to_be_in_viewport()
    assert "Row 7 has leeks." in site.claude.streamed[-1].prompt

    site.claude.say(Reply("It began well. And then it went on. ", fault="stall"))
    await type_message(page, "Tell me more.")
    await expect(page.locator("#live")).to_contain_text("It began well.")
    await press(page, "End chat")
    await expect(page.get_by_role("textbox", name="Message")).to_be_focused()
    await expect(said(page, "assistant").last).to_contain_text("It began well.")
    assert await page.locator("#log .said").all_text_contents() == [t for _, t in recorded(site)]
    assert await page.evaluate("seen.asked") == []


async def test_forgetting_an_open_chat_clears_it_everywhere(visit, site):
    page = await visit()
    await page.get_by_role("button", name="Remember that").click()
    await expect(page.get_by_role("textbox", name="Message")).to_have_value(re.compile("tea"))
    await chat(page, "The quince tree is a secret.")
    await follow(page, "History")
    await page.locator("a.card").click()
    await page.get_by_role("button", name="Forget this session").click()
    await press(page, "Forget")
    await expect(page.get_by_text("Nothing has been said yet")).to_be_visible()
    await expect(page.get_by_text("quince")).to_have_count(0)
    assert await api(page, site, "sessions") == []
    assert "quince" not in await page.evaluate("JSON.stringify(sessionStorage)")
