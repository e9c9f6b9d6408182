"""Signing in. These need a server of their own, since one token closes it to everyone else."""

import pytest
from playwright.async_api import expect

from tests.voice.web.helpers import type_message

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def sign_in(page, token):
    await page.get_by_label("Token").fill(token)
    await page.keyboard.press("Enter")


async def test_a_token_signs_in_until_sign_out_or_until_it_is_revoked(visit, own_site):
    async with own_site() as (url, engine):
        token = await engine.people.add("mira")
        page = await visit("#/history", url=url)
        await expect(page.get_by_label("Token")).to_be_focused()
        await sign_in(page, "a guess")
        await expect(page.locator("#refusal [role=alert]")).to_contain_text("That token is wrong")
        await sign_in(page, f" {token} ")
        await expect(page.get_by_role("heading", level=1)).to_have_text("History")
        assert await page.evaluate("[document.cookie, localStorage.length]") == ["", 0]

        await page.get_by_role("button", name="Account: mira").click()
        await page.get_by_role("button", name="Sign out").click()
        await expect(page.get_by_label("Token")).to_be_visible()
        assert (await page.request.get(f"{url}/api/sessions")).status == 401

        await sign_in(page, token)
        await page.get_by_role("link", name="Talk").click()
        await type_message(page, "This stays between us.")
        await expect(page.get_by_role("log").locator(".assistant")).to_have_count(1)
        await engine.people.revoke("mira")
        await expect(page.get_by_label("Token")).to_be_visible()
        assert "between us" not in await page.content()


async def test_a_link_signs_in_once_and_a_read_only_token_offers_no_changes(
    visit, own_site, journal
):
    journal("bees", "I keep bees.", user="mira")
    async with own_site() as (url, engine):
        await engine.people.add("mira")
        link = f"#sign-in={await engine.people.invite('mira')}"
        phone = await visit(link, url=url, viewport={"width": 320, "height": 640})
        await expect(phone.get_by_role("button", name="Account: mira")).to_be_visible()
        assert phone.url == f"{url}/#/"
        assert await phone.evaluate("document.body.scrollWidth") == 320

        page = await visit(link, url=url)
        await expect(page.locator("#refusal [role=alert]")).to_contain_text("was already used")
        await sign_in(page, await engine.people.add("mira", read_only=True))
        await expect(page.get_by_text("This token is read-only")).to_be_visible()
        for route, shown in {
            "session/bees": "I keep bees.",
            "memory": "No facts",
            "": "Talk",
        }.items():
            await page.goto(f"{url}/#/{route}")
            await expect(
                page.get_by_role("main").get_by_text(shown).locator("visible=true")
            ).not_to_have_count(0)
            assert await page.get_by_role("main").get_by_role("button").count() == 0


async def test_no_view_takes_input_before_the_user_is_known(visit, own_site):
    async with own_site() as (url, _):
        page = await visit(url=url, before="fetch = () => new Promise(() => {});")
        await expect(page.get_by_role("banner")).to_be_visible()
        await expect(page.get_by_role("textbox")).to_have_count(0)
