"""Why something happens or does not: a code for programs, and a message for people."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .documents import Ref


class Reason(NamedTuple):
    code: str
    """What code and tests compare, such as `PodsRunning`. The manual lists them all."""
    problem: str
    """What is the matter, as a clause without a capital or a full stop."""
    cure: str = ""
    """What a person can do about it, as another such clause."""
    subject: Ref | None = None
    """The object that it is about, unless that is a node."""
    key: tuple[str, ...] = ()
    """The key in the inventory that it is about, which gives a finding its line."""

    @property
    def message(self) -> str:
        if not self.cure:
            return self.problem
        return f"{self.problem.removesuffix('.')}. {_capitalised(self.cure)}."

    def explained_by(self, cause: "Reason") -> "Reason":
        """Return the reason with what the cause says between its problem and its cure."""
        clauses = map(_capitalised, filter(None, (cause.problem, cause.cure)))
        return self._replace(problem=". ".join([self.problem, *clauses]))

    def prefixed(self, words: str) -> "Reason":
        """Return the reason with these words before its problem."""
        return self._replace(problem=words + self.problem)

    def __str__(self) -> str:
        return f"{self.message} [{self.code}]"


class Refused(Exception):
    """Going on would do harm or cannot work."""

    def __init__(self, code: str, problem: str, cure: str = "") -> None:
        self.reason = Reason(code, problem, cure)
        super().__init__(self.reason.message)


def _capitalised(clause: str) -> str:
    return clause[:1].upper() + clause[1:]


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
