"""Why a node does not offer the GPUs that it should, as far as the node and its operator's objects tell.

`Diagnoser(dump).cause(node)` is the entry point. Each diagnosis is a function from a `Case` to a `Cause` or None.
`nvidia.py` and `amd.py` list them from the most telling to the least, and the first that answers wins.
"""

from typing import Self

from ...core.kube.nodes import Node
from ...core.snapshot import Snapshot
from ...core.vendors import AMD, NVIDIA, VENDORS
from ...model.hardware import catalog as catalogs
from ...model.hardware.catalog import Catalog
from ...observe import signs
from ...observe.dump import Dump, Object
from ...observe.fields import Field
from ...text.wording import printable
from . import amd, common, nvidia
from .common import Case, Cause, Operator

_DIAGNOSES = {NVIDIA.name: nvidia.DIAGNOSES, AMD.name: amd.DIAGNOSES}
_LIST_COMMANDS = {NVIDIA.name: "nvidia-smi -L", AMD.name: "amd-smi list"}


class Diagnoser:
    """Diagnoses the nodes of one cluster. The dump needs no Nodes, and what else it lacks is not looked at."""

    def __init__(self, dump: Dump, catalog: Catalog | None = None) -> None:
        self.catalog = catalog or catalogs.builtin()
        self._dump = dump
        self._operators = {
            name: [Operator(found, dump) for found in dump.all(vendor.operator_kind[1])]
            for name, vendor in VENDORS.items()
        }

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        """Diagnose with the objects that the agent sees."""
        found = (Object.of(ref.kind, Field(obj, str(ref))) for ref, obj in snapshot.objects.items() if obj)
        return cls(Dump(objects=tuple(found)))

    def cause(self, node: Node, vendor: str | None = None) -> Cause:
        """Return why this node's GPUs are missing or miscounted. The code is `Unknown` if nothing tells."""
        vendor = vendor or next(iter(signs.vendors(node)), NVIDIA.name)
        other_gpus = self._dump.other_gpus.get(node.name, ())
        case = Case(node, VENDORS[vendor], self._operators[vendor], self.catalog, other_gpus)
        for diagnosis in _DIAGNOSES[vendor]:
            if found := diagnosis(case):
                return Cause(found.code, printable(found.problem), printable(found.cure))
        return Cause("Unknown", "", f"read its device plugin's log, and compare with `{_LIST_COMMANDS[vendor]}`")

    def vm_fault(self, node: Node) -> Cause | None:
        """Return what is wrong with the devices that the node gives to virtual machines, if anything."""
        devices = self._dump.vm_devices.get(node.name, {}).values()
        return common.marked_unhealthy(sum(each.capacity - each.allocatable for each in devices))
