import re
import zipfile
from datetime import UTC, datetime, timedelta

import pytest
from playwright.async_api import expect

from tests.fixtures.engine import START, line
from tests.fixtures.exports import chatgpt, zipped
from tests.voice.web.helpers import (
    HEBREW,
    MARKUP,
    api,
    follow,
    journal_of,
    press,
    told,
    write_session,
)
from tests.waiting import until

pytestmark = pytest.mark.asyncio(loop_scope="session")


def on(*day):
    return datetime(*day, 9, tzinfo=UTC)


async def test_sessions_are_listed_by_day_and_their_words_stay_text(visit, site):
    write_session(site, "odd", MARKUP, ("other", HEBREW), title=MARKUP, at=on(2025, 7, 1))
    page = await visit("#/history")
    await expect(page.get_by_role("heading", name="1 July 2025")).to_be_visible()
    await expect(page.get_by_role("link", name="History", exact=True)).to_have_attribute(
        "aria-current", "page"
    )

    await page.get_by_role("link", name=MARKUP).click()
    await expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    await expect(page.get_by_role("heading", level=1)).to_be_focused()
    await expect(page.locator("#browse .said")).to_have_text([MARKUP, HEBREW])
    await expect(page.get_by_text(HEBREW).last).to_have_css("direction", "rtl")
    assert await page.locator("main img, main script").count() == 0
    for path in ("", "static/main.js", "static/index.html"):
        response = await page.request.get(f"{site.url}/{path}")
        assert "default-src 'none'" in response.headers["content-security-policy"]

    await page.goto(f"{site.url}/#/session/nowhere")
    await expect(page.locator("#browse [role=alert] span")).to_have_text(
        "That session isn’t here. It may have been forgotten."
    )
    write_session(site, "nowhere", "Here after all.")
    await press(page, "Try again")
    await expect(page.locator("#browse .said")).to_have_text("Here after all.")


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

    asked = []
    page.on("request", lambda request: "/api/ask" in request.url and asked.append(request))
    await page.route("**/api/ask*", lambda route: route.abort(), times=1)
    await page.get_by_role("searchbox").fill("Does the kayak leak?")
    await press(page, "Ask")
    await expect(page.locator("#browse [role=alert]")).to_contain_text("can’t be reached")
    await press(page, "Ask")
    await expect(page.locator(".card[role=status]")).to_contain_text("is yellow")  # by the dates
    await page.get_by_role("link", name="is yellow").click()
    await expect(page.locator(".line:focus")).to_contain_text("is yellow")
    for again in (page.go_back, page.reload):
        await again()
        await expect(page.locator(".card[role=status]")).to_contain_text("is yellow")
    assert len(asked) == 2


async def test_one_box_finds_talks_memories_and_notes_and_shows_a_late_match(visit, site):
    write_session(site, "long", "Nothing of note here. " * 400 + "The heron came back.")
    write_session(site, "office", "A heron stood on the office roof.", scope="work")
    page = await visit("#/memory")
    await page.request.post(f"{site.url}/api/memories", data={"text": "I ring herons in June"})
    note = {"path": "/memories/birds.md", "text": "Saw a heron."}
    await page.request.put(f"{site.url}/api/notes", data=note)
    await page.get_by_role("searchbox").fill("heron")
    await page.keyboard.press("Enter")
    await expect(page.locator(".quotation")).to_have_count(3)
    for text, route in {"I ring herons": "#/memory/f", "Saw a heron": "tab=notes"}.items():
        await expect(page.get_by_role("link", name=text)).to_have_attribute(
            "href", re.compile(route)
        )

    await follow(page, "work")
    await expect(page.locator(".quotation")).to_have_count(4)
    hit = page.get_by_role("link", name="came back")
    assert len(await hit.inner_text()) < 200
    await hit.click()
    await expect(page.locator(".line mark")).to_be_in_viewport()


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


