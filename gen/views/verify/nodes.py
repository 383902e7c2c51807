"""Words what `decide` and `diagnose` say of each node as findings at the inventory's lines."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from ...analysis.diagnose import examine
from ...core.decide import Decision
from ...core.desired import Desired
from ...core.kube import names
from ...core.kube.nodes import Node
from ...core.kube.reasons import Reason
from ...core.kube.records import Step
from ...core.kube.taints import untolerated
from ...core.nodes.targets import Target
from ...core.rollout.states import State, recorded_state
from ...core.vendors import AMD, VENDORS
from ...model import placement
from ...model.cluster import Cluster, Pool
from ...observe import platforms
from ...observe.cluster import Observation
from ...observe.gpus import vendors_of
from ...text import hosts
from ...text.findings import Finding
from ...text.source import Position
from ...text.wording import count, node_names
from ..part import SYNC

_RULES = {
    "TwoPools": "node-in-two-pools",
    "MachinePinned": "machine-pinned",
    "WrongHardware": "wrong-gpu",
    "TwoModels": "wrong-gpu",
    "ModelUnknown": "not-checked",
    "DriverUnsuitable": "wrong-driver",
    "WrongDriver": "wrong-driver",
    "NodeNotReady": "node-not-ready",
    "OperatorFailed": "layout-state",
    "LayoutUnconfirmed": "layout-state",
    "OtherLayout": "layout-drift",
    "ResourcesMissing": "resource-drift",
    "UnhealthyDevice": "resource-drift",
    "GpuFault": "gpu-fault",
}
"""The rule for each reason. Any other is one for which the agent leaves a node alone, and gives `node-blocked`."""
_AWAITED = {
    State.DRAINING: "its pods to leave",
    State.STOPPING_OPERANDS: "AMD's taint to stop the operator's pods",
    State.REPLACING_DRIVER: "a driver pod that tolerates the new taint",
    State.DRAINING_AGAIN: "its pods to leave, after the desired state changed again",
    State.APPLYING: "the operator to apply the layout",
    State.VERIFYING: "the node to offer the expected resources",
    State.DEFERRED: "its pods to finish, without a cordon, after its drain timed out",
}


def members(desired: Desired, seen: Observation) -> dict[str, list[str]]:
    """Return the names of each pool's nodes in service. One that is listed need not exist."""
    found = {pool.name: list(pool.nodes) for pool in desired.pools}
    for node in seen.nodes.values():
        for pool in desired.pools_with(node):
            if not pool.is_listed:
                found[pool.name].append(node.name)
    return {pool: [name for name in names if name not in desired.out_of_service] for pool, names in found.items()}


def grouped(by_node: Mapping[str, Iterable[Finding]], pool: Pool | None = None) -> Iterator[Finding]:
    """Merge the findings that nodes have in common, and put the nodes' names before the message."""
    nodes: dict[Finding, list[str]] = {}
    for name, drifts in by_node.items():
        for drift in drifts:
            nodes.setdefault(drift, []).append(name)
    for drift, alike in nodes.items():
        subject = node_names(alike) + (f" ({count(len(alike), 'node')})" if len(alike) > 1 else "")
        yield drift._replace(message=f"{subject}: {drift.message}", pool=pool.name if pool else None)


def layout_key(pool: Pool) -> Position:
    """Return the position of the key that says how the pool's GPUs are divided."""
    if pool.mig:
        return pool.source["mig"].key
    return pool.source["partition" if pool.partition else "gpusPerNode"].key


def findings(
    cluster: Cluster, desired: Desired, seen: Observation, decision: Decision, miscounted: set[str]
) -> Iterator[Finding]:
    """Yield the differences, less those that follow from the number of GPUs that amd-smi shows on `miscounted`."""
    if not seen.nodes and "Node" not in seen.searched:
        cure = "add `--from` with the output of `oc get nodes -o json`"
        message = "the nodes were not checked, as none were given"
        yield Finding("not-checked", cluster.source["pools"].key, message, cure)
        return
    by_pool = members(desired, seen)
    for pool in cluster.pools:
        yield from _missing(pool, seen)
        is_empty = not (by_pool[pool.name] or pool.out_of_service)
        if is_empty and pool.selector and pool.expected_nodes != 0:
            position = pool.source["selector"].key
            cure = "compare it with `oc get nodes --show-labels`; waive this rule for a pool that scales to zero"
            yield Finding("empty-pool", position, "this selector matches no node", cure, pool=pool.name)
        nodes = [seen.nodes[name] for name in by_pool[pool.name] if name in seen.nodes]
        drifts = {node.name: _of_member(node, pool, cluster, seen, decision, miscounted) for node in nodes}
        yield from grouped(drifts, pool)
        yield from _untolerated(pool, nodes)
    outsiders = (node for node in seen.nodes.values() if not desired.pool_of(node))
    yield from grouped({node.name: _of_outsider(node, cluster, decision) for node in outsiders})


