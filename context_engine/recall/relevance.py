"""Which ranked candidates are worth showing at all."""

import numpy as np

from context_engine.recall.corpus import Mask, Slots
from context_engine.recall.question import Question
from context_engine.recall.ranking import Ranking
from context_engine.recall.shortlist import REACH, Shortlist

# How much of the question, by rarity of its words, some passage must hold.
SEARCH_SUPPORT = 0.3
RECALL_SUPPORT = 0.4
RECALL_MARGIN = 4.0


def for_search(found: Shortlist, ranking: Ranking, question: Question) -> Slots:
    return _ordered(ranking, _related(found, ranking, question, SEARCH_SUPPORT))


def for_recall(found: Shortlist, ranking: Ranking, question: Question) -> Slots:
    return _ordered(ranking, _related(found, ranking, question, RECALL_SUPPORT))


def _related(found: Shortlist, ranking: Ranking, question: Question, needed: float) -> Mask:
    me = found.windows[:, REACH]
    if not found.terms:
        wanted: Mask = (found.timely[me] >= 1) if question.periods else found.named[me]
        return wanted
    support = (ranking.shares[:, None] * np.maximum(ranking.context, found.in_summary[:, me])).sum(
        0
    )
    return np.asarray((support > 0) & (support.max(initial=0) >= needed))


def _ordered(ranking: Ranking, keep: Mask) -> Slots:
    order = np.argsort(ranking.scores, kind="stable")[::-1]
    return order[keep[order]]
