"""Signing in, and one user for each tab."""

from contextlib import nullcontext

import pytest
from playwright.async_api import expect

from context_engine.http.listening import listen
from context_engine.memory.records import Draft, Origin
from tests.fixtures.annie import QUICK
from tests.voice.web.helpers import press, said, type_message

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def sign_in(page, token):
    await page.get_by_label("Token").fill(token)
    await page.keyboard.press("Enter")


async def test_a_new_annie_needs_no_sign_in_until_there_is_a_token(
    visit, site, open_engine, configure, monkeypatch
):
    from voice import server, services

    monkeypatch.setattr(services, "engine_process", nullcontext)
    settings = configure(**QUICK | site.claude.variables)
    with listen("127.0.0.1", 0) as listener:
        running = server.running(settings, listener, lambda _: None, hearing=False)
        async with open_engine() as engine, running as reach:
            page = await visit(url=reach.url, token=None)
            await type_message(page, "Is anyone there?")
            await expect(said(page, "assistant")).to_have_count(1)
            await engine.people.add("mira")
            await expect(page.get_by_label("Token")).to_be_visible()
            assert "anyone there" not in await page.content()


async def test_a_token_signs_in_until_sign_out_which_clears_every_tab(visit, site):
    page = await visit("#/history", token=None)
    await expect(page.get_by_label("Token")).to_be_focused()
    await sign_in(page, "a guess")
    await expect(page.locator("#refusal [role=alert]")).to_contain_text("That token is wrong")
    await sign_in(page, f" {site.token} ")
    await expect(page.get_by_role("heading", level=1)).to_have_text("History")
    assert await page.evaluate("[document.cookie, localStorage.length]") == ["", 0]

    other = await visit(beside=page)
    await type_message(other, "This stays between us.")
    await expect(said(other, "assistant")).to_have_count(1)
    await press(page, f"Account: {site.user}")
    await press(page, "Sign out")
    for tab in (page, other):
        await expect(tab.get_by_label("Token")).to_be_visible()
    assert "between us" not in await other.content()
    assert await other.evaluate("sessionStorage.length") == 0
    assert (await page.request.get(f"{site.url}/api/sessions")).status == 401


async def test_an_idle_tab_clears_when_its_token_is_revoked(visit, site):
    await site.engine.memory.add(site.user, Draft("I keep bees"), Origin("cli"))
    page = await visit("#/memory?tab=fact")
    await expect(page.get_by_text("I keep bees")).to_be_visible()
    await site.engine.people.revoke(site.user)
    await expect(page.get_by_label("Token")).to_be_visible()
    assert "I keep bees" not in await page.content()


async def test_a_tab_that_missed_a_change_of_user_can_write_nothing(visit, site):
    page = await visit("#/memory?tab=loop")
    await page.get_by_role("textbox", name="New loop").fill("Buy her a ring")
    other = f"{site.user}-other"
    token = await site.engine.people.add(other)
    await page.request.post(f"{site.url}/api/sign-in", data={"token": token})
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("button", name=f"Account: {other}")).to_be_visible()
    await expect(page.get_by_role("textbox", name="New loop")).to_have_value("")
    assert await site.engine.memory.memories(other, all=True) == []


async def test_a_link_signs_in_once_with_no_more_rights_than_its_user(visit, site):
    guest = f"{site.user}-guest"
    await site.engine.people.add(guest, read_only=True)
    await site.engine.memory.add(guest, Draft("I keep bees"), Origin("cli"))
    link = f"#sign-in={await site.engine.people.invite(guest)}"
    page = await visit(link, token=None)
    await expect(page.get_by_text("This token is read-only")).to_be_visible()
    assert page.url == f"{site.url}/#/"
    assert (await page.request.post(f"{site.url}/api/lists", data={"text": "x"})).status == 403
    for view, shown in {
        "Memory": "I keep bees",
        "Today": "Nothing is",
        "Settings": "It goes",
    }.items():
        await page.get_by_label("Views").get_by_role("link", name=view).click()
        await expect(page.locator("#browse")).to_contain_text(shown)
        buttons = await page.get_by_role("main").get_by_role("button").all_inner_texts()
        assert set(buttons) <= {"Search", "Ask"}

    again = await visit(link, token=None)
    await expect(again.locator("#refusal [role=alert]")).to_contain_text("was already used")


async def test_no_view_takes_input_before_the_user_is_known(visit):
    page = await visit(before="fetch = () => new Promise(() => {});")
    await expect(page.get_by_role("banner")).to_be_visible()
    await expect(page.get_by_role("textbox")).to_have_count(0)
