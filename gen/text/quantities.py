"""Kubernetes quantities, such as 250m and 1.5Gi."""

import math
import string
from fractions import Fraction

_DECIMAL = {suffix: Fraction(1000) ** power for power, suffix in enumerate(("m", "", "k", "M", "G", "T", "P"), -1)}
_BINARY = {suffix: Fraction(1024) ** power for power, suffix in enumerate(("", "Ki", "Mi", "Gi", "Ti", "Pi"))}


def value(text: str) -> Fraction:
    number = text.rstrip(string.ascii_letters)
    return Fraction(number) * (_DECIMAL | _BINARY)[text.removeprefix(number)]


def canonical(text: str) -> str:
    """Return the quantity as the API server stores it. Argo CD may report another spelling as permanent drift."""
    amount = Fraction(math.ceil(value(text) * 1000), 1000)
    units = _BINARY if text.endswith("i") and amount >= 1024 and amount.denominator == 1 else _DECIMAL
    suffix = next(suffix for suffix in reversed(units) if amount % units[suffix] == 0)
    return f"{amount // units[suffix]}{suffix}" if amount else "0"
