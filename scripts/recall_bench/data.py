"""Labelled conversations, and how they become journals."""

import json
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from context_engine.errors import SettingError
from context_engine.language.en.words import stem, terms
from transcripts.records import End, Message, Record, Role, Session, encode
from transcripts.writer import journal_path

CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}
# LoCoMo has no question about a topic that never came up, so each conversation is asked about
# those of these whose word it lacks.
TOPICS = """
    aquarium astronaut barbecue cactus carpenter chimney cricket dinosaur eclipse electrician ferry
    funeral harp hurricane inheritance jury kangaroo lottery origami pension pharmacy robbery sauna
    tractor umbrella vaccine vineyard visa wallpaper zeppelin
"""


class Turn(NamedTuple):
    session: str
    id: str
    at: datetime
    role: Role
    speaker: str | None
    text: str


class Labelled(NamedTuple):
    """A question and the ids of the turns that answer it."""

    text: str
    evidence: frozenset[str]
    category: str = ""


@dataclass
class Conversation:
    user: str
    turns: list[Turn] = field(default_factory=list)
    questions: list[Labelled] = field(default_factory=list)
    unanswerable: list[str] = field(default_factory=list)
    small_talk: list[str] = field(default_factory=list)
    #: The length of each memory that a search has found. It takes room, and is never evidence.
    saved_chars: dict[str, int] = field(default_factory=dict)


def read_locomo(paths: list[Path]) -> list[Conversation]:
    """Files, or folders of files, that each hold a LoCoMo conversation or a list of them."""
    conversations: list[Conversation] = []
    for path in paths:
        for file in sorted(path.glob("*.json")) if path.is_dir() else [path]:
            try:
                content = json.loads(file.read_bytes())
                for sample in content if isinstance(content, list) else [content]:
                    conversations.append(_locomo(f"locomo-{len(conversations)}", sample))
            except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
                raise SettingError(f"Cannot read {file} as LoCoMo: {error!r}") from None
    if not (conversations := [each for each in conversations if each.questions]):
        raise SettingError("Found no conversation with questions. Name LoCoMo files or a folder.")
    return conversations


def _locomo(user: str, sample: dict) -> Conversation:
    """Only speaker, text and date are read: summaries and captions would give answers away."""
    conversation, sessions = Conversation(user), sample.get("conversation", sample)
    for name in filter(re.compile(r"session_\d+").fullmatch, sessions):
        stamp = f"{sessions[f'{name}_date_time']} +0000"
        at = datetime.strptime(stamp, "%I:%M %p on %d %B, %Y %z")
        conversation.turns += [
            Turn(name, turn["dia_id"], at, "user", turn["speaker"], turn["text"])
            for turn in sessions[name]
        ]
    ids = {turn.id for turn in conversation.turns}
    for item in sample["qa"]:
        evidence = ids.intersection(re.findall(r"D\d+:\d+", " ".join(item.get("evidence", []))))
        if evidence and (category := CATEGORIES.get(item["category"])):
            conversation.questions.append(Labelled(item["question"], frozenset(evidence), category))
    said = {term for turn in conversation.turns for term in terms(turn.text)}
    conversation.unanswerable = [
        f"What did I say about the {topic}?" for topic in TOPICS.split() if stem(topic) not in said
    ]
    return conversation


def read_spoken(name: str) -> Conversation:
    """One of the model-labelled sets beside this file; each explains its own format."""
    conversation, at = Conversation(f"spoken-{name}"), datetime.now(UTC)
    for line in Path(__file__).with_name(f"spoken-{name}.txt").read_text("utf-8").splitlines():
        mark, _, text = line.partition(" ")
        if mark == "=":
            at = datetime.fromisoformat(f"{text}Z")
        elif mark == "~":
            conversation.small_talk.append(text)
        elif mark == "?":
            labels, _, text = text.partition("| ")
            if labels:
                conversation.questions.append(Labelled(text, frozenset(labels.split())))
            else:
                conversation.unanswerable.append(text)
        elif mark != "#":
            id = mark[2:] or f"m{len(conversation.turns)}"
            role: Role = "user" if mark[0] == "u" else "assistant"
            conversation.turns.append(Turn(f"{at:%Y%m%d}", id, at, role, None, text))
    return conversation


def asked_at(conversation: Conversation) -> datetime:
    return max(turn.at for turn in conversation.turns) + timedelta(days=1)


def write_journals(folder: Path, user: str, turns: list[Turn]) -> None:
    for session, group in groupby(turns, lambda turn: turn.session):
        if (path := journal_path(folder, user, session)).exists():
            continue
        said = list(group)
        records: list[Record] = [Session(id=session, user=user, started_at=said[0].at)]
        records += [
            Message(id=turn.id, at=turn.at, role=turn.role, speaker=turn.speaker, text=turn.text)
            for turn in said
        ]
        records.append(End(at=said[-1].at))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"".join(map(encode, records)))
