"""Showing why a message was found."""

from bisect import bisect_left
from collections.abc import Container

from context_engine.language.terms import words
from context_engine.recall.entries import INDEXED_CHARS
from context_engine.recall.hit import Hit


def highlights(text: str, terms: Container[str], language: str = "en") -> list[tuple[int, int]]:
    """The ranges of the text that give these terms, in order, with those that touch merged."""
    spans: list[tuple[int, int]] = []
    matching = (word for word in words(text[:INDEXED_CHARS], language) if word.term in terms)
    for start, end in sorted((word.start, word.end) for word in matching):
        if spans and start <= spans[-1][1]:
            start, end = spans[-1][0], max(end, spans.pop()[1])
        spans.append((start, end))
    return spans


def excerpt(hit: Hit, max_chars: int) -> Hit:
    """The hit, cut down if need be to the stretch with the most matches. Each cut shows as "…"."""
    if len(hit.text) <= max_chars:
        return hit
    width = max(0, max_chars - 2)
    starts = [start for start, _ in hit.spans]
    first = max(
        enumerate(starts),
        key=lambda span: bisect_left(starts, span[1] + width // 2) - span[0],
        default=(0, 0),
    )[1]
    start = max(0, min(first - width // 3, len(hit.text) - width))
    end = start + width
    if start and (space := hit.text.find(" ", start, first)) >= 0:
        start = space + 1
    if end < len(hit.text) and (space := hit.text.rfind(" ", end - width // 4, end + 1)) >= 0:
        end = space
    before, after = "…" * (start > 0), "…" * (end < len(hit.text))
    shift = len(before) - start
    spans = [(a + shift, b + shift) for a, b in hit.spans if start <= a and b <= end]
    text = before + hit.text[start:end] + after if width else ""
    return hit.model_copy(update={"text": text, "spans": spans})
