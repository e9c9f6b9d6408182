"""Hearing with the real Whisper, Silero and Smart Turn."""

import asyncio
import re
from dataclasses import replace

import numpy as np
import pytest
from pipecat.frames.frames import (
    InterruptionFrame,
    TTSSpeakFrame,
    VADUserStartedSpeakingFrame,
    VADUserStoppedSpeakingFrame,
)

from tests.waiting import until
from voice.speech.local import beyond
from voice.speech.utterance import Utterance
from voice.speech.whisper import Transcript, is_speech


def plain(text):
    return " ".join(re.findall(r"\w+", text.lower()))


def changed(speech, **settings):
    return replace(speech, settings=speech.settings.model_copy(update=settings))


def room_noise(seconds, level):
    white = np.random.default_rng(1).normal(size=seconds * 16_000)
    hum = np.convolve(white, np.ones(16) / 4, "same")
    return (hum * level).astype(np.int16).tobytes()


async def test_speech_becomes_a_turn_and_the_reply_is_played(local, dial, say):
    call = await dial(local)
    call.model.replies = ["Next week, it is on Friday."]
    await call.send(say("Can you tell me when the dentist is?"))
    await until(lambda: call.replies)
    assert [(role, plain(text)) for role, text in call.history] == [
        ("user", "can you tell me when the dentist is"),
        ("assistant", "next week it is on friday"),
    ]
    assert call.history[1][1] == "Next week, it is on Friday."
    assert call.stt.seconds > 1
    assert call.tts.chars == len("Next week,it is on Friday.")
    assert call.tts.seconds == pytest.approx(call.speaker.seconds, abs=0.1)


@pytest.mark.parametrize("level", [0, 30, 600, 5000])
def test_noise_that_reaches_whisper_has_no_words(local, level):
    assert local._recogniser.whisper.transcribe(room_noise(10, level)) == ""
    assert local._recogniser.whisper.transcribe(room_noise(2, level)) == ""


def test_a_confident_transcript_with_a_high_no_speech_score_is_dropped():
    assert not is_speech(no_speech=0.85, log_probability=-0.2)


async def test_noise_makes_no_turn_but_a_clear_thank_you_does(local, dial, say):
    call = await dial(local)
    await call.send(room_noise(10, 600))
    await call.send(say("Thank you."))
    await until(lambda: call.model.prompts)
    assert [(role, plain(text)) for role, text in call.history] == [("user", "thank you")]


async def test_no_word_of_a_long_speech_is_lost(local, say):
    animals = "horse rabbit tiger monkey elephant dolphin spider chicken donkey turtle camel zebra"
    scenes = ["Early in the morning we saw a", "Down by the river there was a", "Later we met a"]
    audio = b"".join(
        say(f"{scenes[number % 3]} {animal} walking slowly past the house.")
        for number, animal in enumerate(animals.split())
    )
    assert len(audio) > 35 * 32_000
    utterance, hearing = Utterance(audio), local.stt()
    utterance.end()
    heard = plain(await hearing.transcribe(utterance)).split()
    assert [word for word in heard if word in animals.split()] == animals.split()


async def test_the_pause_setting_leaves_room_to_think(local, dial, say):
    call = await dial(changed(local, pause_seconds=2))
    call.model.replies = ["Noted."]
    speech = say("The new neighbour is called") + bytes(48_000) + say("Elizabeth.")
    await call.send(speech, paced=True)
    await until(lambda: call.replies)
    assert call.model.seen.count(VADUserStoppedSpeakingFrame) >= 2
    [[turn]] = call.model.prompts
    assert re.fullmatch("the new neighbou?r is called elizabeth", plain(turn))


