"""An inventory in the making, and the notes on what could not be told."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..core.kube.nodes import Node
from ..core.kube.reasons import Reason
from ..model.cluster import Pool
from ..model.hardware.catalog import GpuModel, builtin
from ..model.hardware.configs import Sharing
from ..model.hardware.mig import MigLayout
from ..model.hardware.partitions import Partition
from ..observe import platforms
from ..text.wording import listing, node_names, printable


class Hardware(NamedTuple):
    """What the nodes of a pool must have in common."""

    gpu: GpuModel
    gpus: int
    mig: MigLayout | None = None
    partition: Partition | None = None
    sharing: Sharing | None = None
    vm_workload: str | None = None
    describe_only: bool = False


class Reading(NamedTuple):
    """The hardware and layout that one node's labels and resources show."""

    hardware: Hardware
    aliases: frozenset[str] = frozenset()
    """The configs that the node names and that are known to mean this."""
    doubts: tuple[str, ...] = ()
    catalog_entry: Mapping[str, Any] = {}
    """What the catalogue lacks about its model."""


class Indescribable(Exception):
    """No pool could describe the node as it is. `guess` is a question that a known cause makes needless."""

    def __init__(self, why: str, guess: str = "") -> None:
        super().__init__(f"{why} {guess}".rstrip())
        self.why = why


def sentences(reason: Reason) -> str:
    """Return a reason as the whole sentences of a note."""
    return f"{reason.message[0].upper()}{reason.message[1:].removesuffix('.')}."


def provider_model(described: platforms.CloudGpus) -> GpuModel:
    """Return the one model that a cloud's label means."""
    if described.is_part:
        raise Indescribable(
            f"It has only a part of one {listing(described.models, 'or')}, and no label names that part. "
            "Start the vendor's labeller, or describe the part under `catalog` and write its pool by hand."
        )
    model = builtin().find(described.models[0]) if len(described.models) == 1 else None
    if model:
        return model
    meaning = f"could be {listing(described.models, 'or')}" if described.models else "is not in the catalogue"
    raise Indescribable(f"Its provider calls its GPUs {described.name}, which {meaning}. Write its pool by hand.")


class Group(NamedTuple):
    pool: Pool
    members: tuple[Node, ...]
    """Without their passing taints. A MachineSet that has no node is there as the one that it would start."""
    catalog_entry: Mapping[str, Any]
    autoscale: Mapping[str, int] | None = None
    """The pool's key of that name, which the model does not hold."""


class Notes:
    """Each note belongs to a pool, or to the whole file. One that holds for many nodes is given once."""

    def __init__(self) -> None:
        self._nodes: dict[tuple[str, str], list[str]] = {}

    def add(self, text: str, *, pool: str = "", nodes: Iterable[str] = ()) -> None:
        self._nodes.setdefault((pool, text), []).extend(nodes)

    def mention(self, node: str) -> bool:
        return any(node in nodes for nodes in self._nodes.values())

    def about(self, pool: str = "") -> list[str]:
        return [
            printable(f"{node_names(nodes)}: {text}" if nodes else text)
            for (owner, text), nodes in self._nodes.items()
            if owner == pool
        ]

    def everything(self) -> list[str]:
        pools = sorted({pool for pool, _ in self._nodes})
        return [f"pool {pool}: {note}" if pool else note for pool in pools for note in self.about(pool)]


class Draft(NamedTuple):
    groups: tuple[Group, ...]
    sections: Mapping[str, Any]
    """Everything but `version` and `pools`, as plain data."""
    notes: Notes
