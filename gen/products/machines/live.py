"""Finds what keeps a set from scaling although it matches the inventory."""

from collections.abc import Iterator

from ...core.kube import machines, names
from ...core.kube.documents import dig
from ...importing.members import autoscalers, is_rendered
from ...model.cluster import Cluster, Pool
from ...observe.cluster import Observation
from ...text.findings import Finding
from ...text.source import Position
from ...text.wording import listing, printable
from ...views.verify.part import Part, absent
from . import PRODUCT
from .inventory import is_known_to_autoscaler, unknown_accelerator


def findings(cluster: Cluster, dump: Observation) -> Iterator[Finding]:
    autoscaled = [pool.source["autoscale"].key for pool in cluster.pools if "autoscale" in pool.source]
    if autoscaled and not dump.find("ClusterAutoscaler", "default"):
        cure = "create it, as no MachineAutoscaler works without it"
        yield absent(dump, "ClusterAutoscaler", "default", autoscaled[0], cure)
    for pool in cluster.pools:
        for entry in pool.source["machineSets"]:
            yield from _second_autoscalers(pool, entry.data, dump)
            if not is_known_to_autoscaler(cluster, pool):
                yield from _lasting_accelerator(cluster, pool, entry.data, entry.position, dump)


def _second_autoscalers(pool: Pool, machine_set: str, dump: Observation) -> Iterator[Finding]:
    others = [each.name for each in autoscalers(dump, machine_set) if not is_rendered(each)]
    if others and "autoscale" in pool.source:
        message = printable(f"MachineSet {machine_set} already has the MachineAutoscaler {listing(others, most=4)}")
        cure = "delete that one, or remove `autoscale`"
        yield Finding("second-autoscaler", pool.source["autoscale"].key, message, cure, pool=pool.name)


def _lasting_accelerator(
    cluster: Cluster, pool: Pool, name: str, position: Position, dump: Observation
) -> Iterator[Finding]:
    """Report the autoscaler's label on the set's template or nodes, unless the next sync takes it off."""
    label, cures = names.ACCELERATOR_LABEL, []
    if found := dump.find("MachineSet", name, machines.NAMESPACE):
        template = dig(found.to_json(), *machines.TEMPLATE)
        value = dig(template, *machines.LABELS, label)
        is_of_component = PRODUCT.key in cluster.owned_in_git and value == pool.name
        if value and not (is_of_component or label in (dig(template, *machines.RECORD) or "")):
            cures.append(f"take the label out of the template of MachineSet {name}")
    nodes = (node for node in dump.nodes.values() if machines.prefix_of(node) == machines.prefix(name))
    is_unlisted = label not in pool.remove.labels
    if is_unlisted and any(label in node.labels.keys() - node.owned.labels for node in nodes):
        cures.append(f"list the label under `remove`, so that the nodes of {name} lose it")
    if cures:
        yield unknown_accelerator(pool, position, ", and ".join(cures))


VERIFY = Part(findings=findings)
