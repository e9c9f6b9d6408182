"""The first stage of a search: cheap scores over every message pick a few to look at closely."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from context_engine.language.en.vocabulary import KINDS
from context_engine.language.en.words import Word
from context_engine.language.terms import is_english, stem
from context_engine.recall.corpus import Corpus, Mask, Slots, best
from context_engine.recall.encoder import Encoder, Floats, product, unit
from context_engine.recall.entries import Trait
from context_engine.recall.question import ParsedQuestion

CANDIDATES = 80
REACH = 3
K1, B = 1.2, 0.75
MEANING = 2  # A cosine's weight beside BM25, whose best is 1.
SPEAKER = SESSION = 0.5
WRONG_SIDE = SUBSTANCE = 0.25
SUMMARY = 0.2
# What a message inherits from each of the three before it, itself, and the three after it.
CONTEXT = np.array([0.1, 0.2, 0.4, 1, 0.2, 0.1, 0], np.float32)
# A day is often told of a few days later, and seldom before.
DAYS_AFTER, DAYS_BEFORE = 7, 2
NEAR = 0.6  # The most that another day counts for.
EARLIER = 0.7  # What a word of the turn before a follow-up counts for.
MISHEARD = 0.8  # What a soundalike counts for, beside the word itself.
_MEMBERS = {
    stem(kind, "en"): {stem(member, "en") for member in members.split()}
    for kinds, members in KINDS.items()
    for kind in kinds.split()
}


@dataclass(frozen=True)
class Filter:
    """Which messages may be returned."""

    scope: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    #: A memory or a note is named with an empty session.
    exclude: Collection[tuple[str, str]] = ()
    #: Memories and notes alone, whether they are in force or not.
    saved: bool = False


class Term(NamedTuple):
    """A word of the question, the indexed terms that stand for it, and where they occur."""

    word: Word
    spellings: list[str]
    slots: Slots
    counts: NDArray[np.int64]
    rarity: float
    trust: float


@dataclass(frozen=True)
class Shortlist:
    """Candidates with their surroundings: a copy that the corpus can move on from.

    The arrays cover all those messages, with "no message" at 0. `windows` has a row of places in
    them for each candidate, with the candidate in the middle.
    """

    terms: list[Term]
    vectors: Floats | None
    #: Which terms the model takes for small talk.
    chatter: Mask
    windows: Slots
    columns: dict[str, NDArray[Any]]
    exact: Floats
    in_summary: Floats
    match: Floats
    meaning: Floats
    echo: Mask
    named: Mask
    timely: Floats

    def has(self, trait: Trait) -> Mask:
        return np.asarray(self.columns["traits"] & int(trait), np.bool_)


def shortlist(
    corpus: Corpus, question: ParsedQuestion, encoder: Encoder | None, only: Filter, count: int
) -> Shortlist:
    """The likeliest messages, at least `count` of them if there are that many."""
    encoded = encoder.encode(question.text, question.topic)[1] if encoder else None
    with corpus.lock:
        corpus.arrange()
        columns = corpus.columns
        visible = corpus.visible(only.scope, ended=only.saved)
        messages = visible & corpus.is_message
        topic, named = _split_speakers(corpus, question, messages)
        terms = _look_up(corpus, question, topic, visible, encoder)
        keywords = _bm25(corpus, terms)
        timely = _timeliness(corpus, question)

        vectors, meaning = None, np.zeros(len(corpus), np.float32)
        chatter = np.zeros(len(terms), np.bool_)
        if encoder and encoded is not None and terms:
            vectors = encoded[[question.topic.index(term.word) for term in terms]]
            chatter = encoder.is_chatter(vectors) & is_english(question.language)
            gist = product(np.array([[term.rarity for term in terms]]), vectors.T)
            meaning = corpus.similarity(unit(gist[0]), messages)

        match = keywords + MEANING * meaning
        echo = _echoes(corpus, question, terms)
        topical = (SUMMARY * keywords[corpus.summary_of])[columns["session"]]
        prior = topical + timely + np.float32(SPEAKER) * named
        allowed = _allowed(corpus, messages, only)
        found = allowed & (match + topical > 0 if terms else prior > 0)
        prior -= np.float32(WRONG_SIDE) * (columns["assistant"] != question.asks_assistant)
        prior += SUBSTANCE * np.log1p(columns["length"])
        match[echo] = np.minimum(match[echo], 0.1)

        count = max(count, CANDIDATES)
        pool = best(match + prior, found, 2 * count)
        if terms:
            pool = np.unique(corpus.around(pool, 2))
        windows, session = corpus.around(pool, REACH), columns["session"][pool]
        scores = (match[windows] * CONTEXT).sum(axis=1) + prior[pool]
        scores += SESSION * best_of_group(match[pool], session)
        windows = windows[best(scores, allowed[pool], count)]

        slots = np.union1d(windows, [0])
        return Shortlist(
            terms=terms,
            vectors=vectors,
            chatter=chatter,
            windows=np.searchsorted(slots, windows),
            columns={name: column[slots] for name, column in columns.items()},
            exact=_occurrences(terms, slots),
            in_summary=_only_in_summary(corpus, terms, columns["session"][slots]),
            match=match[slots],
            echo=echo[slots],
            meaning=meaning[slots],
            named=named[slots],
            timely=timely[slots],
        )


def best_of_group(scores: Floats, groups: NDArray[Any]) -> Floats:
    """Each score replaced by the highest in its group."""
    _, group = np.unique(groups, return_inverse=True)
    highest = np.zeros(len(scores), np.float32)
    np.maximum.at(highest, group, scores)
    return highest[group]


def _echoes(corpus: Corpus, question: ParsedQuestion, terms: list[Term]) -> Mask:
    """Earlier askings of much the same question, and the assistant's replies, which may be guesses.

    They match better than the statement that answers it, and each asking adds two more.
    """
    echo, columns = np.zeros(len(corpus), np.bool_), corpus.columns
    if question.asks and terms and not question.asks_assistant:
        slots = np.concatenate([term.slots for term in terms])
        slots = slots[columns["traits"][slots] & int(Trait.ONLY_ASKS) > 0]
        slots, shared = np.unique(slots, return_counts=True)
        asked = slots[(columns["length"][slots] - shared <= 1) & ~columns["assistant"][slots]]
        pairs = corpus.around(asked, 1)[:, 1:]
        echo[pairs[columns["assistant"][pairs[:, 1]] | (pairs[:, 1] == 0)]] = True
    return echo


def _allowed(corpus: Corpus, messages: Mask, only: Filter) -> Mask:
    allowed = messages & corpus.has(Trait.SAVED) if only.saved else messages.copy()
    if only.since:
        allowed &= corpus.columns["at"] >= only.since.timestamp()
    if only.until:
        allowed &= corpus.columns["at"] < only.until.timestamp()
    if only.exclude:
        allowed &= ~corpus.among(only.exclude)
    return allowed


def _split_speakers(
    corpus: Corpus, question: ParsedQuestion, messages: Mask
) -> tuple[list[Word], Mask]:
    """The topic without speakers' names, and the messages by or about those speakers.

    Where someone is present, their name is mostly a form of address, so it counts only elsewhere.
    """
    named = np.zeros(len(corpus), np.bool_)
    session, topic = corpus.columns["session"], []
    for word in question.topic:
        spoken = np.zeros(len(corpus), np.bool_)
        for speaker in corpus.names.get(stem(question.text[word.start : word.end], "en"), ()):
            spoken |= messages & (corpus.columns["speaker"] == speaker)
        if not spoken.any():
            topic.append(word)
            continue
        present = np.zeros(len(corpus.summary_of), np.bool_)
        present[session[spoken]] = True
        mentions = corpus.postings([word.term])
        named |= spoken
        named[mentions if len(question.topic) == 1 else mentions[~present[session[mentions]]]] = (
            True
        )
    return topic, named


def _look_up(
    corpus: Corpus,
    question: ParsedQuestion,
    topic: list[Word],
    visible: Mask,
    encoder: Encoder | None,
) -> list[Term]:
    def occurring(spellings: list[str]) -> Slots:
        slots = corpus.postings(spellings)
        return slots[visible[slots]]

    others: dict[Word, set[str]] = {word: set() for word in topic}
    for word in topic:
        said = question.text[word.start : word.end]
        others[word] |= {stem(said, language) for language in corpus.languages}
        others[word] |= {n.term for n in question.numbers if n.start <= word.start < n.end}
        if question.personal and is_english(question.language):
            others[word] |= _MEMBERS.get(word.term, set())
    # Speech does not say whether "road trip" is one word or two.
    for left, right in pairwise(topic):
        if right.start - left.end == 1:
            compound = question.text[left.start : left.end] + question.text[right.start : right.end]
            for word in (left, right):
                others[word].add(stem(compound, question.language))

    total, terms = int(visible.sum()), []
    for word in topic:
        spellings, trust = [word.term, *sorted(others[word] - {word.term})], 1.0
        if not len(slots := occurring(spellings)):
            common = bool(encoder and encoder.knows(question.text[word.start : word.end]))
            spellings, trust = corpus.soundalikes(word.term, common=common), MISHEARD
            slots = occurring(spellings)
        slots, counts = np.unique(slots, return_counts=True)
        # An unknown word weighs as much as the rarest known one, however small the corpus.
        holders = max(1, len(slots))
        rarity = math.log(1 + (max(total, 100) - holders + 0.5) / (holders + 0.5))
        rarity *= EARLIER if word.start < question.start else 1
        terms.append(Term(word, spellings, slots, counts, rarity, trust))
    return terms


def _bm25(corpus: Corpus, terms: list[Term]) -> Floats:
    scores = np.zeros(len(corpus), np.float32)
    for term in terms:
        damping = K1 * (1 - B + B * corpus.columns["length"][term.slots] / corpus.mean_length)
        scores[term.slots] += term.trust * term.rarity * term.counts / (term.counts + damping)
    return scores / (scores.max() or np.float32(1))


def _timeliness(corpus: Corpus, question: ParsedQuestion) -> Floats:
    """1 for a message said on a day in question or speaking of one, and less for one said near."""
    timely = np.zeros(len(corpus), np.float32)
    at = corpus.columns["at"]
    for period in question.periods:
        late, early = (at - period.end) / DAYS_AFTER, (period.start - at) / DAYS_BEFORE
        away = np.maximum(np.maximum(late, early), 0).astype(np.float32) / 86_400
        np.maximum(timely, NEAR * np.exp(-np.minimum(away, 20)), out=timely)
        timely[(at >= period.start) & (at < period.end)] = 1
        timely[corpus.postings(period.days)] = 1
    return timely


def _only_in_summary(corpus: Corpus, terms: list[Term], sessions: Slots) -> Floats:
    """Which terms a session's title or summary has, though none of its messages does."""
    found = _occurrences(terms, corpus.summary_of[sessions])
    for row, term in zip(found, terms, strict=True):
        if row.any():
            said = corpus.columns["session"][term.slots[corpus.is_message[term.slots]]]
            row[np.isin(sessions, said)] = 0
    return found


def _occurrences(terms: list[Term], slots: Slots) -> Floats:
    found = np.zeros((len(terms), len(slots)), np.float32)
    for row, term in zip(found, terms, strict=True):
        if len(term.slots):
            places = np.minimum(np.searchsorted(term.slots, slots), len(term.slots) - 1)
            row[:] = term.trust * (term.slots[places] == slots)
    return found
