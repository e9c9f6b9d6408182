"""Arguments as small models write them."""

import copy
import json
import random

import pytest
from jsonschema import Draft202012Validator

from tests.fakes.serving import Fake
from voice.tools.arguments import mend

TEXT, WHOLE, NUMBER, FLAG, NULL = (
    {"type": kind} for kind in ("string", "integer", "number", "boolean", "null")
)
MODE = {"type": "string", "enum": ["Eco", "boost"]}
STOP = {"$ref": "#/$defs/stop"}
DEFINITIONS = {
    "stop": {
        "type": "object",
        "required": ["minutes"],
        "properties": {"minutes": WHOLE, "mode": MODE, "then": STOP},
    },
    "tree": {"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/tree"}}, WHOLE]},
    "loop": {"$ref": "#/$defs/loop"},
}


def many(items):
    return {"type": "array", "items": items}


def taking(shape, **more):
    return {"type": "object", "properties": {"x": shape}, "$defs": DEFINITIONS, **more}


def same(one, other):
    return json.dumps(one) == json.dumps(other)  # to Python, 1 equals True and 1.0


MENDED = [
    (WHOLE, " 07 ", 7),
    (WHOLE, "-3.0", -3),
    (WHOLE, ["3"], 3),
    (NUMBER, "21.5", 21.5),
    (NUMBER, "21", 21),
    (FLAG, "False", False),
    (FLAG, "yes", True),
    (FLAG, 1, True),
    (TEXT, 90210, "90210"),
    (TEXT, ["Den"], "Den"),
    (MODE, "ECO ", "Eco"),
    ({"const": "on"}, "On", "on"),
    ({"enum": [1, 2]}, "2", 2),
    (many(TEXT), '["a", "b"]', ["a", "b"]),
    (many(TEXT), "['a', \"it's\"]", ["a", "it's"]),
    (many(TEXT), "Salt, fine", ["Salt, fine"]),
    (many(TEXT), "[urgent] milk", ["[urgent] milk"]),
    (many(TEXT), "42", ["42"]),
    (many(WHOLE), "4", [4]),
    (many(WHOLE), ["1", 2], [1, 2]),
    (many(MODE), "Boost", ["boost"]),
    (many(STOP), '{"minutes": "5"}', [{"minutes": 5}]),
    ({"type": "array", "prefixItems": [WHOLE, TEXT]}, ["1", 2], [1, "2"]),
    ({"type": "object"}, "{'on': True}", {"on": True}),
    ({"type": "object", "additionalProperties": WHOLE}, {"a": "1"}, {"a": 1}),
    ({"patternProperties": {"^n": WHOLE}}, {"n1": "1", "t": "1"}, {"n1": 1, "t": "1"}),
    ({"type": ["array", "integer"]}, "5", 5),
    ({"type": ["integer", "null"]}, "null", None),
    ({"anyOf": [many(WHOLE), WHOLE, NULL]}, "5", 5),
    ({"anyOf": [many(TEXT), NULL]}, "den", ["den"]),
    ({"$ref": "#/$defs/tree"}, ["1", ["2"]], [1, [2]]),
    ({"oneOf": [WHOLE, MODE]}, "eco", "Eco"),
    ({"allOf": [STOP]}, {"minutes": "1", "mode": None}, {"minutes": 1}),
    (
        {"anyOf": [STOP, NULL]},
        '{"minutes": "1", "mode": "", "then": {"minutes": "2", "mode": "eco"}}',
        {"minutes": 1, "then": {"minutes": 2, "mode": "Eco"}},
    ),
]


@pytest.mark.parametrize(("shape", "given", "meant"), MENDED)
def test_a_value_with_a_plain_meaning_gets_it(shape, given, meant):
    assert same(mend({"x": given}, taking(shape)), {"x": meant})


@pytest.mark.parametrize(
    ("shape", "given"),
    [
        *((TEXT, text) for text in ("", "007", "null", "true", '["a"]')),
        ({"anyOf": [WHOLE, TEXT]}, "5"),
        ({"anyOf": [WHOLE, NULL]}, None),
        ({"enum": ["a", "A"]}, "A"),
        ({"enum": ["ab", "AB"]}, "Ab"),
        *((WHOLE, odd) for odd in ("2.5", "1,000", "40%", "ten", True, [1, 2])),
        *((NUMBER, odd) for odd in ("NaN", "inf", "1e999")),
        (FLAG, "maybe"),
        (FLAG, 2),
        (MODE, "economy"),
        (many(TEXT), "[a, b]"),
        (many(NUMBER), "[NaN]"),
        (STOP, "[1, 2]"),
        ({"$ref": "#/$defs/missing"}, "5"),
        ({"$ref": "#/$defs/loop"}, "5"),
    ],
)
def test_a_valid_or_doubtful_value_is_left_alone(shape, given):
    schema = taking(shape)
    schema["properties"]["other"] = WHOLE
    assert same(mend({"x": given, "other": "wrong"}, schema), {"x": given, "other": "wrong"})


@pytest.mark.parametrize("blank", ["", " ", None, "null", "None", [], {}])
@pytest.mark.parametrize("shape", [WHOLE, MODE, STOP, many(TEXT) | {"minItems": 1}])
def test_a_blank_that_does_not_fit_is_dropped_unless_it_is_required(shape, blank):
    assert mend({"x": blank}, taking(shape)) == {}
    assert mend({"x": blank}, taking(shape, required=["x"])) == {"x": blank}


def test_arguments_written_as_text_are_read():
    assert mend('{"x": "1"}', taking(WHOLE)) == {"x": 1}


def test_an_address_in_a_schema_is_never_fetched():
    class Watched(Fake):
        default_job, asked = None, False

        def serve(self, request, http):
            self.asked = True
            return http.send_json(WHOLE)

    with Watched() as web:
        assert mend({"x": "5"}, taking({"$ref": web.url})) == {"x": "5"}
    assert not web.asked


def test_in_any_mixture_valid_values_stay_and_one_mending_is_enough():
    choose = random.Random(0).choice
    values = [value for _, *pair in MENDED for value in pair] + ["", None, [], {}]
    for _ in range(150):
        shapes = {name: choose(MENDED)[0] for name in "abc"}
        schema = taking(True) | {"properties": shapes}
        given = {name: choose(values) for name in shapes}
        mended = mend(passed := copy.deepcopy(given), schema)
        assert same(passed, given) and same(mend(mended, schema), mended)
        for name, value in given.items():
            if Draft202012Validator(schema).is_valid({name: value}):
                assert same(mended[name], value)
