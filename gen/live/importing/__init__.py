"""`gpugen import`: from a dump to the inventory that describes it.

Each node's labels and resources give a `Reading`, and nodes with equal readings form a pool. The inventory is then
loaded like any other, to note what `check` and the first sync will do with it.
"""

from typing import NamedTuple

from ...products import PRODUCTS, parts
from ..dump import Dump
from . import grouping, preview, sections, writing
from .draft import Draft, Notes
from .operators import Operators


class Imported(NamedTuple):
    inventory: str
    notes: list[str]
    """The inventory's comments once more, for stderr."""
    pools: int
    nodes: int


def inventory_of(dump: Dump) -> Imported:
    notes = Notes()
    operators = Operators.of(dump, notes)
    groups = grouping.groups(dump, operators, notes)
    draft = Draft(groups, sections.describing(dump, operators, groups, notes), notes)
    for name, part in parts("live").items():
        if section := part.offered(dump, draft):
            draft = draft._replace(sections={**draft.sections, PRODUCTS[name].key: section})
    draft = preview.reviewed(draft, dump)
    nodes = sum(len(group.members) for group in draft.groups)
    return Imported(writing.inventory(draft), notes.everything(), len(draft.groups), nodes)
