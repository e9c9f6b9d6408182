"""The second stage of a search: each word of the question against each word near a candidate."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from context_engine.recall.corpus import Mask
from context_engine.recall.encoder import Floats, cosines
from context_engine.recall.index import Trait
from context_engine.recall.question import Question
from context_engine.recall.shortlist import MEANING, REACH, Shortlist

# Log-odds that a message is the one wanted. `scripts/bench_recall.py --fit` checks those that
# LoCoMo can inform, leaving one conversation out; it has no assistant, so that weight is a choice.
WEIGHTS = {
    "words": 3.0,  # the question's words are in the message
    "words_nearby": 5.0,  # or within three messages of it
    "answers": 1.0,  # it follows a question that matches
    "session": 1.0,  # its session holds a good match
    "speaker": 3.0,  # by the person asked about
    "date": 4.0,  # said on, soon after or about a day asked about
    "tells_when": 2.5,  # has a time in it, and a time is asked for
    "only_asks": -1.0,
    "wrong_side": -3.0,  # by the assistant though that was not asked for, or the reverse
    "substance": 1.0,  # log of the number of its terms
    "bulk": -1.0,  # log of its length, since answers go into a budget of characters
}
# The cosines at which two words count as unrelated, and as the same.
UNRELATED, SAME = 0.1, 0.7
# The part of a match that is sure enough to count as evidence when deciding on relevance.
DOUBTFUL = 0.5


@dataclass(frozen=True)
class Ranking:
    """The candidates, in the shortlist's order."""

    features: dict[str, Floats]
    scores: Floats
    #: How surely each word of the question is in the candidate, and in what is next to it.
    own: Floats
    context: Floats
    #: Each word's share of the question, by rarity.
    shares: Floats
    only_asks: Mask


def rank(found: Shortlist, question: Question, vectors: Mapping[int, bytes]) -> Ranking:
    """Score the candidates, given the word vectors that are stored for entries around them."""
    windows, columns = found.windows, found.columns
    me, previous = windows[:, REACH], windows[:, REACH - 1]
    rarity = np.array([term.rarity for term in found.terms], np.float32)
    shares = rarity / rarity.sum() if found.terms else rarity
    matches = np.maximum(found.exact, _similar_words(found, vectors))

    def has(trait: Trait) -> Mask:
        return np.asarray(columns["traits"] & int(trait), np.bool_)

    def covered(by: Floats) -> Floats:
        total: Floats = (shares[:, None] * by).sum(axis=0)
        return total

    match = found.keywords + MEANING * found.meaning
    _, session = np.unique(columns["session"], return_inverse=True)
    best_in_session = np.zeros(len(session), np.float32)
    np.maximum.at(best_in_session, session, match)
    nearby = np.maximum(matches[:, windows].max(axis=2), DOUBTFUL * found.in_summary[:, me])
    features = {
        "words": covered(matches[:, me]),
        "words_nearby": covered(nearby),
        "answers": (match * has(Trait.ASKS))[previous],
        "session": best_in_session[session[me]],
        "speaker": found.named[me],
        "date": found.timely[me],
        "tells_when": has(Trait.TELLS_TIME)[me] & question.asks_when,
        "only_asks": has(Trait.ONLY_ASKS)[me],
        "wrong_side": columns["assistant"][me] != question.asks_assistant,
        "substance": np.log1p(columns["length"][me]),
        "bulk": np.log(columns["chars"][me] + 20) * bool(found.terms),
    }
    floats = {name: np.asarray(value, np.float32) for name, value in features.items()}
    sure = np.maximum(found.exact, (matches - DOUBTFUL) / (1 - DOUBTFUL))
    return Ranking(
        features=floats,
        scores=np.sum([WEIGHTS[name] * value for name, value in floats.items()], axis=0),
        own=sure[:, me],
        context=sure[:, windows[:, REACH - 2 : REACH + 2]].max(axis=2),
        shares=shares,
        only_asks=has(Trait.ONLY_ASKS)[me],
    )


def _similar_words(found: Shortlist, vectors: Mapping[int, bytes]) -> Floats:
    """For each word of the question and each message, how near its nearest word is, from 0 to 1."""
    nearest = np.zeros_like(found.exact)
    stored = [vectors.get(seq, b"") for seq in found.columns["seq"].tolist()]
    if found.vectors is not None and any(stored):
        width = found.vectors.shape[1] // 8
        counts = np.array([len(signs) // width for signs in stored])
        similar = cosines(
            found.vectors, np.frombuffer(b"".join(stored), np.uint8).reshape(-1, width)
        )
        starts = (np.cumsum(counts) - counts)[counts > 0]
        nearest[:, counts > 0] = np.maximum.reduceat(similar, starts, axis=1)
    return np.clip((nearest - UNRELATED) / (SAME - UNRELATED), 0, 1)
