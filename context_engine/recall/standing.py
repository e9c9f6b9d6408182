"""Finding the profile's statements by meaning: each takes the topic of its nearest example."""

from collections.abc import Sequence

import numpy as np

from context_engine.language.catalogue import data
from context_engine.language.cues import LIKELY, PROBABLE, TOPICS
from context_engine.language.terms import is_english
from context_engine.recall.encoder import Encoder, cosines
from context_engine.store.queries import Row

#: The cosines with an example from which a statement with no cue is likely, and probable.
NEAR, CLOSE = 0.38, 0.43
#: The same for one with a weak cue, which the example confirms.
AGREES = 0.33
#: Short of `CLOSE`, one with no cue must be this much nearer to its topic than to any other.
LEAD = 0.05


class Examples:
    """The examples of `en/profile.toml`, as a model sees them. Making one blocks."""

    def __init__(self, encoder: Encoder) -> None:
        table = data("en", "profile")
        pairs = [(t, text) for t in (*TOPICS, "none") for text in table[t].get("examples", ())]
        self._topics = [topic for topic, _ in pairs]
        self._vectors = np.array([encoder.encode(text, ())[0] for _, text in pairs])

    def sort(self, statements: Sequence[Row]) -> list[tuple[int, str | None, int | None]]:
        """The number, topic and weight of each entry that meaning places better than its cues."""
        signs = np.frombuffer(b"".join(row["whole"] for row in statements), np.uint8)
        alike = cosines(self._vectors, signs.reshape(len(statements), -1))
        found: list[tuple[int, str | None, int | None]] = []
        for row, scores in zip(statements, alike.T, strict=True):
            topic, score = self._topics[scores.argmax()], scores.max()
            agrees, cued = topic == row["topic"], row["weight"] or 0
            if score < (AGREES if agrees else NEAR) or not is_english(row["language"]):
                continue
            rival = max(s for s, other in zip(scores, self._topics, strict=True) if other != topic)
            if not cued and score < min(CLOSE, rival + LEAD):
                continue
            weight = PROBABLE if score >= CLOSE or agrees else LIKELY
            if topic == "none" and cued == LIKELY:
                found.append((row["seq"], None, None))
            elif topic != "none" and weight > cued and (agrees or not cued or topic == "health"):
                found.append((row["seq"], topic, weight))
        return found
