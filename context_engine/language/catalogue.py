"""The data of each language: a TOML file for each subject, with its requests and its sentences."""

import re
import tomllib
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


def is_fixed(text: str, language: str) -> bool:
    """Whether a reply opens with one of the fixed sentences, so that code said it, not a model."""
    return bool(_fixed(base(language)).match(text))


@cache
def _fixed(language: str) -> re.Pattern[str]:
    forms = [
        form
        for path in sorted((FOLDER / language).glob("*.toml"))
        for one in data(language, path.stem).get("sentences", {}).values()
        for form in (one.values() if isinstance(one, dict) else [one])
    ]
    # With fewer words of its own, as "I can {able}." has, a form would fit a model's reply too.
    parts = [re.split(r"\{\w+\}", str(form))[:2] for form in forms]
    telling = [each for each in parts if len(re.findall(r"[\w']+", " ".join(each))) >= 3]
    return re.compile("|".join(".{1,60}".join(map(re.escape, each)) for each in telling) or "(?!)")


def translated(language: str, subject: str, english: str) -> str:
    """One of a file's sentences, given in English. Any other text stays as it is."""
    known = data("en", subject)["sentences"]
    key = next((key for key in known if known[key] == english), None)
    return say(language, f"{subject}.{key}") if key else english
