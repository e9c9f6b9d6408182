"""Appointments and birthdays that are said in passing, and plain news that one has moved."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import pairwise
from typing import NamedTuple

from context_engine.language.en.dates import WEEKDAYS, Mention, find_dates
from context_engine.language.en.hours import PART_OF_DAY, Clock, as_time, clock_at
from context_engine.language.en.tense import is_past
from context_engine.language.en.topics import WEIGHED_CHARS, sentences, topics
from context_engine.language.en.vocabulary import LIGHT_WORDS, OPENS_QUESTION
from context_engine.language.en.words import stem
from context_engine.language.when import When, following

MAX_SENTENCE_CHARS = 400
_WEEKDAY_STARTS = tuple(day[:3] for day in WEEKDAYS)


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})\b", re.IGNORECASE)


_OCCASIONS = topics("""
    dentist doctor gp vet physio optician hospital surgery operation scan checkup jab booster
    vaccination midwife therapist haircut hairdresser barber massage plumber electrician boiler
    mechanic mot inspection delivery viewing interview exam test deadline presentation meeting
    conference review hearing court flight train ferry trip holiday vacation wedding funeral party
    dinner lunch brunch concert gig recital match race marathon tournament graduation lesson class
    rehearsal audition reunion christening ceremony appointment reservation booking
