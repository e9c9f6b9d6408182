"""The Ollama fake, through the real client."""

import httpx
import pytest
from ollama import Client, ResponseError

from tests.fakes.ollama import Reply

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture
def client(ollama):
    return Client(host=ollama.url)


def test_an_overlong_chat_silently_loses_its_oldest_turns(ollama, client):
    turns = [{"role": "user", "content": letter * 6000} for letter in "abc"]
    messages = [{"role": "system", "content": "Be brief."}, *turns]
    assert client.chat(ollama.model, messages).prompt_eval_count < 4096
    assert client.chat(ollama.model, messages, options={"num_ctx": 8192}).prompt_eval_count > 4096
    [cut] = ollama.truncated
    assert (cut.dropped, cut.seen) == (turns[:1], [messages[0], *turns[1:]])


def test_a_missing_model_or_capability_is_rejected(ollama, client):
    ollama.models[ollama.model] = ["completion"]
    tool = {"type": "function", "function": {"name": "look"}}
    for fields, status in [
        ({"model": "no"}, 404),
        ({"think": True}, 400),
        ({"tools": [tool]}, 400),
    ]:
        with pytest.raises(ResponseError) as error:
            client.chat(**{"model": ollama.model, "messages": HELLO} | fields)
        assert error.value.status_code == status


def test_turns_stream_as_scripted_and_jobs_leave_them_alone(ollama, client):
    ollama.say(Reply(["One", " two"], tools=[("look", {"x": 1})]), Reply("So", fault="error"))
    assert client.chat(ollama.model, HELLO).message.content == "Noted."
    one, two, call, end = client.chat(ollama.model, HELLO, stream=True)
    assert (one.message.content, two.message.content, end.done) == ("One", " two", True)
    assert call.message.tool_calls[0].function.arguments == {"x": 1}
    with pytest.raises(ResponseError, match="stopped"):
        list(client.chat(ollama.model, HELLO, stream=True))


def test_models_arrive_by_pull_or_upload(ollama, client, tmp_path):
    assert [step.completed for step in client.pull("a", stream=True)][1:4] == [0, 500, 1000]
    (tmp_path / "b.gguf").write_bytes(b"weights")
    client.create("b", files={"b.gguf": client.create_blob(tmp_path / "b.gguf")})
    ollama.pull_error = "no route"
    with pytest.raises(ResponseError, match="no route"):
        list(client.pull("c", stream=True))
    assert [entry.model for entry in client.list().models][1:] == ["a:latest", "b:latest"]
    assert "tools" in client.show("b").capabilities


def test_it_can_die_and_come_back(ollama, client):
    client.list()
    ollama.stop()
    with pytest.raises((ConnectionError, httpx.TransportError)):
        client.list()
    ollama.start()
    assert client.list().models
