"""Written forms as people say them. Plain numbers stay digits, which every voice reads well."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from num2words import num2words

from context_engine.language import catalogue

Match = re.Match[str]
Rule = tuple[str, Callable[[Match], str | None]]

_START, _END = r"(?<![\w.,:/+-])", r"(?![\w/]|[.,:-]\d)"
_NUMBER = r"\d{1,3}(?:[ \u00a0\u202f]\d{3})+(?:,\d+)?|\d+(?:[.,]\d+)*"
_DASH = r"(?:-| ?– ?)"
_VULGAR = {"½": "1/2", "⅓": "1/3", "⅔": "2/3", "¼": "1/4", "¾": "3/4", "⅛": "1/8"}
_FRACTION = rf"(?:\d+ )?\d\d?/\d\d?|(?:\d+ ?)?[{''.join(_VULGAR)}]"
_AMOUNT = rf"[-−]?(?:{_FRACTION}|{_NUMBER})"
_HALF = r" ?(?:[ap]\.m\.|[AP]\.M\.|[ap]m\b|[AP]M\b)"
_ADDRESS = (
    r"(?:https?://|www\.)\S*[\w/]|\b[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+"
    r"|\b(?:[a-z\d-]{1,63}\.){1,5}(?:com|org|net|edu|gov|io|uk|de|fr|es)\b(?:/\S*\w)?"
)
# After one of these, a number names something and counts nothing.
_LABEL = re.compile(
    r"(?i)(?:number(?! of)|phone|mobile|code|\bpin|\bzip|extension|nummer|numéro|número)\b"
    r"(?:\W+\w+){0,3}?\W+$|\b(?:call|dial|ring) (?:\d{3,6},? or ){0,3}$"
)
# "Dial 911 in the US, or 112": a service's number, offered after another.
_ANOTHER_SERVICE = re.compile(
    r"(?i)\b(?:call|dial|ring) \d{3}\b[^.!?]*(?:,| or| and) (?:[1-9]11|11[029]|988|999)$"
)
_LETTERED_PHONE = (
    r"(?:1-[2-9]\d\d-|(?:1 )?\([2-9]\d\d\) |8(?:00|33|44|55|66|77|88)-|[2-9]\d\d-(?=\d{3}-))"
    r"((?:[A-Z\d][A-Za-z\d]{0,11}-){0,3}[A-Z\d][A-Za-z\d]{0,11})(?![\w-])"
)
GERMAN_ARTICLE = r"(?i:\b(?:am|vom|zum|zur|im|beim|de[mnrs]|die|das|ab|bis|seit))"


def spoken(text: str, language: str) -> str:
    """The text for the voice. A language without a `speech.toml` is left as it is."""
    return "".join(said for _, said in spans(text, language))


def spans(text: str, language: str) -> list[tuple[str, str]]:
    """The text in order, as pairs of what is written and what is said for it."""
    found: dict[int, tuple[int, str]] = {}
    taken: set[int] = set()
    for pattern, say in _rules(language):
        for match in re.finditer(pattern, text):
            if taken.isdisjoint(places := range(*match.span())) and (said := say(match)):
                taken.update(places)
                found[match.start()] = match.end(), said
    pairs, at = [], 0
    for start, (end, said) in sorted(found.items()):
        pairs += [(text[at:start], text[at:start]), (text[start:end], said)]
        at = end
    return [pair for pair in (*pairs, (text[at:], text[at:])) if pair[0]]


@cache
def _rules(language: str) -> list[Rule]:
    known = language != "multi" and catalogue.data(language, "speech")
    return _Reader(catalogue.base(language)).rules() if known else []


def _any(forms: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(forms, key=len, reverse=True))) or "(?!)"


def _stop(match: Match) -> str:
    """The full stop of an abbreviation, if it seems to end its sentence too."""
    ends = re.match(r"\s*$|\s+[A-Z][a-z]", match.string[match.end() :])
    return "." if ends and match[0].endswith(".") else ""


def _before(match: Match) -> str:
    return match.string[max(0, match.start() - 60) : match.start()]


class _Reader:
    """One language's rules. An earlier rule wins, and one that returns None passes."""

    def __init__(self, language: str) -> None:
        self._language = language
        self._data = catalogue.data(language, "speech")
        self._months = catalogue.data(language, "times")["months"]

    def rules(self) -> list[Rule]:
        titles, others = self._data["titles"], self._data["abbreviations"]
        sign, unit = _any(self._data["money"]), _any(self._data["units"])
        sign = rf"(?:(?<![A-Za-z])|(?![A-Z]))(?:{sign})"
        scale = rf"(?:{_any(self._data.get('scales', ()))}| thousand| [mb]illion| trillion)"
        sum_ = rf"(?P<first>{_NUMBER})(?:{_DASH}(?:{sign})?(?P<last>{_NUMBER}))?"
        sum_ += rf"(?P<scale> ?{scale}(?!\w))?"
        per = rf"(?:/(?P<per>(?:{unit})(?!\w)|[^\W\d]+))?"
        amounts = rf"(?P<first>{_AMOUNT})(?:{_DASH}(?P<last>{_AMOUNT}))?"
        half = _HALF if self._language == "en" else r" Uhr\b| h\b"
        clock = r"(?:[01]?\d|2[0-4]):[0-5]\d"
        time = rf"{clock}(?:{half})?" + (rf"|1?\d(?:{half})" if self._language == "en" else "")
        dotted = r"(?<![$€£])(?:[01]?\d|2[0-4])\.[0-5]\d"
        if marked := {"en": _HALF, "de": r" Uhr\b"}.get(self._language):
            time += rf"|{dotted}(?:{marked}|(?={_DASH}\d\d?(?:[.:]\d\d)?{marked}))"
        weekdays = catalogue.data(self._language, "times")["weekdays"]
        own = {"en": self._english, "de": self._german}.get(self._language, list)
        return [
            (_ADDRESS, self._address),
            (rf"{_START}(\d{{4}})-(0[1-9]|1[0-2])-([0-3]\d){_END}", self._iso_date),
            (rf"{_START}(\d\d?)([/-])(\d\d?)\2((?:19|20)\d\d){_END}", self._numbered_date),
            self._name_range(weekdays, 2 if self._language == "de" else 3),
            self._name_range(self._months, 3),
            (rf"{_START}(?:({time}|\d\d?){_DASH})?({time})(?!\w|:\d)", self._times),
            (rf"(?P<minus>{_START}[-−])?(?P<sign>{sign}) ?{sum_}{per}", self._price),
            (rf"{_START}(?P<minus>[-−])?{sum_}\s?(?P<sign>{sign}){per}", self._price),
            (rf"{_START}{amounts}\s?(?P<unit>{unit})(?![\w'’]){per}", self._measure),
            *own(),
            (rf"{_START}\+?(?:\(\d+\) ?)?\d+(?:(?:[ .-]| ?\(\d+\) ?)\d+)*{_END}", self._phone),
            (rf"{_START}{amounts}(?!\w|[/:=-]\d| ?=)", self._measure),
            (r"(?:#|\bNo\. ?)(?=\d)", lambda _: self._say("number") + " "),
            (rf"(?<![\w.])(?:{_any(titles)})(?=[\s,])", lambda match: titles[match[0]]),
            (rf"(?<![\w.])(?:{_any(others)})", lambda match: others[match[0]] + _stop(match)),
        ]

    def _say(self, name: str, **values: object) -> str:
        return catalogue.say(self._language, f"speech.{name}", **values)

    def _words(self, number: str | int, to: str = "cardinal") -> str:
        return str(num2words(int(number), lang=self._language, to=to))

    def _digits(self, number: str) -> str:
        return " ".join(map(self._words, number))

    def _range(self, first: str | None, last: str | None) -> str:
        return self._say("range", first=first, last=last) if first and last else first or last or ""

    def _address(self, match: Match) -> str:
        address = re.sub(r"^(https?://)?(www\.)?|/?[?#].*|/$", "", match[0])
        marks = self._data["marks"]
        return re.sub(_any(marks), lambda mark: f" {marks[mark[0]]} ", address)

    def _iso_date(self, match: Match) -> str:
        return self._date(match, *map(int, match.groups()))

    def _numbered_date(self, match: Match) -> str | None:
        first, second, year = map(int, match.group(1, 3, 4))
        month, day = sorted((first, second))
        if not (1 <= month <= 12 and day <= 31):
            return None
        if month < day <= 12:  # either may be the month
            return f"{first}, {second}, {self._words(year, 'year')}"
        return self._date(match, year, month, day)

    def _date(self, match: Match, year: int, month: int, day: int) -> str:
        forms = catalogue.data(self._language, "times")
        date = forms["date"].format(day=day, month=self._months[month - 1])
        date = forms["with_year"].format(date=date, year=year)
        lead = _before(match)[-5:]  # which a German ordinal agrees with
        return spoken(lead + date, self._language).removeprefix(lead)

    def _name_range(self, names: list[str], size: int) -> Rule:
        """From one weekday or month to another, in full or cut short."""
        forms = {form: name for name in names for form in (name[:size], name)}
        short = self._data["abbreviations"].items()
        forms |= {form.rstrip("."): name for form, name in short if name in names}
        name, cut = _any(forms), _any(forms.keys() - names)
        return (
            rf"(?<![\w-])({name})\.?(?:{_DASH}| - (?=(?:{cut})\b))({name})(?![\w-])",
            lambda match: self._range(forms[match[1]], forms[match[2]]),
        )

    def _times(self, match: Match) -> str | None:
        around = _before(match)[-20:] + match.string[match.start() : match.end() + 12]
        if match[0].startswith("00:") and re.search(r"(?i)timer|\d (left|remaining)", around):
            return None
        first, last = (time and self._time(time) for time in match.groups())
        return self._range(first, last) + _stop(match)

    def _time(self, written: str) -> str:
        hour, minute = [*map(int, re.findall(r"\d+", written)), 0][:2]
        half = re.search(r"(?i)([ap])\.?m", written)
        if self._language == "en" and written.startswith("00"):
            return self._time(f"12:{minute} am") if minute else "midnight"
        if not minute and (half or written.isdigit()):
            said = str(hour)
        else:
            form = "time" if minute > 9 else "early_time" if minute else "full_hour"
            one = {"de": "ein", "es": "una", "fr": "une"}.get(self._language, hour)
            said = self._say(form, hour=one if hour == 1 else hour, minute=minute)
        return f"{said} {half[1].upper()}M" if half else said

    def _count(self, amount: str, forms: list[str]) -> str:
        return forms[0] if amount == "1" else f"{amount} {forms[1]}"

    def _per(self, match: Match) -> str:
        if not (name := match["per"]):
            return ""
        one = self._data["units"].get(name, [name])[0].split(" ", 1)[-1]
        return f" {self._say('per')} {self._data.get('periods', {}).get(name, one)}"

    def _price(self, match: Match) -> str:
        forms = self._data["money"][match["sign"]]
        said = self._range(match["first"], match["last"])
        if scale := (match["scale"] or "").strip():
            said = f"{said} {self._data.get('scales', {}).get(scale, scale)} {forms[1]}"
        elif forms[2:] and (parts := re.fullmatch(r"([\d.,\s]+)[.,](\d\d)", said)):
            whole, cents = self._count(parts[1], forms), self._count(str(int(parts[2])), forms[2:])
            both = cents if parts[1] == "0" else self._say("price", whole=whole, cents=cents)
            said = whole if parts[2] == "00" else both
        else:
            said = self._count(said, forms)
        return (f"{self._say('minus')} " if match["minus"] else "") + said + self._per(match)

    def _measure(self, match: Match) -> str | None:
        first, last = (one and self._amount(one) for one in match.group("first", "last"))
        said = self._range(first, last)
        if unit := match.groupdict().get("unit"):
            forms = self._data["units"][unit]
            if self._language == "en" and re.fullmatch(r"\d/\d+|\D", match["first"]) and not last:
                one = re.sub(r"^one", "an" if unit in ("h", "hr", "oz") else "a", forms[0])
                return f"half {one}" if said == "a half" else f"{said} of {one}"
            return self._count(said, forms) + self._per(match)
        is_date = "/" in match[0] and re.search(r"(?i)\b(on|until|since|due) $", _before(match))
        return None if is_date or said == match[0] else said

    def _amount(self, written: str) -> str:
        if written[0] in "-−":
            return f"{self._say('minus')} {self._amount(written[1:])}"
        plain = re.sub(_any(_VULGAR), lambda sign: f" {_VULGAR[sign[0]]}", written).strip()
        if plain == "24/7":
            return "24 7"
        parts = re.fullmatch(r"(?:(\d+) +)?(\d+)/(\d+)", plain)
        forms = parts and int(parts[2]) < int(parts[3]) and self._data["fractions"].get(parts[3])
        if not (parts and forms):
            return written
        part = self._count(parts[2], forms)
        return self._say("mixed", whole=parts[1], part=part) if parts[1] else part

    def _phone(self, match: Match) -> str | None:
        written, groups = match[0], re.findall(r"\d+", match[0])
        digits, sizes = "".join(groups), [len(group) for group in groups]
        before = _before(match)
        labelled = _LABEL.search(before) or _ANOTHER_SERVICE.search(before + written)
        if len(groups) == 1:
            is_code = len(digits) > 2 and (digits[0] == "0" or labelled)
            named = (is_code or len(digits) > 9) and not re.fullmatch(r"[1-9]\d*000", digits)
        elif len(groups) == 2 and "." in written:
            named = False
        else:
            local = sizes == [3, 4] and "-" in written and not digits.endswith("00")
            shaped = local or sizes[-3:] == [3, 3, 4] or written[0] in "+(0"
            named = len(digits) > 6 and bool(shaped or labelled)
        if not named:
            return None
        if len(groups) == 1 and len(digits) > 5:
            groups = re.findall(r"\d{4}$|\d{2,3}?$|\d{3}", digits)
        said = ", ".join(map(self._digits, groups))
        return f"{self._say('plus')} {said}" if written[0] == "+" else said

    def _lettered_phone(self, match: Match) -> str | None:
        if len(match[1].replace("-", "")) < 7 or not re.search("[A-Z]", match[1]):
            return None
        groups = re.findall(r"\d+|[A-Za-z][A-Za-z-]*", match[0])
        return ", ".join(
            self._digits(group) if group.isdigit() else group.replace("-", " ").strip()
            for group in groups
        )

    def _extension(self, match: Match) -> str:
        return f"extension {self._digits(match[1]) if len(match[1]) > 2 else match[1]}"

    def _rate(self, match: Match) -> str | None:
        counted = re.search(r"\d[^\W\d]*(?:[ /][^\W\d]+)?$", _before(match))
        return self._per(match) if counted else None

    def _state(self, match: Match) -> str | None:
        before, after = _before(match), match.string[match.end() : match.end() + 7]
        # A reply's first piece can end at the comma, and so take the town with it.
        placed = re.search(r"\b[A-Z][a-z]+, $", before) if before.strip() else after[:1] in ".,"
        zipped = re.search(r"(?:^\s*|, )$", before) and re.match(r" \d{5}\b", after)
        sure = placed and match[0] not in self._data["places"]["unsure"].split()
        return self._data["states"][match[0]] if zipped or sure else None

    def _english(self) -> list[Rule]:
        months = {name[:size]: name for name in self._months for size in (3, 4, 9)}
        streets: dict[str, Any] = self._data["streets"]
        month = rf"(?P<month>{_any(months)})\b(?:(?<=\b\w{{3}})\.|(?<=Sept)\.)?"
        day = r"(?P<day>[12]\d|3[01]|0?[1-9])(?:st|nd|rd|th)?"
        days = rf"{day}(?:{_DASH}(?P<last>[12]\d|3[01]|[1-9]))?"
        a_year = r"(?:1[1-9]|20)\d\d"
        year = rf"(?:,? (?P<year>{a_year}))?"
        name = r"(?:(?:[A-Z][a-z]*\.?|\d+(?:st|nd|rd|th)) ){1,3}"
        road = rf"(?:{_any([*streets, *streets.values(), 'Way'])})\b"
        compass: dict[str, str] = self._data["compass"]
        states, periods = _any(self._data["states"]), _any(self._data["periods"])

        def date(match: Match) -> str:
            first, last = (n and self._words(n, "ordinal") for n in match.group("day", "last"))
            said, named = self._range(first, last), months[match["month"]]
            if match[0][0].isdigit():
                the = "" if _before(match).lower().endswith("the ") else "the "
                said = f"{the}{said} of {named}"
            else:
                said = f"{named} {said}"
            said += f", {self._words(match['year'], 'year')}" if match["year"] else ""
            return said + _stop(match)

        def years(match: Match) -> str | None:
            lead = rf"(?i)\b(?:in|since|until|from|year|{_any(months)}) $"
            if not re.search(lead, _before(match)):
                return None
            return self._range(*(one and self._words(one, "year") for one in match.groups()))

        def house(match: Match) -> str:
            front, back = divmod(int(match[0]), 100)
            if not back:
                return f"{front} hundred" if front % 10 else match[0]
            return f"{front} {'oh ' * (back < 10)}{back}"

        def street(match: Match) -> str | None:
            before, after = _before(match), match.string[match.end() :]
            may_be_title = match[1] in ("St", "Dr") and re.match(r" (?![NS][EW]\b)[A-Z]", after)
            named = re.search(rf"\d {name}$" if may_be_title else rf"{name}$", before)
            return streets[match[1]] + _stop(match) if named else None

        def quarter(match: Match) -> str | None:
            before, after = _before(match), match.string[match.end() : match.end() + 60]
            leads = re.search(r"\d $", before) and re.match(rf" (?!{road}){name}{road}", after)
            if leads:
                return compass[match[1]]
            follows = len(match[1]) == 2 and re.search(rf"\b{road}\.?,? $", before)
            return compass[match[1]] + _stop(match) if follows else None

        return [
            (rf"{_START}{_LETTERED_PHONE}", self._lettered_phone),
            (rf"(?:\b(?i:extn?)\.? ?|(?<=\d{{3}}-\d{{4}} )x)(\d{{1,6}}){_END}", self._extension),
            (rf" ?/ ?(?P<per>{periods})(?![\w/])", self._rate),
            (rf"(?<=\d){_DASH}(?={month} \d)", lambda _: " to "),
            (rf"\b{month} {days}{year}{_END}", date),
            (rf"{_START}{days} (?:of )?{month}{year}", date),
            (rf"{_START}({a_year})(?:{_DASH}({a_year}))?{_END}", years),
            (rf"{_START}[1-9]\d{{2,3}}(?= (?:[NS][EW] )?{name}{road})", house),
            (rf"\b({_any(streets)})\b\.?", street),
            (rf"(?<= )({_any(compass)})\b\.?", quarter),
            (rf"\b(?:{states})(?![\w$-])", self._state),
            (rf"(?<=, [A-Z]{{2}} )\d{{5}}{_END}", lambda code: self._digits(code[0])),
        ]

    def _german(self) -> list[Rule]:
        def ordinal(match: Match) -> str | None:
            article = re.search(rf"{GERMAN_ARTICLE} $", _before(match))
            if not (article or match[2] in self._months):
                return None
            bare = article and article[0].lower() in ("der ", "die ", "das ")
            return self._words(match[1], "ordinal") + ("" if bare else "n" if article else "r")

        def date(match: Match) -> str:
            lead = _before(match)[-5:]
            text = f"{lead}{int(match[1])}. {self._months[int(match[2]) - 1]} {match[3]}"
            return spoken(text, "de").removeprefix(lead)

        return [
            (rf"{_START}([0-3]?\d)\.(0?[1-9]|1[0-2])\.(\d{{4}}){_END}", date),
            (rf"{_START}(\d{{1,3}})\.(?= (\w+))", ordinal),
        ]