""")
_GENERAL = topics(
    " ".join(LIGHT_WORDS)
    + " appointment booked moved changed instead rescheduled pushed cancelled rang texted half past"
    " quarter clock noon am pm"
)
_ARRANGING = _words(
    r"booked|scheduled|due|arrives|starts?|starting|ends|turns|expires|renews|i have"
    r"|it's (?:my|our)|(?:'ve|'s|have|has) got|coming|visiting|flying|fly|leaving"
    r"|(?:\w+'(?:m|re|s)|am|is|are) (?:off|(?!going to|\w*thing|during)\w+ing)"
    r"|^\w+ing (?:the|an?|my|our|to|with|(?-i:[A-Z]\w+))"  # "I'm" left out
    r"|got (?:\w+ ){2,3}\w+ing"
)
# "The fair is on Friday" says nothing else, unlike "it's Friday" and "the shop is shut on Friday".
_FALLS_ON = re.compile(r"(?i)(?<!\bit)(?<!that)(?<!day)(?<!morrow)(?:'s| is| are)(?: on)? $")
_PERSONAL = _words(r"i|me|my|we|us|our|\w+'s")
_DOUBT = _words(
    r"might|maybe|perhaps|probably|possibly|if|unless|whether|hop(?:e|ing|efully)|wish|would|could"
    r"|thinking (?:of|about)|suppose|imagine|pretend|either|no|never|cannot"
    r"|\w+n't(?! wait| believe)|\w+'d|(?:want\w*|tried|trying|offered|asked) to"
    r"|not(?! looking forward)|cancell?ed|called off|was(?! born)|were|usually|always"
)
_TAG = re.compile(r"(?i)(?:right|yes|no|correct|or\b.*|\w+(?:n't)? (?:it|i|we|they))\?")
_EITHER = re.compile(r"(?: at \w+)?,? or\b")
_REQUEST = _words(
    r"remind|reminder|alarm|timer|wake me|(?:^|(?<=n't )|(?<=me )|(?<=, )|please )forget"
)
_YEARLY = _words(
    r"(?:birthday|b-?day|anniversary)(?! (?:party|dinner|lunch|drinks|present|cake|meal))"
    r"|I was born on"
)
_MOVES = _words(
    r"(?:moved?|chang(?:ed?)|pushed|switched|bumped|shifted|put)(?: [\w']+){0,4} (?:to|back|until)"
    r"|move it|rescheduled|rebooked|postponed|brought (?:\w+ ){0,3}forward|instead"
    r"|(?:is|'s|are) now"
    r"|\w+'s now|can't (?:do|make)|(?:had|have) to (?:move|change)|change of plans?|new date"
    r"|(?:\d\w*|\w+day|\w+th) now|(?<=, )not (?:on )?(?:the \w+|\w+day)"
    r"|(?:actually|sorry|I meant?),? (?:the|my|our)(?: [\w']+){1,4}?(?: is|'s)|(?:is|'s) actually"
)
_ANOTHER = _words(r"also|another|as well|a second|too(?=\W*$)")
_EARLIER = _words(r"brought|forward|earlier|sooner")
_LATER = _words(r"postponed|pushed|back|until|later")
_LEAVES = re.compile(r"\b(?:from|instead of|rather than|not) (?:on )?(?:the )?$", re.IGNORECASE)
_OWNER = re.compile(r"\b(?!it's|that's)(\w+)'s (?!now|been|moved)\w|\b(his|her|their) ", re.I)
_PARTY = re.compile(r"(?: appointment)? (?:with|about|at|for|in|to) (?:the |my |our )?(\w+)")
_CLAUSE = re.compile(
    r"(?i);|, and\b|,? \b(?:but|so|because|although|though|which"
    r"|and(?= (?:i|it|we|he|she|they|my|then)\b))\b"
)
_LEADS_A_TIME = re.compile(r"\b(?:(at|around|between|from|to|for|now) )?(?=\w)", re.IGNORECASE)
_ENDS_A_TIME = re.compile(
    r"\s*(?:$|[,.;!])| (?:on|in|at|with|for|so|and|but|to|this|next"
    r"|tomorrow|tonight|instead|\w+day)\b"
)
_EVENING = _words(
    r"dinner|supper|drinks|party|concert|gig|show|film|movie|theatre|theater|pub|table"
)
_DAYTIME = _words(
    r"dentist|doctor|gp|vet|physio|breakfast|interview|exam|meeting|appointment|school|hospital"
)


@dataclass(frozen=True)
class Event:
    text: str
    """The sentence that tells of it, or its part of a sentence that tells of several."""
    when: When
    moves: bool
    """Whether it is worded as a change, so that it may be the new date of a known event."""


class _Told(NamedTuple):
    """One day that a sentence names, with the stretch of the sentence that belongs to it."""

    text: str
    words: str
    day: date
    stands: bool


def find_events(message: str, said_at: datetime) -> list[Event]:
    """What a message states for one sure day ahead, or for every year."""
    events = []
    for sentence in _statements(message):
        told = [one for one in _told(sentence, said_at) if one.stands]
        for one in told:
            text, moves = sentence if len(told) == 1 else one.text, bool(_MOVES.search(sentence))
            when = _when(one.day, one.text, said_at)
            if _YEARLY.search(one.text):
                first = datetime.combine(one.day, time(), said_at.tzinfo)
                at = following("FREQ=YEARLY", first, said_at - timedelta(1))
                events.append(Event(text, When(at, True, "FREQ=YEARLY"), moves=False))
            elif _is_occasion(one, text, when, said_at):
                events.append(Event(text, when, moves))
    return events


def moved(old_text: str, old: When, message: str, said_at: datetime) -> When | None:
    """The new time that a message plainly gives for an event: the old one, if it is unsure."""
    for before, sentence in pairwise(["", *_statements(message)]):
        if old.repeat or not _MOVES.search(sentence) or _ANOTHER.search(sentence):
            continue
        about = f"{before} {sentence}" if leans_back(sentence) else sentence
        told = _told(sentence, said_at)
        new = [one for one in told if one.stands]
        called_off = any(one.day == old.at.date() and not one.stands for one in told)
        if len(new) > 1 or not _same(old_text, about, called_off, said_at):
            continue
        if not new and (find_dates(sentence, said_at) or _DOUBT.search(sentence)):
            continue
        day = new[0].day if new else old.at.date()
        if new and new[0].words.isalpha() and new[0].words.lower().startswith(_WEEKDAY_STARTS):
            if not (meant := _weekday_meant(day, old.at.date(), said_at.date(), sentence)):
                return old
            day = meant
        when = _when(day, new[0].text if new else sentence, said_at)
        if when.all_day and "same time" in sentence.lower():
            when = When(datetime.combine(day, old.at.timetz()), old.all_day)
        if when != old and (new or not when.all_day):
            return when
    return None


def _weekday_meant(coming: date, old: date, today: date, sentence: str) -> date | None:
    """A bare weekday in a move is reckoned from the old date, rather than from today."""
    coming += timedelta(7 * (coming == today))
    before = old - timedelta((old.weekday() - coming.weekday()) % 7)
    after = before + timedelta(7)
    if before == old or before <= today:
        return old if before == old > today else max(after, coming)
    if _EARLIER.search(sentence) or _LATER.search(sentence):
        return before if _EARLIER.search(sentence) else after
    in_week = before if before.weekday() < old.weekday() else after
    return in_week if in_week == coming or abs((in_week - old).days) <= 3 else None


def is_called(text: str, name: str) -> bool:
    """Whether an event's words hold all of a name, such as "the dentist appointment"."""
    return set() < topics(name) - topics("appointment booking") <= topics(text)


