"""Kubernetes quantities, such as 250m and 1.5Gi."""

import math
import re
from fractions import Fraction

PATTERN = r"\+?([0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2}|)"
"""A quantity that is not negative: its number and its suffix."""
LARGEST = 2**63 - 1
"""Kubernetes counts in 64 bits, and cuts a larger size in binary units down to this."""

_SUFFIXES = ("n", "u", "m", "", "k", "M", "G", "T", "P", "E")
_DECIMAL = {suffix: Fraction(1000) ** power for power, suffix in enumerate(_SUFFIXES, -3)}
_BINARY = {suffix: Fraction(1024) ** power for power, suffix in enumerate(("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"))}
_BYTES = r"(.*[./])?(memory|(ephemeral-)?storage|hugepages-.*)"


def value(text: str) -> Fraction:
    """Return what the quantity comes to. Raise ValueError if the text is none."""
    match = re.fullmatch(PATTERN, text)
    if not match:
        raise ValueError(f"{text!r} is not a quantity")
    number, suffix = match.groups()
    if suffix.endswith("i"):
        return min(Fraction(number) * _BINARY[suffix], Fraction(LARGEST))
    return Fraction(number) * _DECIMAL[suffix] if suffix in _DECIMAL else Fraction(text)


def canonical(text: str, finest: str = "m") -> str:
    """Return the quantity as the API server stores it. Argo CD may report another spelling as permanent drift.

    It is rounded up to the unit `finest`, as Kubernetes rounds an amount of a resource.
    """
    amount = math.ceil(value(text) / _DECIMAL[finest]) * _DECIMAL[finest]
    units = _BINARY if text.endswith("i") and amount >= 1024 and amount.denominator == 1 else _DECIMAL
    suffix = next(suffix for suffix in reversed(units) if amount % units[suffix] == 0)
    return f"{amount // units[suffix]}{suffix}" if amount else "0"


def expected_form(resource: str, text: str) -> str | None:
    """Return how to write an amount of the resource, if this one is surely a slip. Kubernetes would accept it."""
    number = value(text)
    if number > LARGEST:
        return "at most 9E, as Kubernetes counts in 64 bits"
    if re.fullmatch(_BYTES, resource):
        has_unit = text[-1] in "ikMGTPE"
        return "a size such as 512Gi" if 0 < number < 10**6 and not has_unit else None  # 64 or 64m for 64Gi
    if resource.rpartition(".")[2] == "cpu":
        is_size = text.endswith("i") or (text.endswith(("M", "G")) and number >= 10**8)  # 500M for 500m
        return "cores, such as 64 or 500m" if is_size else None
    return "a whole number" if number.denominator != 1 else None
