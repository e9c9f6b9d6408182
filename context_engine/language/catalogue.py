"""The data of each language: a TOML file for each subject, with its requests and its sentences."""

import tomllib
from collections.abc import Sequence
from datetime import date, datetime, time
from functools import cache
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent
LANGUAGES = ("en", "de", "es", "fr")


def base(language: str) -> str:
    """The language without its region. Where any may be spoken, requests are taken in English."""
    return "en" if language == "multi" else language.partition("-")[0].lower()


@cache
def data(language: str, subject: str) -> dict[str, Any]:
    """A file's tables, or none if the language has no such file."""
    path = FOLDER / base(language) / f"{subject}.toml"
    return tomllib.loads(path.read_text("utf-8")) if path.exists() else {}


def say(language: str, key: str, /, **values: object) -> str:
    """The sentence `subject.name`, in English if the language has none.

    A sentence with the forms `one` and `other` chooses by the value `count`.
    """
    subject, _, name = key.partition(".")
    form = (data(language, subject) or data("en", subject))["sentences"][name]
    if isinstance(form, dict):
        form = form["one" if values["count"] in (1, "1") else "other"]
    return str(form).format(**values)


def listed(language: str, items: Sequence[str], joint: str = "and") -> str:
    """ "a, b and c". The joint may also be "or"."""
    if len(items) < 2:
        return "".join(items)
    return say(language, f"common.{joint}", first=", ".join(items[:-1]), last=items[-1])


def say_day(language: str, day: date, *, weekday: bool = True, year: bool = False) -> str:
    """ "Monday 3 May", with or without its weekday and year."""
    month = say(language, "common.months").split()[day.month - 1]
    text = say(language, "common.day", day=day.day, month=month)
    if weekday:
        name = say(language, "common.weekdays").split()[day.weekday()]
        text = say(language, "common.with_weekday", weekday=name, day=text)
    return say(language, "common.with_year", day=text, year=day.year) if year else text


def say_time(language: str, at: datetime | time) -> str:
    """ "3:05 pm", or the same on the language's own clock."""
    return say(
        language,
        "common.time" if at.minute else "common.full_hour",
        hour=at.hour % 12 or 12 if say(language, "common.hours") == "12" else at.hour,
        minute=f"{at.minute:02}",
        half="am" if at.hour < 12 else "pm",
    )
