"""OpenShift's Machines. A MachineSet copies its template into each new Machine, which copies it onto its Node.

A Machine writes its labels, annotations and taints back whenever the Node loses one. What is taken off the Machine
stays on the Node, and is then free to change.
"""

import copy
from collections.abc import Iterable, Mapping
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
AUTOSCALER_ANNOTATION = "autoscaling.openshift.io/machineautoscaler"
"""On a set: the namespace and name of the first MachineAutoscaler to target it. OpenShift ignores any other."""

TEMPLATE = ("spec", "template")
LABELS, TAINTS = ("spec", "metadata", "labels"), ("spec", "taints")
RECORD = ("spec", "metadata", "annotations", names.TEMPLATE_ANNOTATION)
"""Paths in a Machine, and in a template."""


def prefix(machine_set: str) -> str:
    """Return how the names of a set's Machines begin. The API server cuts it at 58 characters, and adds five."""
    return f"{machine_set}-"[:58]


def autoscaler_name(machine_set: str) -> str:
    """Return the name of gpugen's MachineAutoscaler. The set's own name may be taken by someone else's."""
    return f"gpugen-{machine_set}"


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


def sets_ever_named(state: Json | None, objects: Iterable[Ref]) -> set[str]:
    """Return the sets that a pool has or has had: those noted in `gpugen-state`, and those that the agent reads."""
    noted = dig(state, "metadata", "annotations", names.MACHINES_ANNOTATION) or ""
    return {*noted.split(), *(ref.name for ref in objects if ref.kind == SETS.kind)}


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
    ours = (set_by_gpugen(each).labels for each in (*templates, *by_name(objects).values()))
    return {labels[label].value for labels in ours if label in labels}


def template_record(owned: Owned) -> str | None:
    """Return the annotation by which a new node tells what gpugen's template gave it."""
    holder: dict[str, str] = {}
    records.write(holder, names.TEMPLATE_ANNOTATION, owned.to_json())
    return holder.get(names.TEMPLATE_ANNOTATION)


def with_template_record(machine_set: Json) -> Json:
    """Return the set with an annotation in its template that lists the labels and taints that the agent put there."""
    recorded = patches.recorded_fields(machine_set).items()
    fields = ((path, entry) for path, entry in recorded if dig(machine_set, *path) == entry["value"])
    labels = {path[-1]: Written(**entry) for path, entry in fields if path[:-1] == (*TEMPLATE, *LABELS)}
    taints = {taint.identity: Written(taint.value, None) for taint in added_taints(machine_set)}
    record = template_record(Owned(labels, taints))
    if record != dig(machine_set, *TEMPLATE, *RECORD):
        machine_set = copy.deepcopy(machine_set)
        put(machine_set, (*TEMPLATE, *RECORD), record)
    return machine_set


def labels_written_back(machine: Json, node: Node, after: Node) -> dict[str, str]:
    """Return the Machine's labels that would undo this edit of the node."""
    labels = dig(machine, *LABELS) or {}
    return {key: value for key, value in labels.items() if after.labels.get(key) not in (node.labels.get(key), value)}


def taints_written_back(machine: Json, node: Node, after: Node) -> list[str]:
    """Return the key and effect of each taint that the edit removes and the Machine restores. It restores no value."""
    lost = {taint.identity for taint in node.taints} - {taint.identity for taint in after.taints}
    return [taint.identity for taint in taints_of(machine) if taint.identity in lost]


def others_written_back(machine: Json | None, node: Node, after: Node) -> list[str]:
    """Return the labels and taints on the Machine that would undo this edit of the node, and are not gpugen's.

    Where the Machine cannot be read, a label counts as its own if the API server names the Machine's controller as its
    last writer. That shows no taint, and no label that the kubelet had set to the same value.
    """
    if not machine:
        ours = {key for key, each in node.owned.labels.items() if node.labels.get(key) == each.value != each.before}
        keys = sorted((node.labels.keys() & node.labels_from_machine) - ours)
        return [f"{key}={node.labels[key]}" for key in keys if after.labels.get(key) != node.labels[key]]
    own, labels = set_by_gpugen(machine), labels_written_back(machine, node, after)
    return [
        *(f"{key}={value}" for key, value in labels.items() if key not in own.labels),
        *(identity for identity in taints_written_back(machine, node, after) if identity not in own.taints),
    ]


def set_by_gpugen(machine: Json) -> Owned:
    """Return the labels and taints that gpugen put in this Machine or template.

    Leave out any whose value someone else has changed since.
    """
    name = dig(machine, "metadata", "name")
    owner = f"Machine {name}" if name else "a MachineSet's template"
    annotations = dig(machine, *RECORD[:-1]) or {}
    recorded = records.parse(annotations, names.TEMPLATE_ANNOTATION, owner, Owned.from_json) or Owned()
    labels, taints = dig(machine, *LABELS) or {}, {taint.identity: taint.value for taint in taints_of(machine)}
    return Owned(
        {key: written for key, written in recorded.labels.items() if labels.get(key) == written.value},
        {identity: written for identity, written in recorded.taints.items() if taints.get(identity) == written.value},
    )
