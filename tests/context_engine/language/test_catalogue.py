"""The sentences of every language agree with the English ones."""

import re
from pathlib import Path
from string import Formatter

import pytest

from context_engine.language.catalogue import FOLDER, LANGUAGES, data, say, translated

SUBJECTS = sorted(
    path.stem for path in FOLDER.glob("en/*.toml") if "sentences" in data("en", path.stem)
)


def placeholders(language, subject):
    def of(form):
        forms = form.values() if isinstance(form, dict) else [form]
        return {name for text in forms for _, name, *_ in Formatter().parse(text) if name}

    return {key: of(form) for key, form in data(language, subject).get("sentences", {}).items()}


@pytest.mark.parametrize("language", LANGUAGES[1:])
@pytest.mark.parametrize("subject", SUBJECTS)
def test_each_language_has_the_same_keys_and_placeholders(subject, language):
    assert placeholders(language, subject) == placeholders("en", subject)


def test_a_language_with_no_sentences_gets_the_english_ones():
    assert [say(one, "talk.goodbye") for one in ("de-AT", "ja", "multi")] == [
        "Tschüss.",
        "Goodbye.",
        "Goodbye.",
    ]


def test_a_count_chooses_the_form_and_values_stay_text():
    assert say("en", "clock.until", count=1, day="{day}") == "1 day, until {day}."
    assert say("en", "clock.until", count=2, day="May") == "2 days, until May."


def test_every_notice_of_a_model_is_in_the_catalogue():
    root = Path(__file__).parents[3]
    files = [*root.glob("context_engine/models/*.py"), *root.glob("voice/llm/*.py")]
    notices = {one for file in files for one in re.findall(r'"(Sorry, [^"]+)"', file.read_text())}
    assert len(notices) > 5
    assert [one for one in notices if translated("de", "notices", one) == one] == []
