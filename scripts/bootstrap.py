"""Bring `.venv` up to date with the lock, then run one of its programs.

Usage: bootstrap.py [--dev] PROGRAM [ARGUMENT...]

This runs on whatever Python the machine has, so it keeps to the standard library of Python 3.6.
"""

import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
TOOLS = ROOT / ".tools"
LOCK = ROOT / "requirements.lock"
STAMP = VENV / "installed"
OLDEST, TOO_NEW = (3, 11), (3, 15)  # the Pythons that every locked package has wheels for
OLDEST_FOR_UV = (3, 8)
OLDEST_MACOS = 14  # ONNX Runtime's only wheel for a Mac is for this, on Apple silicon
VERSIONS = ">={}.{},<{}.{}".format(*OLDEST, *TOO_NEW)
NO_PYTHON = (
    f"annie: needs Python {VERSIONS}. This is {sys.version.split()[0]}, and no other could be "
    "found or fetched. Install one (https://www.python.org/downloads/) and run this again."
)


def succeeds(*command, quiet=False):
    out = subprocess.DEVNULL if quiet else sys.stderr
    return subprocess.call(list(map(str, command)), cwd=str(ROOT), stdout=out, stderr=out) == 0


def answer(*command):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    return done.stdout.decode().strip()


def check_mac():
    """Stop on a Mac that the locked packages have no wheels for."""
    # Python's own answers will not do: an older build calls every recent macOS 10.16.
    version = answer("/usr/bin/env", "SYSTEM_VERSION_COMPAT=0", "sw_vers", "-productVersion")
    if platform.machine() != "arm64":
        if answer("/usr/sbin/sysctl", "-n", "hw.optional.arm64") == "1":
            sys.exit(
                "annie: this Python runs as an Intel program, under Rosetta. Use a terminal and a "
                "Python that are built for Apple silicon (https://www.python.org/downloads/)."
            )
        sys.exit(
            "annie: on a Mac she needs Apple silicon, since ONNX Runtime is not built for Intel "
            "Macs. Run her on Linux, which may be a virtual machine on this one."
        )
    if version and int(version.split(".")[0]) < OLDEST_MACOS:
        sys.exit(f"annie: needs macOS {OLDEST_MACOS} or later, and this is {version}. Update it.")


def find_python():
    """Return a Python that Annie runs on: this one, or one on the path under its full name."""
    if OLDEST <= sys.version_info < TOO_NEW:
        return sys.executable
    named = (shutil.which(f"python3.{minor}") for minor in range(OLDEST[1], TOO_NEW[1]))
    # A version manager's shim is on the path even where it will not run.
    return next((path for path in named if path and succeeds(path, "-c", "", quiet=True)), None)


def find_uv(python):
    """Return the installer, fetching the locked version with pip if the machine has none."""
    uv = shutil.which("uv") or TOOLS / "uv" / "bin" / "uv"
    if Path(uv).exists() and succeeds(uv, "--version", quiet=True):
        return uv
    if not python and sys.version_info < OLDEST_FOR_UV:
        sys.exit(NO_PYTHON)
    python = python or sys.executable
    if not succeeds(python, "-m", "pip", "--version", quiet=True):
        succeeds(python, "-m", "venv", TOOLS / "pip", quiet=True)
        python = TOOLS / "pip" / "bin" / "python"
    pin = re.search(r"^uv==\S+", LOCK.read_text(), re.MULTILINE).group()
    options = ["--quiet", "--upgrade", "--only-binary=:all:", "--target", TOOLS / "uv"]
    if not (Path(python).exists() and succeeds(python, "-m", "pip", "install", *options, pin)):
        sys.exit(
            "annie: could not install uv, which sets up the environment. Check the network, and "
            "that Python has pip (Debian, Ubuntu: apt install python3-pip), or install uv yourself."
        )
    return TOOLS / "uv" / "bin" / "uv"


def install(dev, listen=False):
    if sys.platform == "darwin":
        check_mac()
    print("annie: installing Python packages into .venv", file=sys.stderr)
    base = find_python()
    uv, python = find_uv(base), VENV / "bin" / "python"
    usable = python.exists() and succeeds(python, "-c", "", quiet=True)
    if not (usable or succeeds(uv, "venv", "--quiet", "--clear", "-p", base or VERSIONS, VENV)):
        sys.exit(NO_PYTHON)
    options = ["--python", python, "--compile-bytecode", "--constraint", LOCK]
    options += ["--editable", ".[listen]" if listen else "."]
    if not succeeds(uv, "pip", "install", *options, *(["--group", "dev"] if dev else [])):
        sys.exit("annie: the install failed (see above). Run this again to carry on from there.")


def needs_audio(arguments):
    """Whether the command uses this machine's microphone, whose libraries are an extra."""
    return arguments[:1] == ["listen"] or arguments[:3] in (
        ["service", "install", "listen"],
        ["service", "show", "listen"],
    )


def main():
    if sys.platform == "win32":
        sys.exit("annie: does not run on Windows itself. Run this inside WSL 2 (wsl --install).")
    import fcntl  # which Windows lacks

    dev = sys.argv[1] == "--dev"
    program, *arguments = sys.argv[1 + dev :]
    # The path counts too: a virtual environment does not survive a move.
    inputs = LOCK.read_bytes() + (ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)
    listen = dev or needs_audio(arguments)
    # What is installed for the tests will do for `listen`, and that for any other command.
    wanted = hashlib.sha256(inputs).hexdigest() + " listen" * listen + " dev" * dev

    def current():
        usable = STAMP.exists() and (VENV / "bin" / "python").exists()
        return usable and STAMP.read_text().startswith(wanted)

    if not current():
        with LOCK.open() as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)  # two first starts take turns
            if not current():
                install(dev, listen)
                STAMP.write_text(wanted)
    python = str(VENV / "bin" / "python")
    os.execv(python, [python, str(VENV / "bin" / program), *arguments])


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as error:
        sys.exit(f"annie: {error}")
