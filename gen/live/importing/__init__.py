"""`gpugen import`: from a snapshot to the inventory that describes it.

Each node's signs become a `Reading`, like readings become a pool, and the written inventory is then loaded as any
other would be, to foresee what `check` and the first sync will make of it.
"""

from __future__ import annotations

from typing import NamedTuple

from ..snapshot import Snapshot
from . import foresight, grouping, sections, writing
from .draft import Draft, Notes
from .operators import Operators


class Imported(NamedTuple):
    inventory: str
    notes: list[str]
    """The inventory's comments once more, for stderr."""
    pools: int
    nodes: int


def inventory_of(snapshot: Snapshot) -> Imported:
    notes = Notes()
    operators = Operators.of(snapshot, notes)
    groups = grouping.groups(snapshot, operators, notes)
    draft = Draft(groups, sections.describing(snapshot, operators, groups, notes), notes)
    draft = foresight.reviewed(draft, snapshot, operators)
    nodes = sum(len(group.members) for group in draft.groups)
    return Imported(writing.inventory(draft), notes.everything(), len(draft.groups), nodes)
