"""Hearing in a room: over a hiss, beside other talk, and while Annie herself speaks."""

import asyncio
from types import SimpleNamespace

import numpy as np
import pytest
import soxr
from pipecat.frames.frames import InterruptionFrame

from tests.waiting import until
from voice.speech.detector import WINDOW_BYTES, SharedSilero, Speaker, loudness
from voice.speech.echo import Echo
from voice.speech.playback import Playback, is_wordless
from voice.speech.silero import Stream
from voice.speech.whisper import Transcript

RATE = 16_000
STORY = "The ferry leaves at nine, and the crossing takes two hours. Bring a warm coat."


def at(decibels, audio):
    return np.frombuffer(audio, np.int16) * 10 ** (decibels / 20) / loudness(audio)


def room(*sounds, after=0.8):
    """Each sound is the second at which it begins, and its samples."""
    length = max(int(start * RATE) + len(sound) for start, sound in sounds) + int(after * RATE)
    mixed = np.random.default_rng(1).normal(size=length) * 16  # -66 dBFS
    for start, sound in sounds:
        mixed[int(start * RATE) :][: len(sound)] += sound
    return mixed.clip(-32767, 32767).astype(np.int16).tobytes()


def echo_of(played, decibels):
    """Her voice as a room gives it back, without the delay."""
    voice = soxr.resample(np.frombuffer(bytes(played), np.int16).astype(np.float32), 24_000, RATE)
    walls = np.random.default_rng(2).normal(size=4800) * np.logspace(0, -3, 4800)
    walls /= np.linalg.norm(walls)
    walls[0] = 1
    size = len(voice) + len(walls)
    sound = np.fft.irfft(np.fft.rfft(voice, size) * np.fft.rfft(walls, size))
    return sound * 10 ** (decibels / 20) / np.sqrt(2)


@pytest.fixture(scope="module")
def her(local):
    return local._voice._piper().synthesize(STORY, steady=True)


async def replying(local, dial, text=STORY):
    call = await dial(local)
    call.speaker.limit = 0.6
    await call.model.reply(text)
    await until(lambda: call.speaker.held)
    return call


@pytest.mark.parametrize(("word", "decibels"), [("No", -52), ("Stop", -50), ("Yes", -8)])
async def test_a_lone_word_is_heard_at_any_level(local, dial, say, word, decibels):
    call = await dial(local)
    await call.send(room((1, at(decibels, say(f"{word}.")))), silence=0)
    await until(lambda: call.turns)
    assert call.turns[0].strip(".!").lower() == word.lower()


async def test_a_bang_makes_no_turn(local, dial):
    bang = np.random.default_rng(3).normal(size=8000) * np.logspace(4, 2, 8000)
    call = await dial(local)
    await call.send(room((1, bang)), silence=0)
    await call.stt.caught_up()
    assert InterruptionFrame not in call.model.seen


async def test_talk_well_below_the_user_is_no_part_of_the_turn(local, dial, say):
    user = at(-20, say("Can you open the kitchen window?"))
    radio = at(-35, say("And now the weather for the northern hills and the islands " * 2))
    call = await dial(local)
    await call.send(room((0.5, user), (1, radio), after=0)[: 6 * 2 * RATE], silence=0)
    await call.stt.caught_up()
    assert not call.stt._current  # though the radio is still going
    await until(lambda: call.turns)
    assert [turn.lower()[:-1] for turn in call.turns] == ["can you open the kitchen window"]


@pytest.mark.parametrize(
    ("seconds", "had_words", "is_user"), [(1.2, True, False), (2.5, True, True), (1.2, False, True)]
)
def test_a_far_softer_voice_is_other_talk_only_soon_after_words(seconds, had_words, is_user):
    speaker = Speaker()
    for level in [0.1] * 30 + [0] * int(seconds / 0.032):
        speaker.hear(level, voiced=bool(level))
    if not had_words:
        speaker.forget()
    assert speaker.hear(0.018, voiced=True) == is_user


def test_a_nearer_voice_is_heard_from_its_softer_first_words():
    speaker = Speaker()
    for level in [0.01] * 100 + [0.05] * 4 + [0.01] * 12 + [0.098]:
        speaker.hear(level, voiced=True)
    assert speaker.displaced == 17


def test_a_voice_that_the_detector_missed_is_heard_if_whisper_takes_it_for_speech(
    local, say, monkeypatch
):
    monkeypatch.setattr("voice.speech.whisper._CLEAR", 0)
    whisper = local._recogniser.whisper
    assert "window" in whisper.hear(say("Please open the kitchen window."), voiced=False).text
    assert not whisper.hear(room((0, np.zeros(RATE))), voiced=False).text


@pytest.mark.parametrize(
    ("heard", "notice"),
    [(Transcript(), "didn't catch that"), (Transcript(foreign=True), "another language")],
)
async def test_speech_without_words_is_asked_for_again_but_not_for_ever(
    serve, claude, local, say, monkeypatch, heard, notice
):
    monkeypatch.setattr("voice.speech.whisper.Whisper.hear", lambda *_, **__: heard)
    monkeypatch.setattr("voice.speech.services.Speech.load", lambda *_, **__: local)
    monkeypatch.setattr(local, "_voice", None)
    annie = await serve(hearing=True)
    async with annie.call() as call:
        turns = [await call.speak(say("Open it.")) for _ in range(3)]
    assert [notice in turn.reply for turn in turns] == [True, True, False]
    assert not any(turn.heard for turn in turns)


async def test_another_language_is_noticed_and_not_translated(local, dial, say):
    call = await dial(local, language="de")
    await call.send(room((0.5, at(-20, say("Could you tell me when the next train leaves?")))))
    await until(lambda: call.turns)
    assert not call.history
    assert "anderen Sprache" in call.stt.excuse()


