"""Why something happens or does not: a code for programs, and a message for people."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Reason(NamedTuple):
    code: str
    """What code and tests compare, such as `PodsRunning`. The manual lists them all."""
    message: str

    def __str__(self) -> str:
        return f"{self.message} [{self.code}]"


class Refused(Exception):
    """Going on would do harm or cannot work. The message names the cause and the cure."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.reason = Reason(code, message)


def some(things: Sequence[object]) -> str:
    """Name the first five things, and count the rest."""
    return ", ".join(map(str, things[:5])) + (f" and {len(things) - 5} more" if len(things) > 5 else "")


def named(noun: str, things: Sequence[object]) -> str:
    """Return `pod a` for one thing, and `pods a, b` for several."""
    return f"{noun}{by_number(things, '', 's')} {some(things)}"


def by_number(things: Sequence[object], singular: str, plural: str) -> str:
    """Return the word that agrees with the number of things, such as `is` or `are`."""
    return singular if len(things) == 1 else plural


def counted(resources: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in sorted(resources.items())) or "no GPUs"
