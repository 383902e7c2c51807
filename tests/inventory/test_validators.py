"""jsonschema_rs gives the verdict and jsonschema the explanation, so they must agree, though their regexes differ."""

import jsonschema
import jsonschema_rs

from gen.inventory.schema import INVENTORY

SOUND = ["a", "a.b/c", "10", "25%", "4.20", "1h30m", "22:00", "512Mi", "20B2", "*/15 * * * *", "https://a", "1g.10gb"]
ODD = ["\n", "\r", "\x00", "\x85", "\u2028", " ", "é", "\u0663", "\u212a", "😀", "a" * 63, "a" * 253, "a" * 1000]
TEXTS = [*SOUND, *ODD, *(text for word in SOUND for odd in ODD for text in (word + odd, odd + word))]


def patterns(part):
    if isinstance(part, dict):
        yield from [part["pattern"]] if isinstance(part.get("pattern"), str) else ()
        for inner in part.values():
            yield from patterns(inner)


def test_every_pattern_means_the_same_to_both():
    verdicts = []
    for pattern in sorted(set(patterns(INVENTORY))):
        quick, full = (each.Draft202012Validator({"pattern": pattern}) for each in (jsonschema_rs, jsonschema))
        assert [text for text in TEXTS if quick.is_valid(text) != full.is_valid(text)] == [], pattern
        verdicts += map(quick.is_valid, TEXTS)
    assert set(verdicts) == {True, False}
