"""Whole phrases that say when, such as "tomorrow at half past six" or "every weekday at seven"."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from dateutil.relativedelta import relativedelta

from context_engine.language.durations import read_duration
from context_engine.language.en.dates import WEEKDAYS, find_dates
from context_engine.language.en.hours import PART_OF_DAY, PARTS_OF_DAY, Clock, as_time, clock_at
from context_engine.language.en.numerals import BELOW_100, any_of, number
from context_engine.language.en.repeats import SEVERAL_A_DAY, split_end, split_repeat
from context_engine.language.places import zone_at
from context_engine.language.when import (
    DAY_CODES,
    ELAPSED,
    UnclearTime,
    When,
    end_of,
    ending,
    endless,
    following,
    is_over,
    is_rule,
    later,
    rule_parts,
)

MAX_PHRASE_CHARS = 200
MAX_YEARS_AHEAD = 100

_AFTER_A_WHILE = re.compile(
    r"(?:(?:in|after|for) )?(?:about |around |like |exactly |another )?"
    r"(?P<length>.+?)(?:'?s?'? time)?(?: from now| later)?"
)
_DAYS_AHEAD = re.compile(
    rf"\b(?:in|(?=\S+(?: \S+)? \S+ from now)) ?(?P<count>\d{{1,3}}|{BELOW_100}|a couple of|a)"
    r" (?P<unit>day|week|fortnight|month|year)s?(?:'?s?'? time| from now)?(?! and| on| from)\b"
)
_JOINING = re.compile(
    r"\b(?:at|on|in|the|for|by|this|from|starting|beginning|around|about|sharp|exactly|early|later"
    r"|like|maybe|ish|first thing|when it(?:'s| is))\b|[,@]"
)
_BARE_WEEKDAY = re.compile(rf"(?<!this )\b(?:{any_of(WEEKDAYS)})\b(?!,? (?:the|this week))")
_ZONES = {
    "utc|gmt": "UTC",
    "bst|british": "Europe/London",
    "ces?t|central european": "Europe/Paris",
    "e[sd]?t|eastern|east coast": "America/New_York",
    "c[sd]?t|central": "America/Chicago",
    "m[sd]t|mountain": "America/Denver",
    "p[sd]?t|pacific|west coast": "America/Los_Angeles",
}
_HOUR = (
    rf"(?:(?:\d\d?(?:[:.]\d\d)?|(?:{BELOW_100})(?: (?:{BELOW_100}))?|noon|midday|midnight)"
    r"(?: ?[ap]\.?m\b\.?| o'?clock)?(?: in the (?:morning|afternoon|evening)| at night)?"
    r"|morning|afternoon|evening|night)"
)
_AND = r"(?:,? and |, )(?:again )?(?:at )?"
_HOURS = re.compile(rf"\b{_HOUR}(?:, {_HOUR}){{0,6}},? and (?:again )?(?:at )?{_HOUR}(?!\w)")


def each_time(text: str) -> list[str]:
    """A phrase for each time of day, of words such as "every day at 8 am and 8 pm"."""
    if not (found := _HOURS.search(text)) or re.match(r" (?:min|sec|hour)", text[found.end() :]):
        return [text]
    before, after = text[: found.start()], text[found.end() :]
    phrases = (before + hour + after for hour in re.split(_AND, found[0]))
    return [SEVERAL_A_DAY.sub("every day", phrase) for phrase in phrases]


def read_when(
    text: str,
    now: datetime,
    *,
    repeat: str | None = None,
    like: When | None = None,
    waking: bool = False,
) -> When:
    """The one time ahead that the whole text names. Otherwise it raises `UnclearTime`.

    `repeat` is a repeat that is given apart, in words or as a rule. `like` is the time that this
    one replaces, and gives what the text leaves out. With `waking`, "seven" is in the morning.
    """
    said = " ".join(f"{text} {repeat or ''}".split())
    if len(said) > MAX_PHRASE_CHARS:
        raise UnclearTime(said, "unreadable")
    phrase = " ".join(text.lower().replace("’", "'").split()).strip(" .,!?")
    phrase = re.sub(r"(?<=[\deontxr])-?ish\b", "", phrase)
    zone, phrase = _split_zone(phrase)
    rule, phrase = split_repeat(phrase)
    if repeat:
        rule, rest = (repeat, "") if is_rule(repeat) else split_repeat(repeat.lower())
        if not rule:
            raise UnclearTime(repeat, "unreadable")
        phrase = f"{phrase} {rest}"
    end, rest = split_end(" ".join(phrase.split()))
    if not rule and "next" in end and _clock_in(rest):
        rule = "FREQ=DAILY"
    there = now
    if zone:  # "tomorrow" is the speaker's own
        near = re.search(r"\bto(?:day|night|morrow)", phrase)
        there = now.replace(tzinfo=zone) if near else now.astimezone(zone)
    try:
        when = _read((rest if rule else phrase).strip(), there, rule, like, waking, said)
        if rule and end:
            when = replace(when, repeat=ending(when.repeat or rule, _end(end, when, there)))
        if zone and "BY" in (rule or "") and when.at.astimezone(now.tzinfo).day != when.at.day:
            raise ValueError(rule)  # its days would be said back as others
    except (ValueError, OverflowError):
        raise UnclearTime(said, "unreadable") from None
    if when.at.year > now.year + MAX_YEARS_AHEAD:
        raise UnclearTime(said, "unreadable")
    if not _is_ahead(when, now) or is_over(when.repeat, when.at):
        raise UnclearTime(said, "past")
    return when


def _clock_in(phrase: str) -> bool:
    return bool(re.search(r"\bat\b", phrase) or PART_OF_DAY.search(phrase))


def _split_zone(phrase: str) -> tuple[ZoneInfo | None, str]:
    """The zone of words such as "5 pm London time", and the rest."""
    for names, key in _ZONES.items():
        if found := re.search(rf"(?<=.) (?:{names})(?: standard)?(?: time)?\b", phrase):
            return ZoneInfo(key), phrase.replace(found[0], "")
    for size in (3, 2, 1) if " time" in phrase else ():
        found = re.search(rf"((?: [a-z]+){{{size}}}) time\b", phrase)
        if found and (zone := zone_at(found[1], "en")):
            return zone, phrase.replace(found[0], "")
    return None, phrase


def _count(words: str) -> int:
    return {"a": 1, "an": 1, "a couple of": 2}.get(words) or number(words)


def _end(end: dict[str, str], first: When, now: datetime) -> datetime:
    """The last moment of a repeat. Unless that counts hours, it is the end of a day."""
    rule, last = first.repeat or "", first.at
    parts = rule_parts(rule)
    step = ELAPSED.get(parts["FREQ"], timedelta()) * int(parts["INTERVAL"])
    if "times" in end:
        for _ in range(_count(end["times"]) - 1):
            last = following(rule, last, last)
        if step:
            return last
    elif "last" in end:
        until = _read(end["last"], now, None, None, False, end["last"])
        if not until.all_day:
            return until.at
        last = until.at
    else:
        count, unit = _count(end.get("count", "a")), end["unit"]
        count, unit = (count * 2, "week") if unit == "fortnight" else (count, unit)
        length = relativedelta(**{f"{unit}s": count})  # type: ignore[arg-type]
        if step:
            return later(last, -step) + length
        if unit in ("minute", "hour"):  # which is how long the task takes
            raise ValueError(unit)
        last += length - relativedelta(days=1)
    return datetime.combine(last.date(), time(23, 59, 59), last.tzinfo)


def _read(
    phrase: str, now: datetime, rule: str | None, like: When | None, waking: bool, said: str
) -> When:
    if exact := _exact(phrase, now):
        return _first(exact, rule, now)
    part = found[1] if (found := PART_OF_DAY.search(phrase)) else None
    day, rest = _split_day(phrase, now, said)
    clock = _clock(rest)
    if not clock and part:
        clock = Clock(60 * PARTS_OF_DAY[part], sure=True, plain=True)
    if not (clock or day):
        if not rule:
            raise ValueError(rest)
        if step := ELAPSED.get(rule_parts(rule)["FREQ"]):
            return When(later(now, step * int(rule_parts(rule)["INTERVAL"])), repeat=rule)
    if not clock and like and not like.all_day:
        clock = Clock(60 * like.at.hour + like.at.minute, sure=True, plain=True)
    if like and not day:
        rule = rule or like.repeat

    days = [day] if day else [now.date(), now.date() + timedelta(1)]
    if like and not day and (not rule or re.search("YEARLY|INTERVAL", rule)):
        days = [like.at.date(), *days]
    if day == now.date() and _BARE_WEEKDAY.search(phrase):  # "Friday", said on a Friday
        days = [day, day + timedelta(7)] if clock else [day + timedelta(7)]
    if not clock:
        return _first(When(datetime.combine(days[0], time(), now.tzinfo), all_day=True), rule, now)

    settled = bool(rule) or days[0] != now.date()
    readings = _likeliest(clock.readings(part), now, like, waking, settled)
    options = [When(_on(each, minutes, now)) for each in days for minutes in readings]
    if rule:
        return _first(options[0], rule, now)
    return next((option for option in options if _is_ahead(option, now)), options[0])


def _clock(rest: str) -> Clock | None:
    """The time of day in what is left of a phrase, which must hold nothing else."""
    rest = " ".join(_JOINING.sub(" ", PART_OF_DAY.sub(" ", rest)).split())
    clock, end = clock_at(rest) or (None, 0)
    if rest[end:] not in ("", "same time"):
        raise ValueError(rest)
    return clock


def _exact(phrase: str, now: datetime) -> When | None:
    """An ISO date or time, or a length of time from now."""
    if re.match(r"\d{4}-\d\d-\d\d", phrase):
        with suppress(ValueError):
            at = datetime.fromisoformat(phrase.upper())
            at = at.astimezone(now.tzinfo) if at.tzinfo else at.replace(tzinfo=now.tzinfo)
            return When(at, all_day=len(phrase) == len("2027-03-04"))
    if re.fullmatch(rf"in (?:\d\d?|{BELOW_100})", phrase):
        phrase += " minutes"
    length = _AFTER_A_WHILE.fullmatch(phrase)
    if length and not _DAYS_AHEAD.fullmatch(phrase) and (secs := read_duration(length["length"])):
        return When(later(now, timedelta(seconds=secs)))
    return None


def _split_day(phrase: str, now: datetime, said: str) -> tuple[date | None, str]:
    """The day that a phrase names, if any, and the rest of the phrase."""
    if ahead := _DAYS_AHEAD.search(phrase):
        count = _count(ahead["count"])
        days = {"day": 1, "week": 7, "fortnight": 14}.get(ahead["unit"], 0)
        months = {"month": 1, "year": 12}.get(ahead["unit"], 0)
        day = now.date() + relativedelta(days=days * count, months=months * count)
        return day, phrase.replace(ahead[0], " ")
    phrase = "on " + re.sub(r"^(?:for|by|from) ", "", phrase)  # which makes a day of "the first"
    found = find_dates(phrase, now, ahead=True)
    if not found:
        return None, phrase
    for mention in reversed(found):
        phrase = f"{phrase[: mention.start]} {phrase[mention.end :]}"
    if len({mention[2:] for mention in found}) > 1 or found[0].first != found[0].last:
        _clock(re.sub(r"\b(?:or|some ?time)\b", "", phrase))  # it may be no time at all
        raise UnclearTime(said, "vague")
    return found[0].first, phrase


def _likeliest(
    readings: list[int], now: datetime, like: When | None, waking: bool, settled: bool
) -> list[int]:
    """Of an hour that may be morning or afternoon, the readings to try on each day, in order."""
    if len(readings) == 1:
        return readings
    early, late = sorted(readings)
    if like and not like.all_day:
        return sorted(readings, key=lambda m: abs(m - 60 * like.at.hour - like.at.minute))
    if waking and early >= 180:
        return [early]
    if not settled and 0 < early - 60 * now.hour - now.minute <= 180:
        return [early, late]
    return readings if readings[0] == early else [late]


def _on(day: date, minutes: int, now: datetime) -> datetime:
    return datetime.combine(day + timedelta(minutes // 1440), as_time(minutes), now.tzinfo)


def _is_ahead(when: When, now: datetime) -> bool:
    return when.at.date() >= now.date() if when.all_day else when.at.timestamp() > now.timestamp()


def _first(start: When, rule: str | None, now: datetime) -> When:
    """The first occurrence of a rule from `start` on, with the day of the rule spelt out."""
    if not rule:
        return start
    at, parts, end, rule = start.at, rule_parts(rule), end_of(rule), endless(rule)
    if "BY" not in rule and parts["FREQ"] == "WEEKLY":
        rule += f";BYDAY={DAY_CODES[at.weekday()]}"
    elif "BY" not in rule and parts["FREQ"] == "MONTHLY":
        rule += f";BYMONTHDAY={-1 if at.day == 31 else at.day}"
    after = datetime.combine(now, time(), now.tzinfo) - timedelta.resolution
    # "Every other Monday" starts on the very next Monday.
    soonest = rule if parts["FREQ"] in ELAPSED else re.sub(r";INTERVAL=\d+", "", rule)
    first = following(soonest, at, after if start.all_day else now)
    # A time that the clocks skip on the first day is still the time for the others.
    wall = datetime.combine(first.date(), at.time(), at.tzinfo)
    first = wall if wall.timestamp() == first.timestamp() else first
    return When(first, start.all_day and parts["FREQ"] not in ELAPSED, ending(rule, end))
