import re

import pytest
from playwright.async_api import expect

from context_engine.memory.records import Draft, Origin
from tests.voice.web.helpers import (
    HEBREW,
    MARKUP,
    api,
    follow,
    press,
    told,
    type_message,
    write_session,
)
from tests.waiting import until

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def confirm_forgetting(page, preview):
    dialog = page.get_by_role("dialog")
    await expect(dialog).to_contain_text(preview)
    await dialog.get_by_role("button", name="Forget").click()
    await expect(dialog).to_have_count(0)


async def test_a_fact_is_added_edited_with_its_history_kept_and_forgotten(visit, site):
    page = await visit("#/memory?tab=fact")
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


async def test_held_writes_are_decided_without_losing_what_is_being_typed(visit, site):
    for text in ("The ferry leaves at nine", "The bank has a new address"):
        await site.engine.memory.add(site.user, Draft(text), Origin("model", tainted=True))
    page = await visit("#/memory")
    box, waiting = page.get_by_role("textbox", name="New fact"), page.locator(".waiting")
    await box.fill("Half a thou")
    await waiting.filter(has_text="ferry").get_by_role("button", name="Approve").click()
    await expect(page.get_by_role("link", name="The ferry leaves")).to_be_visible()
    await waiting.filter(has_text="bank").get_by_role("button", name="Reject").click()
    await expect(waiting).to_have_count(0)
    await page.reload()
    await expect(box).to_have_value("Half a thou")
    kept = await site.engine.memory.memories(site.user)
    assert [memory.text for memory in kept] == ["The ferry leaves at nine"]


async def test_the_profile_has_sources_and_each_change_says_what_it_did_and_is_undone(visit, site):
    write_session(site, "intro", "I'm allergic to walnuts.")
    page = await visit("#/memory", timezone_id="Pacific/Auckland")
    await expect(page.get_by_role("heading", name="Health")).to_be_visible()
    source = page.locator(".entry").filter(has_text="walnuts").get_by_role("link", name="source")
    await expect(source.first).to_have_attribute("href", re.compile("#/session/intro/m1|#/memory/"))

    box = page.get_by_role("textbox", name="New fact")
    for outcome in ("Added.", "Annie knew that already."):
        await box.fill("My kettle is blue")
        await page.keyboard.press("Enter")
        await told(page, outcome)
        await expect(page.get_by_role("link", name="kettle is blue")).to_be_visible()
        await expect(box).to_be_focused()

    async def kettles():
        return [one for one in await site.engine.memory.memories(site.user) if "kettle" in one.text]

    await expect(page.get_by_role("heading", name="Other facts")).to_be_visible()
    quote = page.locator(".entry").filter(has_text="walnuts")
    await quote.get_by_text("Edit", exact=True).click()
    await press(page, "Remove")
    await press(page, "Forget")
    await expect(quote).to_have_count(0)

    (blue,) = await kettles()
    assert blue.timezone == "Pacific/Auckland"
    await site.engine.memory.edit(site.user, blue.id, "My kettle is red", Origin("cli"))
    await page.reload()
    changed = page.locator(".entry").filter(has_text="Was: My kettle is blue")
    await changed.get_by_role("button", name="Undo").click()
    await told(page, "Back in force: My kettle is blue")
    assert [one.id for one in await kettles()] == [blue.id]


async def test_an_edit_of_a_memory_that_has_changed_shows_both(visit, site):
    memory = site.engine.memory
    old = await memory.add(site.user, Draft("My door is green"), Origin("cli"))
    page = await visit(f"#/memory/{old.id}")
    await page.get_by_role("textbox", name="Text").fill("My door is black")
    await memory.edit(site.user, old.id, "My door is white", Origin("cli"))
    await press(page, "Save")
    await expect(page.locator("#browse [role=alert]")).to_contain_text("My door is white")
    await expect(page.get_by_role("textbox", name="Text")).to_have_value("My door is black")
    await press(page, "Save")
    await expect(page.get_by_role("heading", level=1)).to_have_text("My door is black")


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
    await expect(page.get_by_text(re.compile(r"^Done \d"))).to_be_visible()
    assert "garden gate" not in str((await api(page, site, "digest"))["promises"])
    await press(page, "Reopen")
    await told(page, "Back in force")
    assert "garden gate" in str((await api(page, site, "digest"))["promises"])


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

    await follow(page, "Next briefing")
    await expect(page.locator(".briefing")).to_contain_text("Likes jasmine tea.")


async def test_no_note_is_overwritten_or_lost_silently(visit, site):
    async def write(name, text):
        command = {"command": "create", "path": f"/memories/{name}", "file_text": text}
        await site.engine.memory.notes.run(site.user, command, Origin("cli"))

    async def texts():
        return [note.text for note in await site.engine.memory.notes.files(site.user)]

    await write("a.md", "First.")
    await write("b.md", "Second.")
    page = await visit("#/memory?tab=notes")
    await page.get_by_text("New note").click()
    await page.get_by_role("textbox", name="Path").fill("/memories/a.md")
    await page.get_by_role("textbox", name="Text of the note").fill("Over it.")
    await press(page, "Save")
    await expect(page.locator("#browse [role=alert]")).to_contain_text(re.compile("exists.*First."))
    await press(page, "Cancel")
    await expect(page.get_by_role("textbox", name="Path")).to_have_count(0)

    a, b = (page.get_by_role("article").filter(has_text=name) for name in ("a.md", "b.md"))
    for note in (a, b):
        await note.get_by_text("Edit").click()
        await note.get_by_role("textbox").fill("Mine.")
    await write("b.md", "Theirs.")
    await a.get_by_role("button", name="Save").click()
    await expect(a).to_contain_text("2 versions")
    await b.get_by_role("button", name="Save").click()
    await expect(b.get_by_role("alert")).to_contain_text("Theirs.")
    await expect(b.get_by_role("textbox")).to_have_value("Mine.")
    assert await texts() == ["Mine.", "Theirs."]

    await b.get_by_role("button", name="Delete").click()
    await expect(b).to_have_count(0)
    await press(page, "Undo")
    await expect(b).to_have_count(1)
    assert await texts() == ["Mine.", "Theirs."]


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
    write_session(
        site, "nickname", *(f"Ana rang {n} times." for n in range(60)), "My manager is kind."
    )
    page = await visit("#/memory")
    note = {"path": "/memories/friends.md", "text": "Ana skis.\nBo swims."}
    await page.request.put(f"{site.url}/api/notes", data=note)
    await page.get_by_text("Forget something").click()
    await page.get_by_role("textbox", name="Words to forget").fill("Ana")
    await page.keyboard.press("Enter")
    for part in (
        "60 messages",
        "From the note /memories/friends.md: Ana skis.",
        "11 more would go",
    ):
        await expect(page.get_by_role("dialog")).to_contain_text(part)
    await page.keyboard.press("Escape")
    assert await api(page, site, "search?q=Ana")

    await press(page, "Show what would go")
    await confirm_forgetting(page, "Ana rang")
    await told(page, "Forgot 60 messages")
    left = (await api(page, site, "sessions/nickname"))["messages"]
    assert [one["text"] for one in left] == ["My manager is kind."]
