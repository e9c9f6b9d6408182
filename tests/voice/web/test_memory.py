import pytest
from playwright.async_api import expect

from context_engine.memory.records import Draft, Origin
from tests.voice.web.helpers import HEBREW, MARKUP, api, type_message, write_session
from tests.waiting import until

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def confirm_forgetting(page, preview):
    dialog = page.get_by_role("dialog")
    await expect(dialog).to_contain_text(preview)
    await dialog.get_by_role("button", name="Forget").click()
    await expect(dialog).to_have_count(0)


async def test_a_fact_is_added_edited_with_its_history_kept_and_forgotten(visit, site):
    page = await visit("#/memory")
    await page.get_by_role("textbox", name="New fact").fill(f"My bicycle is green {MARKUP}")
    await page.keyboard.press("Enter")
    await page.get_by_role("link", name=MARKUP).click()

    await page.get_by_role("textbox", name="Text").fill("My bicycle is orange")
    await page.get_by_role("button", name="Save").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text("My bicycle is orange")
    await expect(page.locator(".card.past")).to_contain_text(MARKUP)
    assert await page.locator("main img, main script").count() == 0
    assert "bicycle is orange" in (await api(page, site, "briefing"))["text"]

    await page.get_by_role("button", name="Forget this").click()
    await confirm_forgetting(page, "My bicycle is orange")
    await expect(page.get_by_role("heading", level=1)).to_have_text("Memory")
    assert "orange" not in str(await api(page, site, "memories?all=true"))


async def test_held_writes_are_approved_or_rejected(visit, own_site):
    async with own_site() as (url, engine):
        for text in ("The ferry leaves at nine", "The bank has a new address"):
            await engine.memory.add("default", Draft(text), Origin("model", tainted=True))
        page = await visit("#/memory", url=url)
        waiting = page.locator(".waiting")
        await waiting.filter(has_text="ferry").get_by_role("button", name="Approve").click()
        await expect(page.get_by_role("link", name="The ferry leaves")).to_be_visible()
        await waiting.filter(has_text="bank").get_by_role("button", name="Reject").click()
        await expect(page.get_by_text("bank")).to_have_count(0)
        kept = await engine.memory.memories("default")
        assert [memory.text for memory in kept] == ["The ferry leaves at nine"]
        assert await engine.memory.pending("default") == []


async def test_a_refusal_is_explained_and_keeps_what_was_typed(visit):
    page = await visit("#/memory")
    box = page.get_by_role("textbox", name="New fact")
    await box.fill("My password is tr0ub4dor&3")
    await page.keyboard.press("Enter")
    await expect(page.locator("#browse [role=alert]")).to_contain_text("password")
    await expect(box).to_have_value("My password is tr0ub4dor&3")


async def test_a_loop_is_in_the_digest_until_it_is_marked_as_done(visit, site):
    page = await visit("#/memory?tab=loop")
    await page.get_by_role("textbox", name="New loop").fill("Oil the garden gate")
    await page.keyboard.press("Enter")
    await page.get_by_role("link", name="Oil the garden gate").click()
    assert "garden gate" in str((await api(page, site, "digest"))["promises"])
    await page.get_by_role("button", name="Mark as done").click()
    await expect(page.get_by_text("Until")).to_be_visible()
    assert "garden gate" not in str((await api(page, site, "digest"))["promises"])


async def test_a_note_is_written_revised_and_shown_in_the_next_briefing(visit):
    page = await visit("#/memory?tab=notes")
    await page.get_by_text("New note").click()
    await page.get_by_role("textbox", name="Path").fill("/memories/tea.md")
    await page.get_by_role("textbox", name="Text of the note").fill(HEBREW)
    await page.get_by_role("button", name="Save").click()
    note = page.get_by_role("article").filter(has_text="/memories/tea.md")
    await expect(note.locator(".said")).to_have_css("direction", "rtl")

    await note.get_by_text("Edit").click()
    await note.get_by_role("textbox").fill("Likes jasmine tea.")
    await note.get_by_role("button", name="Save").click()
    await note.get_by_text("2 versions").click()
    await expect(note.get_by_text(HEBREW)).to_be_visible()

    await page.get_by_role("link", name="Next briefing").click()
    await expect(page.locator(".briefing")).to_contain_text("Likes jasmine tea.")


async def test_a_memorys_picture_links_its_source_and_the_talk_that_it_shaped(visit, site):
    first = await visit()
    await type_message(first, "Remember that my tortoise is called Pebble.")
    await expect(first.get_by_role("log").locator(".assistant")).to_have_count(1)
    await first.get_by_role("button", name="End chat").click()
    site.claude.say("She is called Pebble.")
    await type_message(first, "What is my tortoise called?")
    await first.get_by_role("log").get_by_text("Drew on").click()
    link = first.locator("#log a[href^='#/memory/']").filter(has_text="Pebble")
    id = (await link.get_attribute("href")).rpartition("/")[2]
    await first.get_by_role("button", name="End chat").click()
    await until(lambda: api(first, site, f"influence/impact?id={id}"))
    await link.dispatch_event("click")  # it is folded away if the briefing held it

    await expect(first.get_by_role("group", name="Sources")).to_contain_text("Remember that my")
    await first.get_by_role("group", name="Influence").get_by_role("link").click()
    await expect(first.locator("#browse .lines")).to_contain_text("She is called Pebble.")


async def test_forgetting_words_shows_what_would_go_and_waits_for_a_yes(visit, site):
    write_session(site, "nickname", "At school they called me Gherkin.", "I also liked chess.")
    page = await visit("#/memory")
    await page.get_by_text("Forget something").click()
    await page.get_by_role("textbox", name="Words to forget").fill("Gherkin")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("dialog")).to_contain_text("1 message")
    await page.keyboard.press("Escape")
    assert await api(page, site, "search?q=Gherkin")

    await page.get_by_role("button", name="Show what would go").click()
    await confirm_forgetting(page, "called me Gherkin")
    assert not await api(page, site, "search?q=Gherkin")

    await page.goto(f"{site.url}/#/session/nickname")
    await page.get_by_role("button", name="Forget this session").click()
    await confirm_forgetting(page, "1 session")
    assert not await api(page, site, "search?q=chess")
