"""Host ranges: `gpu-[01-03,07]` stands for four names."""

import itertools
import math
import re
from collections import Counter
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
    # A family is the text before and after a number. A name can join one for each of its numbers.
    digits_by_family = {
        name: {(name[: match.start()], name[match.end() :]): match[0] for match in re.finditer(_NUMBER, name)}
        for name in in_order(list(set(names)))
    }
    sizes = Counter(family for families in digits_by_family.values() for family in families)
    chosen: dict[tuple[str, ...], list[str]] = {}
    for name, digits in digits_by_family.items():
        if digits:
            family = max(reversed(digits), key=sizes.__getitem__)
            chosen.setdefault(family, []).append(digits[family])
        else:
            chosen[(name,)] = [""]  # with no number, `gpu` must not join the family of `gpu1`
    return [_range(numbers).join(around) for around, numbers in chosen.items()]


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


def _range(numbers: list[str]) -> str:
    """Return `[01-03,07]` for these ascending numbers. One number needs no brackets."""
    if len(numbers) == 1:
        return numbers[0]
    runs = [[numbers[0]]]
    for digits in numbers[1:]:
        run = runs[-1]
        if digits == str(int(run[-1]) + 1).zfill(len(run[0])):
            run.append(digits)
        else:
            runs.append([digits])
    return "[" + ",".join(f"{run[0]}-{run[-1]}" if run[1:] else run[0] for run in runs) + "]"
