"""Hearing through the real SDK, against the fake."""

import asyncio
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pipecat.frames.frames import VADUserStoppedSpeakingFrame

from tests.waiting import until
from voice.speech.link import fit_keyterms


@pytest.fixture
def speech(say):
    return say("Please call me.")


async def test_a_turn_goes_through_deepgram_both_ways(cloud, deepgram, dial, speech):
    deepgram.hear("When is the ferry?")
    call = await dial(cloud, ["Odile", "odile", "Zoë Kowalczyk"])
    call.model.replies = ["At nine."]
    await call.send(speech)
    await until(lambda: call.replies)
    assert call.history == [("user", "When is the ferry?"), ("assistant", "At nine.")]
    [listener] = deepgram.listeners
    assert listener.query["keyterm"] == ["Odile", "Zoë Kowalczyk"]
    assert call.stt.seconds == pytest.approx(len(listener.audio) / 32_000)
    assert (call.tts.chars, call.tts.seconds) == (len("At nine."), pytest.approx(0.6))
    await call.hang_up()
    assert [each.messages[-1] for each in (listener, *deepgram.speakers)] == [
        "CloseStream",
        "Close",
    ]
    assert not call.errors


async def test_only_speech_is_streamed_and_from_its_first_sample(
    cloud, deepgram, dial, speech, monkeypatch
):
    monkeypatch.setattr("voice.speech.deepgram.KEEPALIVE_SECONDS", 0.05)
    call = await dial(cloud)
    await call.send(silence=10)
    await until(
        lambda: deepgram.listeners and deepgram.listeners[0].messages.count("KeepAlive") > 2
    )
    assert not deepgram.listeners[0].audio
    await call.send(speech, silence=10)
    await until(lambda: call.turns)
    assert speech[:-6400] in deepgram.listeners[0].audio
    assert len(deepgram.listeners[0].audio) < len(speech) + 1.5 * 32_000


@pytest.mark.parametrize("fault", ["drop", "stall"])
@pytest.mark.parametrize("when", ["between sentences", "mid-sentence", "at the end"])
async def test_a_broken_socket_loses_no_words(
    cloud, deepgram, dial, speech, impatient, fault, when
):
    deepgram.hear("Book the vet.")
    call = await dial(cloud)
    await until(lambda: deepgram.listeners)
    half = len(speech) // 1280 * 640 if when == "mid-sentence" else 0
    if half:
        await call.send(speech[:half], silence=0)
        await until(lambda: deepgram.listeners[0].audio)
    if when == "at the end":
        deepgram.listen_faults.append(fault)
    else:
        await asyncio.to_thread(getattr(deepgram, fault))
    await call.send(speech[half:])
    await until(lambda: call.turns)
    assert call.history == [("user", "Book the vet.")]
    assert speech[:-6400] in deepgram.heard[0]
    assert len(deepgram.listeners) >= 2
    assert not call.errors


async def test_a_final_result_that_is_not_marked_still_ends_the_turn(cloud, deepgram, dial, speech):
    deepgram.hear("Yes.")
    deepgram.listen_faults.append("unmarked")
    call = await dial(cloud)
    await call.send(speech)
    await until(lambda: call.turns)
    assert (call.turns, len(deepgram.listeners)) == (["Yes."], 1)


async def test_a_late_transcript_stays_with_its_turn(cloud, deepgram, dial, speech):
    deepgram.hear("Move the dentist", "to Friday.")
    deepgram.transcript_delay = 1.2
    call = await dial(cloud)
    await call.send(speech + bytes(16_000) + speech)
    await until(lambda: call.turns)
    assert call.model.seen.count(VADUserStoppedSpeakingFrame) == 2
    assert call.history == [("user", "Move the dentist to Friday.")]


async def test_words_just_before_hanging_up_are_kept(cloud, deepgram, dial, speech):
    deepgram.hear("Book the vet")
    call = await dial(cloud)
    await call.send(speech, silence=0)
    await call.hang_up()
    assert call.history == [("user", "Book the vet")]


