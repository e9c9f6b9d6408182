"""The second stage of a search: each word of the question against each word near a candidate."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from context_engine.recall.encoder import Floats, cosines
from context_engine.recall.entries import Trait
from context_engine.recall.question import ParsedQuestion, is_code
from context_engine.recall.shortlist import REACH, Shortlist, best_of_group

# Log-odds that a message is the one wanted. The benchmark's `fit` part checks them, leaving one
# conversation out. LoCoMo has no assistant and no first person, so the last two are choices.
WEIGHTS = {
    "words": 3.0,  # the question's words, or words like them, are in the message
    "words_so_far": 3.0,  # or in the three before it
    "words_nearby": 6.0,  # or in the three on either side
    "meaning": 2.0,  # its cosine with the whole question
    "answers": 1.0,  # it follows a question that matches
    "session": 1.0,  # its session holds a good match
    "same_talk": -0.3,  # instead, for a list or a count: each better candidate in its session
    "speaker": 2.5,  # by the person asked about
    "date": 4.0,  # said on, soon after or about a day asked about
    "tells_when": 2.5,  # has a time in it, and a time is asked for
    "news": 0.5,  # for each: has a time, has a name or number, opens its session, asks nothing
    "substance": 0.5,  # log of the number of its terms
    "bulk": -1.0,  # log of its length, since answers go into a budget of characters
    "wrong_side": -1.5,  # by the assistant though that was not asked for, or the reverse
    "latest": 1.0,  # its place in time, from 0 to 1, when people ask about their own lives
}
# The cosine of one word with itself in another sentence, and the highest that says nothing.
SAME, UNRELATED = 0.7, 0.3
SUMMARY = 0.5  # What a word in the title or summary counts for, beside one in the message.


@dataclass(frozen=True)
class Ranking:
    """The candidates, in the shortlist's order."""

    features: dict[str, Floats]
    scores: Floats
    #: Each word's share of the question, by rarity.
    shares: Floats
    #: How surely, from 0 to 1, each word of the question is in each message of the shortlist.
    sure: Floats


def rank(found: Shortlist, question: ParsedQuestion, vectors: Mapping[int, bytes]) -> Ranking:
    """Score the candidates, given the word vectors that are stored for entries around them."""
    windows, columns = found.windows, found.columns
    me, previous = windows[:, REACH], windows[:, REACH - 1]
    rarity = np.array([term.rarity for term in found.terms], np.float32)
    shares = rarity / rarity.sum() if found.terms else rarity
    # To the model one code is much like another, so a code counts only as it is written.
    plain = np.array([not is_code(question.text, term.word) for term in found.terms], np.bool_)
    matches = np.maximum(SAME * found.exact, _similar_words(found, vectors) * plain[:, None])
    around = (matches * ~found.echo)[:, windows]
    nearby = around.max(axis=2)
    nearby = np.maximum(nearby, SAME * SUMMARY * found.in_summary[:, me] * ~found.echo[me])
    asks, timed, names = (found.has(trait) for trait in (Trait.ASKS, Trait.TELLS_TIME, Trait.NAMES))
    times = np.unique(columns["at"][me])
    features = {
        "words": (shares[:, None] * matches[:, me]).sum(axis=0),
        "words_so_far": (shares[:, None] * around[:, :, : REACH + 1].max(axis=2)).sum(axis=0),
        "words_nearby": (shares[:, None] * nearby).sum(axis=0),
        "meaning": found.meaning[me],
        "answers": (found.match * asks)[previous],
        "session": best_of_group(found.match, columns["session"])[me] * (not question.gathers),
        "same_talk": np.zeros(len(me)),
        "speaker": found.named[me],
        "date": found.timely[me],
        "tells_when": timed[me] & question.asks_when,
        "news": np.sum([timed, names, columns["position"] <= 2, ~asks], axis=0)[me],
        "substance": np.log1p(columns["length"][me]),
        "bulk": np.log(columns["chars"][me] + 20) * bool(found.terms),
        "wrong_side": columns["assistant"][me] != question.asks_assistant,
        "latest": np.searchsorted(times, columns["at"][me]) / len(times) * question.personal,
    }
    floats = {name: np.asarray(value, np.float32) for name, value in features.items()}
    scores = np.sum([WEIGHTS[name] * value for name, value in floats.items()], axis=0)
    if question.gathers:
        talks = columns["session"][me]
        floats["same_talk"] += ((talks[:, None] == talks) & (scores[:, None] < scores)).sum(axis=1)
    return Ranking(
        features=floats,
        scores=scores + WEIGHTS["same_talk"] * floats["same_talk"],
        shares=shares,
        sure=np.clip((matches - UNRELATED) / (SAME - UNRELATED), 0, 1),
    )


def _similar_words(found: Shortlist, vectors: Mapping[int, bytes]) -> Floats:
    """For each word of the question and each message, the cosine of its nearest word."""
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
    return nearest
