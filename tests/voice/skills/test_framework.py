"""Skills in a conversation: tools, questions, undoing, and what a model may claim."""

import pytest

from context_engine.errors import MemoryUnavailableError
from tests.fixtures.skills import NOTHING, reply
from voice.conversation.honesty import NOTHING_RAN
from voice.llm.chat import ToolCalls
from voice.skills import skills
from voice.skills.skill import Offer, Result, Skill
from voice.skills.sums import Sums
from voice.skills.talk import Talk, Undo
from voice.tools import Tool

ADMITS = "I haven't done that"


class Kettle(Skill):
    name = "kettle"
    offers = (Offer("kettle", "The kettle.", ["boil", "descale", "fail"], {"cups": "a number"}),)

    def readers(self):
        return {"cups": lambda slot: int(slot.plain) if slot.plain.isdigit() else None}

    async def boil(self, said, cups):
        async def undo():
            return Result("Switched off.", changed=True)

        return Result(f"Kettle timer set for {cups} cups.", changed=True, undo=undo)

    async def descale(self, said):
        async def then(answer):
            agreed = self.agrees(answer)
            return None if agreed is None else Result("Descaled." if agreed else "Left.")

        return Result("Really?", then=then)

    async def fail(self, said):
        raise MemoryUnavailableError("down")


@pytest.fixture(autouse=True)
def few_skills(monkeypatch):
    monkeypatch.setattr(skills, "installed", lambda: [Kettle, Sums, Talk, Undo])


def call(name="kettle", **arguments):
    return ToolCalls([("c1", name, arguments)])


async def test_code_words_what_a_tool_did_and_it_can_be_undone(converse):
    async with converse(["I'll set a timer.", call(action="boil", cups="two")]) as conversation:
        assert await reply(conversation, "Tea, please.") == "Kettle timer set for 2 cups."
        assert await reply(conversation, "Say that again.") == "Kettle timer set for 2 cups."
        assert await reply(conversation, "Undo that.") == "Switched off."
        assert "nothing" in await reply(conversation, "Undo that.")
    assert len(conversation.shared.backend.asked) == 1


@pytest.mark.parametrize(
    ("wanted", "told"),
    [
        (call("calculate", sum="6 * 7"), "6 * 7 is 42."),
        (call(action="boil", cups="lots"), "Nothing was done. `cups` is unclear: a number"),
        (call(action="boil"), "Nothing was done. `cups` is needed."),
        (call(action="close"), "Nothing was done. `action` is one of boil, descale, fail."),
    ],
)
async def test_a_result_that_changed_nothing_goes_back_to_the_model(converse, wanted, told):
    async with converse([wanted]) as conversation:
        assert await reply(conversation, "Go on.") == NOTHING
    assert conversation.shared.backend.asked[1][-1] == told


async def test_a_failure_is_said_in_fixed_words(converse):
    async with converse([call(action="fail")]) as conversation:
        assert "can't reach my memory" in await reply(conversation, "Go on.")


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        ("Um, yes please.", "Descaled."),
        ("No, thanks.", "Left."),
        ("Yes, no.", "Left."),
        ("Yes, but not today.", NOTHING),
    ],
)
async def test_only_the_next_message_answers_a_question(converse, answer, outcome):
    async with converse([call(action="descale")]) as conversation:
        assert await reply(conversation, "It is furred up.") == "Really?"
        assert await reply(conversation, answer) == outcome
        assert await reply(conversation, "Yes.") == NOTHING


async def test_a_model_that_only_claims_is_asked_to_act(converse):
    claims = ["Sure, I've set a timer. Enjoy!"]
    async with converse(claims, [call(action="boil", cups="1")]) as conversation:
        assert await reply(conversation, "Tea time.") == "Sure, Kettle timer set for 1 cups."
    assert conversation.shared.backend.asked[1][-1] == NOTHING_RAN


async def test_a_model_that_claims_again_is_overruled(converse):
    async with converse(["I've sent it."], ["Your message has been sent."]) as conversation:
        assert (await reply(conversation, "Text Sam.")).startswith(ADMITS)


async def test_the_opening_of_a_second_claim_is_not_spoken(converse):
    claim = ["Sure, I've sent it."]
    async with converse(claim, claim) as conversation:
        assert (await reply(conversation, "Text Sam.")).startswith(f"Sure, {ADMITS}")


async def test_a_true_account_passes(converse):
    account = "Yes, I set the kettle timer for two cups."
    async with converse([call(action="boil", cups="2")], [account]) as conversation:
        await reply(conversation, "Tea, please.")
        assert await reply(conversation, "Is that in hand?") == account


async def test_an_outside_tool_that_ran_may_be_spoken_of(converse):
    async def send(arguments):
        return "ok"

    tools = [Tool("send", "Send a text.", {"type": "object"}, send, outside=True)]
    async with converse([call("send")], ["I've sent it."], tools=tools) as conversation:
        assert await reply(conversation, "Text Sam.") == "I've sent it."
    assert "Unless one of your tools does it" in conversation.shared.backend.system


async def test_with_skills_off_the_model_is_told_that_it_cannot(converse):
    async with converse(variables={"ANNIE_SKILLS": "off"}) as conversation:
        assert await reply(conversation, "What's 2 plus 2?") == NOTHING
    backend = conversation.shared.backend
    assert "cannot set timers" in backend.system
    assert {"kettle", "calculate"}.isdisjoint(tool.name for tool in backend.tools)


async def test_a_request_is_not_guessed_at_by_the_model(converse):
    async with converse() as conversation:
        await reply(conversation, "Stop.")
        conversation.speculation.guess("What is two plus two?")
        await conversation.speculation.ready()
        assert not conversation.shared.backend.asked
        conversation.speculation.guess("What is an owl?")
        await conversation.speculation.ready()
        assert conversation.shared.backend.asked


async def test_a_weak_models_echo_is_not_spoken(converse):
    same = ["That sounds like a lovely day."]
    async with converse(same, same, weak=True) as conversation:
        assert await reply(conversation, "We went sailing.") == same[0]
        assert "don't have a good answer" in await reply(conversation, "Then the boat sank.")