@pytest.mark.parametrize("loudspeaker", [True, False])
async def test_on_a_loudspeaker_annie_does_not_hear_herself(local, dial, say, loudspeaker):
    call = await dial(changed(local, loudspeaker=loudspeaker))
    call.speaker.limit = 0.2
    await call.model.push_frame(TTSSpeakFrame("Any plans for Sunday?"))
    await until(lambda: call.speaker.held)
    await call.send(say("Let me tell you."))
    await call.stt.caught_up()
    call.speaker.limit = 60
    await until(lambda: call.replies)
    assert call.replies[0].interrupted != loudspeaker
    if loudspeaker:
        assert not {InterruptionFrame, VADUserStartedSpeakingFrame} & set(call.model.seen)
        await call.send(silence=1.5, paced=True)
        await call.send(say("I am going swimming."))
        await until(lambda: call.turns)
        assert [plain(text) for _, text in call.history] == [
            "any plans for sunday",
            "i am going swimming",
        ]


@pytest.mark.parametrize("politely", [True, False])
async def test_words_just_before_hanging_up_are_kept(local, dial, say, politely):
    call = await dial(local)
    await call.send(say("Please call the doctor."), silence=0)
    await (call.worker.stop_when_done() if politely else call.worker.cancel())
    await call.running
    assert [plain(text) for _, text in call.history] == ["please call the doctor"]


async def test_a_muted_microphone_ends_the_turn(local, dial, say):
    call = await dial(local)
    await call.send(say("Please call the doctor."), silence=0)
    await until(lambda: call.model.prompts)
    assert plain(call.turns[0]) == "please call the doctor"


async def test_two_calls_share_the_models_and_keep_their_own_words(local, dial, say):
    first, second = await dial(local), await dial(local)
    await asyncio.gather(first.send(say("My dog is brown.")), second.send(say("Open the window.")))
    await until(lambda: first.turns and second.turns)
    assert [plain(first.turns[0]), plain(second.turns[0])] == ["my dog is brown", "open the window"]


@pytest.mark.parametrize("gain", [1, 0.05])
async def test_one_short_word_at_the_very_start_is_heard(local, dial, say, gain):
    call = await dial(local)
    await call.send((np.frombuffer(say("Yes."), np.int16) * gain).astype(np.int16).tobytes())
    await until(lambda: call.turns)
    assert plain(call.turns[0]) == "yes"


def test_a_looping_transcript_is_decoded_again_and_cut_short(local, say, monkeypatch):
    windows = []

    def decode(samples, window_seconds, hint, voiced):
        windows.append(window_seconds)
        return Transcript("It cost 1000000. No, no, no. " + "Go on. " * 40)

    monkeypatch.setattr(local._recogniser.whisper, "_decode", decode)
    assert (
        local._recogniser.whisper.transcribe(say("Yes.")) == "It cost 1000000. No, no, no. Go on."
    )
    assert windows == [8, 30]


@pytest.mark.parametrize("text", ["Where was I born?", "What color is my car?", "Stop."])
def test_a_short_window_hears_a_sentence_once(local, say, monkeypatch, text):
    monkeypatch.setattr("voice.speech.whisper._REPEAT", re.compile("never"))
    whisper = local._recogniser.whisper
    heard = whisper.transcribe(room_noise(1, 30) + say(text), whisper.hint(["Biscuit", "Lisbon"]))
    assert plain(heard) == plain(text)


async def test_a_recogniser_that_fails_says_so_and_hears_the_next_turn(
    local, dial, say, monkeypatch
):
    call = await dial(local)
    with monkeypatch.context() as patch:
        patch.setattr(type(local._recogniser.whisper), "hear", lambda *_, **__: 1 / 0)
        await call.send(say("Yes."))
        await until(lambda: call.errors and call.turns)
    await call.send(say("Thank you."))
    await until(lambda: call.history)
    assert [plain(text) for _, text in call.history] == ["thank you"]


async def test_a_breath_after_the_first_words_leaves_one_sentence(local, dial, say):
    call = await dial(local)
    await call.send(say("Please open") + bytes(9600) + say("the window."))
    await until(lambda: call.turns)
    assert call.model.seen.count(VADUserStoppedSpeakingFrame) == 2
    assert call.turns[0].lower().strip(".") == "please open the window"


