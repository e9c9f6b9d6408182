"""The fuzzer's targets, on the inputs that it starts from and on those that have broken Annie."""

import pytest

from tests.faults.fuzzing import TARGETS
from tests.fixtures.engine import header

FOUND = {
    "journal": [header("s").replace(b'"v": 1', b'"v": %b' % v) for v in (b"2.0", b'"2"')],
    "importers": [b'{"role": "user", "content": "Hi", "at": "2026-03-04T09:00:00+00:00:01"}'],
    "notes": [("/memories/" + "\ufdfa" * 20).encode(), b"memories/".ljust(255, b"a")],
}


@pytest.mark.parametrize("name", TARGETS)
def test_no_known_input_breaks_a_promise(name):
    target, seeds = TARGETS[name]
    for data in (*seeds, *FOUND.get(name, ())):
        target(data)
