"""Which ranked candidates are worth showing at all.

A score only orders candidates, and something always comes first. The cuts look instead at how
much of the question, weighing each word by its rarity, is in a message or in the passage around it.
"""

from dataclasses import dataclass

import numpy as np

from context_engine.language.en.vocabulary import LIGHT_WORDS, LOOKS_BACK
from context_engine.language.en.words import stem
from context_engine.recall.corpus import Mask, Slots, best
from context_engine.recall.encoder import Floats
from context_engine.recall.entries import Trait
from context_engine.recall.question import ParsedQuestion, is_code, is_marked, small_talk
from context_engine.recall.ranking import Ranking
from context_engine.recall.shortlist import REACH, Shortlist

# The share of the question that some passage must hold: when asked to look, and when not asked.
ASKED, UNASKED = 0.3, 0.5
# Taken off that for a question about the speaker's life, where a line too many does less harm.
BENEFIT = 0.05
# The share that gives a message a claim of its own, once some passage has passed.
TOUCHES = 0.2
# From here up, the cosine of a message with the whole question counts as such a share too.
MIN_MEANING = 0.35
LIGHT = 0.25
# How far below the best score a recalled line may be, when memory is asked and when it is not.
# One with no claim of its own may be half as far.
WIDE, NARROW = 10.0, 4.0
# A reply with fewer terms, such as "Sensible.", tells nothing.
MIN_REPLY_TERMS = 3
MAX_ASSISTANT_LINES, MAX_QUESTIONS = 2, 2
MAX_LINES_FOR_A_STATEMENT = 4
# Asked for a fact of their life, so many of the user's statements need only this cosine.
NEAREST, NEAR = 3, 0.27

_LIGHT_TERMS = frozenset(map(stem, LIGHT_WORDS))


@dataclass(frozen=True)
class _Support:
    """For each candidate: the share in it, in a question that it answers, and in its passage."""

    own: Floats
    prompt: Floats
    passage: Floats
    in_summary: Floats


def for_search(found: Shortlist, ranking: Ranking, question: ParsedQuestion) -> Slots:
    """The candidates to list, best first. A question is also shown what lies around a match."""
    if not found.terms:
        return _best_first(ranking, _by_date_or_speaker(found, question))
    support = _support(found, ranking, question)
    if support.passage.max(initial=0) < _needed(found, asked=True):
        return np.zeros(0, np.intp)
    direct = np.max([support.own, support.prompt, support.in_summary], axis=0)
    return _best_first(ranking, support.passage > 0 if question.asks else direct >= TOUCHES)


def or_nearest(found: Shortlist, ranking: Ranking, question: ParsedQuestion) -> Slots:
    """As `for_search`, but if nothing matches, the few that are nearest in meaning."""
    chosen = for_search(found, ranking, question)
    if len(chosen) or any(is_code(question.text, term.word) for term in found.terms):
        return chosen
    return np.flatnonzero(near := _nearest(found, found.meaning > 0))[
        np.argsort(-found.meaning[found.windows[near, REACH]])
    ]


def _nearest(found: Shortlist, among: Mask) -> Mask:
    me = found.windows[:, REACH]
    near = np.zeros(len(me), np.bool_)
    near[best(found.meaning[me], among[me], NEAREST)] = True
    return near


