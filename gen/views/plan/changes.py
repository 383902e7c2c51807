"""A plan, and the changes that it is made of."""

import enum
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...analysis.state import Members
from ...model.capacity import Shift
from ...render.folder import Change as FileChange
from ...text.wording import count


class Kind(enum.Enum):
    """The kinds of change, in the order in which a reviewer should read them."""

    DISRUPTIVE = "disruptive"
    ATTENTION = "attention"
    """Stops no GPU pod, but restarts something, will be refused, or is left to a person."""
    USERS = "users"
    """Changes what a product offers the pools' users."""
    NODES = "nodes"
    OTHER = "other"


class Change(NamedTuple):
    kind: Kind
    summary: str
    """Names neither the cluster nor its nodes, so that the same change to several clusters reads the same."""
    details: tuple[str, ...] = ()
    members: Members | None = None
    drains: bool = False
    topic: str = ""
    """For `Kind.USERS`: the heading that it goes under, and its kind in JSON."""


class Item(NamedTuple):
    summary: str
    places: tuple[str, ...] = ()
    """The clusters, and the nodes of each."""
    details: tuple[str, ...] = ()


class Table(NamedTuple):
    clusters: str
    shifts: tuple[Shift, ...]


class Section(NamedTuple):
    title: str
    kind: Kind
    entries: Sequence[Item | Table]


class Live(NamedTuple):
    """What a plan against a cluster has to add."""

    headline: str
    refusals: Sequence[Item]
    sections: Sequence[Section]
    fields: Mapping[str, object]
    """The same for JSON, with nothing merged."""
    stranded: int | None
    """How many pods will have no place. None if nodes change and the pods could not be read."""
    matches_no_node: bool
    """Whether there are pools and all are empty, as they are on the wrong cluster."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    base: str
    """What was compared with, in words."""
    changes: Mapping[str, Sequence[Change]]
    """By cluster, or by the name of a shared overlay."""
    capacity: Mapping[str, tuple[Shift, ...]]
    folder: str = ""
    """Where the overlays are."""
    files: Sequence[FileChange] = ()
    notes: Sequence[str]
    """Notes on what could not be compared."""
    live: Live | None = None

    @property
    def every_change(self) -> list[tuple[str, Change]]:
        """Each change with its cluster, the most important first."""
        pairs = [(cluster, change) for cluster, changes in self.changes.items() for change in changes]
        return [pair for kind in Kind for pair in pairs if pair[1].kind is kind]

    @property
    def is_disruptive(self) -> bool:
        return any(change.kind is Kind.DISRUPTIVE for _, change in self.every_change)


def tally(changes: Collection[Change]) -> str:
    disruptive = sum(change.kind is Kind.DISRUPTIVE for change in changes)
    return f"{count(len(changes), 'change')}, {disruptive or 'none'} disruptive." if changes else "No changes."
