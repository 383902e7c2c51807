"""The quick check against jsonschema, which it stands in for on a sound inventory."""

import jsonschema
import pytest

from gen.inventory import precheck
from gen.inventory.schema import INVENTORY

SCALARS = [None, True, False, -1, 0, 1, 2, 10**12, "", "a", "a\n", "A B", "25%", "4.20", "1h", "mixed", "a" * 1001]
VALUES = [*SCALARS, [], ["a"], [1], [None], ["a"] * 101, {}, {"a": "b"}, {"A B": {}}, {"a": {}}, {"a": 1}]
VALUES += [dict.fromkeys(map(str, range(1001)), "a"), {"key": "a", "effect": "NoExecute"}, {"min": 0, "max": 1}]


def parts(schema):
    yield schema
    others = map(schema.get, ("items", "additionalProperties", "propertyNames"))
    for each in filter(None, [*schema.get("properties", {}).values(), *others]):
        yield from parts(each)


def test_it_agrees_with_jsonschema_on_every_part_of_the_schema():
    verdicts = set()
    for schema in {repr(part): part for part in parts(INVENTORY)}.values():
        library = jsonschema.Draft202012Validator(schema)
        for value in VALUES:
            verdicts.add(verdict := precheck.passes(value, schema))
            assert verdict == library.is_valid(value), (value, schema)
    assert verdicts == {True, False}


@pytest.mark.parametrize("keyword", ["oneOf", "const", "patternProperties", "$ref"])
def test_a_keyword_that_it_does_not_know_is_left_to_jsonschema(keyword):
    assert not precheck.passes("a", {keyword: "a"})