def _missing(pool: Pool, seen: Observation) -> Iterator[Finding]:
    cure = "correct the name, as `oc get nodes` spells it, or remove it from the pool"
    domains = {host: domain for host, _, domain in (name.partition(".") for name in seen.nodes)}
    by_node = {}
    for entry in pool.source["nodes"]:
        for name in hosts.expand(entry.data):
            if name not in seen.nodes and name not in pool.out_of_service:
                advice = f"add the domain: .{domains[name]}" if name in domains else cure
                by_node[name] = [Finding("node-missing", entry.position, "not in the cluster", advice)]
    return grouped(by_node, pool)


def _untolerated(pool: Pool, nodes: Sequence[Node]) -> Iterator[Finding]:
    """Report the taints of others that keep the pool's pods off all of its nodes."""
    on_each = [{taint for taint in node.taints if taint.identity not in node.owned.taints} for node in nodes]
    handled = {*pool.remove.taints, *(taint.identity for taint in pool.taints)}
    for taint in untolerated(set.intersection(*on_each) if nodes else (), placement.tolerations(pool)):
        if taint.identity not in handled and not platforms.is_passing(taint):
            message = f"every node of pool {pool.name} has the taint {taint}, which keeps its pods off"
            cure = f'add "{taint}" to the pool\'s `tolerate`'
            yield Finding("untolerated-taint", pool.source.key, message, cure, pool=pool.name)


def _of_outsider(node: Node, cluster: Cluster, decision: Decision) -> Iterator[Finding]:
    position, status = cluster.source["pools"].key, decision.nodes.get(node.name)
    pool = node.labels.get(names.POOL_LABEL)
    if pool and cluster.has_agent:
        yield Finding("label-drift", position, f"in no pool, but still labelled {names.POOL_LABEL}={pool}", SYNC)
    elif status and status.target:
        yield Finding("label-drift", position, "in no pool, but the agent has yet to undo its edits", SYNC)
    elif vendors_of(node) and not AMD.read(node).vm_workload:
        cure = "add it to a pool, which `gpugen import` can write; or waive this rule"
        yield Finding("unmanaged-node", position, "has GPUs, but is in no pool", cure)


def _of_member(
    node: Node, pool: Pool, cluster: Cluster, seen: Observation, decision: Decision, miscounted: set[str]
) -> list[Finding]:
    """Return the node's differences. If one cause explains them all, such as a rollout, return only that."""
    status = decision.nodes.get(node.name)
    if not (status and status.target):  # a record cannot be read, which is reported by itself
        return []
    target = status.target
    obstacles = [_finding(status.reason, pool)] if status.reason and status.state is State.BLOCKED else []
    if any(each.rule == "node-in-two-pools" for each in obstacles):
        return obstacles
    if node.progress:
        return [_in_rollout(node, pool, target)]
    known, is_miscounted = decision.node_faults.get(node.name, ()), node.name in miscounted
    faults = examine(node, pool, known, seen, cluster.catalog, is_miscounted=is_miscounted)
    found = [_finding(fault, pool) for fault in faults]
    if wrong_model := [each for each in found if each.rule == "wrong-gpu"]:
        return wrong_model
    if status.state is State.QUEUED and not node.is_down:
        return [_queued(pool, target), *(each for each in found if each.rule == "wrong-driver")]
    obstacles = [each for each in obstacles if each.rule not in {fault.rule for fault in found}]
    after = target.applied_to(node)
    drifts = [*obstacles, *_labels(node, after, pool, target), *_taints(node, after, pool, target), *found]
    return [each for each in drifts if not (is_miscounted and each.rule == "wrong-gpu-count")]


def _cure(pool: Pool) -> str:
    return SYNC if pool.has_agent else "give the node group the labels and taints that `gpugen show` lists"


