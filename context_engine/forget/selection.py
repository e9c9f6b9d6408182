"""Choosing what goes: first what was asked for, then whatever has passed its words on."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import dropwhile, takewhile
from pathlib import Path

from context_engine.errors import NotFoundError
from context_engine.forget.holdings import Holdings, terms_of
from context_engine.forget.needle import Needle, Subject
from context_engine.forget.plan import Target
from context_engine.ingest.erasing import memory_wording
from context_engine.language.en.topics import sentences, topics
from context_engine.language.forgetting import forget_request
from context_engine.memory.influence_uses import uses_in
from transcripts import reader
from transcripts.erasing import HEADER_KEPT, Place, is_live, journals, walk
from transcripts.phrases import legible, wording
from transcripts.records import Address, End, Forgotten, Session

# A quick test, since reading every message as a request would be slow.
_ERASING = re.compile(r"forget|erase|delete|wipe|remove|remember", re.IGNORECASE)


class Selection:
    """What a target covers, in the database and in the user's folder. Making one blocks."""

    def __init__(self, held: Holdings, folder: Path, target: Target) -> None:
        self.held, self.target, self._folder = held, target, folder
        self.needle = Needle(
            target.matching or "", whole=target.whole_words, spoken=bool(target.asked)
        )
        self.sessions: set[str] = set()
        self.records: set[Address] = set()
        self.titles: set[str] = set()
        self.memories: set[str] = set()
        #: The lines that each note version loses. With its path among them, it goes whole.
        self.notes: defaultdict[str, set[str]] = defaultdict(set)
        #: Lines of journals that are no record.
        self.lines: set[bytes] = set()
        #: Sessions in which the model may have read something that goes.
        self.exposed: set[str] = set()
        self._briefed: set[str] = set()

        if self.needle:
            self._take_matching()
        said = self._take_asked()
        self._named = set(self.records)
        #: The words to follow, and those of them that the user has said nowhere else.
        self._words = set().union(*map(topics, said))
        self._rare = self._said_nowhere_else(self._words)
        size = -1
        while size < (size := len(self.records) + len(self.memories) + len(self.notes)):
            self._take_drawn()
            self._take_echoes()
        if self._rare:
            self._take_leftovers()
        if target.asked and (self.records or self.memories or self.notes):
            self._take_question(target.asked)

    @cached_property
    def _kept_words(self) -> set[str]:
        """What people have said in the messages that stay."""
        return {
            term
            for key, row in self.held.messages.items()
            if row["role"] != "assistant" and key not in self.records
            for term in terms_of(row)
        }

    def _said_nowhere_else(self, words: set[str]) -> set[str]:
        left = words and words - self._kept_words
        return left - self.held.said_elsewhere(left)

    @property
    def touched(self) -> set[str]:
        return self.sessions | {session for session, _ in self.records}

    def is_only_the_request(self) -> bool:
        """Whether the words were found nowhere but in asking to forget them, and in replies."""
        return not (self.memories or self.notes or self.titles or self.lines) and all(
            map(self._asks, self._named & self.held.messages.keys())
        )

    def _asks(self, key: Address) -> bool:
        text = self.held.messages[key]["text"]
        return key == self.target.asked or bool(_ERASING.search(text) and forget_request(text))

    def _take_question(self, asked: Address) -> None:
        """Take what Annie said and did between the request and the yes, which quotes what goes."""
        said = [key for key in self.held.messages if key[0] == asked[0]]
        after = [*dropwhile(asked.__ne__, said)][1:]
        self.records.update(
            takewhile(lambda k: self.held.messages[k]["role"] == "assistant", after)
        )
        if after:
            since = self.held.messages[asked]["at"]
            self.records.update(
                key
                for key, row in self.held.records.items()
                if key[0] == asked[0] and row["at"] >= since and row["body"].get("name") == "forget"
            )

    def _repeats(self, text: str | None) -> bool:
        return bool(self._rare) and not self._rare.isdisjoint(topics(text or ""))

    def _take_matching(self) -> None:
        held, holds = self.held, self.needle.is_in
        self.records |= {
            key for key, row in held.messages.items() if holds(row["text"]) or holds(row["speaker"])
        }
        self.records |= {key for key, row in held.records.items() if holds(wording(row["body"]))}
        self.memories |= {id for id, row in held.memories.items() if holds(memory_wording(row))}
        self.titles |= {id for id, row in held.sessions.items() if holds(row["title"])}
        self.lines |= {row["raw"].strip() for row in held.rejects if holds(legible(row["raw"]))}
        self._take_note_lines(holds)
        # Only the files have earlier revisions, and keys and types that Annie doesn't know.
        for place, _ in self._places():
            if b"\\" in place.line.raw or holds(legible(place.line.raw)):
                self._take_line(place, holds)
        # A model's summary may put it in words that no message has.
        touched = self.touched
        self.titles |= {
            id for id, row in held.sessions.items() if id not in touched and holds(row["summary"])
        }

    def _take_line(self, place: Place, holds: Callable[[str], bool]) -> None:
        raw, record = place.line.raw, place.record()
        if record is None or place.session is None:
            if holds(legible(raw)):
                self.lines.add(raw.strip())
        elif not isinstance(record, End | Forgotten):
            fields = reader.fields(raw) or {}
            if isinstance(record, Session):
                if holds(wording({k: v for k, v in fields.items() if k not in HEADER_KEPT})):
                    self.titles.add(place.session)
            elif holds(wording(self.held.seal.open_record(fields))):
                self.records.add(Address(place.session, record.id))

    def _take_asked(self) -> list[str]:
        """Take what the target names, and return what was said in it."""
        held, target = self.held, self.target
        named, memories = set(target.messages), set() if target.memory is None else {target.memory}
        if missing := named - held.messages.keys():
            raise NotFoundError(f"There is no message {'/'.join(min(missing))[:400]!r}.")
        # Another process may have expired a session first.
        if not target.expired and (unknown := set(target.sessions) - held.sessions.keys()):
            name = min(unknown)[:200]
            raise NotFoundError(f"There is no session {name!r}. `annie sessions` lists them.")
        if target.memory is not None and target.memory not in held.memories:
            name = target.memory[:200]
            raise NotFoundError(f"There is no memory {name!r}. `annie memory list` shows them.")

        if span := target.during:
            named |= {key for key, row in held.messages.items() if span[0] <= row["at"] < span[1]}
        if self.needle.is_name:
            named |= {key for key in self.records if key in held.messages}
        elif subject := Subject(target.about or ""):
            memories |= {
                id
                for id, row in held.memories.items()
                if subject.is_of(text := memory_wording(row), {*row["terms"], *topics(text)})
            }
            named |= {
                key
                for key, row in held.messages.items()
                if row["role"] != "assistant" and subject.is_of(row["text"], terms_of(row))
            }
            self._take_note_lines(lambda line: subject.is_of(line, topics(line)))
        memories |= self._other_wordings(memories)
        memories |= self._other_wordings(self.memories) - self.memories
        # A memory would only be drawn again from its sources.
        named |= {
            Address.parse(source) for id in memories for source in held.memories[id]["sources"]
        }
        self.records |= named
        self.memories |= memories
        whole = self._take_sessions()
        if target.expired:  # a later reply that repeats it is younger, and expires in its turn
            return []
        return [held.memories[id]["text"] for id in memories] + [
            row["text"]
            for key, row in held.messages.items()
            if key in named or (key[0] in whole and row["role"] != "assistant")
            if not target.everything and not self._asks(key)
        ]

    def _other_wordings(self, ids: set[str]) -> set[str]:
        """These memories, those that were edited into them, and their edits that were undone."""
        held, found = self.held.memories, set(ids)
        while (
            more := (
                {held[id]["rewords"] for id in found}.intersection(held)
                | {
                    id
                    for id, row in held.items()
                    if {row["rewords"], row["superseded_by"]} <= found
                }
            )
            - found
        ):
            found |= more
        return found

    def _take_sessions(self) -> set[str]:
        held, everything, asked = self.held, self.target.everything, set(self.target.sessions)
        whole = {id for id in held.sessions if everything or id in asked}
        if not whole and not everything:
            return whole
        live: set[str] = set()
        for place, is_held in self._places():
            if not everything and place.session not in whole:
                continue
            if place.session:
                (live if is_held else whole).add(place.session)
            if is_held or not place.session:
                self._take_line(place, lambda text: bool(text.strip()))
        # A call in progress loses all that was said so far, and goes on being recorded.
        self.sessions = whole - live
        self.records |= {key for key in (*held.messages, *held.records) if key[0] in whole}
        if everything:
            self.memories |= held.memories.keys()
            self.lines |= {row["raw"].strip() for row in held.rejects}
            self._take_note_lines(lambda _: True)
        return whole

    def _take_drawn(self) -> None:
        """Take the memories drawn from what goes, and the lines that it added to notes."""
        # Age takes a memory only with the last session that said it.
        enough = all if self.target.expired else any
        for id, row in self.held.memories.items():
            gone = [
                s in self.records or s[0] in self.sessions
                for s in map(Address.parse, row["sources"])
            ]
            if gone and enough(gone):
                self.memories.add(id)
        before: dict[tuple[str, str], set[str]] = {}
        for note in self.held.notes:
            file, lines = (note["scope"], note["path"]), set((note["text"] or "").splitlines())
            session = note["session_id"]
            prompted = session in self.sessions or (session, note["message_id"]) in self.records
            if prompted and (added := set(filter(topics, lines - before.get(file, set())))):
                prompt = self.held.messages.get(Address(session, note["message_id"]))
                if prompt and session not in self.sessions:
                    added = self._related(added, prompt["text"])
                self._take_note_lines(added.__contains__)
            if note["status"] != "pending":
                before[file] = lines

    def _related(self, added: set[str], message: str) -> set[str]:
        """Of the lines written straight after an erased message, those that may come from it."""
        meant = [one for one in sentences(message) if self.needle and self.needle.is_in(one)]
        words = topics(" ".join(meant) or message)
        rare = self._said_nowhere_else(words)
        related = {line for line in added if rare & topics(line) or _mostly(line, words)}
        # With no word to go by, a line is a paraphrase, unless something that stays explains it.
        return related or {
            line for line in added if self._said_nowhere_else(topics(line)) == topics(line)
        }

    def _take_note_lines(self, test: Callable[[str], bool]) -> None:
        for note in self.held.notes:
            lines = (note["text"] or "").splitlines()
            # A command that waits for approval is JSON, with its escapes.
            lost = {s for s in lines if s.strip() and (test(s) or test(legible(s.encode())))}
            lost.update(self._spanning([s for s in lines if s.strip() and s not in lost]))
            if test(note["path"]):
                lost.add(note["path"])
            if lost:
                self.notes[note["id"]] |= lost

    def _spanning(self, lines: list[str]) -> list[str]:
        """The lines over whose ends the words run."""
        if not self.needle or self.needle.is_name or not self.needle.is_in(" ".join(lines)):
            return []
        ends = range(1, len(lines) + 1)
        end = bisect_left(ends, True, key=lambda n: self.needle.is_in(" ".join(lines[:n]))) + 1
        size = (
            bisect_left(
                ends, True, 0, end, key=lambda n: self.needle.is_in(" ".join(lines[end - n : end]))
            )
            + 1
        )
        return lines[end - size : end] + self._spanning(lines[end:])

    def _take_echoes(self) -> None:
        held, touched = self.held, self.touched
        gone = {"/".join(key) for key in self.records} | self.memories | touched | {*self.notes}
        gone |= {note["path"] for note in held.notes if note["id"] in self.notes}
        self.exposed |= touched
        informed = set()
        for (session, _), row in held.records.items():
            for use in uses_in(row["body"]) if row["type"] == "trace" else ():
                # A briefing that quotes a session may hold its summary too.
                if use.id in gone or (use.how == "briefing" and Address.parse(use.id)[0] in gone):
                    self.exposed.add(session)
                    if use.how == "briefing":
                        self._briefed.add(session)
                    else:
                        informed.add(Address(session, row["body"].get("reply")))
        for id, talk in sorted(held.sessions.items(), key=lambda item: item[1]["started_at"]):
            if talk["continues"] in self.exposed:
                self.exposed.add(id)
                self._briefed.add(id)

        for key, row in held.records.items():
            if key in self.records:
                continue
            if row["type"] == "summary":  # a paraphrase or an opaque block can't be searched
                taken = key[0] in self.exposed or self._repeats(row["body"].get("text"))
            else:
                taken = key[0] in self.exposed and self._repeats(wording(row["body"]))
            if taken:
                self.records.add(key)
        if self._words:
            self.records.update(list(self._echoing_replies(informed)))

    def _echoing_replies(self, informed: set[Address]) -> Iterator[Address]:
        """Replies with a rare word of what goes; or, if they answer or recall it, with any word."""
        session, prompt, answering, after = "", set[str](), False, False
        for key, row in self.held.messages.items():
            if key[0] not in self.exposed:
                continue
            if key[0] != session:
                session, prompt, answering, after = key[0], set(), False, key[0] in self._briefed
            gone, terms = key in self.records, terms_of(row)
            after |= gone or key in informed
            if row["role"] != "assistant":
                prompt, answering = set() if gone else terms, gone
            elif after:
                close = answering or key in informed
                if terms & (self._words - prompt if close else self._rare):
                    yield key

    def _take_leftovers(self) -> None:
        """Take the titles, notes' lines and unreadable lines that repeat the words."""
        touched = self.touched - self.sessions
        self.titles |= {
            id
            for id, row in self.held.sessions.items()
            if id in touched and self._repeats(row["title"])
        }
        # No session ties these lines to it, so one word in common is not enough.
        self._take_note_lines(lambda line: self._repeats(line) and _mostly(line, self._words))
        for row in self.held.rejects:
            if row["session_id"] in touched and self._repeats(legible(row["raw"])):
                self.lines.add(row["raw"].strip())
        for place, _ in self._places() if touched else ():
            if place.session in touched and place.record() is None:
                self._take_line(place, self._repeats)

    def _places(self) -> Iterator[tuple[Place, bool]]:
        """Every line in the held sessions' files, and whether a writer holds its file."""
        for path in journals(self._folder, self.held.within):
            # One that can't be read is reported when it comes to be erased.
            with suppress(OSError), path.open("rb") as file:
                live = is_live(file)
                yield from ((place, live) for place in walk(file))


def _mostly(text: str, words: set[str]) -> bool:
    own = topics(text)
    return len(own & words) > len(own) / 2
