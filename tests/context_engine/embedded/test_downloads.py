import hashlib
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from context_engine.embedded.downloads import PINNED, Model, ensure, is_cached
from context_engine.embedded.progress import announce
from context_engine.errors import AnnieError

WEIGHTS = random.Random(0).randbytes(300_000)
MODEL = Model("A model", "maker/model", ("config.json", "onnx/weights"), 1)
OLD, NEW = "a" * 40, "b" * 40
COMMITS = {
    OLD: {"config.json": b"{}", "onnx/weights": WEIGHTS},
    NEW: {"config.json": b"[]", "onnx/weights": WEIGHTS[::-1]},
}


def files(cache):
    return {name: (ensure(MODEL, cache) / name).read_bytes() for name in MODEL.files}


class Hub(BaseHTTPRequestHandler):
    """Redirects to the file with its hash, as Hugging Face does, and serves ranges."""

    def answer(self):
        hub = self.server
        place, name = self.path.removeprefix("/maker/model/").split("/", 1)
        revision, name = name.split("/", 1)
        revision = hub.main if revision == "main" else revision
        if (data := hub.commits.get(revision, {}).get(name)) is None:
            return self.send_error(404)
        if place == "resolve":
            headers = {
                "Location": f"/maker/model/stored/{revision}/{name}",
                "X-Linked-Etag": f'"{hashlib.sha256(data).hexdigest()}"',
                "X-Repo-Commit": revision,
            }
            return self.begin(302, headers)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if hub.ranges else 0
        self.begin(206 if start else 200, {}, len(data) - start)
        if self.command == "GET":
            body = data[start:]
            if name == "onnx/weights":
                body = hub.faults.pop(0)(body) if hub.faults else body
                hub.sent += len(body)
            self.wfile.write(body)
        return None

    do_GET = do_HEAD = answer

    def begin(self, status, headers, length=0):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": length}).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


def cut(size):
    return lambda body: body[:size]


@pytest.fixture
def hub(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.main, server.commits = OLD, dict(COMMITS)
        server.faults, server.sent, server.ranges = [], 0, True
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def weights(cache):
    return (ensure(MODEL, cache) / "onnx/weights").read_bytes()


def test_a_cached_model_needs_no_network_and_a_missing_one_is_named(hub, tmp_path):
    assert weights(tmp_path) == WEIGHTS
    hub.shutdown()
    hub.server_close()
    assert weights(tmp_path) == WEIGHTS
    with pytest.raises(AnnieError, match=r"A model is not in the cache.*internet"):
        ensure(MODEL, tmp_path / "empty")


def test_a_file_deleted_from_the_cache_is_fetched_again(hub, tmp_path):
    (ensure(MODEL, tmp_path) / "onnx/weights").unlink()
    assert not is_cached(MODEL, tmp_path)
    assert weights(tmp_path) == WEIGHTS


def test_starts_at_once_download_once(hub, tmp_path):
    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(weights, [tmp_path] * 4)) == {WEIGHTS}
    assert hub.sent == len(WEIGHTS)


def test_a_line_that_keeps_dropping_loses_no_byte(hub, tmp_path):
    hub.faults = [cut(70_000)] * 3
    assert weights(tmp_path) == WEIGHTS
    assert hub.sent == len(WEIGHTS)


@pytest.mark.parametrize("meanwhile", ["nothing", "new version", "no ranges"])
def test_the_next_start_finishes_an_interrupted_download(hub, tmp_path, meanwhile):
    hub.faults = [cut(100_000), cut(0)]
    with pytest.raises(AnnieError, match="carries on"):
        ensure(MODEL, tmp_path)
    assert not is_cached(MODEL, tmp_path)
    hub.ranges = meanwhile != "no ranges"
    if meanwhile == "new version":
        hub.main = NEW
    assert files(tmp_path) == COMMITS[hub.main]
    assert hub.sent == (300_000 if meanwhile == "nothing" else 400_000)


def test_a_version_published_during_a_download_is_not_mixed_in(hub, tmp_path):
    def publish(body):
        hub.main = NEW
        return body[:1000]

    hub.faults = [publish]
    assert files(tmp_path) == COMMITS[OLD]


def test_a_pinned_revision_is_fetched_and_a_mirror_without_it_says_so(
    hub, tmp_path, monkeypatch, capsys
):
    monkeypatch.setitem(PINNED, "maker/model/", OLD)
    hub.main = NEW
    assert files(tmp_path / "hub") == COMMITS[OLD]
    assert "revision" not in capsys.readouterr().err
    del hub.commits[OLD]
    assert files(tmp_path / "mirror") == COMMITS[NEW]
    assert "lacks the tested revision of A model" in capsys.readouterr().err


def test_a_damaged_file_is_refused_and_fetched_again(hub, tmp_path):
    hub.faults = [lambda body: body[::-1]]
    with pytest.raises(AnnieError, match="damaged"):
        ensure(MODEL, tmp_path)
    assert weights(tmp_path) == WEIGHTS


def test_a_file_that_the_hub_lacks_is_named(hub, tmp_path):
    with pytest.raises(AnnieError, match="404 for absent of maker/model"):
        ensure(replace(MODEL, files=("absent",)), tmp_path)


def test_an_interrupted_conversion_is_redone_and_only_its_result_is_kept(hub, tmp_path):
    def interrupted(source, target):
        (target / "half").touch()
        raise KeyboardInterrupt

    def convert(source, target):
        (target / "small").write_bytes((source / "onnx/weights").read_bytes()[:10])

    with pytest.raises(KeyboardInterrupt):
        ensure(replace(MODEL, convert=interrupted), tmp_path)
    folder = ensure(replace(MODEL, convert=convert), tmp_path)
    kept = [path for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".lock"]
    assert sorted(kept) == [folder / ".contents", folder / "small"]
    assert hub.sent == len(WEIGHTS)


def test_sizes_go_to_standard_error_and_only_when_there_are_any(capsys):
    announce([])
    assert capsys.readouterr() == ("", "")
    announce([("Voice", 64), ("Model", 1000)])
    out, err = capsys.readouterr()
    assert out == ""
    assert "1,064 MB" in err
    assert "64 MB  Voice" in err


def test_a_terminal_gets_a_bar(hub, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    ensure(replace(MODEL, name="[/odd] name"), tmp_path)
    assert "━" in capsys.readouterr().err


@pytest.mark.heavy
def test_exit_does_not_wait_for_a_download():
    script = (
        "import asyncio, threading; from context_engine.embedded.downloads import in_thread\n"
        "asyncio.run(asyncio.wait_for(in_thread(threading.Event().wait), 0.01))"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert b"TimeoutError" in result.stderr
