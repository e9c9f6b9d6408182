"""Every view, checked by axe-core and for its fit on a small phone."""

import pytest
from axe_playwright_python.async_playwright import Axe
from playwright.async_api import expect

from tests.voice.web.helpers import press, said, type_message
from tests.voice.web.sample import VIEWS, furnish

pytestmark = pytest.mark.asyncio(loop_scope="session")

TOO_WIDE = "[document.documentElement, browse, talk].some((e) => e.scrollWidth > e.clientWidth)"


async def examine(page):
    """Everything in the light theme, and contrast again in the dark one."""
    await expect(page.locator("[aria-busy]")).to_have_count(0)
    if not await page.evaluate("Boolean(window.axe)"):
        await page.evaluate(Axe().axe_script)
    for theme, rules in {"light": {}, "dark": {"runOnly": ["color-contrast"]}}.items():
        await page.emulate_media(color_scheme=theme, reduced_motion="reduce")
        options = rules | {"resultTypes": ["violations"], "preload": False}
        found = await page.evaluate("(o) => axe.run(o).then((r) => r.violations)", options)
        faults = [(one["id"], node["html"]) for one in found for node in one["nodes"]]
        assert not faults, (page.url, theme, faults)
    assert not await page.evaluate(TOO_WIDE), page.url


async def test_every_view_passes_axe_and_fits_a_small_phone(visit, site):
    small = {"viewport": {"width": 320, "height": 640}}
    page = await visit(token=None, **small)
    await expect(page.get_by_label("Token")).to_be_visible()
    await examine(page)

    page = await visit(**small)
    await expect(page.locator("#suggestions button")).to_have_count(3)
    await expect(page.locator("#suggestions")).to_be_visible()
    await examine(page)
    await type_message(page, "Good morning.")
    await expect(said(page, "assistant")).to_have_count(1)
    await press(page, "Options")
    await page.get_by_label("Push to talk").check()
    await press(page, "Start talking")
    await expect(page.locator("#hold")).to_be_visible()
    assert (await page.locator("#state").bounding_box())["height"] < 60
    await examine(page)
    await press(page, "Hang up")

    memory = await furnish(site.engine, site.user)
    for route, shown in VIEWS.items():
        await page.goto(f"{site.url}/#/{route.format(memory=memory)}")
        await expect(page.locator("#browse")).to_contain_text(shown)
        await examine(page)
    await page.get_by_role("button", name="Forget this").click()
    await examine(page)


async def test_the_browser_finds_the_page_fit_to_install(visit, site):
    page = await visit()
    devtools = await page.context.new_cdp_session(page)
    found = await devtools.send("Page.getAppManifest")
    assert found["errors"] == []
    assert found["manifest"]["startUrl"] == found["manifest"]["scope"] == f"{site.url}/"
    errors = (await devtools.send("Page.getInstallabilityErrors"))["installabilityErrors"]
    assert {one["errorId"] for one in errors} <= {"in-incognito"}  # as a test's browser is
    for icon in found["manifest"]["icons"]:
        assert (await page.request.get(icon["url"])).ok
