"""Each kind of voice, through a real output transport and assistant aggregator."""

from dataclasses import replace
from functools import partial

import pytest
from pipecat.frames.frames import LLMFullResponseEndFrame, LLMTextFrame, TTSSpeakFrame, TTSTextFrame

from tests.waiting import until
from voice.speech import aura

FERRY = "The ferry leaves at nine. Tickets cost twelve euros."
VOICES = {"openai": "openai", "stock http": "my_speech:http", "stock socket": "my_speech:socket"}


@pytest.fixture(params=["piper", "aura", *VOICES])
async def call(request, local, cloud, stock, speech_with, dial):
    """A typed call, whose `pieces` are the texts that reached the voice, with their seconds."""
    speech = {"piper": local, "aura": cloud}.get(request.param)
    speech = speech or speech_with(ANNIE_TTS=VOICES[request.param])
    call = await dial(replace(speech, _silero=None))
    call.pieces, call.words, synthesize = [], [], call.tts.synthesize

    async def noting(text):
        piece = [text, 0]
        call.pieces.append(piece)
        async for chunk in synthesize(text):
            piece[1] += len(chunk) / 48_000
            yield chunk

    def note_word(_, frame):
        if isinstance(frame, TTSTextFrame):
            call.words.append(frame.text)

    call.tts.synthesize = noting
    call.speaker.add_event_handler("on_after_push_frame", note_word)
    return call


@pytest.fixture
async def aura_call(cloud, dial):
    return await dial(replace(cloud, _silero=None))


async def interrupt(call):
    replies = len(call.replies)
    await call.model.broadcast_interruption()
    await until(lambda: len(call.replies) > replies)
    call.speaker.limit = float("inf")


@pytest.mark.parametrize(
    "text",
    [
        'Well, it\'s 1,200.50 euros (roughly) — is that "fine?" Dr. Lee says so: 9:30, e.g. today.',
        "Two things:\n1. Milk\n2. Eggs",
        "好的，那只猫叫团子。Yes.",
    ],
)
async def test_a_whole_reply_is_recorded_as_written(call, text):
    await call.model.reply(*text)
    await until(lambda: call.replies)
    assert call.history == [("assistant", text)]


async def test_the_voice_gets_no_reasoning_markup_link_or_emoji(call):
    await call.model.reply(
        "<th", "ink>hm</thi", "nk>*", "*Two*", "* ideas: [so", "up]", "(li", "nk) 🍲 at -", "5 °C"
    )
    await until(lambda: call.replies)
    assert " ".join(text for text, _ in call.pieces) == "Two ideas: soup at minus 5 degrees Celsius"
    assert call.history == [("assistant", "Two ideas: soup at -5 °C")]


async def test_the_first_clause_plays_while_the_model_is_still_writing(call):
    await call.model.reply("Of course,", end=False)
    await until(lambda: call.words == ["Of", "course,"])


@pytest.mark.parametrize(
    ("share", "expected"),
    [
        (0, [""]),
        (0.5, ["The ferry", "The ferry leaves"]),
        (1, ["The ferry leaves at nine."]),
    ],
)
async def test_an_interrupted_reply_keeps_the_words_that_were_played(call, share, expected):
    call.speaker.limit = 0
    await call.model.reply(FERRY)
    await until(lambda: call.speaker.held and len(call.pieces) == 2)
    call.speaker.limit = limit = share * call.pieces[0][1]
    await until(lambda: call.speaker.held and call.speaker.seconds >= limit)
    await until(lambda: len(call.words) >= len(expected[0].split()))
    await interrupt(call)
    [reply] = call.replies
    assert reply.interrupted
    assert reply.content in expected
    await call.model.reply("Next one.")
    await until(lambda: len(call.replies) == 2)
    assert [text for _, text in call.history] == [*filter(None, [reply.content]), "Next one."]


async def test_a_greeting_is_a_turn_and_a_notice_is_not(call):
    await call.model.push_frame(TTSSpeakFrame("Sorry, no.", append_to_context=False))
    await call.model.push_frame(TTSSpeakFrame("Hello, I'm Annie."))
    await until(lambda: call.replies)
    assert call.words == ["Sorry,", "no.", "Hello,", "I'm", "Annie."]
    assert call.history == [("assistant", "Hello, I'm Annie.")]


