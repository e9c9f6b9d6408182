"""WhatsApp's "Export chat", from Android or iOS. The phone's language shapes every line."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import pairwise

from transcripts.importers.conversation import Conversation, Turn, UnreadableError

#: Invisible marks of direction. iOS puts the first before all that is the app's own wording.
_OWN = "\u200e"
_MARKS = "\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\u061c\ufeff"
_UNMARKED = str.maketrans("\xa0\u202f", "  ", _MARKS)

_DATE = r"(?P<a>\d{1,4})(?P<sep>[./-]) ?(?P<b>\d\d?)(?P=sep) ?(?P<c>\d{1,4})"
_TIME = r"(?P<hour>\d\d?)(?:[:.]| h )(?P<minute>\d\d)(?:[:.](?P<second>\d\d))?"
_WORDS = r"[^\d\[\]:–-]"
_STAMPS = [
    re.compile(rf" ?(?P<open>\[)?{stamp}(?(open)\]| [-–](?= |$))")
    for stamp in (
        rf"{_DATE}(?P<mid>{_WORDS}{{1,16}}){_TIME}(?P<end>{_WORDS}{{0,16}}?)",
        rf"{_TIME}(?P<mid>{_WORDS}{{1,16}}){_DATE}(?P<end>\.?)",
    )
]
_STAMP_CHARS = 80
_FILLER = re.compile(r"\b(?:at|à|às|um|uhr|klo?|г|ч|น)\b|[\s.,،\"״]")
#: For each word for a part of the day, the first of the twelve hours that it can mean.
_PERIODS = {
    word: hour
    for hour, words in {
        0: "am vorm morgens vormittags fm öö damanhã damadrugada πμ ص לפנהצ "
        "上午 凌晨 清晨 早上 午前 오전",
        11: "mittags 中午 meiodia",
        12: "pm nachm nachmittags abends em ös م 下午 傍晚 晚上 午後 오후 μμ אחהצ datarde danoite",
        18: "nachts",
    }.items()
    for word in words.split()
}
_ORDER = re.compile(r"\s*(day|month) first[ \t]*\n", re.IGNORECASE)
_DATED_FILE = re.compile(r"(?:\b[A-Z]{3}-|\d{8}-[A-Z]+-)(20\d\d)-?(\d\d)-?(\d\d)-")
#: Phones' clocks differ, so a message may be dated a little before the one above it.
_SLACK = timedelta(minutes=5)

_MEDIA = (
    r"\bomi[ts]|\bomess|ausgeschlossen|weggela|ocult|medya|медиа|وسائط|מדיה"
    "|省略|略去|メディア|미디어"
)
_ATTACHED = (
    "file attached|archivo adjunto|arquivo anexado|fichier joint|datei angehängt|file allegato"
    "|bestand bijgevoegd|dosya ekli"
)
_EDITED = (
    "was edited|editó|editada|wurde bearbeitet|été modifié|stato modificato|is bewerkt|düzenlendi"
    "|изменено|تعديل|נערכה|已编辑|編集"
)
#: What the app writes in place of a message, where no mark of direction says so.
_PLACEHOLDER = re.compile(
    rf"<(?=medi[ae]|[^<>]*(?:{_MEDIA}))[^<>]*>|.*\.\w+ \((?:{_ATTACHED})\)"
    r"|[A-Z]{3}-\d{8}-WA\d+\.\w+ \([^()]*\)|null|missed (?:voice|video) call"
    r"|(?:image|video|audio|sticker|gif|document|contact card) omitted"
    r"|messages (?:and calls|to this \w+) are .*end-to-end encrypt.*"
    r"|(?:this message was deleted|you deleted this message"
    r"|diese nachricht wurde gelöscht|du hast diese nachricht gelöscht"
    r"|ce message a été supprimé|vous avez supprimé ce message"
    r"|se eliminó este mensaje|eliminaste este mensaje|mensagem apagada|esta mensagem foi apagada"
    r"|questo messaggio è stato eliminato|hai eliminato questo messaggio"
    r"|dit bericht is verwijderd)\.?",
    re.IGNORECASE,
)
_EDIT_TAG = re.compile(rf"<(?=[^<>]*(?:{_EDITED}))[^<>]*>\s*$", re.IGNORECASE)
_TAG = re.compile(
    rf"{_OWN}<[^<>]*>|<[^<>:]+: \d{{8}}-[^<>]+>|<attached: [^<>]+>|{_EDIT_TAG.pattern}",
    re.IGNORECASE,
)
_NOTICE_CHARS = 300


@dataclass(slots=True)
class _Entry:
    """A line with a stamp, and the lines that follow it."""

    number: int
    stamp: re.Match[str]
    speaker: str | None
    #: The line as it stands, and what follows its stamp and name.
    line: str
    body: str
    more: list[str] = field(default_factory=list)


def matches(head: str) -> bool:
    lines = head.lstrip().split("\n", 5)[:5]
    return not any("-->" in line for line in lines[:3]) and any(map(_stamp, lines))


def convert(text: str) -> Conversation:
    given = _ORDER.match(text)
    before, entries = _entries(text)
    if not (named := [entry for entry in entries if entry.speaker]):
        raise UnreadableError("looks like a WhatsApp chat, but no line names its sender")
    order, notes = (given[1].lower(), []) if given else _order(named)
    moments = [_moment(entry, order) for entry in named]
    if None in moments:
        entry = named[moments.index(None)]
        raise UnreadableError(f"line {entry.number}: {entry.stamp[0][:40]!r} is no date and time")
    times = list(filter(None, moments))
    left_out = _place_unnamed(entries, named, times, order)

    turns, stamps, seen = [], [], Counter[str]()
    for entry, moment in zip(named, times, strict=True):
        # Media count too, so that exports with and without them give a message the same id.
        seen[key := f"{moment} {entry.speaker}"] += 1
        stamps.append(f"{key} {seen[key]}")
        if words := _words(entry):
            caption = entry.line.startswith(_OWN) or _is_placeholder(entry.body)
            edited = any(
                _EDIT_TAG.search(line[-_NOTICE_CHARS:]) for line in (entry.body, *entry.more)
            )
            turns.append(
                Turn(
                    "other",
                    words,
                    moment,
                    stamps[-1],
                    entry.speaker,
                    caption=caption,
                    edited=edited,
                )
            )
    if left_out := left_out + len(named) - len(turns):
        notes.append(f"has media, deleted messages or notices, which were left out: {left_out:,}")
    unread = ["the text before the first message"] if before[bool(given) :] else []
    return Conversation("whatsapp", turns, notes=notes, unread=unread, stamps=stamps)


def _stamp(line: str) -> re.Match[str] | None:
    start = line[:_STAMP_CHARS].translate(_UNMARKED)
    stamp = _STAMPS[0].match(start) or _STAMPS[1].match(start)
    # Android writes no seconds, and programs' logs do.
    return stamp if stamp and (stamp["open"] or not stamp["second"]) else None


def _period(stamp: re.Match[str]) -> str:
    return _FILLER.sub("", f"{stamp['mid']} {stamp['end']}".lower())


def _entries(text: str) -> tuple[list[str], list[_Entry]]:
    """The lines before the first stamp, and the rest. A stamp of another style is a quotation."""
    before: list[str] = []
    entries: list[_Entry] = []
    style = None
    for number, line in enumerate(text.split("\n"), 1):
        if stamp := _stamp(line):
            its = (stamp.re, stamp["open"], stamp["sep"], not stamp["second"], not _period(stamp))
            if its == (style := style or its):
                entries.append(_entry(number, stamp, line))
                continue
        if entries:
            entries[-1].more.append(line)
        elif line.strip():
            before.append(line)
    return before, entries


def _entry(number: int, stamp: re.Match[str], line: str) -> _Entry:
    closer = stamp[0][-1]
    rest = line.split(closer, stamp[0].count(closer))[-1]
    name, *body = re.split(r":(?:\s|$)|：", rest, maxsplit=1)
    # A notice may quote a colon, as in: Mira changed the subject to "Trip: June".
    if not body or len(name) > 100 or len(re.findall('["“”„«»]', name)) % 2:
        return _Entry(number, stamp, None, line, rest)
    speaker = name.translate(_UNMARKED).strip().removeprefix("~").strip()
    return _Entry(number, stamp, speaker or None, line, body[0])


def _moment(entry: _Entry, order: str) -> datetime | None:
    stamp = entry.stamp
    a, b, c, hour, minute = (int(stamp[part]) for part in ("a", "b", "c", "hour", "minute"))
    order = "year" if len(stamp["a"]) == 4 else order
    year, month, day = {"year": (a, b, c), "day": (c, b, a), "month": (c, a, b)}[order]
    year += 2000 if year < 100 else 0
    if period := _period(stamp):
        if period not in _PERIODS:
            return None
        start = _PERIODS[period]
        hour = hour if hour > 12 else (start + (hour - start) % 12) % 24
    with suppress(ValueError):
        if 2009 <= year < 2100:  # other calendars' years fall outside
            return datetime(year, month, day, hour, minute, int(stamp["second"] or 0))  # noqa: DTZ001
    return None


def _order(entries: list[_Entry]) -> tuple[str, list[str]]:
    """Whether the day or the month comes first, with a note if the dates alone don't say."""
    readings = {order: [_moment(entry, order) for entry in entries] for order in ("day", "month")}
    days, months = (list(filter(None, moments)) for moments in readings.values())
    if len(days) != len(months):
        return "day" if len(days) > len(months) else "month", []
    if days == months or entries[0].stamp["sep"] == ".":  # no country writes month.day.year
        return "day" if days else "year", []
    for reason, doubts in (("its messages", _steps_back), ("its attachments", _misdated)):
        day, month = doubts(entries, days), doubts(entries, months)
        if day != month:
            order = "day" if day < month else "month"
            return order, [f"was read with the {order} first, which alone fits {reason}"]
    entry = next(
        e for e, day, month in zip(entries, *readings.values(), strict=True) if day != month
    )
    date = entry.stamp["sep"].join(entry.stamp.group("a", "b", "c"))
    raise UnreadableError(
        f"line {entry.number}: {date} could have the day or the month first, and nothing in the "
        'chat says which; add "day first" or "month first" as the first line of its text file'
    )


