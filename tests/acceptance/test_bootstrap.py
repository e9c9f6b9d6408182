"""`scripts/run` on a Python or a system that Annie cannot run on."""

import runpy
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "bootstrap.py"


@pytest.fixture
def bootstrap(tmp_path, monkeypatch):
    """The script's names, with no uv, and a path that holds only a shim that will not run."""
    names = runpy.run_path(str(SCRIPT))["install"].__globals__
    newer = (3, sys.version_info.minor + 1)
    names.update(OLDEST=newer, OLDEST_FOR_UV=newer, TOO_NEW=(3, 99), TOOLS=tmp_path)
    (shim := tmp_path / "python3.97").write_text("#!/bin/sh\nexit 127\n")
    shim.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    return names


def test_a_newer_python_on_the_path_is_used(bootstrap, tmp_path):
    (newer := tmp_path / "python3.98").write_text("#!/bin/sh\n")
    newer.chmod(0o755)
    assert bootstrap["find_python"]() == str(newer)


def test_with_no_newer_python_the_remedy_is_to_install_one(bootstrap):
    with pytest.raises(SystemExit, match=r"needs Python >=3\.11.*Install one"):
        bootstrap["find_uv"](bootstrap["find_python"]())


@pytest.mark.parametrize(
    ("machine", "silicon", "version", "told"),
    [
        ("x86_64", "", "15.2", "needs Apple silicon"),
        ("x86_64", "1", "15.2", "under Rosetta"),
        ("arm64", "1", "13.7.1", "needs macOS 14 or later, and this is 13.7.1"),
        ("arm64", "1", "14.0", "needs Python"),  # the next step
        ("arm64", "1", "26.1", "needs Python"),
    ],
)
def test_a_mac_that_cannot_install_is_told_why(
    bootstrap, monkeypatch, machine, silicon, version, told
):
    bootstrap["answer"] = lambda *command: version if "sw_vers" in command else silicon
    monkeypatch.setattr("sys.platform", "darwin")
    monkeypatch.setattr("platform.machine", lambda: machine)
    with pytest.raises(SystemExit, match=told):
        bootstrap["install"](dev=False)


def test_windows_is_sent_to_wsl(bootstrap, monkeypatch):
    monkeypatch.setattr("sys.platform", "win32")
    with pytest.raises(SystemExit, match="WSL"):
        bootstrap["main"]()


def test_the_audio_libraries_are_installed_once_and_only_when_needed(
    bootstrap, tmp_path, monkeypatch
):
    installs = []
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "python").touch()
    bootstrap.update(VENV=tmp_path, STAMP=tmp_path / "installed")
    bootstrap["install"] = lambda dev, listen: installs.append((dev, listen))
    monkeypatch.setattr("os.execv", lambda *_: None)
    commands = ["annie talk --text listen", "annie listen", "annie", "--dev pytest", "annie listen"]
    for command in commands:
        monkeypatch.setattr("sys.argv", ["bootstrap.py", *command.split()])
        bootstrap["main"]()
    assert installs == [(False, False), (False, True), (True, True)]
