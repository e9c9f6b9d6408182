"""Pipecat's JavaScript client, at the versions in official/package.json, in a real browser."""

import hashlib
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.voice.web.helpers import journal_of, program
from tests.waiting import until

pytestmark = pytest.mark.asyncio(loop_scope="session")

SOURCE = Path(__file__).parent / "official"


@pytest.fixture(scope="module")
def bundle(pytestconfig, tmp_path_factory):
    """The client as one script, built once for each state of its sources."""
    files = [SOURCE / name for name in ("client.js", "package.json", "package-lock.json")]
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    built = pytestconfig.rootpath / ".tools" / f"pipecat-client-{digest[:16]}.js"
    if not built.exists():
        folder = tmp_path_factory.mktemp("client")
        for file in files:
            shutil.copy(file, folder)
        install = [program("npm"), "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
        build = ["node_modules/.bin/esbuild", "client.js", "--bundle", "--outfile=bundle.js"]
        for command in (install, build):
            subprocess.run(command, cwd=folder, check=True, timeout=300)
        built.parent.mkdir(exist_ok=True)
        shutil.move(folder / "bundle.js", built)
    return built


@pytest.mark.parametrize("transport", ["websocket", "webrtc"])
async def test_the_official_client_completes_a_spoken_turn(visit, site, bundle, transport):
    page = await visit("docs", permissions=["microphone"])  # any page of the server's own origin
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    await page.add_script_tag(path=bundle)
    await page.evaluate("(transport) => call(transport)", transport)

    await until(lambda: page.evaluate("/I heard you/.test(seen.spoken) && seen.peak > 0.05"))
    await until(lambda: page.evaluate("/river/.test(seen.heard)"))
    seen = await page.evaluate("seen")
    assert seen["errors"] == []
    assert all(url.startswith((site.url, "blob:")) for url in requests)

    await page.evaluate("client.disconnect()")
    journal = journal_of(site, seen["session"])
    await until(lambda: '"reason":"hangup"' in journal.read_text())
    assert "river" in journal.read_text()
