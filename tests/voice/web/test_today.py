"""Today, ringing and Settings."""

import re

import pytest
from playwright.async_api import expect

from tests.fakes.receiver import Receiver
from tests.voice.web.helpers import SPY, api, follow, press, told
from tests.waiting import until

pytestmark = pytest.mark.asyncio(loop_scope="session")

NOTIFYING = """
document.hasFocus = () => false;
window.Notification = class {
  static permission = "granted";
  constructor(title, {body}) { window.notified = body; }
};
"""


async def plan(page, what, when):
    await page.get_by_role("textbox", name="What").fill(what)
    await page.get_by_role("textbox", name="When").fill(when)
    await page.keyboard.press("Enter")


async def test_timers_the_agenda_and_lists_are_changed_in_place(visit, site):
    page = await visit("#/today", timezone_id="Asia/Tokyo")
    await press(page, "5 min")
    await expect(page.get_by_role("timer")).to_have_text(re.compile(r"^[34]:\d\d$"))
    await press(page, "Cancel")
    await expect(page.get_by_role("timer")).to_have_count(0)

    await plan(page, "Call the vet", "when pigs fly")
    await expect(page.locator("#browse [role=alert]")).to_be_visible()
    await plan(page, "Call the vet", "tomorrow at 9 am")
    await expect(page.get_by_role("heading", name="Tomorrow")).to_be_visible()
    await plan(page, "Call the vet", "tomorrow at 9 am")
    await told(page, "That was there already")
    await expect(page.get_by_role("button", name="Undo")).to_have_count(0)
    await expect(page.get_by_role("textbox", name="What")).to_be_empty()
    await page.get_by_text("Edit").click()
    await page.get_by_role("textbox", name="Text").fill("Call the farrier")
    await page.get_by_role("textbox", name="New time").fill("tomorrow at 4 pm")
    (item,) = await api(page, site, "agenda")
    await page.request.patch(f"{site.url}/api/agenda/{item['id']}", data={"at": "3 May"})
    await press(page, "Save")
    await expect(page.locator("#browse [role=alert]")).to_contain_text("set for 3 May")
    await press(page, "Save")
    await press(page, "Done: Call the farrier")
    await expect(page.get_by_text("Nothing is planned")).to_be_visible()
    await press(page, "Undo")
    await expect(page.locator(".entry")).to_contain_text("16:00")
    (item,) = await api(page, site, "agenda?timezone=UTC")
    assert (item["text"], item["kind"], item["due_at"][11:16]) == (
        "Call the farrier",
        "reminder",
        "07:00",
    )

    await page.get_by_text("New list").click()
    await page.get_by_role("textbox", name="Name of the list").fill("Shopping")
    await page.get_by_role("textbox", name="First item").fill("Oats")
    await page.keyboard.press("Enter")
    await page.get_by_role("textbox", name="Add to shopping").fill("Figs")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("button", name="Done: Figs")).to_be_visible()
    await press(page, "Done: Oats")
    await told(page, "Done: Oats")
    assert [one["text"] for one in (await api(page, site, "lists"))[0]["items"]] == ["Figs"]
    await follow(page, "History")
    await expect(page.locator("#toast")).to_be_empty()


async def test_what_falls_due_rings_in_every_tab_with_no_call(visit, site):
    other = await visit("#/history", before=SPY + NOTIFYING)
    page = await visit("#/today", beside=other)
    await plan(page, "Take the bread out", "in 2 seconds")
    for tab in (page, other):
        await expect(tab.locator("#rings")).to_contain_text("Take the bread out")
    assert await page.evaluate("seen.notes") > 0
    await until(lambda: page.evaluate("window.notified === 'Take the bread out'"))

    await press(page, "Snooze")
    await told(page, "It will ring again")
    await expect(other.locator("#rings")).to_be_empty()
    assert [item["state"] for item in await api(page, site, "agenda")] == ["open"]


async def test_settings_are_saved_heard_and_tested(visit, site):
    page = await visit("#/settings", before=SPY)
    await expect(page.locator(".facts")).to_contain_text(re.compile("Whisper.*go to.*past 80,000"))
    await page.get_by_label("Voice").fill("/etc/voice.onnx")
    await press(page, "Save")
    await expect(page.locator("#browse [role=alert]")).to_contain_text("Give a voice's name")
    await page.get_by_label("Voice").fill("nobody")
    await press(page, "Save")
    await expect(page.locator("#browse [role=alert]")).to_contain_text("Choose one such as en_")
    await page.reload()
    await expect(page.get_by_text("not saved yet")).to_be_visible()
    assert (await api(page, site, "settings"))["voice"] is None
    await page.get_by_label("Voice").fill("")
    await page.get_by_label("Time zone").select_option("Asia/Tokyo")
    await press(page, "Save and hear a sample")
    await until(lambda: page.evaluate("seen.played"))

    with Receiver() as receiver:
        await page.get_by_label("Send reminders to").fill(receiver.address)
        assert "json:" not in await page.evaluate("JSON.stringify(sessionStorage)")
        await press(page, "Save addresses")
        await press(page, "Send a test")
        await told(page, "The test was sent.")
        assert "This is a test" in receiver.got[0].body
        await page.reload()  # so that no redraw is still to come
        box = page.get_by_label("Send reminders to")
        for text, why in (("me@example.org", "no Apprise"), (receiver.address, "not confirm")):
            await box.fill(text)
            await press(page, "Save addresses")
            await expect(page.locator("#browse [role=alert]")).to_contain_text(why)
            await expect(box).to_have_value(text)
    test = f"{site.url}/api/settings/test"

    async def failed():
        return (await (await page.request.post(test)).json()).get("reasons")

    assert "JSON service could not be reached" in (await until(failed))[0]
    assert receiver.host not in str(await api(page, site, "settings"))
    await page.request.patch(f"{site.url}/api/settings", data={"notify": []})

    await follow(page, "Today")  # the chosen zone comes before the browser's
    await plan(page, "Water the ferns", "tomorrow at 9 am")
    await expect(page.locator(".entry")).to_contain_text("09:00")
    assert (await api(page, site, "agenda"))[0]["due_at"].endswith("T09:00:00+09:00")
