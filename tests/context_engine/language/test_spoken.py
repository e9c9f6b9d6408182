import pytest

from context_engine.language.forgetting import ForgetRequest, forget_request, yes_or_no


@pytest.mark.parametrize(
    ("text", "request_"),
    [
        ("Forget that.", ForgetRequest()),
        ("Oh, Annie, could you forget what I just said, please?", ForgetRequest()),
        ("That was private. Please forget I said that", ForgetRequest()),
        ("I owe Ravi money, can you forget that?", ForgetRequest(that="both")),
        ("My safe word is rutabaga. Actually, forget that.", ForgetRequest(that="own")),
        ("Erase what I just said.", ForgetRequest()),
        ("Forget what I said earlier.", ForgetRequest()),
        ("Delete everything I told you about Odile.", ForgetRequest("Odile")),
        ("Remove Odile from your memory.", ForgetRequest("Odile")),
        ("Wipe your memory.", ForgetRequest(everything=True)),
        ("Forget this conversation.", ForgetRequest(this_call=True)),
        ("Forget everything I just said.", ForgetRequest(this_call=True)),
        ("Forget what we talked about yesterday.", ForgetRequest(when="yesterday")),
        ("Forget what I said about Friday.", ForgetRequest("Friday")),
        ("Delete that.", None),
        ("Remove your memory card.", None),
        ("Forget the rule about metric.", None),
        ("Forget that, what's the weather?", None),
        ("Forget the milk, what else is on the list?", None),
        ("Okay, forget Paris. What about Rome?", None),
        ("Forget the milk.", None),
        ("Shall we get pizza? Actually, forget that.", None),
        ("You can forget about the beach.", None),
        ("Delete the timer.", None),
        ("Can you delete the memory about my therapist?", ForgetRequest("my therapist")),
        ("Please get rid of anything you have on Ysolde", ForgetRequest("Ysolde")),
        ("I don't want you to remember my diagnosis.", ForgetRequest("my diagnosis")),
        ("Take my salary out of your memory.", ForgetRequest("my salary")),
        ("Forget what I said about Tom, it's private.", ForgetRequest("Tom")),
        ("Please forget Ysolde.", ForgetRequest("Ysolde")),
        ("Forget my address.", ForgetRequest("my address")),
        ("Forget the number 555-0142.", ForgetRequest("555-0142", literal=True)),
        ("Forget everything about Will.", ForgetRequest("Will")),
        ("Forget everything you know about me.", ForgetRequest(everything=True)),
        ("Forget everything about Dr. Okafor.", ForgetRequest("Dr. Okafor")),
        ("Forget that I live in Ghent.", ForgetRequest("I live in Ghent")),
        ("Forget the nickname “Pickle”.", ForgetRequest("Pickle", literal=True)),
        ("Forget my nickname, Pickle.", ForgetRequest("Pickle", literal=True)),
        ("I shouldn't have told you that. Forget it.", ForgetRequest()),
        ("Don't save that.", ForgetRequest()),
        ("Would you mind deleting what I said about Sam?", ForgetRequest("Sam")),
        ("Forget what I said about Sam, I was angry.", ForgetRequest("Sam")),
        ("Delete all references to Sam.", ForgetRequest("Sam")),
        ("Forget I'm vegetarian.", ForgetRequest("I'm vegetarian")),
        ("Delete yesterday's conversation.", ForgetRequest(when="yesterday")),
        ("Delete all my data.", ForgetRequest(everything=True)),
        ("Delete my address.", ForgetRequest("my address", if_saved=True)),
        ("Forget Sam.", ForgetRequest("Sam", if_saved=True)),
        ("Forget it.", None),
        ("Oh, forget about it.", None),
        ("Don't forget the milk.", None),
        ("Please don't forget that.", None),
        ("I always forget that.", None),
        ("Did you forget my birthday?", None),
        ("Forgetful people need lists.", None),
        ("Forget-me-nots grow here.", None),
        ("ok, " * 200 + "no", None),
    ],
)
def test_only_an_order_to_forget_is_a_request(text, request_):
    assert forget_request(text) == request_


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("Yes.", True),
        ("Yes, no problem.", True),
        ("Um, yes please, erase it.", True),
        ("Go ahead", True),
        ("Yeah, get rid of it.", True),
        ("No.", False),
        ("Yes, but keep the notes.", False),
        ("I'm not sure.", False),
        ("Sure?", None),
        ("Yesterday was fine.", None),
        ("OK what's the weather", None),
        ("", None),
        ("Okay.", True),
        ("Oh, right.", None),
        ("Oh, okay.", None),
        ("Right.", None),
        ("Yes " + "please do " * 26 + "it now or so", None),
    ],
)
def test_only_a_plain_yes_confirms(text, answer):
    assert yes_or_no(text) is answer


def test_each_language_has_its_own_orders_and_its_own_yes():
    assert forget_request("Lösche bitte alles über Ysolde.", "de") == ForgetRequest("Ysolde")
    assert forget_request("Olvida esta conversación.", "es") == ForgetRequest(this_call=True)
    assert forget_request("Oublie ça.", "fr") == ForgetRequest()
    assert forget_request("Forget that.", "de") is forget_request("Forget that.", "ja") is None
    assert [yes_or_no(said, "fr") for said in ("Oui, merci.", "Non.", "Yes.")] == [
        True,
        False,
        None,
    ]
