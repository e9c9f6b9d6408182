"""Starting at boot: a systemd unit on Linux, a launchd agent on a Mac."""

import getpass
import os
import plistlib
import shutil
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from context_engine.embedded.folders import disk_errors, make_folder
from context_engine.errors import AnnieError, SettingError
from voice.settings import Settings

COMMANDS = ("serve", "listen")
#: For the journals and the private servers, once the calls have had their time.
STOP_SECONDS = 20
_CHECKOUT_RUNNER = Path(__file__).parents[1] / "scripts" / "run"


def service(settings: Settings, arguments: Sequence[str]) -> "Service":
    """This system's service for `annie ARGUMENTS`, as if it were run in this folder."""
    if any(ord(char) < 32 for char in "".join([*arguments, str(Path.cwd()), str(settings.home)])):
        raise SettingError("A service's arguments and folders cannot hold control characters.")
    return (Launchd if sys.platform == "darwin" else Systemd)(settings, arguments)


class Service(ABC):
    """Its file holds no setting but where Annie's folders are, since others may read it."""

    def __init__(self, settings: Settings, arguments: Sequence[str]) -> None:
        self._settings, self._listens = settings, arguments[0] == "listen"
        self.name = "annie-listen" if self._listens else "annie"
        # In a checkout, this installs what an update needs before it starts her.
        from_checkout = Path(sys.prefix) == _CHECKOUT_RUNNER.parents[1] / ".venv"
        program = [str(_CHECKOUT_RUNNER)] if from_checkout else [sys.executable, "-m", "voice"]
        self._command = [*program, *arguments]
        self._variables = {
            "ANNIE_HOME": str(settings.home),
            "ANNIE_CACHE": str(settings.cache),
            "PATH": os.environ.get("PATH", os.defpath),  # for Ollama and the MCP servers
        }
        self._stop_seconds = round(settings.drain_seconds) + STOP_SECONDS

    @property
    @abstractmethod
    def path(self) -> Path: ...

    @abstractmethod
    def text(self) -> str: ...

    @abstractmethod
    def install(self) -> list[str]:
        """Write the file and start the service, or restart it. Returns what to tell the user."""

    @abstractmethod
    def uninstall(self) -> None: ...

    def left_behind(self) -> list[str]:
        """The settings that come from this shell, which the service will not have."""
        names = self._settings.variables().keys() - self._variables.keys()
        return sorted(name for name in names if self._settings.source(name) == "environment")

    def _write(self) -> None:
        with disk_errors(self.path.parent):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.write_text(self.text())


class Systemd(Service):
    """The user's own unit, or the system's for root."""

    @property
    def _whose(self) -> list[str]:
        return ["--user"] if os.geteuid() else []

    @property
    def path(self) -> Path:
        own = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "systemd/user"
        return (own if self._whose else Path("/etc/systemd/system")) / f"{self.name}.service"

    def text(self) -> str:
        words = " ".join(_quoted(word).replace("$", "$$") for word in self._command)
        online = ["Wants=network-online.target", "After=network-online.target"]
        lines = [
            "[Unit]",
            f"Description=Annie{' (microphone and speaker)' * self._listens}",
            *([] if self._whose else online),
            "StartLimitIntervalSec=0",
            "",
            "[Service]",
            # The program is an argument, since systemd takes few characters in its own path.
            f"ExecStart=/usr/bin/env {words}",
            f"SyslogIdentifier={self.name}",
            f"WorkingDirectory={str(Path.cwd()).replace('%', '%%')}",
            *(f"Environment={_quoted('='.join(pair))}" for pair in self._variables.items()),
            *([] if self._whose else ["User=root"]),  # which gives it a HOME
            *(["StandardOutput=null", "StandardError=journal"] if self._listens else []),
            "Restart=on-failure",
            "RestartSec=5",
            "KillMode=mixed",
            f"TimeoutStopSec={self._stop_seconds}",
            "",
            "[Install]",
            f"WantedBy={'default' if self._whose else 'multi-user'}.target",
        ]
        return "\n".join(lines) + "\n"

    def install(self) -> list[str]:
        self._control("show-environment")  # before anything is written, if systemd is not there
        self._write()
        self._control("daemon-reload")
        self._control("enable", self.path.name)
        self._control("restart", self.path.name)
        told = [f"Her log: {' '.join(['journalctl', *self._whose])} -f -u {self.name}"]
        try:
            if self._whose:
                _run("loginctl", "--no-ask-password", "enable-linger")
        except AnnieError:
            told.append(
                "She starts when you log in. To start her at boot: "
                f"sudo loginctl enable-linger {getpass.getuser()}"
            )
        return told

    def uninstall(self) -> None:
        self._control("disable", "--now", self.path.name)
        self.path.unlink()
        self._control("daemon-reload")

    def _control(self, *arguments: str) -> None:
        _run("systemctl", *self._whose, *arguments)


class Launchd(Service):
    """An agent, which starts when its user logs in."""

    @property
    def _label(self) -> str:
        return f"local.{self.name}"

    @property
    def _log(self) -> Path:
        return self._settings.home / f"{self.name}.log"

    @property
    def path(self) -> Path:
        return Path.home() / "Library" / "LaunchAgents" / f"{self._label}.plist"

    def text(self) -> str:
        agent = {
            "Label": self._label,
            "ProgramArguments": self._command,
            "WorkingDirectory": str(Path.cwd()),
            "EnvironmentVariables": self._variables,
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ExitTimeOut": self._stop_seconds,
            "ProcessType": "Interactive",  # or macOS slows her down
            "StandardOutPath": os.devnull if self._listens else str(self._log),
            "StandardErrorPath": str(self._log),
        }
        return plistlib.dumps(agent).decode()

    def install(self) -> list[str]:
        make_folder(self._settings.home)
        self._unload()
        self._write()
        _run("launchctl", "bootstrap", f"gui/{os.getuid()}", str(self.path))
        return [f"She starts when you log in. Her log: {self._log}"]

    def uninstall(self) -> None:
        self._unload()
        self.path.unlink()

    def _unload(self) -> None:
        target = f"gui/{os.getuid()}/{self._label}"
        if not subprocess.run(["launchctl", "print", target], capture_output=True).returncode:
            _run("launchctl", "bootout", target)


def _quoted(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _run(program: str, *arguments: str) -> None:
    if not shutil.which(program):
        raise AnnieError(f"This machine has no {program}. `annie service show` prints the file.")
    done = subprocess.run([program, *arguments], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise AnnieError(f"`{program} {' '.join(arguments)}` failed: {done.stderr.strip()}")
