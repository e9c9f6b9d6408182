"""`scripts/run` under a Python that is too old for Annie."""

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