async def test_a_phrase_in_the_middle_of_a_reply_plays_at_once_and_in_order(call):
    phrase = TTSSpeakFrame("One moment.", append_to_context=False)
    await call.model.reply("I think ", phrase, end=False)
    await until(lambda: call.words == ["I", "think", "One", "moment."])
    await call.model.push_frame(LLMTextFrame(" so."))
    await call.model.push_frame(LLMFullResponseEndFrame())
    await until(lambda: call.replies)
    assert call.history == [("assistant", "I think so.")]


async def test_a_reply_with_nothing_to_say_makes_no_sound_and_no_turn(call):
    await call.model.reply("🍲 ...")
    await until(lambda: call.replies)
    assert (call.pieces, call.history, call.errors) == ([], [], [])


@pytest.mark.parametrize("fault", ["drop", "stall"])
async def test_aura_goes_on_where_its_socket_broke(aura_call, deepgram, impatient, fault):
    deepgram.speak_faults.append(fault)
    await aura_call.model.reply("The ferry leaves at nine sharp")
    await until(lambda: aura_call.replies)
    assert aura_call.history == [("assistant", "The ferry leaves at nine sharp")]
    assert aura_call.tts.seconds == pytest.approx(2.0)
    assert (len(deepgram.speakers), aura_call.errors) == (2, [])


async def test_a_reply_that_aura_cannot_speak_is_an_error_and_the_next_works(
    aura_call, deepgram, impatient
):
    await until(lambda: deepgram.speakers)
    deepgram.refusals.extend([503] * 3)
    deepgram.drop()
    await aura_call.model.reply(FERRY)
    await aura_call.model.reply("Next one.")
    await until(lambda: len(aura_call.replies) == 2)
    assert aura_call.history == [("assistant", "Next one.")]
    [error] = aura_call.errors
    assert "503" in error


async def test_an_interruption_clears_aura_and_none_of_its_audio_plays_later(aura_call, deepgram):
    deepgram.audio_gap = 0.05
    await aura_call.model.reply("word " * 50)
    await until(lambda: aura_call.speaker.seconds)
    await interrupt(aura_call)
    await until(lambda: "Clear" in deepgram.speakers[0].messages)
    before = aura_call.tts.seconds
    await aura_call.model.reply("Next one.")
    await until(lambda: len(aura_call.replies) == 2)
    assert aura_call.tts.seconds - before == pytest.approx(0.6)
    assert len(deepgram.speakers) == 1


@pytest.mark.parametrize(
    "replies", [["Yes, it is. Good. Bye."] * 25, ["word " * 600], ["x" * 2500]], ids=len
)
async def test_auras_limits_are_kept(aura_call, deepgram, monkeypatch, replies):
    deepgram.minute, deepgram.chars_a_second = 0.7, 2000
    monkeypatch.setattr(aura, "WINDOW_SECONDS", 1.5)
    for reply in replies:
        await aura_call.model.reply(reply)
    await until(lambda: len(aura_call.replies) == len(replies))
    assert [text for _, text in aura_call.history] == [reply.strip() for reply in replies]
    assert (deepgram.violations, len(deepgram.speakers)) == ([], 1)


async def test_an_old_socket_is_replaced_between_pieces(aura_call, deepgram, monkeypatch):
    await aura_call.model.reply("First.")
    await until(lambda: aura_call.replies)
    monkeypatch.setattr("voice.speech.link.MAX_AGE_SECONDS", 0)
    await aura_call.model.reply("Second.")
    await until(lambda: len(aura_call.replies) == 2)
    assert [each.messages for each in deepgram.speakers] == [
        ["Speak", "Flush", "Close"],
        ["Speak", "Flush"],
    ]


async def test_fixed_sentences_and_openings_are_made_once_and_nobodys_words_are_kept(cloud, dial):
    asked = []
    for _ in range(2):
        call = await dial(replace(cloud, _silero=None))
        call.tts.synthesize = partial(noted, asked, call.tts.synthesize)
        for count, text in enumerate(("Okay, Odile.", "Timer set for 5 minutes.", "It's 4821."), 1):
            await call.model.reply(text)
            await until(lambda: len(call.replies) == count)  # noqa: B023
        assert call.history[1] == ("assistant", "Timer set for 5 minutes.")
        assert call.speaker.seconds > 2
    own = ["Odile.", "It's 4821."]
    assert asked == ["Okay,", own[0], "Timer set for 5 minutes.", own[1], *own]


def noted(asked, synthesize, text):
    asked.append(text)
    return synthesize(text)