@pytest.mark.parametrize("voice_first", [True, False])
async def test_a_rejected_key_is_one_error_and_is_not_tried_again(
    cloud, deepgram, dial, speech, voice_first
):
    deepgram.key = "another"
    call = await dial(cloud)
    if not voice_first:
        await until(lambda: call.errors)
    for number in range(2):
        await call.model.reply("Hello there. How are you?")
        await until(lambda number=number: len(call.replies) > number)
        await call.send(speech)
        await until(lambda number=number: len(call.turns) > number)
    [error] = call.errors
    assert "DEEPGRAM_API_KEY" in error
    assert "dg-test-key" not in error
    assert deepgram.handshakes == 2


@pytest.mark.parametrize("status", [429, 503])
async def test_a_busy_service_is_tried_again(cloud, deepgram, dial, speech, impatient, status):
    deepgram.hear("Still there?")
    deepgram.refusals.extend([status] * 3)
    call = await dial(cloud)
    await call.send(speech)
    await until(lambda: call.turns)
    assert (call.turns, call.errors) == (["Still there?"], [])


async def test_retries_end_in_an_error_and_the_next_sentence_is_heard(
    cloud, deepgram, dial, speech, impatient
):
    deepgram.refusals.extend([429] * 100)
    call = await dial(cloud)
    await until(lambda: call.errors)
    assert "429" in call.errors[0]
    assert deepgram.handshakes <= 5
    deepgram.refusals.clear()
    deepgram.hear("Back again.")
    await call.send(speech)
    await until(lambda: call.turns)
    assert call.turns == ["Back again."]


async def test_an_address_that_is_down_is_named(cloud, configure, dial, impatient):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        url = f"ws://127.0.0.1:{unanswered.getsockname()[1]}"
        cloud.settings = configure(ANNIE_DEEPGRAM_URL=url)
        call = await dial(cloud)
        await until(lambda: call.errors)
    assert url in call.errors[0]


async def test_refused_keyterms_are_left_out(cloud, deepgram, configure, dial):
    cloud.settings = configure(ANNIE_TTS="off", ANNIE_LANGUAGE="EN-gb")
    deepgram.refusals.append(400)
    call = await dial(cloud, ["Odile"])
    await until(lambda: deepgram.listeners)
    assert "keyterm" not in deepgram.listeners[0].query
    assert deepgram.listeners[0].query["language"] == ["en-GB"]
    assert not call.errors


@pytest.mark.parametrize("model", ["nova-3", "nova-2"])
async def test_any_number_of_keyterms_is_accepted(cloud, deepgram, configure, dial, model):
    cloud.settings = configure(ANNIE_STT_MODEL=model)
    await dial(cloud, [f"那只猫叫团子&={number}" for number in range(1000)])
    await until(lambda: deepgram.listeners)
    assert ("keyterm" in deepgram.listeners[0].query) == (model == "nova-3")


@given(st.lists(st.text(st.characters(), max_size=80), max_size=80))
def test_keyterms_always_fit(terms):
    kept = fit_keyterms(terms)
    assert len(set(kept)) == len(kept) <= 50
    assert sum(len(term.encode()) for term in kept) <= 1000


async def test_a_turn_stays_open_while_speech_may_be_starting_again(cloud, deepgram, dial, speech):
    deepgram.hear("What?", "is my dog called?")
    deepgram.transcript_delay = 0.3
    call = await dial(cloud)
    call.stt._silero.params.start_secs = 30  # lengthens only the wait for the doubt to clear
    await call.send(speech + bytes(16_000) + speech[:5120], silence=0)
    assert call.stt._silero.unsure
    await asyncio.sleep(1.5)
    assert not call.turns
    await call.send(speech[5120:])
    await until(lambda: call.turns)
    assert call.turns == ["What? is my dog called?"]
