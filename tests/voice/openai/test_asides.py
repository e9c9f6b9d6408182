"""Telling what an app asks for itself from what its user says."""

import pytest

from voice.clients.openai.asides import is_aside
from voice.clients.openai.history import History
from voice.clients.openai.shapes import ChatRequest


def read(text, system="", **fields):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    request = ChatRequest(messages=messages, **fields)
    return request, History(request)


@pytest.mark.parametrize(
    "text",
    [
        "### Task:\nPredict 3-5 useful messages.\n<chat_history>\nUSER: hi\n</chat_history>",
        "Provide a concise, 5-word-or-less title for the conversation, using title case.",
        "Based on the chat history, give this conversation a name.\nKeep it short.",
        "Please generate a four to five word title summarizing our conversation with no lead-in.",
        "Generate a four word title summarizing our conversation without any lead-in, punctuation",
        "Write a title for this chat of no more than 30 characters",
        "Create a title for the conversation between a user and an assistant",
        "User: hi\nAI: hello\n\nCreate a short title for this chat",
        "Summarize the following conversation into a title of ten words",
        "Suggest 3 follow-up questions for the above conversation.",
    ],
)
def test_an_apps_order_is_an_aside(text):
    assert is_aside(*read(text))
    assert is_aside(*read("I keep bees", system=text)) or text.startswith("###")


@pytest.mark.parametrize(
    "text",
    [
        "Give me a title for my essay on bees",
        "Give me the title of the book from our conversation",
        "Suggest a name for the chat group of my choir",
        "Suggest a name for the puppy from our conversation",
        "Write a title for the conversation class that I teach",
        "Summarise our conversation",
        "Suggest a title for this conversation with my mother that I wrote down",
        "Suggest a title for the conversation between Hamlet and Ophelia",
        "Write a title for the dialogue in chapter three",
        "Create a title for this chat with the plumber",
        "Suggest a title for the conversation, which I had in a dream",
        "Task: buy name tags for the party",
        "Do not generate a title for the conversation.",
    ],
)
def test_a_users_words_are_not(text):
    assert not is_aside(*read(text, max_tokens=150))
    assert not is_aside(*read("I keep bees", system=text, max_tokens=-1))


def test_probes_and_requests_for_json_are_asides():
    assert is_aside(*read("Hello", max_completion_tokens=1))
    assert is_aside(*read("Hello", response_format={"type": "json_object"}))


def test_passages_that_an_app_attaches_are_not_the_users_words():
    request, history = read("### Task:\nRespond.\n<context>\nI am a cat.\n</context>\n\nWho am I?")
    assert not is_aside(request, history)
    assert history.last.asked == "Who am I?" and "I am a cat." in history.last.passages
