"""WebVTT and SRT. Speakers come from voice tags or `Name:` prefixes; nobody is yet the user."""

import html
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise

from transcripts.importers.conversation import Conversation, Turn, UnreadableError

_TIME = r"(?:(\d{1,4}):)?(\d{1,2}):(\d{1,2})(?:[.,:](\d{1,6}))?"
_TIMING = re.compile(rf"^[ \t]*{_TIME}[ \t]*(?:--?|[–—])>[ \t]*\d+:\d.*$", re.MULTILINE)
_BROKEN_TIMING = re.compile(r"^[^\n>]{0,20}\d[ \t]*-->[ \t]*\d", re.MULTILINE)
# What a file that was cut short ends with: the start of a cue's id or timing, a tag or an entity.
_STUB = re.compile(
    r"(?:\n\n(?:\d+\n?|(?:.+\n)?\d\d?:[\d:., -]*(?:> ?\d*:?)?|[\w/-]*\d[\w/-]*\n\d\d?)"
    r"|<(?:v[ .][^<>\n]{0,80}|/?[a-z]?)|(?<=\s)&[a-z]{0,4})\Z"
)
_VOICE = re.compile(r"<v(?:\.[^\s<>]*+)?(?:\s++([^<>]*+))?>|</v>")
_MARKUP = re.compile(
    r"</?(?:[biuc]|font|lang|ruby|rt)(?:[.\s][^<>]*)?>|<[\d:.]+>|\{\\[^{}]*\}", re.IGNORECASE
)
# Automatic captions time each word, and repeat each line as it scrolls up.
_WORD_TIMING = re.compile(r"\d><c>")
_PREFIX = re.compile(r"(?:- ?|>> ?)?\[?([\w+@(][^:!?\"\[\]]{0,59})\]?(?::\s+|:$|：)(.*)")
_PHONE = re.compile(r"\+?[\d ()*-]{7,}")
_CLAUSE = re.compile(r"\b(the|this|is|are|was|i|we|you|it|things?|note|question|example|said)\b")
#: Roll-up captions show four lines at most.
_ROLLED_LINES = 4


def matches(head: str) -> bool:
    return _is_webvtt(head) or bool(_TIMING.search(head.lstrip()[:1000]))


def convert(text: str) -> Conversation:
    webvtt = _is_webvtt(text)
    text = _without_stub(text)
    cues = [
        [
            Turn("other", said, start, speaker=speaker)
            for speaker, words in _voices(payload)
            for line in words.split("\n")
            if (said := _words(line))
        ]
        for start, payload in _cues(text, webvtt)
    ]
    cues = _unrolled([cue for cue in cues if cue], surely=bool(_WORD_TIMING.search(text)))
    if not any(line.speaker for cue in cues for line in cue):
        cues = _with_prefixes(cues)
    turns = [line for cue in cues for line in cue if line.text]
    if turns and not text.endswith("\n") and not (last := turns[-1]).speaker:
        names = {turn.speaker for turn in turns if turn.speaker}
        turns = turns[:-1] if any(name.startswith(last.text) for name in names) else turns
    return Conversation("webvtt" if webvtt else "srt", turns, fragments=True)


def _without_stub(text: str) -> str:
    """Left in, it would pass for speech, and the whole file for another conversation."""
    stub = _STUB.search(text, max(0, len(text) - 300))
    kept = text[: stub.start()] if stub else text
    # In a double-spaced file, what follows a timing and a blank line is speech.
    return kept + "\n" if stub and not _TIMING.match(kept.rpartition("\n")[2]) else text


def _words(line: str) -> str:
    return " ".join(html.unescape(_MARKUP.sub("", line)).split())


def _is_webvtt(text: str) -> bool:
    return text.lstrip()[:6].upper() == "WEBVTT"


