"""One user's index in memory: inverted, in columns, and without the messages' text.

Entries are only ever added. Each takes the next slot, and a revision hides the slot before it.
Slot 0 stands for "no message", so that a missing neighbour needs no special case.
"""

import threading
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from context_engine.language.en.words import FRAMING_TERMS, likeness, sound, stem
from context_engine.recall.encoder import Floats, cosines
from context_engine.recall.entries import Trait

Slots = NDArray[np.intp]
Mask = NDArray[np.bool_]
#: The columns of the query `list_search_entries`.
Entry = tuple[Any, ...]
Vectors = Sequence[tuple[int, bytes]]

MIN_LIKENESS = 0.8
MIN_LOOSE_CHARS = 6
_MAX_SOUNDALIKES = 3
_REFINED = 1000
# Roughly what Python and NumPy spend on an empty index, an entry, and a distinct term or session.
_BASE_BYTES, _ENTRY_BYTES, _KEY_BYTES = 5000, 70, 250
_COLUMNS = {
    "seq": np.int64,
    "key": np.int64,  # a hash of session and message id
    "session": np.int32,
    "position": np.int32,  # 0 for a session's title and summary
    "at": np.float64,
    "assistant": np.bool_,
    "speaker": np.int32,
    "scope": np.int32,
    "traits": np.int8,
    "chars": np.int32,
    "length": np.float32,
}