async def test_a_backchannel_pauses_her_and_she_goes_on_from_the_same_phrase(local, dial, say):
    call = await replying(local, dial)
    okay = room((0.3, at(-25, say("Okay."))))
    await call.send(okay[:24_000], silence=0)
    call.speaker.limit = 60
    await until(lambda: not call.speaker.held)
    await asyncio.sleep(0.1)
    paused_at = len(call.speaker.audio)
    assert call.speaker.seconds < 0.7
    await call.send(okay[24_000:], silence=0)
    await until(lambda: call.replies)
    assert call.history == [("assistant", STORY)]
    assert not call.replies[0].interrupted
    assert call.speaker.audio[paused_at:][:4000] in call.speaker.audio[:paused_at]


@pytest.mark.parametrize(("reply", "word"), [(STORY, "Stop"), ("Shall I book both seats?", "Yes")])
async def test_stop_or_an_answer_ends_her_reply(local, dial, say, reply, word):
    call = await replying(local, dial, reply)
    await call.send(room((0.3, at(-25, say(f"{word}.")))), silence=0)
    await until(lambda: call.turns)
    call.speaker.limit = 60
    assert call.replies[0].interrupted
    assert call.history[-1][1].strip(".!") == word


@pytest.mark.parametrize(
    ("language", "hers", "text", "yields"),
    [
        *(
            ("en", STORY, text, False)
            for text in ("", "Mm-hmm.", "Uh-huh", "Oh, I see.", "Yeah, okay.", "Ha ha ha!")
        ),
        *(
            ("en", STORY, text, True)
            for text in ("No.", "Wait", "Okay, stop.", "Yesterday?", "Nine?", "He", "Right now")
        ),
        ("en", STORY, "the crossing takes", False),
        ("en", "Tea or coffee?", "Coffee.", True),
        ("en", "Shall I?", "Mm-hmm.", True),
        ("en", "Shall I?", "Um, haha", False),
        ("de", "Um neun.", "Ach so, ja.", False),
        ("de", "Um neun?", "Ja.", True),
        ("ja", "九時です。", "はい", True),
    ],
)
def test_which_words_ask_for_the_floor(language, hers, text, yields):
    playback = Playback(print)
    playback._sentences.append(hers)
    assert playback.yields_to(text, language) == yields


def test_a_spelt_out_cough_is_no_word():
    assert all(is_wordless(text, "en") for text in ("H-H-H-N", "P-P-P-P-"))
    assert not any(is_wordless(text, "en") for text in ("A-N-N", "9 9 9", "W W W dot org"))
    found = [is_wordless(text, "en") for text in ("Pfft.", "Ha-ha!", "Hmm.", "Hat", "Cough syrup")]
    assert found == [True, True, False, False, False]


@pytest.mark.parametrize(("decibels", "delay"), [(-20, 0.12), (-6, 0.4)])
async def test_her_echo_leaves_her_reply_whole_and_the_user_can_still_stop_her(
    local, dial, say, her, decibels, delay
):
    call = await dial(local)
    call.tts.synthesize = lambda text: once(her)
    call.speaker.limit = 0
    await call.model.reply("Here it is")
    stop = at(-18, say("Stop talking please."))
    microphone = room((delay, echo_of(her, decibels)), (3, stop), after=0)
    for step in range(int(4.8 / 0.04)):
        call.speaker.limit = step * 0.04 + 0.02
        await until(lambda: call.speaker.seconds >= call.speaker.limit or step > 75)  # noqa: B023
        if step == 74:
            assert InterruptionFrame not in call.model.seen
        await call.send(microphone[step * 1280 :][:1280], silence=0)
        if not call.stt.playback._going.is_set() and step > 75:
            break
    else:
        pytest.fail("She was not paused.")


async def once(audio):
    yield audio


def test_without_an_echo_the_microphone_is_untouched(her, say):
    echo, microphone = Echo(), room((1, at(-25, say("Wait a moment, please."))))
    for step in range(len(microphone) // 1280):
        echo.played(her[step * 1920 :][:1920], 24_000)
        assert echo.clean(heard := microphone[step * 1280 :][:1280]) == heard
        assert not (step % 4 == 0 and echo.discover())


async def test_calls_share_a_run_of_the_detector_and_get_their_own_answers(local, say, monkeypatch):
    network, runs = local._silero, []
    voice = np.frombuffer(say("Open the window."), np.int16).astype(np.float32) / 32768
    sounds = [voice[:5120].reshape(-1, 512), np.zeros((10, 512), np.float32)] * 3

    async def follow(windows):
        stream = Stream()
        return [await network.confidence(stream, window) for window in windows]

    alone = [await follow(sound) for sound in sounds[:2]]
    run = network._session.run
    counted = SimpleNamespace(run=lambda *given: runs.append(1) or run(*given))
    monkeypatch.setattr(network, "_session", counted)
    together = await asyncio.gather(*map(follow, sounds))
    assert np.allclose(together, alone * 3, atol=1e-3)
    assert (len(runs), max(alone[0]) > 0.9, max(alone[1]) < 0.1) == (10, True, True)


async def test_a_still_room_costs_no_runs_and_a_huge_frame_leaves_the_loop_free(local):
    detector, turns = SharedSilero(local._silero), 0
    detector.set_sample_rate(RATE)
    hiss = room((0, np.zeros(20 * RATE)))
    hearing = asyncio.create_task(detector.analyze_audio(hiss))
    while not hearing.done():
        turns += 1
        await asyncio.sleep(0)
    assert detector._stream.windows < 20
    assert turns >= len(hiss) // WINDOW_BYTES