def _steps_back(_: list[_Entry], moments: list[datetime]) -> int:
    return sum(earlier - later > timedelta(days=1) for earlier, later in pairwise(moments))


def _misdated(entries: list[_Entry], moments: list[datetime]) -> int:
    return sum(
        tuple(map(int, name.groups())) != (moment.year, moment.month, moment.day)
        for entry, moment in zip(entries, moments, strict=False)
        if (name := _DATED_FILE.search(entry.body))
    )


def _place_unnamed(
    entries: list[_Entry], named: list[_Entry], times: list[datetime], order: str
) -> int:
    """Count the notices. A nameless line that is out of its time was typed, as in a timetable."""
    notices = passed = 0
    for entry in entries:
        if entry.speaker:
            passed += 1
            continue
        moment = _moment(entry, order)
        around = times[max(passed - 1, 0) : passed + 1]
        latest = around[1] + _SLACK if around[1:] else around[0] + timedelta(days=36500)
        if not passed or (moment and around[0] - _SLACK <= moment <= latest):
            notices += 1
        else:
            named[passed - 1].more += [entry.line, *entry.more]
    return notices


def _is_placeholder(line: str) -> bool:
    bare = line.translate(_UNMARKED).strip()
    return len(bare) < _NOTICE_CHARS and bool(_PLACEHOLDER.fullmatch(bare))


def _words(entry: _Entry) -> str:
    """What the sender wrote, a caption included."""
    lines = [entry.body, *entry.more]
    while len(lines) > 1 and not lines[-1].strip():
        lines.pop()
    if entry.stamp["open"]:
        if len(lines) == 1 and lines[0].startswith(_OWN) and "://" not in lines[0]:
            return ""
        if entry.line.startswith(_OWN) and _OWN in lines[-1][1:] and "://" not in lines[-1]:
            lines[-1] = lines[-1].rpartition(_OWN)[0]  # after a caption: "image omitted"
    start, end = lines[-1][:-_NOTICE_CHARS], lines[-1][-_NOTICE_CHARS:]
    lines[-1] = start + _TAG.sub("", end)
    if _is_placeholder(lines[0]):
        del lines[0]
    return "\n".join(lines).translate(dict.fromkeys(map(ord, _MARKS))).strip()
