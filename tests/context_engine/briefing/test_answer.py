import pytest

from context_engine.briefing.answer import NO_ANSWER, NOTHING
from context_engine.models.asking import ModelError
from tests.fakes.serving import Reply


@pytest.fixture
def ask(open_engine, journal):
    journal("s", "The vet sees Biscuit tomorrow")

    async def ask(question="When is the vet?", **variables):
        async with open_engine(**variables) as engine:
            return await engine.ask("default", question)

    return ask


async def test_the_model_answers_from_dated_sources(claude, ask):
    claude.jobs.add("Biscuit saw the vet on 5 March 2026.")
    answer = await ask()
    assert answer.answer == "Biscuit saw the vet on 5 March 2026."
    assert [(hit.session, hit.id) for hit in answer.sources] == [("s", "m1")]
    assert (
        "4 March 2026, User: The vet sees Biscuit tomorrow [5 March 2026"
        in claude.requests[0].prompt
    )


async def test_it_says_so_when_there_is_no_answer(claude, ask):
    assert (await ask("Where is the submarine?")).answer == NOTHING
    assert not claude.requests
    claude.jobs.add("UNKNOWN")
    assert (await ask()).answer == NO_ANSWER


async def test_an_invented_name_gives_way_to_the_quotation(ollama, ask):
    ollama.jobs.add("Your vet is Doctor Okafor.")
    assert (await ask()).answer.startswith("The closest is from 4 March 2026, User: The vet sees")


async def test_sources_are_trimmed_to_a_small_window(ollama, ask, journal):
    journal("t", *[f"Vet visit {number}: " + "lame paw and sore ear, " * 20 for number in range(9)])
    answer = await ask(ANNIE_OLLAMA_CONTEXT=1024)
    assert 0 < len(answer.sources) < 8
    assert ollama.requests[0].sent_tokens < 1024 and not ollama.truncated


async def test_a_bad_key_and_a_spent_budget_are_named(claude, ask):
    claude.jobs.add(Reply(status=401))
    with pytest.raises(ModelError, match="ANTHROPIC_API_KEY"):
        await ask()
    with pytest.raises(ModelError, match="ANNIE_DAILY_BUDGET"):
        await ask(ANNIE_DAILY_BUDGET=0)