class Corpus:
    """Hold `lock` to read it; `add` takes the lock itself."""

    def __init__(self, epoch: object) -> None:
        self.epoch = epoch
        self.lock = threading.Lock()
        self.last_seq = self.embedded_seq = 0
        self.columns: dict[str, NDArray[Any]] = {
            name: np.zeros(1, kind) for name, kind in _COLUMNS.items()
        }
        #: Speakers by each term of their names.
        self.names: defaultdict[str, set[int]] = defaultdict(set)
        self.languages: set[str] = set()
        self.has_saved = False
        self._sessions: dict[object, int] = {None: 0}
        self._speakers: dict[str | None, int] = {None: 0}
        self._scopes: dict[str | None, int] = {None: 0}
        # Keyed by term, and by day ordinal for the days that a message speaks of.
        self._postings: defaultdict[str | int, array[int]] = defaultdict(partial(array, "i"))
        self._sounds: defaultdict[str, list[str]] = defaultdict(list)
        self._sounded = self._posted = 0
        self._signs = np.zeros((0, 1), np.uint64)
        self._embedded = np.zeros(1, np.bool_)
        self._order = np.zeros(0, np.intp)

    def __len__(self) -> int:
        return len(self.columns["seq"])

    @property
    def bytes(self) -> int:
        """An estimate of the memory that it takes."""
        keys = len(self._postings) + len(self._sessions)
        entries = _ENTRY_BYTES * len(self) + 4 * self._posted + self._signs.nbytes
        return _BASE_BYTES + _KEY_BYTES * keys + entries

    def add(
        self, entries: Sequence[Entry], last_seq: int, vectors: Vectors, embedded_seq: int
    ) -> None:
        """Take in entries in order, and vectors, up to those numbers. Repeats do no harm."""
        with self.lock:
            fresh = [entry for entry in entries if entry[0] > self.last_seq]
            values = [self._enter(slot, entry) for slot, entry in enumerate(fresh, len(self))]
            for name, new in zip(_COLUMNS, zip(*values, strict=True), strict=False):
                self.columns[name] = np.append(self.columns[name], np.array(new, _COLUMNS[name]))
            if fresh:
                blank = np.zeros((len(self._signs), len(fresh)), np.uint64)
                self._signs = np.append(self._signs, blank, axis=1)
                self._embedded = np.append(self._embedded, np.zeros(len(fresh), np.bool_))
            if vectors:
                self._enter_vectors(vectors)
            self.last_seq = max(self.last_seq, last_seq)
            self.embedded_seq = max(self.embedded_seq, embedded_seq)

    def _enter(self, slot: int, entry: Entry) -> tuple[object, ...]:
        seq, session, id, text, days, traits, chars, position, at, role, speaker, scope = entry[:-1]
        self.languages.add(entry[-1])
        if saved := traits & Trait.SAVED:
            self.has_saved = True
        postings, terms = self._postings, text.split()
        for term in terms + days if days else terms:
            postings[term].append(slot)
        self._posted += len(terms)
        if speaker not in self._speakers:
            for part in speaker.split():
                self.names[stem(part.strip(".,()"))].add(len(self._speakers))
        return (
            seq,
            hash(("" if saved else session, id)),
            self._sessions.setdefault(session, len(self._sessions)),
            position or 0,
            at or 0,
            role == "assistant",
            self._speakers.setdefault(speaker, len(self._speakers)),
            self._scopes.setdefault(scope, len(self._scopes)),
            traits,
            chars,
            len(set(terms) - FRAMING_TERMS) if traits & Trait.ONLY_ASKS else len(terms),
        )

    def _enter_vectors(self, vectors: Vectors) -> None:
        slots = np.searchsorted(self.columns["seq"], [seq for seq, _ in vectors])
        signs = np.frombuffer(b"".join(whole for _, whole in vectors), np.uint64)
        signs = signs.reshape(len(slots), -1).T
        if not len(self._signs):
            self._signs = np.zeros((len(signs), len(self)), np.uint64)
        self._signs[:, slots] = signs
        self._embedded[slots] = signs.any(axis=0)

    def arrange(self) -> None:
        """Put the slots in the order of conversation, if any were added. Call before reading."""
        if len(self._order) and len(self._place) == len(self):
            return
        session, position = self.columns["session"], self.columns["position"]
        keys = session.astype(np.int64) << 32 | position
        order = np.argsort(keys, kind="stable")
        self._order = order[np.append(np.diff(keys[order]) != 0, True)]
        self._place: Slots = np.zeros(len(self), np.intp)
        self._place[self._order] = np.arange(len(self._order))
        self._current = self._place > 0
        summaries = np.flatnonzero(self._current & (position == 0))
        #: For each session, the slot of its title and summary.
        self.summary_of = np.zeros(len(self._sessions), np.intp)
        self.summary_of[session[summaries]] = summaries
        self.is_message = self._current & (position > 0)
        self.mean_length = max(1.0, self.columns["length"].sum(where=self.is_message) / len(self))

    def visible(self, scope: str | None, *, ended: bool = False) -> Mask:
        """The current entries that have no scope, or this one."""
        scopes = self.columns["scope"]
        mask: Mask = self._current & ((scopes == 0) | (scopes == self._scopes.get(scope, 0)))
        return mask if ended or not self.has_saved else mask & ~self.has(Trait.ENDED)

    def has(self, trait: Trait) -> Mask:
        return np.asarray(self.columns["traits"] & int(trait), np.bool_)

    def among(self, messages: Iterable[tuple[str, str]]) -> Mask:
        return np.isin(self.columns["key"], [hash(message) for message in messages])

    def postings(self, keys: Iterable[str | int]) -> Slots:
        """The slots that hold these terms or days, once for each time."""
        found = [self._postings[key] for key in keys if key in self._postings]
        return np.concatenate([np.zeros(0, np.intp), *found])

    def around(self, slots: Slots, reach: int) -> Slots:
        """A row for each slot: the messages from `reach` before it to `reach` after it."""
        places = self._place[slots, None] + np.arange(-reach, reach + 1)
        near = self._order[np.where((places > 0) & (places < len(self._order)), places, 0)]
        session = self.columns["session"]
        return np.where((session[near] == session[slots, None]) & self.is_message[near], near, 0)

    def soundalikes(self, term: str, *, common: bool) -> list[str]:
        """The indexed terms that a recogniser is most likely to have confused with this one.

        A short or common word has many near neighbours, so it takes only another spelling of the
        same sounds.
        """
        needed = 1 if common or len(term) < MIN_LOOSE_CHARS else MIN_LIKENESS
        if len(term) < 3 or not term.isalpha():
            return []
        if self._sounded < len(self._postings):
            for known in list(self._postings)[self._sounded :]:
                if isinstance(known, str) and known.isalpha():
                    self._sounds[sound(known)].append(known)
            self._sounded = len(self._postings)
        alike = [
            (score, known)
            for known in self._sounds.get(sound(term), ())
            if abs(len(known) - len(term)) <= 2 and (score := likeness(term, known)) >= needed
        ]
        return [known for _, known in sorted(alike, reverse=True)[:_MAX_SOUNDALIKES]]

    def similarity(self, vector: Floats, allowed: Mask) -> Floats:
        """Each message's cosine with the vector: rough from differing bits, finer for the best."""
        if not len(self._signs):
            return np.zeros(len(self), np.float32)
        differing = np.zeros(len(self), np.uint16)
        for stored, asked in zip(self._signs, np.packbits(vector > 0).view(np.uint64), strict=True):
            differing += np.bitwise_count(stored ^ asked)
        known = self._embedded & allowed
        rough: Floats = (1 - differing * np.float32(2 / len(vector))) * known
        slots = best(rough, known, _REFINED)
        signs = np.ascontiguousarray(self._signs[:, slots].T).view(np.uint8)
        rough[slots] = cosines(vector[None], signs)[0]
        return rough


def best(scores: NDArray[Any], allowed: Mask, count: int) -> Slots:
    """Where the highest allowed scores are, in order of place. The later place wins a tie."""
    places = np.flatnonzero(allowed)
    if len(places) <= count:
        return places
    scores = scores[places]
    bar = np.partition(scores, -count)[-count]
    above, level = places[scores > bar], places[scores == bar]
    return np.sort(np.append(above, level[len(above) - count :]))