def _cues(text: str, webvtt: bool) -> Iterator[tuple[timedelta, str]]:
    """Each cue's start and text. Blank lines come and go in real files, so timings divide them."""
    for broken in _BROKEN_TIMING.finditer(text):
        if not _TIMING.match(text, broken.start()) and re.search(r"\d:\d", broken[0]):
            line = text.count("\n", 0, broken.start()) + 1
            raise UnreadableError(f"line {line} should be like 00:01:02.500 --> 00:01:04.000")
    timings = list(_TIMING.finditer(text))
    for timing, following in zip(timings, [*timings[1:], None], strict=False):
        lines = text[timing.end() : following.start() if following else None].split("\n")
        if following:
            # The next cue's id stands on the line before its timing, or in SRT before blank lines.
            while not webvtt and len(lines) > 2 and not lines[-2].strip() and _is_index(lines[:-2]):
                del lines[-2]
            apart = webvtt and len(lines) > 3 and not lines[-3].strip()
            if len(lines) > 2 and (apart or lines[-2].strip(" \t\ufeff").isdigit()):
                del lines[-2]
        blocks = re.split(r"\n[ \t]*\n\s*", "\n".join(lines))
        if webvtt:
            blocks[1:] = [b for b in blocks[1:] if not re.match(r"(NOTE|STYLE|REGION|WEBVTT)\b", b)]
        hours, minutes, seconds, fraction = (part or "0" for part in timing.groups())
        start = int(hours) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction}")
        yield timedelta(seconds=start), "\n".join(blocks)


def _is_index(lines: list[str]) -> bool:
    """Whether these lines end with a number that stands apart from the text before it."""
    return len(lines) > 2 and lines[-1].strip().isdigit() and not lines[-2].strip()


def _voices(payload: str) -> Iterator[tuple[str | None, str]]:
    parts = [None, *_VOICE.split(payload)]
    for name, words in zip(parts[::2], parts[1::2], strict=True):
        yield html.unescape(name) if name else None, words or ""


def _unrolled(cues: list[list[Turn]], *, surely: bool) -> list[list[Turn]]:
    """Each line once, if the file's cues roll. Elsewhere a line that recurs was said again."""
    fresh, rolls, grows = cues[:1], 0, 0
    for shown, cue in pairwise(cues):
        fresh.append(new := _unseen(shown, cue))
        rolls += len(new) < len(cue) and len(shown) + len(cue) > 2
        grows += len(new) == len(cue) and new != cue
    rolling = surely or (rolls + (grows if grows > 2 else 0)) * 3 >= min(len(cues), 60)
    return [cue for cue in fresh if cue] if rolling else cues


def _unseen(shown: list[Turn], cue: list[Turn]) -> list[Turn]:
    """A cue without the lines that it takes over, of which the last may have grown."""
    for count in range(min(len(shown), len(cue), _ROLLED_LINES), 0, -1):
        old, new = ([(t.speaker, t.text) for t in lines] for lines in (shown[-count:], cue[:count]))
        last, before = cue[count - 1], shown[-1]
        if old == new:
            return cue[count:]
        grown = last.speaker == before.speaker and last.text.startswith(f"{before.text} ")
        if grown and old[:-1] == new[:-1]:
            return [replace(last, text=last.text[len(before.text) + 1 :]), *cue[count:]]
    return cue


def _with_prefixes(cues: list[list[Turn]]) -> list[list[Turn]]:
    """Take `Name:` as a speaker only where the file does that, since speech has colons too."""
    names = _names(cues)
    for cue in cues:
        speaker = None
        for number, line in enumerate(cue):
            if (match := _PREFIX.fullmatch(line.text)) and match[1] in names:
                speaker, line = match[1], replace(line, text=match[2])
            elif line.text.startswith(("-", ">>")):  # how captions mark another voice
                speaker = None
            cue[number] = replace(line, speaker=speaker)
    return cues


def _names(cues: list[list[Turn]]) -> set[str]:
    openers = [match for cue in cues if (match := _prefix(cue[0]))]
    names = {match[1] for match in openers if len(openers) == len(cues) > 1}
    counts = Counter(match[1] for cue in cues for line in cue if (match := _prefix(line)))
    mostly = len(openers) * 2 >= len(cues)
    for name, count in counts.items():
        words = name.split()
        capitalised = len(words) <= 5 and not words[0][0].islower() and not words[-1][0].islower()
        if capitalised and (mostly or count > 1 or name.isupper()):
            names.add(name)
    # People type their own names into a meeting, in any case. A clause is told from one by its
    # words, and by the small letter after its colon.
    capitals = any(match[2][:1].isupper() for match in openers)
    named = len(openers) > 1 and (mostly or bool(names))
    for match in openers:
        name, recurs = match[1], counts[match[1]] > 1
        begins = not capitals or not match[2][:1].islower()
        if (
            named
            and (recurs or begins)
            and name.count(" ") < 6
            and not _CLAUSE.search(name.lower())
        ):
            names.add(name)
    return names


def _prefix(line: Turn) -> re.Match[str] | None:
    match = _PREFIX.fullmatch(line.text)
    return (
        match if match and (_PHONE.fullmatch(match[1]) or re.search(r"[^\W\d]", match[1])) else None
    )