def _finding(reason: Reason, pool: Pool) -> Finding:
    rule = "wrong-gpu-count" if reason.key == ("gpusPerNode",) else _RULES.get(reason.code, "node-blocked")
    if reason.key:
        position = pool.source.at(reason.key).position
    elif rule == "node-in-two-pools":
        position = pool.source["selector" if pool.selector else "nodes"].key
    elif rule == "resource-drift" and pool.sharing:
        position = pool.source[pool.sharing.method].key
    elif rule in ("resource-drift", "layout-drift", "layout-state"):
        position = layout_key(pool)
    else:
        position = pool.source.key
    return Finding(rule, position, reason.problem, reason.cure or _cure(pool))


def _in_rollout(node: Node, pool: Pool, target: Target) -> Finding:
    assert node.progress
    if node.progress.step is Step.FAILED:
        cure = "`gpugen status` says why; repair the node, list it under `outOfService`, or revert the change"
        return Finding("rollout-failed", pool.source.key, "its rollout has failed, and it stays cordoned", cure)
    awaited = _AWAITED[recorded_state(node, target) if node.rollout else State.DEFERRED]
    message = f"in a rollout, waiting for {awaited} since {node.progress.since.isoformat()}"
    return Finding("rollout-in-progress", pool.source.key, message, "verify again once the agent has finished")


def _queued(pool: Pool, target: Target) -> Finding:
    change, cure = target.change, "sync the cluster's Application; after that, `gpugen status` says what it waits for"
    if not pool.has_agent:
        cure = f"drain it, and then {_cure(pool)}"
    message = f"still has to be drained for {change}"
    if change.driver is not None:
        return Finding("driver-drift", pool.source["driver" if pool.driver else "gpu"].key, message, cure)
    if change.repartitions:
        return Finding("layout-drift", layout_key(pool), message, cure)
    if change.reshares:
        return Finding("label-drift", pool.source["mps"].key, message, cure)
    if change.switched:
        return Finding("label-drift", pool.source["labels"].key, message, cure)
    return Finding("taint-drift", pool.source["taints"].key, message, cure)


def _labels(node: Node, after: Node, pool: Pool, target: Target) -> Iterator[Finding]:
    """Yield a finding for each label that the agent would change."""
    positions = {
        VENDORS[pool.vendor].layouts.label: layout_key(pool),
        names.SHARING_LABEL: pool.source[pool.sharing.method].key if pool.sharing else pool.source.key,
        names.POOL_LABEL: pool.source.key,
    }
    for key in sorted({key for key, _ in node.labels.items() ^ after.labels.items()}):
        found, wanted = node.labels.get(key), after.labels.get(key)
        position = positions.get(key) or pool.source["labels"][key].key
        if key in pool.remove.labels:
            yield _not_removed("label", key, pool)
        elif key in target.labels:
            message = f"lacks the label {key}={wanted}" if found is None else f"has {key}={found}, not {wanted}"
            yield Finding("label-drift", position, message, _cure(pool))
        elif found != names.UNSHARED:  # whether that must stay depends on the ClusterPolicy, which a dump may lack
            yield Finding("label-drift", position, f"still has gpugen's label {key}", SYNC)


def _taints(node: Node, after: Node, pool: Pool, target: Target) -> Iterator[Finding]:
    """Yield a finding for each taint that the agent would change."""
    present, coming = ({taint.identity: taint for taint in each.taints} for each in (node, after))
    position = pool.source["taints"].key
    for identity in sorted({identity for identity, _ in present.items() ^ coming.items()}):
        found, wanted = present.get(identity), coming.get(identity)
        if identity in pool.remove.taints:
            yield _not_removed("taint", str(found), pool)
        elif wanted in target.taints:
            message = f"has the taint {found}, not {wanted}" if found else f"lacks the taint {wanted}"
            yield Finding("taint-drift", position, message, _cure(pool))
        else:
            yield Finding("taint-drift", position, f"still has gpugen's taint {found}", SYNC)


def _not_removed(kind: str, name: str, pool: Pool) -> Finding:
    message = f"still has the {kind} {name}, which the pool removes"
    cure = "sync the cluster's Application; if it comes back, find what sets it"
    return Finding(f"{kind}-drift", pool.source["remove"][f"{kind}s"].key, message, cure)
