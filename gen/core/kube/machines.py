"""OpenShift's Machines. A MachineSet copies its template into each new Machine, which copies it onto its Node.

A Machine pins its labels, annotations and taints: it writes them back whenever the Node loses one. What is taken off
the Machine stays on the Node, and is then free to change.
"""

import copy
from collections.abc import Mapping
from dataclasses import replace

from . import names, patches, records
from .documents import Json, Ref, dig, put
from .nodes import Node
from .records import Owned, Written
from .taints import Taint

NAMESPACE = names.MACHINE_NAMESPACE
SETS = Ref("machine.openshift.io/v1beta1", "MachineSet", "machinesets", "", NAMESPACE)
MACHINES = Ref("machine.openshift.io/v1beta1", "Machine", "machines", "", NAMESPACE)
GPUS_ANNOTATION = "machine.openshift.io/GPU"
"""On a set: how many GPUs its machine type has. A provider writes 0 for a type that it does not know."""

TEMPLATE = ("spec", "template")
LABELS, TAINTS = ("spec", "metadata", "labels"), ("spec", "taints")
BORN = ("spec", "metadata", "annotations", names.BORN_ANNOTATION)
"""Paths in a Machine, and in a template."""


def prefix(machine_set: str) -> str:
    """Return how the names of a set's Machines begin. The API server cuts it at 58 characters, and adds five."""
    return f"{machine_set}-"[:58]


def prefix_of(node: Node) -> str:
    """Return the name of the node's Machine without its five random characters. That is the `prefix` of its set."""
    return node.machine[:-5]


def by_name(objects: Mapping[Ref, Json | None]) -> dict[str, Json]:
    """Return the Machines, if they were listed. One that has been edited since stands under its own Ref."""
    listed = {machine["metadata"]["name"]: machine for machine in dig(objects.get(MACHINES), "items") or ()}
    return {name: objects.get(MACHINES._replace(name=name)) or machine for name, machine in listed.items()}


def noting_deletion(node: Node, machines: Mapping[str, Json]) -> Node:
    """Return the node, marked if its Machine is being deleted."""
    is_deleted = node.machine in machines and "deletionTimestamp" in machines[node.machine]["metadata"]
    return replace(node, is_machine_deleted=True) if is_deleted else node


def set_of(machine: Json) -> str | None:
    owners = machine["metadata"].get("ownerReferences") or ()
    return next((owner["name"] for owner in owners if owner["kind"] == SETS.kind), None)


def taints_of(machine: Json) -> list[Taint]:
    return [Taint.from_json(taint) for taint in dig(machine, *TAINTS) or ()]


def added_taints(machine_set: Json) -> list[Taint]:
    return [Taint.from_json(taint) for taint in patches.recorded_entries(machine_set, (*TEMPLATE, *TAINTS))]


def promised(objects: Mapping[Ref, Json | None], label: str) -> set[str]:
    """Return the values that gpugen has put under a label in templates, and so in the Machines made from them."""
    templates = [dig(obj, *TEMPLATE) for ref, obj in objects.items() if obj and ref.kind == SETS.kind]
    pins = (born_with(each).labels for each in (*templates, *by_name(objects).values()))
    return {labels[label].value for labels in pins if label in labels}


def birth_record(owned: Owned) -> str | None:
    """Return the annotation by which a new node tells what gpugen's template gave it."""
    holder: dict[str, str] = {}
    records.write(holder, names.BORN_ANNOTATION, owned.to_json())
    return holder.get(names.BORN_ANNOTATION)


def with_birth_record(machine_set: Json) -> Json:
    """Return the set with an annotation in its template that lists the labels and taints that the agent put there."""
    recorded = patches.recorded_fields(machine_set).items()
    fields = ((path, entry) for path, entry in recorded if dig(machine_set, *path) == entry["value"])
    labels = {path[-1]: Written(**entry) for path, entry in fields if path[:-1] == (*TEMPLATE, *LABELS)}
    taints = {taint.identity: Written(taint.value, None) for taint in added_taints(machine_set)}
    record = birth_record(Owned(labels, taints))
    if record != dig(machine_set, *TEMPLATE, *BORN):
        put(machine_set := copy.deepcopy(machine_set), (*TEMPLATE, *BORN), record)
    return machine_set


def written_back(machine: Json, node: Node, after: Node) -> Owned:
    """Return the pins that would undo this edit of the node. A Machine restores a lost taint, but not its value."""
    lost = {taint.identity for taint in node.taints} - {taint.identity for taint in after.taints}
    labels = (dig(machine, *LABELS) or {}).items()
    return Owned(
        {key: Written(value, None) for key, value in labels if node.labels.get(key) != after.labels.get(key) != value},
        {taint.identity: Written(taint.value, None) for taint in taints_of(machine) if taint.identity in lost},
    )


def born_with(machine: Json) -> Owned:
    """Return the pins of a Machine or template that are gpugen's. One whose value someone has changed is theirs."""
    owner = f"Machine {name}" if (name := dig(machine, "metadata", "name")) else "a MachineSet's template"
    born = records.parse(dig(machine, *BORN[:-1]) or {}, names.BORN_ANNOTATION, owner, Owned.from_json) or Owned()
    labels, taints = dig(machine, *LABELS) or {}, {taint.identity: taint.value for taint in taints_of(machine)}
    return Owned(
        {key: pin for key, pin in born.labels.items() if labels.get(key) == pin.value},
        {identity: pin for identity, pin in born.taints.items() if taints.get(identity) == pin.value},
    )
