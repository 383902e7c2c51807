"""Host ranges: `gpu-[01-03,07]` stands for four names."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator

_BRACKETS = r"\[([^\[\]]*)\]"
_SPAN = r" *([0-9]{1,18}) *(?:- *([0-9]{1,18}) *)?"
_AS_ZEROS = str.maketrans("123456789", "0" * 9)
_DIGITS = re.compile("([0-9]+)")
_NUMBER = r"(?<![0-9])([0-9]{1,18})(?![0-9])"


def size(pattern: str) -> int:
    """Return how many names the pattern stands for, without expanding it. Raise ValueError for a malformed range."""
    return math.prod(sum(len(numbers) for numbers, _ in _spans(part)) for part in _split(pattern)[1::2])


def expand(pattern: str) -> list[str]:
    parts = _split(pattern)
    choices = [
        [str(number).zfill(width) for numbers, width in _spans(part) for number in numbers] if index % 2 else [part]
        for index, part in enumerate(parts)
    ]
    return ["".join(pieces) for pieces in itertools.product(*choices)]


def fold(names: Iterable[str]) -> list[str]:
    """Return patterns that expand to exactly these names. A name with several numbers joins the largest range."""
    families: dict[tuple[str, str], list[str]] = {}
    options = {}
    for name in sorted(set(names), key=natural):
        options[name] = [((name[: m.start()], name[m.end() :]), m[0]) for m in re.finditer(_NUMBER, name)]
        for family, digits in options[name]:
            families.setdefault(family, []).append(digits)
    chosen: dict[tuple[str, ...], list[str]] = {}
    for name, ways in options.items():
        if ways:
            family, digits = max(reversed(ways), key=lambda way: len(families[way[0]]))
            chosen.setdefault(family, []).append(digits)
        else:
            chosen[(name,)] = [""]  # with no number, `gpu` must not join the family of `gpu1`
    return [
        (f"[{','.join(_runs(numbers))}]" if len(numbers) > 1 else numbers[0]).join(around)
        for around, numbers in chosen.items()
    ]


def in_order(names: list[str]) -> list[str]:
    """Return the names sorted by `natural`. Where all have their digits in the same places, plain order is that."""
    shapes = {*"\n".join(names).translate(_AS_ZEROS).split("\n")}
    return sorted(names) if len(shapes) == 1 else sorted(names, key=natural)


def natural(name: str) -> tuple[list[str], str]:
    """Return a sort key that puts `gpu-2` before `gpu-10`."""
    parts = _DIGITS.split(name)
    for index in range(1, len(parts), 2):
        parts[index] = parts[index].zfill(18)
    return parts, name


def _split(pattern: str) -> list[str]:
    """Split a pattern into literal text (even indexes) and the contents of its brackets (odd indexes)."""
    parts = re.split(_BRACKETS, pattern)
    if any("[" in text or "]" in text for text in parts[::2]):
        raise ValueError("its brackets do not pair up")
    return parts


def _spans(text: str) -> Iterator[tuple[range, int]]:
    for span in text.split(","):
        match = re.fullmatch(_SPAN, span)
        if not match:
            raise ValueError(f"[{text[:40]}] is not a list of numbers and ranges")
        first, last = match[1], match[2] or match[1]
        if int(first) > int(last):
            raise ValueError(f"{first}-{last} counts downwards")
        if str(int(last)).zfill(len(first)) != last:
            raise ValueError(f"{first} and {last} are padded differently")
        yield range(int(first), int(last) + 1), len(first)


def _runs(numbers: list[str]) -> Iterator[str]:
    first = last = numbers[0]
    for digits in [*numbers[1:], ""]:
        if digits == str(int(last) + 1).zfill(len(first)):
            last = digits
        else:
            yield first if first == last else f"{first}-{last}"
            first = last = digits
