"""Hearing through the real SDK, against the fake."""

import asyncio
import inspect
import socket

import numpy as np
import pytest
from deepgram import AsyncDeepgramClient
from hypothesis import given
from hypothesis import strategies as st
from pipecat.frames.frames import VADUserStoppedSpeakingFrame

from tests.waiting import until
from voice.speech.checks import checks
from voice.speech.providers.deepgram import fit_keyterms
from voice.speech.utterance import Utterance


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
    assert call.stt.seconds == pytest.approx(len(listener.audio) / 32_000, abs=0.03)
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
    monkeypatch.setattr("voice.speech.nova.KEEPALIVE_SECONDS", 0.05)
    call = await dial(cloud)
    await call.send(silence=10)
    await until(
        lambda: deepgram.listeners and deepgram.listeners[0].messages.count("KeepAlive") > 2
    )
    assert deepgram.listeners[0].audio == bytes(640)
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
        await until(lambda: any(deepgram.listeners[0].audio))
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


async def test_a_marked_result_ends_the_turn_wherever_it_says_it_ends(
    cloud, deepgram, dial, speech
):
    deepgram.hear("Yes.")
    deepgram.short_by = 0.8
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


async def test_an_address_that_is_down_is_named(deepgram, speech_with, dial, impatient):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        url = f"ws://127.0.0.1:{unanswered.getsockname()[1]}"
        cloud = speech_with(ANNIE_DEEPGRAM_URL=url)
        call = await dial(cloud)
        await until(lambda: call.errors)
    assert url in call.errors[0]


async def test_refused_keyterms_are_left_out(deepgram, speech_with, dial):
    cloud = speech_with(ANNIE_TTS="off", ANNIE_LANGUAGE="EN-gb")
    deepgram.refusals.append(400)
    call = await dial(cloud, ["Odile"])
    await until(lambda: deepgram.listeners)
    assert "keyterm" not in deepgram.listeners[0].query
    assert deepgram.listeners[0].query["language"] == ["en-GB"]
    assert not call.errors


@pytest.mark.parametrize("model", ["nova-3", "nova-2"])
async def test_any_number_of_keyterms_is_accepted(deepgram, speech_with, dial, model):
    cloud = speech_with(ANNIE_STT_MODEL=model)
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


@pytest.mark.parametrize(
    ("variables", "kept"), [({}, False), ({"ANNIE_DEEPGRAM_TRAINING": 1}, True)]
)
async def test_nothing_is_kept_for_training_unless_asked(deepgram, speech_with, variables, kept):
    speech = speech_with(**variables)
    await checks(speech.settings)
    assert [each.kept for each in deepgram.connections] == [kept, kept]
    assert ["may be kept" in line for line in speech.describe()] == [kept, kept]


async def test_every_parameter_is_one_that_the_sdk_knows(cloud, deepgram, dial):
    await dial(cloud, ["Odile"])
    await until(lambda: deepgram.listeners and deepgram.speakers)
    sdk = AsyncDeepgramClient(api_key="unused")
    for api, [connection] in ((sdk.listen, deepgram.listeners), (sdk.speak, deepgram.speakers)):
        assert connection.query.keys() <= inspect.signature(api.v1.connect).parameters.keys()


@pytest.mark.parametrize(
    ("language", "heard"), [("en", "Bus 42."), ("pt-br", "Bus 42."), ("hi", "Bus four two.")]
)
async def test_numbers_come_as_digits_where_they_can(
    deepgram, speech_with, dial, speech, language, heard
):
    deepgram.hear("Bus 42.")
    call = await dial(speech_with(ANNIE_LANGUAGE=language, ANNIE_TTS="off"))
    await call.send(speech)
    await until(lambda: call.turns)
    assert call.turns == [heard]


