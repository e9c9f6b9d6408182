"""Ordinary talk that looks like an order. `scripts/bench_changes.py` says it in real calls."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from context_engine.language.correcting import corrected
from context_engine.language.en.events import moved
from context_engine.language.forgetting import forget_request
from context_engine.language.requests import requests
from context_engine.language.when import When
from context_engine.memory.rules import is_about

LINES = (Path(__file__).parents[3] / "scripts/look-alikes.txt").read_text("utf-8").splitlines()
SAVED = ["My sister lives in Austin.", "Swimming is on Monday at 6.", "I'm allergic to peanuts."]
RULES = ["Never say the word moist.", "Never go into detail.", "Stop apologising."]


def is_order(said):
    for request in requests(said, "en", "Annie")[0]:
        if request.kind == "rule" and not request.unsure:
            return True
        if request.kind == "lift":
            return any(is_about(rule, request.text, request.forbids) for rule in RULES)
    if (erasure := forget_request(said)) and not erasure.if_saved:
        return True
    return any(one and one.text and one.sure for one in (corrected(text, said) for text in SAVED))


def test_no_look_alike_makes_a_rule_lifts_one_corrects_a_fact_or_offers_to_erase():
    remarks = [line for line in LINES if line and not line.startswith("#")]
    assert len(remarks) >= 500
    assert list(filter(is_order, remarks)) == []


def test_no_look_alike_moves_an_event():
    now = datetime(2026, 3, 4, 10, tzinfo=UTC)
    old = When(now + timedelta(12))
    assert [line for line in LINES if moved("I've got the dentist", old, line, now)] == []
