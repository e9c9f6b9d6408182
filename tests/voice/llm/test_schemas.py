from typing import Literal

from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from tests.fakes.ollama import check_parameter
from voice.llm.schemas import plain_schema
from voice.tools import Tool


class Step(BaseModel):
    millis: int = Field(le=5000)
    then: "Step | None" = None


class Scene(BaseModel):
    mood: Literal["dusk", "noon"] | None = Field(None, description="The light.")
    steps: list[Step]
    level: int | str = 40


async def test_optional_nested_and_referenced_parameters_reach_the_model(server, start):
    await (await start([Tool("scene", "Set a scene.", Scene.model_json_schema(), None)])).say()
    (tool,) = server.streamed[0].body["tools"]
    step = {
        "type": "object",
        "properties": {
            "millis": {"type": "integer", "description": "(maximum: 5000)"},
            "then": {"type": "object"},
        },
        "required": ["millis"],
    }
    assert tool["function"]["parameters"] == {
        "type": "object",
        "properties": {
            "mood": {"type": "string", "description": "The light.", "enum": ["dusk", "noon"]},
            "steps": {"type": "array", "items": step},
            "level": {
                "description": "(default: 40)",
                "anyOf": [{"type": "integer"}, {"type": "string"}],
            },
        },
        "required": ["steps"],
    }


def test_other_ways_to_write_the_same_come_out_alike():
    choice = {"type": "string", "enum": ["a", "b"]}
    ways = [
        {"type": ["string", "null"], "enum": ["a", "b", None]},
        {"oneOf": [{"const": "a"}, {"const": "b"}]},
        {"allOf": [{"$ref": "#/definitions/choice"}]},
    ]
    schema = {"properties": dict(zip("xyz", ways, strict=True)), "definitions": {"choice": choice}}
    assert plain_schema(schema)["properties"] == dict.fromkeys("xyz", choice)


async def test_an_odd_schema_is_mended_and_a_hopeless_one_costs_only_its_tool(
    server, start, caplog
):
    odd = {"properties": {"any": True, "none": False, "n": {"type": 3, "required": True}}}
    levels = {
        str(n): {"properties": {key: {"$ref": f"#/$defs/{n + 1}"} for key in "ab"}}
        for n in range(30)
    }
    huge = {"$ref": "#/$defs/0", "$defs": levels}
    talk = await start([Tool("odd", "Odd.", odd, None), Tool("huge", "Huge.", huge, None)])
    assert await talk.say() == ("I heard you.", [])
    (tool,) = server.streamed[0].body["tools"]
    assert list(tool["function"]["parameters"]["properties"]) == ["any", "n"]
    assert "huge is left out" in caplog.text


KEYS = st.sampled_from(
    "type properties items anyOf oneOf allOf enum const required description $ref a".split()  # noqa: SIM905
)
ANYTHING = st.recursive(
    st.sampled_from([None, True, False, 1, "array", "object", "null", "#", "#/properties/a"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=12,
)


@settings(max_examples=150)
@given(st.dictionaries(KEYS, ANYTHING, max_size=4))
def test_any_schema_comes_out_as_one_that_a_server_takes(schema):
    check_parameter(plain_schema(schema))
    check_parameter(plain_schema({"properties": {"a": schema}}))