def hours_named(text: str, said_at: datetime) -> set[time]:
    """Every time of day that the text could mean."""
    return {as_time(one) for _, clock in _clocks(text, said_at) for one in clock.readings(None)}


def leans_back(sentence: str) -> bool:
    """Whether it tells of a move, but only the sentence before can say of what."""
    names_none = re.search(r"(?i)\bit\b", sentence) and not topics(sentence) & _OCCASIONS
    return bool(names_none and _MOVES.search(sentence))


def _statements(message: str) -> Iterator[str]:
    for sentence in sentences(message[:WEIGHED_CHARS].replace("’", "'")):
        if sentence.endswith("?") and not OPENS_QUESTION.match(sentence):
            told, _, asked = sentence.rpartition(", ")  # "It's on Friday, any tips?"
            sentence = told if told and not _TAG.match(asked) else sentence
        # Speech that runs on with commas often opens like a question and is none.
        opens = OPENS_QUESTION.match(sentence) and not re.match(
            r"(?i)have (?:an?|got|the) ", sentence
        )
        asks = sentence.endswith("?") or (opens and "," not in sentence)
        quotes = re.search(r'["“]', re.sub(r'["“](?:\w+ ){0,2}\w+["”]', "", sentence))
        if not (asks or quotes or _REQUEST.search(sentence) or len(sentence) > MAX_SENTENCE_CHARS):
            yield sentence


def _told(sentence: str, said_at: datetime) -> list[_Told]:
    found = [one for one in find_dates(sentence, said_at, ahead=True) if one.first == one.last]
    if any(_EITHER.match(sentence, one.end) for one in found):
        return []
    edges = [0, *(_edge(sentence, *pair) for pair in pairwise(found))]
    told = []
    for one, start, end in zip(found, edges, [*edges[1:], len(sentence)], strict=False):
        lead = _CLAUSE.split(sentence[start : one.start])[-1]
        clause = lead + _CLAUSE.split(sentence[one.start : end])[0]
        text = re.sub(r"^[\s,;]*(?:and |but |so )?", "", sentence[start:end]).strip(" ,")
        ahead = one.first >= said_at.date() + timedelta(is_past(sentence, one.start))
        clause = re.sub(r", not (?:on )?the \w+\W*$", "", clause)  # the day that it was
        doubted = _DOUBT.search(clause) or _LEAVES.search(lead) or re.match(r"(?i)if\b", sentence)
        yearly = _YEARLY.search(clause) and one.first != said_at.date()
        stands = bool(ahead or yearly or _YEARLY.search(lead)) and not doubted
        told.append(_Told(text, sentence[one.start : one.end], one.first, stands))
    return told


def _edge(sentence: str, one: Mention, other: Mention) -> int:
    """Where the words about one day end, and those about the next begin."""
    between = sentence[one.end : other.start]
    cuts = list(_CLAUSE.finditer(between)) or list(re.finditer(r",| and | to | instead", between))
    return one.end + (cuts[-1].start() if cuts else 0)


def _is_occasion(told: _Told, text: str, when: When, said_at: datetime) -> bool:
    if told.day == said_at.date() and (when.all_day or when.at <= said_at):
        return False
    lead = text.partition(told.words)[0]
    if _FALLS_ON.search(lead) and re.search(r"(?i)\b(?:the|my|our) (?!date|time)\w+\S* is", lead):
        return True
    if not topics(text.replace(told.words, "")) - _GENERAL:
        return False
    if topics(text) & _OCCASIONS or _FALLS_ON.search(lead):
        return True
    on_calendar = not re.fullmatch(r"(?i)(?:\w+ )?(?:\w+day|tonight)(?: \w+ week)?", told.words)
    arranged, far = _ARRANGING.search(text), told.day > said_at.date() + timedelta(1)
    timed = not when.all_day
    signs = (
        on_calendar,
        timed,
        arranged,
        _PERSONAL.search(text),
        far and (arranged or timed or on_calendar),
    )
    return sum(map(bool, signs)) >= 2