@pytest.mark.parametrize("names", [["Siobhan", "Priya", "Tomasz", "Okafor"], ["Biscuit"], ["Hull"]])
def test_names_from_memory_cast_no_doubt_on_other_speech(local, say, monkeypatch, names):
    doubts, whisper = [], local._recogniser.whisper
    monkeypatch.setattr("voice.speech.whisper.is_speech", lambda n, *_, **__: not doubts.append(n))
    audio = say("It's nine forty six. It costs four dollars fifty. Your code is 4 8 2 1.")
    assert "code" in whisper.transcribe(audio, whisper.hint(names)) and doubts[0] <= 0.45


def test_a_name_from_memory_is_spelt_as_it_is_known_and_never_invented(local, say):
    whisper = local._recogniser.whisper
    hint = whisper.hint(["Siobhan", *(f"Name{number}" for number in range(100))])
    assert "Odile" in whisper.transcribe(say("Please call Odile today."), whisper.hint(["Odile"]))
    assert plain(whisper.transcribe(say("Open the window."), hint)) == "open the window"
    assert whisper.transcribe(room_noise(2, 600), hint) == ""


@pytest.mark.parametrize(("tail", "again"), [(0, False), (3000, True)])
async def test_a_lull_is_transcribed_once_unless_a_sound_follows_it(
    local, say, monkeypatch, tail, again
):
    lengths = []
    monkeypatch.setattr(
        local._recogniser.whisper,
        "hear",
        lambda audio, *_, **__: lengths.append(len(audio)) or Transcript(),
    )
    utterance = Utterance(speech := say("Open the window.") * 5)
    utterance.lull(True)
    hearing = asyncio.create_task(local.stt().transcribe(utterance))
    await until(lambda: lengths)
    utterance.add(room_noise(1, tail))
    utterance.end()
    await hearing
    assert lengths == [len(speech), len(speech) + 32_000][: 1 + again]


@pytest.mark.parametrize(("level", "room"), [(100, 0), (1000, 2000 / 32768)])
async def test_a_faint_tail_that_is_left_unheard_is_handed_on(level, room):
    speech, tail = room_noise(1, 3000), room_noise(1, level)
    utterance = Utterance(speech)
    utterance.lull(True)
    chunks = utterance.chunks()
    assert [await anext(chunks), await anext(chunks)] == [speech, b""]
    utterance.add(tail)
    assert utterance.end(room) == tail
    assert [chunk async for chunk in chunks] == []
    assert b"".join([chunk async for chunk in utterance.chunks()]) == speech


async def test_a_hesitant_turn_is_transcribed_whole_with_no_false_full_stop(local, dial, say):
    call = await dial(changed(local, pause_seconds=20))
    await call.send(say("I would like to learn."))
    await until(lambda: call.user.aggregation_string())
    assert call.user.aggregation_string().endswith(".")
    await call.send(say("a new song."))
    await call.hang_up()
    assert call.turns == ["I would like to learn a new song."]


@pytest.mark.parametrize(
    ("start", "text", "rest"),
    [
        ("Could you tell me?", "Could you tell me how far it is?", "how far it is?"),
        ("It's at...", "It's at, -5 degrees.", "-5 degrees."),
        ("Remind me too.", "Remind me to call.", "call."),
        ("Um, I can.", "I can go.", "go."),
        ("No.", "No.", ""),
    ],
)
def test_only_words_beyond_the_earlier_ones_are_new(start, text, rest):
    assert beyond(start, text) == rest


def test_only_an_unsure_transcript_gets_a_second_opinion(local, say, monkeypatch):
    whisper = local._recogniser.whisper.for_language("en")
    whisper._second = whisper.for_language("en")
    whisper._second.hear = lambda *_: Transcript("Second.")
    assert plain(whisper.transcribe(say("Can you tell me when the dentist is?"))).endswith("is")
    monkeypatch.setattr("voice.speech.whisper._SURE", 0)
    assert whisper.transcribe(say("Can you tell me when the dentist is?")) == "Second."
