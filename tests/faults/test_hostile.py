"""No text makes work grow faster than its length. `scripts/fuzz.py text` searches for longer."""

import re

from tests.faults import hostile


def test_no_pattern_explodes():
    assert sum(len(hostile.patterns_of(module)) for module in hostile.modules()) > 200
    assert not list(hostile.slow_patterns(seed=1, tries=10))


def test_no_text_function_grows_faster_than_its_text():
    assert len(list(hostile.functions())) > 80
    assert not list(hostile.slow_functions(seed=1, tries=5))


def test_the_search_finds_an_exponential_pattern_and_a_quadratic_function(monkeypatch):
    exponential, quadratic = re.compile(r"yes (?:please |do |please do )*now$"), re.compile(r"x+y")
    monkeypatch.setattr(hostile, "LONGEST_SECONDS", 0.2)
    monkeypatch.setattr(hostile, "modules", lambda: [re])
    monkeypatch.setattr(hostile, "patterns_of", lambda _: [exponential, quadratic])
    monkeypatch.setattr(hostile, "functions", lambda: [("find", re, quadratic.findall)])
    (found,) = hostile.slow_patterns(seed=1, tries=20)
    assert "'please do ' * n" in found
    (found,) = hostile.slow_functions(seed=1, tries=20)
    assert found.startswith("find on")
