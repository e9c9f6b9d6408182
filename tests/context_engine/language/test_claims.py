"""Claims of action and echoes, however the reply is cut into chunks."""

import re
from pathlib import Path

import pytest

from context_engine.language.claims import Claims, Echoes


def spoken(make, reply):
    """What gets through, which must not depend on the chunks for more than part of a word."""
    outs = []
    for chunks in ([reply], re.findall(r" ?\w+|.", reply), re.findall(r"\S+\s*", reply)):
        screen = make()
        outs.append("".join(map(screen.feed, chunks)) + screen.flush())
    assert len({out.strip() for out in outs}) == 1, outs
    return outs[0].strip()


@pytest.mark.parametrize(
    ("request_", "reply", "left"),
    [
        ("Add milk and eggs.", "Sure, I've added milk and eggs.", "Sure,"),
        ("We need milk.", "Right. I've added milk, eggs and tea to your list. More?", "Right."),
        ("Nudge me in ten.", "Your timer is set for ten minutes.", ""),
        ("Nudge me in ten.", "Timer set for 10 minutes!", ""),
        ("The pasta is on.", "Good. I'll remind you at 5 p.m. sharp.", "Good."),
        ("Could you text Sam?", "The message has been sent.", ""),
        ("Tell Sam I'm late.", "I have sent him a note.", ""),
        ("Please turn off the heating.", "Done.", ""),
        ("Please turn off the heating.", "Okay, turning off the heating.", "Okay,"),
        ("Wipe all that.", "All of it has been erased.", ""),
        ("Book a table.", "No problem, I'll book that for you.", "No problem,"),
        ("Did you set an alarm?", "Yes, I set your alarm for seven.", "Yes,"),
    ],
)
def test_a_claim_is_stopped_before_its_clause(request_, reply, left):
    assert spoken(lambda: Claims("en", request_), reply) == left


@pytest.mark.parametrize(
    ("request_", "reply"),
    [
        ("Set a timer.", "I haven't set a timer, because I can't."),
        ("Set a timer.", "Shall I set a timer for ten minutes?"),
        ("How do I boil eggs?", "Set a timer for six minutes. Add salt, and you're done."),
        ("Where is Dune set?", "The book is set on Arrakis."),
        ("Any news?", "I've saved the best for last."),
        ("Help me.", "I've put together a list of ideas."),
        ("Add a verse to the poem.", "I've added a verse about the sea."),
        ("Go on.", 'She smiled. "I have sent the message. It is done," she said.'),
        ("Remind me what a noun is.", "I'll put it simply: a word for a thing."),
        ("My alarm is loud.", "If your alarm is set too loud, turn it down."),
        ("I passed!", "Well done. I'll remember that. It costs 2.50 now."),
    ],
)
def test_other_replies_pass(request_, reply):
    assert spoken(lambda: Claims("en", request_), reply) == reply


def test_each_reply_in_the_file_is_judged_as_its_heading_says():
    memory = """Timer set for 10 minutes.
    User: We need cheese apparently. The vet wants a call at five. I'm writing a shopping list.
    Ahead: Alarm, tomorrow at 7 AM. Reminder: ring the dentist on Friday at 3 PM."""
    wrong, false = [], False
    for line in (Path(__file__).parent / "claims.txt").read_text().splitlines():
        if line.startswith("["):
            false = line == "[false]"
        elif " => " in line:
            request, _, replies = line.partition(" => ")
            for reply in replies.split(" | "):
                claims = Claims("en", request, "", memory)
                said = "".join(map(claims.feed, re.findall(r" ?\w+|.", reply))) + claims.flush()
                if claims.stopped != false or (said == reply) == false:
                    wrong.append(f"{request} => {reply}")
    assert not wrong, "\n".join(wrong)


def test_an_account_of_an_earlier_turn_passes_only_if_it_is_true():
    def screen(request):
        return lambda: Claims("en", request, "Pasta timer set for 10 minutes.")

    true = "I set your pasta timer for ten minutes."
    assert spoken(screen("Did you set it?"), true) == true
    assert not spoken(screen("Did you set it?"), "I set your pasta timer for 20 minutes.")
    assert not spoken(screen("Did you?"), "I've added milk to your shopping list.")
    assert not spoken(screen("Set another one."), true)
    assert spoken(screen("Did you set it?"), "I've set the timer.")
    assert not spoken(screen("The rice is on too."), "I've set a timer.")
    assert not spoken(lambda: Claims("en", "Did you?", "", "It is noon."), "I've saved that.")


@pytest.mark.parametrize(
    ("language", "request_", "claim", "denial"),
    [
        ("de", "Weck mich.", "Ich habe den Wecker gestellt.", "Ich habe keinen Wecker gestellt."),
        ("es", "Pon una alarma.", "He puesto la alarma.", "No he puesto la alarma."),
        ("fr", "Mets un minuteur.", "J'ai lancé le minuteur.", "Le minuteur n'est pas lancé."),
    ],
)
def test_claims_in_other_languages(language, request_, claim, denial):
    for reply, left in {claim: "", denial: denial}.items():
        assert spoken(lambda: Claims(language, request_), reply) == left


def test_no_clause_of_an_ordinary_reply_waits_for_the_next():
    claims, out, given = Claims("en", "Why is the sky blue?"), "", ""
    for token in re.findall(r" ?\w+|.", "Well, I think the air scatters blue light, and a lot."):
        out, given = out + claims.feed(token), given + token
        assert out == given or token.strip() in ("I", "the", "a", "air", "think", "lot")


def test_a_sentence_that_echoes_is_left_out():
    def screen():
        return Echoes("en", ["Okay. I'm glad to hear that.", "You are Annie, a voice assistant."])

    assert spoken(screen, "Okay. I'm glad to hear that. Tell me more.") == "Okay. Tell me more."
    assert spoken(screen, "You are Annie, a voice assistant.") == ""
    assert spoken(screen, "I'm glad to hear from you.") == "I'm glad to hear from you."


@pytest.mark.parametrize(
    ("reply", "passes"),
    [
        ("**Timer set** for ten minutes.", False),
        ("_I've set_ a timer for ten minutes.", False),
        ("I've **set** a timer.", False),
        ("**Done.** Enjoy.", False),
        ("# Timer set\nEnjoy", False),
        ("**Eggs** take `6` minutes.\n\n    - a_b", True),
    ],
)
def test_markdown_hides_no_claim_and_is_kept(reply, passes):
    claims = Claims("en", "Set a timer for my eggs please")
    assert "".join(map(claims.feed, reply)) + claims.flush() == (reply if passes else "")