def _clocks(text: str, said_at: datetime) -> list[tuple[str, Clock]]:
    """The times of day in a text, each with the word that leads it."""
    for mention in find_dates(text, said_at, ahead=True):
        text = text[: mention.start] + "," * (mention.end - mention.start) + text[mention.end :]
    times, read_to = [], 0
    for lead in _LEADS_A_TIME.finditer(text):
        if lead.end() < read_to or not (read := clock_at(text, lead.end())):
            continue
        clock, read_to = read
        led = (lead[1] or "").lower()
        # Straight after its day, a time with minutes needs no "at": "3 May, ten-forty".
        beside = text.endswith(",, ", 0, lead.end()) and clock.minutes % 60
        if clock.plain or (
            (beside or led in ("at", "around", "between")) and _ENDS_A_TIME.match(text, read_to)
        ):
            times.append((led, clock))
    return times


def _when(day: date, text: str, said_at: datetime) -> When:
    """The day, with the time that the text gives if it gives one and only one."""
    part = found[1].lower() if (found := PART_OF_DAY.search(text)) else None
    times = _clocks(text, said_at)
    if len(times) == 2 and times[0][0] in ("from", "between"):
        del times[0 if _MOVES.search(text) else 1]
    if len(times) == 1:
        minutes, *other = times[0][1].readings(
            part or ("evening" if _EVENING.search(text) else None)
        )
        # Seven, eight and a flight's hours are as likely in the morning as in the evening.
        either = 420 <= minutes < 540 and not _DAYTIME.search(text)
        sure = not other or not (either or re.search(r"(?i)\bfl(?:ight|y)", text))
        if sure and minutes != 1440:  # What is due at midnight belongs to the day that ends.
            day += timedelta(minutes // 1440)
            return When(datetime.combine(day, as_time(minutes), said_at.tzinfo))
    return When(datetime.combine(day, time(), said_at.tzinfo), all_day=True)


def _same(old_text: str, sentence: str, called_off: bool, said_at: datetime) -> bool:
    """Whether the sentence is about the event: it names the same occasion, or gives up its day."""
    old, new = (_subjects(text, said_at) for text in (old_text, sentence))
    owners = {(name or pronoun).lower() for name, pronoun in _OWNER.findall(sentence)}
    # Typed with no apostrophe: "my daughters dentist".
    pairs = re.findall(r"(?i)\b([a-z]+s) (?=(\w+))", sentence)
    owners |= {owner.lower() for owner, thing in pairs if topics(thing) & _OCCASIONS}
    strangers = topics(" ".join(owners)) - old - _OCCASIONS
    if strangers or (owners & {"his", "her", "their"} and not _OWNER.search(old_text)):
        return False
    sorts, parties = _qualifiers(sentence, old & new, new)
    if sorts - old or (parties - old and any(_qualifiers(old_text, old & new, old))):
        return False
    if new & _OCCASIONS and old & _OCCASIONS:
        return bool(new & old & _OCCASIONS) and not (_names(sentence) - old and _names(old_text))
    return called_off or bool(old & new - _names(sentence))


def _qualifiers(text: str, nouns: set[str], subjects: set[str]) -> tuple[set[str], set[str]]:
    """What tells one of these nouns from another: "staff meeting", and "meeting with the bank"."""
    sorts, parties = set[str](), set[str]()
    for word in re.finditer(r"\w+", text):
        if stem(word[0]) in nouns:
            if before := re.search(r"\b(\w+)(?<!ed) $", text[: word.start()]):
                sorts |= topics(before[1])
            if after := _PARTY.match(text, word.end()):
                parties |= topics(after[1])
    return sorts & subjects, parties & subjects


def _subjects(text: str, said_at: datetime) -> set[str]:
    dates = " ".join(text[one.start : one.end] for one in find_dates(text, said_at))
    return {term for term in topics(text) - topics(dates) - _GENERAL if not clock_at(term)}


def _names(text: str) -> set[str]:
    """Whom it is with."""
    return topics(" ".join(re.findall(r"\bwith ((?:[A-Z]\w+\.? ?)+)", text)))
