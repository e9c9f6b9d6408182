"""Each person's own voice and language, and what the voice is given to say."""

import pytest

from tests.waiting import until
from voice.speech.services import Speech


async def test_the_voice_gets_the_spoken_form_and_the_record_the_written_one(local, dial):
    call, said = await dial(local), []

    async def synthesize(text):
        said.append(text)
        yield bytes(96_000)

    call.tts.synthesize = synthesize
    await call.model.reply("Pay $4.50 at 8:00.")
    await until(lambda: call.replies)
    assert said == ["Pay 4 dollars and 50 cents at 8 o'clock."]
    assert call.history == [("assistant", "Pay $4.50 at 8:00.")]


async def test_a_persons_voice_is_loaded_once_and_changes_nobody_elses(local, dial):
    call = await dial(local, voice="en_US-john-medium")
    await call.model.reply("Hello there.")
    await until(lambda: call.replies)
    assert call.speaker.seconds > 0.3
    assert set(local._voice._loaded) == {"en_US-john-medium", "en_US-ljspeech-medium"}
    assert local.tts("en_US-john-medium").prepare is None
    assert "ljspeech" in local.describe()[1]


@pytest.mark.parametrize(
    ("person", "why"),
    [({"language": "pl"}, "no default voice for the language pl"), ({"voice": "x"}, "Piper voice")],
)
async def test_a_missing_voice_leaves_text_and_says_why_once(local, dial, person, why):
    call = await dial(local, **person)
    for count, text in enumerate(("Dzień dobry.", "Do widzenia."), 1):
        await call.model.reply(text)
        await until(lambda count=count: len(call.replies) == count)
    assert [text for _, text in call.history] == ["Dzień dobry.", "Do widzenia."]
    [error] = call.errors
    assert why in error
    assert not call.speaker.seconds


def test_a_language_without_a_voice_still_starts(configure):
    [line] = Speech.load(configure(ANNIE_LANGUAGE="pl"), hearing=False).describe()
    assert line.startswith("Voice: text only. There is no default voice for the language pl")


def test_each_provider_follows_the_persons_language(local, cloud):
    assert local.stt(language="de")._whisper._tokenizer.language_code == "de"
    assert local.stt()._whisper._tokenizer.language_code == "en"
    assert local.stt(language="xx") is None
    assert "aura-2-agathe-fr" in str(vars(cloud.tts(language="fr")._link))
    assert "'language': 'fr'" in str(vars(cloud.stt(language="fr")._link))