async def test_files_are_imported_by_dropping_or_choosing_and_exported_again(visit, site):
    page = await visit()
    captions = "WEBVTT\n\n00:01.000 --> 00:03.000\n<v Ines>The harbour survey starts in May.\n"
    drop = await page.evaluate_handle(
        """(text) => {
          const transfer = new DataTransfer();
          transfer.items.add(new File([text], "<b>meeting.vtt", {lastModified: 1.7e12}));
          return transfer;
        }""",
        captions,
    )
    await page.dispatch_event("#scroller", "drop", {"dataTransfer": drop})
    report = page.get_by_role("region", name="Import and export").get_by_role("status")
    await expect(report).to_contain_text("<b>meeting.vtt: 1 new session, 1 new message.")
    assert (await api(page, site, "search?q=harbour survey"))[0]["speaker"] == "Ines"
    await expect(report).to_contain_text("dated 2023-11-14")
    await press(page, "Ines")
    await expect(report).to_contain_text("1 message changed.")
    await expect(report).not_to_contain_text("--me")

    await report.get_by_role("link").click()
    await page.get_by_text("Correct the date").click()
    await page.get_by_label("Began").fill("2022-05-06T07:08")
    await press(page, "Save")
    await told(page, "Moved to 6 May 2022, 07:08")
    (hit,) = await api(page, site, "search?q=harbour&until=2022-05-06")
    assert '"started_at":"2022-05-06T07:08' in journal_of(site, hit["session"]).read_text()
    await page.go_back()
    await expect(report).to_contain_text("1 message changed.")

    async with page.expect_file_chooser() as choosing:
        await page.get_by_role("button", name="Import files").click()
    file = {"name": "list.txt", "mimeType": "text/plain", "buffer": b"eggs, flour"}
    await (await choosing.value).set_files(file)
    await expect(report.locator(".notice")).to_contain_text("list.txt")

    async with page.expect_download() as downloading:
        await page.get_by_role("link", name="Export everything").click()
    with zipfile.ZipFile(await (await downloading.value).path()) as export:
        assert any(b"harbour survey" in export.read(name) for name in export.namelist())


def chatgpt_zip(*texts):
    members = {"conversations.json": [chatgpt("c", *texts, title="Bread")]}
    members |= {"loaf.png": b"\x89PNG\r\n", "read me.md": "Some words"}
    return {"name": "export.zip", "mimeType": "application/zip", "buffer": zipped(members)}


async def test_the_report_tells_outcomes_apart_and_replies_keep_their_source(visit, site):
    reply = f"## Rye\n1. Mix **well**\n2. [Bake](javascript:alert(1))\n\n```\n{MARKUP}\n```"
    page = await visit("#/history")
    await follow(page, "Import and export")
    newest = page.get_by_role("article").first

    async def upload(outcome):
        await page.locator("input[type=file]").set_input_files(chatgpt_zip("Rye bread?", reply))
        await expect(newest).to_contain_text(outcome)

    await upload("1 new session, 2 new messages.")
    await upload("1 conversation was already here.")
    await expect(newest).to_contain_text("2 attachments and other files left aside")
    await expect(newest).not_to_contain_text("unknown")

    await newest.get_by_role("link", name="Bread").click()
    answer = page.locator("#browse .line.assistant")
    await expect(answer.locator(".who")).to_have_text("ChatGPT")
    await expect(answer.locator("li strong")).to_have_text("well")
    await expect(answer.locator("pre")).to_have_text(MARKUP)
    assert await answer.locator("a, img, script").count() == 0

    await page.get_by_role("button", name="Forget this session").click()
    await press(page, "Forget")
    await follow(page, "Import and export")
    await upload("2 messages were kept out")


async def test_a_long_list_keeps_its_place_survives_a_failure_and_jumps_to_a_date(visit, site):
    for day in range(60):
        write_session(site, f"diary{day}", f"Entry {day}.", at=on(2020, 1, 1) + timedelta(day))
    await site.engine.ingest(site.user)
    page = await visit("#/history")
    cards = page.locator("a.card")
    await expect(cards).to_have_count(50)
    await page.route("**/api/sessions?*", lambda route: route.abort(), times=1)
    await press(page, "Show more")
    await expect(page.locator("#browse [role=alert]")).to_contain_text("can’t be reached")
    await press(page, "Show more")

    await cards.nth(55).scroll_into_view_if_needed()
    scroll = await page.evaluate("browse.scrollTop")
    await cards.nth(55).click()
    await page.get_by_role("button", name="Forget this session").click()
    await page.go_back()
    await expect(page.get_by_role("dialog")).to_have_count(0)
    await expect(cards).to_have_count(60)
    await until(lambda: page.evaluate(f"browse.scrollTop === {scroll}"))

    await page.get_by_label("Jump to date").fill("2020-01-03")
    await expect(cards.locator("strong")).to_have_text(["Entry 2.", "Entry 1.", "Entry 0."])
