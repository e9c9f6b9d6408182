import re
import zipfile
from datetime import UTC, datetime, timedelta

import pytest
from playwright.async_api import expect

from tests.fixtures.engine import START, line
from tests.voice.web.helpers import HEBREW, MARKUP, api, write_session
from tests.waiting import until

pytestmark = pytest.mark.asyncio(loop_scope="session")


def on(*day):
    return datetime(*day, 9, tzinfo=UTC)


async def test_every_file_of_the_page_carries_the_content_policy(visit, site):
    page = await visit()
    for path in ("", "static/main.js", "static/index.html"):
        response = await page.request.get(f"{site.url}/{path}")
        assert "default-src 'none'" in response.headers["content-security-policy"]


async def test_sessions_are_listed_by_day_and_their_words_stay_text(visit, site):
    write_session(site, "odd", MARKUP, ("other", HEBREW), title=MARKUP, at=on(2025, 7, 1))
    page = await visit("#/history")
    await expect(page.get_by_role("heading", name="1 July 2025")).to_be_visible()
    await expect(page.get_by_role("link", name="History")).to_have_attribute("aria-current", "page")

    await page.get_by_role("link", name=MARKUP).click()
    await expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    await expect(page.get_by_role("heading", level=1)).to_be_focused()
    await expect(page.locator("#browse .said")).to_have_text([MARKUP, HEBREW])
    await expect(page.get_by_text(HEBREW).last).to_have_css("direction", "rtl")
    assert await page.locator("main img, main script").count() == 0


async def test_search_highlights_matches_within_the_dates_and_ask_gives_sources(visit, site):
    write_session(site, "kayak1", "🛶🛶 My <i>kayak</i> is yellow.", at=on(2025, 2, 3))
    write_session(site, "kayak2", "The kayak has a leak.", at=on(2025, 8, 3))
    page = await visit("#/history")
    await page.get_by_role("searchbox").fill("kayak")
    await page.keyboard.press("Enter")
    await expect(page.locator("mark")).to_have_text(["kayak", "kayak"])

    await page.get_by_text("Search between dates").click()
    await page.get_by_label("To", exact=True).fill("2025-02-03")
    await page.get_by_role("button", name="Search").click()
    await expect(page.locator(".quotation .said")).to_have_text(["🛶🛶 My <i>kayak</i> is yellow."])

    await page.get_by_role("searchbox").fill("Does the kayak leak?")
    await page.get_by_role("button", name="Ask").click()
    await expect(page.locator(".card[role=status]")).to_contain_text("has a leak")
    await page.get_by_role("link", name="has a leak").click()
    await expect(page.locator(".line:focus")).to_contain_text("The kayak has a leak.")


async def test_a_weeks_digest_shows_open_promises_and_steps_through_time(visit, site):
    write_session(site, "ladder", "I'll return the ladder to the neighbour.", at=on(2023, 4, 5))
    page = await visit("#/history?digest=week&on=2023-04-12")
    await expect(page.get_by_text("0 sessions")).to_be_visible()
    await page.get_by_role("link", name="Earlier").click()
    await expect(page.get_by_text(re.compile(r"3\s*–\s*9 Apr 2023"))).to_be_visible()
    await expect(page.locator(".quotation")).to_contain_text("return the ladder")


async def test_a_session_shows_its_latency_its_tokens_and_its_cost(visit, site):
    timings = {"heard_ms": 300, "recalled_ms": 320, "first_token_ms": 800, "first_audio_ms": 1000}
    traces = [
        {"timings": timings, "context_tokens": 51_000, "cost_usd": 0.01},
        {"context_tokens": 80_000, "edits": [{"type": "clear_tool_uses_20250919"}]},
        {"edits": [{"type": "compaction"}], "cost_usd": 0.015},
        {"guess": "discarded", "context_tokens": 90_000, "cost_usd": 0.005},
        {"timings": {"first_token_ms": 500}, "context_tokens": 4000},
        {"timings": "soon", "context_tokens": "many", "edits": [None], "cost_usd": "1", "uses": 3},
    ]
    more = b"".join(
        line(type="trace", id=f"r{n}", at=START, reply="m2", **t) for n, t in enumerate(traces)
    )
    write_session(site, "traced", "Hello.", ("assistant", "Hi."), end=False, more=more)
    page = await visit("#/session/traced", viewport={"width": 320, "height": 640})

    await expect(page.get_by_text("estimated cost $0.0300")).to_be_visible()
    first = page.get_by_role("img", name="Hearing 300 ms, Recall 20 ms, Model 480 ms, Voice 200 ms")
    whole, model = await first.bounding_box(), await first.locator("i").nth(2).bounding_box()
    assert (model["x"] - whole["x"]) / whole["width"] == pytest.approx(0.32, abs=0.01)
    assert model["width"] / whole["width"] == pytest.approx(0.48, abs=0.01)
    plot = page.get_by_role("img", name="51,000 tokens at first, 80,000 at most, 4,000 at last")
    await expect(plot.locator("title")).to_have_text(["Clearing at turn 2", "Compaction at turn 3"])
    assert await page.evaluate("browse.scrollWidth <= browse.clientWidth")


async def test_a_missing_session_is_named(visit):
    page = await visit("#/session/nowhere")
    await expect(page.locator("#browse [role=alert]")).to_contain_text("no session 'nowhere'")


async def test_files_are_imported_by_dropping_or_choosing_and_exported_again(visit, site):
    page = await visit()
    captions = "WEBVTT\n\n00:01.000 --> 00:03.000\n<v Ines>The harbour survey starts in May.\n"
    drop = await page.evaluate_handle(
        """(text) => {
          const transfer = new DataTransfer();
          transfer.items.add(new File([text], "<b>meeting.vtt"));
          return transfer;
        }""",
        captions,
    )
    await page.dispatch_event("#scroller", "drop", {"dataTransfer": drop})
    report = page.get_by_role("region", name="Import and export").get_by_role("status")
    await expect(report).to_contain_text("<b>meeting.vtt: 1 new session, 1 new message.")
    assert (await api(page, site, "search?q=harbour survey"))[0]["speaker"] == "Ines"

    async with page.expect_file_chooser() as choosing:
        await page.get_by_role("button", name="Import files").click()
    file = {"name": "list.txt", "mimeType": "text/plain", "buffer": b"eggs, flour"}
    await (await choosing.value).set_files(file)
    await expect(report.locator(".notice")).to_contain_text("list.txt")

    async with page.expect_download() as downloading:
        await page.get_by_role("link", name="Export everything").click()
    with zipfile.ZipFile(await (await downloading.value).path()) as export:
        assert any(b"harbour survey" in export.read(name) for name in export.namelist())


async def test_a_long_history_comes_a_page_at_a_time(visit, site):
    for day in range(55):
        write_session(site, f"diary{day}", f"Entry {day}.", at=on(2020, 1, 1) + timedelta(day))
    page = await visit()
    await until(lambda: api(page, site, "search?q=Entry 54"))
    await page.get_by_role("link", name="History").click()
    await expect(page.locator("a.card")).to_have_count(50)
    await page.get_by_role("button", name="Show more").click()
    await expect(page.locator("a.card").last).to_contain_text("Entry 0.")
