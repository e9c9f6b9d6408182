"""What the page's tests share."""

import asyncio
import datetime
import json
import os
import shutil
import ssl
from contextlib import asynccontextmanager, suppress

import pytest
from playwright.async_api import expect

from tests.fixtures.engine import session_bytes

HOST = "annie.test"
SPOKEN = "My sister lives in a small house near the river."
MARKUP = '<img src=x onerror="alert(1)"> &amp; <script>alert(2)</script>'
HEBREW = "שלום, מה שלומך היום?"

#: Run before the page's scripts, this notes what they ask of the browser's devices.
SPY = """
window.seen = {asked: [], tracks: [], played: 0, notes: 0, locks: 0, states: []};
const before = (owner, name, note) => {
  const real = owner?.[name];
  if (real) owner[name] = function (...given) {
    const result = real.apply(this, given);
    note.call(this, given[0], result);
    return result;
  };
};
before(navigator.mediaDevices, "getUserMedia", (asked, result) => {
  seen.asked.push(asked.audio);
  result.then((stream) => seen.tracks.push(stream.getTracks()[0]), () => {});
});
before(AudioBufferSourceNode.prototype, "start", function () {
  if (this.buffer.getChannelData(0).some((sample) => sample > 0.02)) seen.played++;
});
before(OscillatorNode.prototype, "start", () => seen.notes++);
before(navigator.wakeLock, "request", () => seen.locks++);
new MutationObserver(([{target}]) => seen.states.push(target.dataset.state))
  .observe(document, {subtree: true, attributeFilter: ["data-state"]});
"""


def program(name):
    """A program's path. Without it the test is skipped, except in CI, where it fails."""
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def journal_of(site, id):
    return site.home / "transcripts" / site.user / f"{id}.jsonl"


def recorded(site):
    """The role and text of each message in the user's journals, oldest first."""
    lines = [
        line
        for path in journal_of(site, "").parent.glob("*.jsonl")
        for line in path.read_text().split("\n")[:-1]
    ]
    found = [one for one in map(json.loads, filter(str.strip, lines)) if one["type"] == "message"]
    return [(one["role"], one["text"]) for one in sorted(found, key=lambda one: one["at"])]


def said(page, role):
    return page.get_by_role("log").locator(f".{role} > .said")


def press(page, name):
    return page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    return page.get_by_role("link", name=name, exact=True).click()


async def told(page, text):
    await expect(page.locator("#toast")).to_contain_text(text)


def write_session(site, id, *texts, more=b"", **fields):
    path = journal_of(site, id)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(session_bytes(id, *texts, user=site.user, **fields) + more)


async def api(page, site, route):
    return await (await page.request.get(f"{site.url}/api/{route}")).json()


async def type_message(page, text):
    await page.get_by_role("textbox", name="Message").fill(text)
    await page.keyboard.press("Enter")


def tls_context(folder):
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, HOST)])
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), 1, now, now + datetime.timedelta(1)
    )
    pem = serialization.Encoding.PEM
    (path := folder / "certificate.pem").write_bytes(
        builder.sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context


class Proxy:
    """Passes bytes on to the server, and can lose its connections or only the answers."""

    def __init__(self, site):
        self.up = self.answering = True
        self._port, self._writers = int(site.url.rpartition(":")[2]), []

    @asynccontextmanager
    async def serving(self, listener=None, tls=None):
        where = {"sock": listener.dup()} if listener else {"host": "127.0.0.1", "port": 0}
        server = await asyncio.start_server(self._relay, ssl=tls, **where)
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        try:
            yield self
        finally:
            server.close()
            self.cut()

    def cut(self):
        """Break every connection, and refuse new ones until `up` is set again."""
        self.up = False
        for writer in self._writers:
            writer.transport.abort()

    async def _relay(self, reader, writer):
        if not self.up:
            return writer.transport.abort()
        answers, upstream = await asyncio.open_connection("127.0.0.1", self._port)
        self._writers += [writer, upstream]
        return await asyncio.gather(
            _copy(reader, upstream), _copy(answers, writer, lambda: self.answering)
        )


async def _copy(reader, writer, passes=lambda: True):
    with suppress(OSError):
        while data := await reader.read(65_536):
            writer.write(data if passes() else b"")
            await writer.drain()
    writer.close()
