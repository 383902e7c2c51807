"""Finds what keeps a set from scaling although it matches the inventory."""

from collections.abc import Iterable, Iterator

from ...analysis.diagnose.checks import other_model
from ...core.kube import machines, names
from ...core.kube.documents import dig
from ...core.kube.nodes import Node
from ...model.cluster import Cluster, Pool
from ...observe import platforms
from ...observe.cluster import Observation, Source
from ...observe.dump import Object
from ...observe.gpus import identify
from ...text.findings import Finding
from ...text.source import Position
from ...text.wording import printable
from ...views.part import absent
from . import AUTOSCALER, CLUSTER_AUTOSCALERS, PRODUCT
from .inventory import is_known_to_autoscaler, unknown_accelerator


def findings(cluster: Cluster, dump: Observation) -> Iterator[Finding]:
    autoscaled = [pool.source["autoscale"].key for pool in cluster.pools if "autoscale" in pool.source]
    if autoscaled and not dump.find("ClusterAutoscaler", "default"):
        cure = "create it, as no MachineAutoscaler works without it"
        yield absent(dump, "ClusterAutoscaler", "default", autoscaled[0], cure)
    for pool in cluster.pools:
        for entry in pool.source["machineSets"]:
            if not is_known_to_autoscaler(cluster, pool):
                yield from _lasting_accelerator(cluster, pool, entry.data, entry.position, dump)


def _second_autoscalers(pool: Pool, machine_set: str, scalers: Iterable[Object]) -> Iterator[Finding]:
    for other in scalers:
        if other.setting("scaleTargetRef.name").text == machine_set and not other.is_rendered:
            message = printable(f"MachineSet {machine_set} already has the MachineAutoscaler {other.name}")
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


def lasting(cluster: Cluster, source: Source) -> Iterator[Finding]:
    """Compare each pool with the nodes that its sets would start, and with the autoscalers that start them."""
    found = source.read([machines.SETS, AUTOSCALER.ref, CLUSTER_AUTOSCALERS])
    sets, scalers, cluster_scalers = (found[ref] or () for ref in (machines.SETS, AUTOSCALER.ref, CLUSTER_AUTOSCALERS))
    limits = {
        limit["type"].text: limit["max"].count
        for each in cluster_scalers
        for limit in each.setting("resourceLimits.gpus")
    }
    for pool in cluster.pools:
        if "autoscale" in pool.source:
            for name in pool.machine_sets:
                yield from _second_autoscalers(pool, name, scalers)
        new_nodes = {each.name: platforms.new_node(each) for each in sets if each.name in pool.machine_sets}
        for name, node in new_nodes.items():
            yield from _other_model(cluster, pool, name, node)
        # Where the template has no value, a sync gives it the pool's name.
        types = ({**node.labels, **pool.labels}.get(names.ACCELERATOR_LABEL, pool.name) for node in new_nodes.values())
        types_by_set = dict(zip(new_nodes, types, strict=True))
        for gpu_type in sorted(limits.keys() & types_by_set.values()):
            limited = [name for name, each in types_by_set.items() if each == gpu_type]
            most = sum(_most_nodes(pool, name, scalers) for name in limited)
            yield from _low_limit(cluster, pool, gpu_type, limits[gpu_type], most)


def _other_model(cluster: Cluster, pool: Pool, machine_set: str, node: Node) -> Iterator[Finding]:
    if wrong := other_model(node, identify(node, pool.vendor), pool, cluster.catalog):
        machine_type = node.labels.get(platforms.INSTANCE_TYPE, "a machine")
        message = printable(f"MachineSet {machine_set} starts {machine_type}: {wrong.problem}")
        yield Finding("wrong-gpu", pool.source["gpu"].position, message, "correct `gpu`, or the set's machine type")


def _most_nodes(pool: Pool, machine_set: str, scalers: Iterable[Object]) -> int:
    of_set = (each for each in scalers if each.setting("scaleTargetRef.name").text == machine_set)
    most: int = pool.source["autoscale"].get("max") or max(
        (each.setting("maxReplicas").count for each in of_set), default=0
    )
    return most


def _low_limit(cluster: Cluster, pool: Pool, gpu_type: str, limit: int, most_nodes: int) -> Iterator[Finding]:
    """Report a limit that allows fewer nodes than the sets may have. It counts devices, so shares and slices too."""
    per_node = pool.resources.get(names.NVIDIA_GPU) or pool.resources.get(names.AMD_GPU, 0)
    if is_known_to_autoscaler(cluster, pool) and limit < per_node * most_nodes:
        message = (
            f"the ClusterAutoscaler's limit of {limit} GPUs of type {gpu_type} allows {limit // per_node} of the "
            f"{most_nodes} nodes of pool {pool.name}, as it counts {per_node} for each"
        )
        cure = f"raise that `max` under its spec.resourceLimits.gpus to {per_node * most_nodes}"
        yield Finding("autoscaler-gpu-limit", pool.source["machineSets"].key, printable(message), cure, pool=pool.name)
