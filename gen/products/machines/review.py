"""Says what happens to each MachineSet's template and autoscaling, and finds what keeps a set from scaling."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from ...analysis.diagnose import other_model
from ...analysis.state import State
from ...core.kube import machines, names
from ...core.kube.documents import dig
from ...core.kube.nodes import Node
from ...core.kube.patches import Patch
from ...model.cluster import Cluster, Pool
from ...observe import platforms
from ...observe.cluster import Observation, Source
from ...observe.dump import Object
from ...observe.gpus import identify
from ...text.findings import Finding
from ...text.wording import grouped, listing, printable
from ...views.part import Part, absent
from ...views.plan.changes import Change, Kind
from . import AUTOSCALER, CLUSTER_AUTOSCALERS, PRODUCT
from .render import is_known_to_autoscaler, unknown_accelerator


def changes(before: State, after: State) -> Iterator[Change]:
    yield from _templates(before, after)
    yield from _autoscaling(before, after)


def _templates(before: State, after: State) -> Iterator[Change]:
    old, new = _patches(before), _patches(after)
    if edited := [name for name in new if new[name] != old.get(name)]:
        who = "The owner's Application makes this edit. " if _is_in_git(after) else ""
        detail = f"{who}New nodes start with their pool's labels and taints. The edit changes no running node."
        yield Change(Kind.OTHER, f"Edit the template of {_named(edited)}", (detail,))
    if left := [name for name in old if name not in new]:
        detail = "No Machine is deleted."
        if _is_in_git(before):
            summary = f"Remove the Component of {_named(left)} from its owner's build"
            yield Change(Kind.ATTENTION, summary, (f"That build fails until you do. {detail}",))
        else:
            yield Change(Kind.OTHER, f"Restore the template of {_named(left)}", (detail,))


def _autoscaling(before: State, after: State) -> Iterator[Change]:
    old, new = _limits(before), _limits(after)
    edited = (name for name in old | new if old.get(name) != new.get(name))
    for (was, now), sets in grouped(edited, lambda name: (old.get(name), new.get(name))).items():
        if now:
            each, earlier = " each" * (len(sets) > 1), f" (was {was})" * bool(was)
            yield Change(Kind.OTHER, f"Autoscale {_named(sets)} between {now} nodes{each}{earlier}")
        else:
            detail = "The nodes that run now go on running, until you scale them down."
            yield Change(Kind.OTHER, f"Stop autoscaling {_named(sets)}", (detail,))


def _patches(state: State) -> dict[str, Patch | None]:
    """Return each set's patch as the agent reads it, since releases spell the same patch differently."""
    if not state.desired:
        return {}
    return {name: state.desired.patches.get(machines.SETS._replace(name=name)) for name in state.desired.machine_sets}


def _limits(state: State) -> dict[str, str]:
    pools = ((pool, pool.source.get("autoscale")) for pool in (state.cluster.pools if state.cluster else ()))
    return {name: "{min} and {max}".format(**limits) for pool, limits in pools if limits for name in pool.machine_sets}


def _is_in_git(state: State) -> bool:
    return bool(state.cluster and PRODUCT.key in state.cluster.owned_in_git)


def _named(sets: Sequence[str]) -> str:
    return f"MachineSet{'s' * (len(sets) > 1)} {listing(sets, most=6)}"


def findings(cluster: Cluster, seen: Observation) -> Iterator[Finding]:
    autoscaled = [pool.source["autoscale"].key for pool in cluster.pools if "autoscale" in pool.source]
    if autoscaled and not seen.find("ClusterAutoscaler", "default"):
        cure = "create it, as no MachineAutoscaler works without it"
        yield absent(seen, "ClusterAutoscaler", "default", autoscaled[0], cure)
    for pool in cluster.pools:
        if is_known_to_autoscaler(cluster, pool):
            continue
        for entry in pool.source["machineSets"]:
            if cures := list(_accelerator_cures(cluster, pool, entry.data, seen)):
                yield unknown_accelerator(pool, entry.position, ", and ".join(cures))


def _accelerator_cures(cluster: Cluster, pool: Pool, name: str, seen: Observation) -> Iterator[str]:
    """Yield how to take the autoscaler's label off the set's template and nodes, where the next sync will not."""
    label = names.ACCELERATOR_LABEL
    if found := seen.find("MachineSet", name, machines.NAMESPACE):
        template = dig(found.to_json(), *machines.TEMPLATE)
        value = dig(template, *machines.LABELS, label)
        is_of_component = PRODUCT.key in cluster.owned_in_git and value == pool.name
        is_of_agent = label in (dig(template, *machines.RECORD) or "")
        if value and not (is_of_component or is_of_agent):
            yield f"take the label out of the template of MachineSet {name}"
    nodes = (node for node in seen.nodes.values() if machines.prefix_of(node) == machines.prefix(name))
    if label not in pool.remove.labels and any(label in node.labels.keys() - node.owned.labels for node in nodes):
        yield f"list the label under `remove`, so that the nodes of {name} lose it"


def lasting(cluster: Cluster, source: Source) -> Iterator[Finding]:
    """Compare each pool with the nodes that its sets would start, and with the autoscalers that start them."""
    kinds = [machines.SETS, AUTOSCALER.ref, CLUSTER_AUTOSCALERS]
    found = source.read(kinds)
    sets, scalers, cluster_scalers = (found[kind] or () for kind in kinds)
    stated_limits = (limit for each in cluster_scalers for limit in each.setting("resourceLimits.gpus"))
    limits = {limit["type"].text: limit["max"].count for limit in stated_limits}
    scalers_of = grouped(scalers, lambda each: each.setting("scaleTargetRef.name").text)
    for pool in cluster.pools:
        for name in pool.machine_sets if "autoscale" in pool.source else ():
            yield from _second_autoscalers(pool, name, scalers_of.get(name, ()))
        most_nodes: Counter[str] = Counter()
        new_nodes = {each.name: platforms.new_node(each) for each in sets if each.name in pool.machine_sets}
        for name, node in new_nodes.items():
            yield from _other_model(cluster, pool, name, node)
            # Where the template has no value, a sync gives it the pool's name.
            gpu_type = {**node.labels, **pool.labels}.get(names.ACCELERATOR_LABEL, pool.name)
            if gpu_type in limits:
                maxima = (each.setting("maxReplicas").count for each in scalers_of.get(name, ()))
                most_nodes[gpu_type] += pool.source["autoscale"].get("max") or max(maxima, default=0)
        for gpu_type, most in sorted(most_nodes.items()):
            yield from _low_limit(cluster, pool, gpu_type, limits[gpu_type], most)


def _second_autoscalers(pool: Pool, machine_set: str, scalers: Iterable[Object]) -> Iterator[Finding]:
    for other in scalers:
        if not other.is_rendered:
            message = printable(f"MachineSet {machine_set} already has the MachineAutoscaler {other.name}")
            cure = "delete that one, or remove `autoscale`"
            yield Finding("second-autoscaler", pool.source["autoscale"].key, message, cure, pool=pool.name)


def _other_model(cluster: Cluster, pool: Pool, machine_set: str, node: Node) -> Iterator[Finding]:
    if wrong := other_model(node, identify(node, pool.vendor), pool, cluster.catalog):
        machine_type = node.labels.get(platforms.INSTANCE_TYPE, "a machine")
        message = printable(f"MachineSet {machine_set} starts {machine_type}: {wrong.problem}")
        yield Finding("wrong-gpu", pool.source["gpu"].position, message, "correct `gpu`, or the set's machine type")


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


PART = Part(changes=changes, findings=findings, lasting=lasting)
