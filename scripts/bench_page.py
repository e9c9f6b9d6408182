"""Measure how long each view takes to draw in Chromium, for a small account and a large one.

Both accounts are on one server, and take turns. A time runs from the change of address to the
frame after the last part has loaded. With --pictures, it saves screenshots instead.
"""

import argparse
import asyncio
import json
import random
import shutil
import statistics
from datetime import UTC, datetime, timedelta
from pathlib import Path

from bench import annie_serve, clean_home
from playwright.async_api import Browser, Page, async_playwright

from context_engine.engine import Engine
from context_engine.memory.records import Draft, Origin
from context_engine.settings import EngineSettings
from tests.fakes.anthropic import FakeClaude
from tests.fixtures.engine import session_bytes
from tests.voice.web.sample import VIEWS, furnish

SMALL = 50
SCREENS = {320: 640, 390: 844, 1280: 800}
THINGS = ["allotment", "bicycle", "choir", "kitchen", "novel", "piano", "quilt", "telescope"]
PEOPLE = ["sister Priya", "friend Sam", "neighbour Ines", "brother Tomas", "colleague Wen"]
DRAW = """async (route) => {
  const frame = () => new Promise(requestAnimationFrame);
  const go = (hash) => new Promise((done) => {
    addEventListener("hashchange", () => setTimeout(done), {once: true});
    location.hash = hash;
  });
  if (location.hash !== "#/") await go("#/");
  await frame();
  const began = performance.now();
  await go(`#/${route}`);
  while (document.querySelector("[aria-busy]")) await frame();
  await frame();
  return performance.now() - began;
}"""


async def fill(engine: Engine, user: str, size: int) -> str:
    """Give the user this many sessions and memories more than the sample, and return one's id."""
    memory, chance, now = await furnish(engine, user), random.Random(0), datetime.now(UTC)
    drafts = []
    for n in range(size):
        thing, person = chance.choice(THINGS), chance.choice(PEOPLE)
        at = now - timedelta(hours=5 * n + 3)
        said = f"We talked about the {thing} for {n + 2} minutes."
        data = session_bytes(f"s{n}", said, ("assistant", "Tell me more."), user=user, at=at)
        (engine.settings.transcripts / user / f"s{n}.jsonl").write_bytes(data)
        drafts.append(Draft(f"My {person} gave {n + 2} pounds for the {thing}", at=at))
    await engine.ingest(user)
    for start in range(0, size, 200):
        await engine.memory.add_all(user, drafts[start : start + 200], Origin("api"))
    await engine.derive(user)
    return memory


async def signed_in(browser: Browser, url: str, token: str) -> Page:
    context = await browser.new_context(locale="en-GB", timezone_id="UTC", reduced_motion="reduce")
    await context.add_cookies([{"name": "annie", "value": token, "url": url}])
    page = await context.new_page()
    await page.goto(f"{url}/#/")
    await page.get_by_role("textbox", name="Message").wait_for()
    return page


async def measure(pages: list[tuple[Page, str]], rounds: int) -> dict[str, dict[str, float]]:
    figures = {}
    for route, shown in VIEWS.items():
        times: list[list[float]] = [[], []]
        for _ in range(rounds + 1):
            for (page, memory), taken in zip(pages, times, strict=True):
                taken.append(await page.evaluate(DRAW, route.format(memory=memory)))
                if await page.locator("#browse [role=alert]").count():
                    raise SystemExit(f"{route} failed where it should show {shown!r}.")
        small, large = (statistics.median(taken[1:]) for taken in times)
        figures[route] = {
            "small_ms": round(small),
            "large_ms": round(large),
            "ratio": round(large / small, 2),
        }
    return figures


async def photograph(page: Page, name: str, folder: Path) -> None:
    for width, height in SCREENS.items():
        await page.set_viewport_size({"width": width, "height": height})
        for theme in ("light", "dark"):
            await page.emulate_media(color_scheme=theme)
            await page.screenshot(path=folder / f"{name}-{width}-{theme}.png")


async def album(page: Page, user: str, memory: str, claude: FakeClaude, folder: Path) -> None:
    if memory:
        claude.say("Priya has an allotment by the canal. Shall I remind you to visit?")
        asked = ["What did I say about my sister?", "Remind me to visit Priya on Saturday at 10 am"]
        for count, text in enumerate([*asked, "Add seed potatoes to my shopping list"]):
            await page.get_by_role("textbox", name="Message").fill(text)
            await page.keyboard.press("Enter")
            await page.locator("#log .assistant").nth(count).wait_for()
    await photograph(page, f"{user}-talk", folder)
    for route in VIEWS:
        if memory or "/" not in route:
            await page.evaluate(DRAW, route.format(memory=memory))
            name = "".join(c if c.isalnum() else "_" for c in route)
            await photograph(page, f"{user}-{name}", folder)


async def run(home: Path, claude: FakeClaude, options: argparse.Namespace) -> None:
    async with Engine.open(EngineSettings.load()) as engine, async_playwright() as playwright:
        sizes = {"empty": 0} if options.pictures else {"small": SMALL}
        sizes["large"] = options.large
        memories = {u: await fill(engine, u, size) if size else "" for u, size in sizes.items()}
        with annie_serve(home) as annie:
            browser = await playwright.chromium.launch(
                executable_path=shutil.which("chromium"),
                args=["--disable-gpu", "--no-proxy-server"],
            )
            pages = [
                (await signed_in(browser, annie.url, await engine.people.add(user)), memory)
                for user, memory in memories.items()
            ]
            if options.pictures:
                for user, (page, memory) in zip(memories, pages, strict=True):
                    await album(page, user, memory, claude, options.pictures)
            else:
                print(json.dumps(await measure(pages, options.rounds), indent=1))
            await browser.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", type=int, default=5000, help="sessions, and as many memories")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--pictures", type=lambda text: Path(text).resolve(), metavar="FOLDER")
    options = parser.parse_args()
    quick = {"ANNIE_TTS": "off", "ANNIE_EMBEDDING_MODEL": "off", "ANNIE_DISTILL": "off"}
    with FakeClaude() as claude, clean_home(**claude.variables, **quick) as home:
        asyncio.run(run(home, claude, options))


if __name__ == "__main__":
    main()