@pytest.mark.parametrize(("least_seconds", "heard"), [(0.25, "Book it now."), (0.5, "Book it")])
async def test_a_short_tail_after_a_lull_costs_no_reconnection(
    cloud, deepgram, dial, speech, least_seconds, heard
):
    deepgram.hear("Book it", "now.")
    deepgram.least_seconds = least_seconds
    call = await dial(cloud)
    utterance = Utterance(speech)
    utterance.lull(True)
    words = asyncio.create_task(call.stt.transcribe(utterance))
    await until(lambda: deepgram.heard)
    utterance.lull(False)
    utterance.add(speech[8000:11200])
    utterance.lull(True)
    await until(lambda: utterance.settled)
    utterance.end()
    assert await words == heard
    [listener] = deepgram.listeners
    assert listener.messages.count("Finalize") == 2


async def test_audio_that_is_sent_at_once_is_given_the_time_to_be_taken_in(
    cloud, deepgram, dial, speech, impatient
):
    deepgram.hear("A long story.")
    deepgram.pace = 1.25
    call = await dial(cloud)
    utterance = Utterance((speech * 4)[:96_000])
    utterance.end()
    assert await call.stt.transcribe(utterance) == "A long story."
    assert len(deepgram.listeners) == 1


@pytest.mark.parametrize(
    ("levels", "tenths"),
    [
        ([0] * 8 + [3000] * 2, 5),
        ([30] * 8 + [3000] * 2, 5),
        ([30] * 2 + [150] * 2 + [30] * 4 + [3000] * 2, 9),  # a soft first word
        ([500] * 8 + [3000] * 2, 10),
        ([3000] * 3, 3),
    ],
)
def test_only_the_rooms_noise_is_cut_from_before_the_speech(cloud, levels, tenths):
    noise = np.random.default_rng(0).normal(size=1600 * len(levels))
    audio = (noise * np.repeat(levels, 1600)).astype("<i2").tobytes()
    assert cloud.stt().lead_in(audio) == audio[-3200 * tenths :]


async def test_a_socket_outlasts_a_silent_start(cloud, deepgram, dial, monkeypatch):
    monkeypatch.setattr("voice.speech.nova.KEEPALIVE_SECONDS", 0.05)
    deepgram.minute = 9
    await dial(cloud)
    await until(lambda: deepgram.listeners and len(deepgram.listeners[-1].messages) > 40)
    assert len(deepgram.listeners) == 1


async def test_the_codes_of_faults_are_logged_and_their_texts_are_not(
    cloud, deepgram, dial, speech, caplog
):
    deepgram.hear("Hello?")
    deepgram.listen_faults.append("error")
    deepgram.speak_faults.append("warn")
    call = await dial(cloud)
    call.model.replies = ["Hello."]
    await until(lambda: deepgram.listeners and deepgram.speakers)
    await asyncio.to_thread(deepgram.drop)
    await call.send(speech)
    await until(lambda: call.replies)
    assert all(code in caplog.text for code in ("1011 NET-0000", "DATA-0002", "TEXT-0001"))
    assert "Secret" not in caplog.text


@pytest.mark.parametrize("remote", [True, False])
async def test_a_proxy_carries_what_leaves_the_machine(deepgram, configure, monkeypatch, remote):
    asked = []

    async def refuse(reader, writer):
        asked.append((await reader.readuntil(b"\r\n\r\n")).split()[:2])
        writer.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")
        writer.close()

    monkeypatch.setattr("voice.speech.link.is_local", lambda _: not remote)
    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as proxy:
        address = f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        hearing, _ = await checks(configure(ANNIE_TTS="off", https_proxy=address, no_proxy=""))
    assert asked == [[b"CONNECT", deepgram.url.removeprefix("ws://").encode()]] * remote
    assert hearing.ok != remote


def test_prices_are_the_list_prices_unless_set(deepgram, configure):
    def cost(**variables):
        usage = {"stt_seconds": 60, "tts_chars": 1000}
        return sum(provider.cost_usd(usage) for provider in configure(**variables).providers)

    assert cost() == pytest.approx(0.0061 + 0.03)
    assert cost(ANNIE_PRICE_STT=0, ANNIE_PRICE_TTS=0.5) == 0.5
    assert cost(ANNIE_TTS="local") == 0