def for_recall(found: Shortlist, ranking: Ranking, question: ParsedQuestion) -> Slots:
    """The candidates that earn a place in the prompt. What was stated comes before any reply."""
    me = found.windows[:, REACH]
    own_life = question.personal or bool(question.seeks and LOOKS_BACK.search(question.text))
    # An earlier question holds no answer, unless in a name or a number.
    idle = (found.has(Trait.ONLY_ASKS) & ~found.has(Trait.NAMES) & ~found.columns["assistant"])[me]
    idle &= own_life
    if not found.terms:
        keep = _by_date_or_speaker(found, question) & question.asks
    elif _is_chatter(found, question):
        return np.zeros(0, np.intp)
    else:
        support = _support(found, ranking, question)
        passage = support.passage * ~found.echo[me]
        asked = question.personal or bool(question.asks and found.named.any())
        needed = _needed(found, asked) - BENEFIT * question.personal
        wide = asked or question.gathers
        passes = (passage >= TOUCHES) | (found.meaning[me] >= TOUCHES) if wide else passage >= ASKED
        passes &= passage.max(initial=0) >= needed
        behind = ranking.scores.max(where=passes & ~idle, initial=-np.inf) - ranking.scores
        claims = np.maximum(support.own, support.prompt) >= TOUCHES
        keep = passes & (behind <= (WIDE if wide else NARROW) * np.where(claims, 1, 0.5))
        keep &= claims | ~(found.has(Trait.ONLY_ASKS) | found.columns["assistant"])[me]
        if (
            own_life
            and question.seeks
            and not any(is_code(question.text, w) for w in question.topic)
        ):
            keep |= _nearest(found, found.has(Trait.STATES) & (found.meaning >= NEAR))
    chosen = _best_first(ranking, keep)
    if question.asks_assistant:
        return chosen
    chosen = np.append(chosen[~idle[chosen]], chosen[idle[chosen]][:MAX_QUESTIONS])
    replies = found.columns["assistant"][me[chosen]]
    telling = replies & (found.columns["length"][me[chosen]] >= MIN_REPLY_TERMS)
    chosen = np.append(chosen[~replies], chosen[telling][:MAX_ASSISTANT_LINES])
    return chosen if question.asks else chosen[:MAX_LINES_FOR_A_STATEMENT]


def _is_chatter(found: Shortlist, question: ParsedQuestion) -> bool:
    """Whether a turn that asks for no memory has only words of small talk, listed or not."""
    if question.personal or (question.asks and (question.periods or found.named.any())):
        return False
    # The model is too ready to take a lone word, such as "shed" or a rare name, for a remark.
    guesses = found.chatter & (not question.seeks)
    return all(
        (chatter or term.word.term in small_talk(question.language))
        and not is_marked(question.text, term.word)
        for term, chatter in zip(found.terms, guesses, strict=True)
    )


def _needed(found: Shortlist, asked: bool) -> float:
    # Among thousands of words, some are always a little like one that was never said.
    return ASKED if asked and (found.exact.any() or found.in_summary.any()) else UNASKED


def _support(found: Shortlist, ranking: Ranking, question: ParsedQuestion) -> _Support:
    me, previous = found.windows[:, REACH], found.windows[:, REACH - 1]
    light = [term.word.term in _LIGHT_TERMS for term in found.terms]
    weights = np.where(light, LIGHT, 1) * ranking.shares
    shares = (weights / weights.sum())[:, None]
    # A name or a code that was said before is reason enough, whatever else the sentence holds.
    marked = [is_marked(question.text, term.word) for term in found.terms]
    coded = any(is_code(question.text, term.word) for term in found.terms)
    floor = np.maximum(
        UNASKED * (found.exact[marked] > 0).any(axis=0),
        np.where((found.meaning >= MIN_MEANING) & (not coded), found.meaning, 0),
    )
    # So is half of the words in a memory, which was kept to be used.
    kept = found.has(Trait.SAVED) & ((found.exact > 0).mean(axis=0) >= UNASKED) & (not coded)
    floor = np.maximum(floor, UNASKED * kept)
    held = np.maximum((shares * ranking.sure).sum(axis=0), floor)
    # An echo is found by its own words, and vouches for nothing around it.
    nearby = (ranking.sure * ~found.echo)[:, found.windows].max(axis=2)
    together = (shares * np.maximum(nearby, found.in_summary[:, me])).sum(axis=0)
    return _Support(
        own=held[me],
        prompt=(held * found.has(Trait.ASKS))[previous],
        passage=np.max([together, held[me], (held * ~found.echo)[found.windows].max(1)], axis=0),
        in_summary=(shares * found.in_summary[:, me]).sum(axis=0),
    )


def _by_date_or_speaker(found: Shortlist, question: ParsedQuestion) -> Mask:
    me = found.windows[:, REACH]
    if not question.periods:
        return found.named[me]
    return (found.timely[me] >= 1) & (found.named[me] | ~found.named.any())


def _best_first(ranking: Ranking, keep: Mask) -> Slots:
    order = np.argsort(ranking.scores, kind="stable")[::-1]
    return order[keep[order]]
