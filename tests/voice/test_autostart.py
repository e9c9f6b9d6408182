"""`annie service`. The programs that would start it are stand-ins, which note their arguments."""

import json
import os
import plistlib
import shutil
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from context_engine.errors import AnnieError, SettingError
from voice.cli import app

ANALYZE = shutil.which("systemd-analyze")


@pytest.fixture
def calls(home, tmp_path, monkeypatch):
    """The calls so far, as an ordinary user whose own folders are new."""
    (programs := tmp_path / "bin").mkdir()
    for name in ("systemctl", "loginctl", "launchctl"):
        (programs / name).write_text(f'#!/bin/sh\necho "{name} $*" >> {tmp_path}/calls\n')
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(programs))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setattr(sys, "platform", "linux")
    return lambda: (tmp_path / "calls").read_text().splitlines()


def service(*arguments, status=0):
    result = CliRunner().invoke(app, ["service", *arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.mark.skipif(not ANALYZE, reason="needs systemd")
@pytest.mark.parametrize("uid", [0, 1000])
@pytest.mark.parametrize(
    "words", [["--port", "80"], ["listen", "--wake", "--speaker", '$a "b" 9%']]
)
def test_systemd_accepts_the_unit(calls, tmp_path, monkeypatch, uid, words):
    (folder := tmp_path / "Mira's 100% $HOME").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setattr(os, "geteuid", lambda: uid)
    (unit := tmp_path / "annie.service").write_text(text := service("show", *words).stdout)
    done = subprocess.run([ANALYZE, "verify", unit], capture_output=True, text=True)
    assert (done.returncode, "annie.service" in done.stderr) == (0, False), done.stderr
    assert "KillMode=mixed" in text and f"WorkingDirectory={tmp_path}/Mira's 100%% $HOME" in text
    assert r'"$$a \"b\" 9%%" "--no-start"' in text or '"serve" "--port" "80"' in text


def test_install_starts_it_and_writes_no_secret_and_uninstall_undoes_that(
    calls, tmp_path, monkeypatch
):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-secret")
    assert "ANTHROPIC_API_KEY. Put that in .env" in service("install").stderr
    unit = tmp_path / ".config/systemd/user/annie.service"
    assert "sk-ant" not in unit.read_text()
    shown = json.loads(service("show", "--json").stdout)
    assert shown == {"path": str(unit), "installed": True, "text": unit.read_text()}
    assert "There is no" in service("uninstall", "listen").stdout
    service("uninstall")
    assert not unit.exists()
    assert [call.removeprefix("systemctl --user ") for call in calls()[1:]] == [
        "daemon-reload",
        "enable annie.service",
        "restart annie.service",
        "loginctl --no-ask-password enable-linger",
        "disable --now annie.service",
        "daemon-reload",
    ]


def test_a_mac_gets_an_agent(calls, tmp_path, monkeypatch, home):
    monkeypatch.setattr(sys, "platform", "darwin")
    service("install", "listen", "--wake", "--speaker", "a & b")
    path = tmp_path / "Library/LaunchAgents/local.annie-listen.plist"
    agent = plistlib.loads(path.read_bytes())
    assert agent["ProgramArguments"][-4:] == ["--wake", "--speaker", "a & b", "--no-start"]
    assert agent["EnvironmentVariables"]["ANNIE_HOME"] == str(home)
    assert calls()[-1] == f"launchctl bootstrap gui/{os.getuid()} {path}"


def test_where_systemd_is_not_running_nothing_is_written(calls, tmp_path):
    (tmp_path / "bin/systemctl").write_text("#!/bin/sh\necho Failed to connect to bus >&2; exit 1")
    with pytest.raises(AnnieError, match="Failed to connect to bus"):
        service("install")
    assert not (tmp_path / ".config").exists()


@pytest.mark.parametrize(
    ("words", "told"),
    [
        (["talk"], "serve or listen"),
        (["listen"], "needs --wake"),
        (["--host", "a\nb"], "control"),
        (["listen", "--wake", "nope"], "neither a model"),
        (["listen", "--wake", "--url", "ftp://annie"], "--url should"),
        (["--wyoming-host", "::1"], "needs --wyoming-port"),
    ],
)
def test_a_service_that_makes_no_sense_is_refused(calls, words, told):
    with pytest.raises(SettingError, match=told):
        service("install", *words)


def test_a_wrong_option_is_found_before_it_is_installed(calls):
    assert "--prot" in service("install", "--prot", "80", status=2).stderr
