"""Compares each node with its pool, and reports the Machines and MachineSets that stand in the way."""

from collections.abc import Iterable, Iterator

from ...analysis.diagnose import diagnose, vm_fault
from ...analysis.diagnose.common import two_models
from ...core.desired import Desired
from ...core.kube import names
from ...core.kube.documents import dig
from ...core.kube.machines import BORN, MACHINES, SETS, TEMPLATE
from ...core.kube.nodes import Node
from ...core.kube.reasons import Refused
from ...core.kube.records import Step
from ...core.nodes import evidence, ownership
from ...core.nodes.configs import Configs
from ...core.nodes.targets import Target
from ...core.objects import edits, machinesets
from ...core.rollout.states import STATES, State, recorded_state
from ...core.snapshot import Snapshot
from ...core.vendors import AMD, NVIDIA, VENDORS
from ...model.cluster import Cluster, Pool
from ...model.hardware.catalog import Catalog
from ...observe.cluster import Observation
from ...observe.gpus import Identified, identify, vendors_of
from ...observe.syncing import NextSync
from ...text import hosts
from ...text.findings import Finding
from ...text.source import Position
from ...text.wording import against, count, listing, node_names, printable

SYNC = "sync the cluster's Application; if that has been done, read the log of the agent's Job"


def members(desired: Desired, dump: Observation) -> dict[str, list[str]]:
    """Return the names of each pool's nodes in service. One that is listed need not exist."""
    found = {pool.name: list(pool.nodes) for pool in desired.pools}
    for node in dump.nodes.values():
        for pool in desired.pools_with(node):
            found[pool.name] += [] if pool.is_listed else [node.name]
    return {pool: [name for name in names if name not in desired.out_of_service] for pool, names in found.items()}


def grouped(drifts: Iterable[tuple[str, Finding]], pool: Pool | None = None) -> Iterator[Finding]:
    """Merge equal findings, each given with its node, and put the nodes' names before the message."""
    nodes: dict[Finding, list[str]] = {}
    for name, drift in drifts:
        nodes.setdefault(drift, []).append(name)
    for drift, alike in nodes.items():
        subject = node_names(alike) + (f" ({count(len(alike), 'node')})" if len(alike) > 1 else "")
        yield drift._replace(message=f"{subject}: {drift.message}", pool=pool.name if pool else None)


def layout_key(pool: Pool) -> Position:
    """Return the position of the key that says how the pool's GPUs are divided."""
    if pool.mig:
        return pool.source["mig"].key
    return pool.source["partition" if pool.partition else "gpusPerNode"].key


def findings(cluster: Cluster, desired: Desired, dump: Observation, sync: NextSync) -> Iterator[Finding]:
    pools_key = cluster.source["pools"].key
    if not dump.nodes and "Node" not in dump.searched:
        cure = "add `--from` with the output of `oc get nodes -o json`"
        yield Finding("not-checked", pools_key, "the nodes were not checked, as none were given", cure)
        return
    by_pool = members(desired, dump)
    for pool in cluster.pools:
        yield from grouped(_missing(pool, dump), pool)
        if pool.selector and pool.expected_nodes != 0 and not (by_pool[pool.name] or pool.out_of_service):
            cure = "compare it with `oc get nodes --show-labels`; waive this rule for a pool that scales to zero"
            yield Finding(
                "empty-pool", pool.source["selector"].key, "this selector matches no node", cure, pool=pool.name
            )
        judged = (
            (name, drift)
            for name in dict.fromkeys(by_pool[pool.name])
            if name in sync.targets
            for drift in _drifts(dump.nodes[name], pool, sync, desired, dump, cluster.catalog)
        )
        yield from grouped(judged, pool)
    outsiders = (node for node in dump.nodes.values() if not desired.pool_of(node))
    yield from grouped((node.name, drift) for node in outsiders for drift in _outside_the_pools(node, pools_key))


def _missing(pool: Pool, dump: Observation) -> Iterator[tuple[str, Finding]]:
    cure = "correct the name, as `oc get nodes` spells it, or remove it from the pool"
    domains = {host: domain for host, _, domain in (name.partition(".") for name in dump.nodes)}
    for entry in pool.source["nodes"]:
        for name in hosts.expand(entry.data):
            if name not in dump.nodes and name not in pool.out_of_service:
                advice = f"add the domain: .{domains[name]}" if name in domains else cure
                yield name, Finding("node-missing", entry.position, "not in the cluster", advice)


def _outside_the_pools(node: Node, position: Position) -> Iterator[Finding]:
    if pool := node.labels.get(names.POOL_LABEL):
        yield Finding("label-drift", position, f"in no pool, but still labelled {names.POOL_LABEL}={pool}", SYNC)
    elif vendors_of(node) and not AMD.read(node).vm_workload:
        cure = "add it to a pool, which `gpugen import` can write; or waive this rule"
        yield Finding("unmanaged-node", position, "has GPUs, but is in no pool", cure)


def _drifts(
    node: Node, pool: Pool, sync: NextSync, desired: Desired, dump: Observation, catalog: Catalog
) -> Iterator[Finding]:
    """Yield the node's differences. If one cause explains them all, such as a rollout, yield only that."""
    target, shown = sync.targets[node.name], identify(node, pool.vendor)
    cause = _in_two_pools(node, pool, desired) or _in_rollout(node, pool, target)
    cause = cause or _wrong_model(node, shown, pool, catalog)
    if not cause and node.name in sync.queued and not node.is_down:
        cause = _queued(pool, target)
    if cause:
        yield cause
        return
    released = ownership.released(node, target.labels, target.taints)  # without the edits that gpugen will undo
    yield from _labels(node, released, pool, target)
    yield from _taints(node, released, pool, target)
    yield from _removals(node, pool)
    if node.is_down:
        message = "not Ready, so its resources may be stale"
        yield Finding("node-not-ready", pool.source.key, message, "look at its kubelet")
    if shown.vm_workload and not node.resources and pool.is_whole and not pool.sharing:  # it rightly offers pods none
        if fault := vm_fault(node, dump):
            yield Finding("resource-drift", layout_key(pool), fault.problem, fault.cure)
        return
    yield from _state(node, pool, dump, catalog)
    yield from _hardware(shown, pool)
    yield from _resources(node, pool, dump, catalog)


def _in_two_pools(node: Node, pool: Pool, desired: Desired) -> Finding | None:
    if not (others := [other.name for other in desired.pools_with(node) if other.name != pool.name]):
        return None
    position = pool.source["selector" if pool.selector else "nodes"].key
    return Finding("node-in-two-pools", position, f"also in pool {others[0]}", "make the pools' members differ")


def _in_rollout(node: Node, pool: Pool, target: Target) -> Finding | None:
    if not node.progress:
        return None
    if node.progress.step is Step.FAILED:
        cure = "`gpugen status` says why; repair the node, list it under `outOfService`, or revert the change"
        return Finding("rollout-failed", pool.source.key, "its rollout has failed, and it stays cordoned", cure)
    awaited, _ = STATES[recorded_state(node, target) if node.rollout else State.DEFERRED]
    message = f"in a rollout, waiting for {awaited} since {node.progress.since.isoformat()}"
    return Finding("rollout-in-progress", pool.source.key, message, "verify again once the agent has finished")


def _queued(pool: Pool, target: Target) -> Finding:
    change, cure = target.change, "sync the cluster's Application; after that, `gpugen status` says what it waits for"
    message = f"still has to be drained for {change}"
    if change.repartitions:
        return Finding("layout-drift", layout_key(pool), message, cure)
    if change.reshares:
        return Finding("label-drift", pool.source["mps"].key, message, cure)
    if change.switched:
        return Finding("label-drift", pool.source["labels"].key, message, cure)
    return Finding("taint-drift", pool.source["taints"].key, message, cure)


def _wrong_model(node: Node, shown: Identified, pool: Pool, catalog: Catalog) -> Finding | None:
    position, vendors = pool.source["gpu"].position, vendors_of(node)
    if cause := two_models(shown):
        return Finding("wrong-gpu", position, cause.problem, cause.cure)
    models = shown.models(catalog)
    # A provider's name proves nothing against a model that the inventory describes itself.
    is_named = bool(models and pool.gpu.source != "the inventory" if shown.provider else shown.identity)
    if pool.vendor not in vendors:
        found = f"{vendors[0].upper()} GPUs" if vendors else "no sign of a GPU"
        cure = "check the node and its GPU operator"
    elif is_named and pool.gpu not in models:
        found = models[0].name if models else shown.identity
        cure = "correct `gpu`, or move the node; if the model is the same, add its label or id under `catalog`"
    else:
        return None
    return Finding("wrong-gpu", position, f"has {found}, not {pool.gpu.name}", cure)


def _labels(node: Node, released: Node, pool: Pool, target: Target) -> Iterator[Finding]:
    positions = {
        VENDORS[pool.vendor].layouts.label: layout_key(pool),
        names.SHARING_LABEL: pool.source[pool.sharing.method].key if pool.sharing else pool.source.key,
        names.POOL_LABEL: pool.source.key,
    }
    for key in sorted({*target.labels, *node.owned.labels} - {*pool.remove.labels}):
        found, wanted = node.labels.get(key), target.labels.get(key, released.labels.get(key))
        if found == wanted:
            continue
        message = f"lacks the label {key}={wanted}" if found is None else f"has {key}={found}, not {wanted}"
        message = message if key in target.labels else f"still has gpugen's label {key}"
        # Whether `unshared` is still needed depends on the ClusterPolicy, which a dump may lack.
        if key in target.labels or found != names.UNSHARED:
            yield Finding("label-drift", positions.get(key) or pool.source["labels"][key].key, message, SYNC)


def _taints(node: Node, released: Node, pool: Pool, target: Target) -> Iterator[Finding]:
    before = {taint.identity: taint for taint in node.taints}
    after = {taint.identity: taint for taint in (*released.taints, *target.taints)}
    for identity in sorted({identity for identity, _ in after.items() ^ before.items()} - {*pool.remove.taints}):
        found, wanted = before.get(identity), after.get(identity)
        message = f"has the taint {found}, not {wanted}" if found else f"lacks the taint {wanted}"
        message = message if wanted in target.taints else f"still has gpugen's taint {found}"
        yield Finding("taint-drift", pool.source["taints"].key, message, SYNC)


def _removals(node: Node, pool: Pool) -> Iterator[Finding]:
    listed, cure = pool.source["remove"], "sync the cluster's Application; if it comes back, find what sets it"
    for key in filter(node.labels.__contains__, pool.remove.labels):
        yield Finding("label-drift", listed["labels"].key, f"still has the label {key}, which the pool removes", cure)
    for taint in (taint for taint in node.taints if taint.identity in pool.remove.taints):
        yield Finding("taint-drift", listed["taints"].key, f"still has the taint {taint}, which the pool removes", cure)


def _state(node: Node, pool: Pool, dump: Observation, catalog: Catalog) -> Iterator[Finding]:
    label, layouts = VENDORS[pool.vendor].state_label, VENDORS[pool.vendor].layouts
    state = node.labels.get(label)
    # A node that has always been whole may never have met the operand.
    if layouts.label in pool.labels and state != "success" and (state or not pool.is_whole):
        message = f"has {label}={state}, not success" if state else f"has no label {label}"
        cure = f"read the log of its {layouts.reader} pod"
        for cause in diagnose(node, dump, catalog, pool.vendor):
            if cause.code == "MigManagerOff":  # there is no such pod
                message, cure = f"{message}: {cause.problem}", cause.cure
        yield Finding("layout-state", layout_key(pool), message, cure)


def _hardware(shown: Identified, pool: Pool) -> Iterator[Finding]:
    if not shown.identity:
        cure = "start GPU Feature Discovery" if pool.vendor == "nvidia" else "turn the node labeller on"
        yield Finding("not-checked", pool.source["gpu"].position, "its model was not checked: no label names it", cure)
        return
    if shown.provider:  # nothing reports its layout
        return
    gpus, misfit = _nvidia(shown, pool) if shown.vendor is NVIDIA else _amd(shown, pool)
    if misfit:
        wanted = pool.mig or pool.partition or "whole GPUs"
        yield Finding("layout-drift", layout_key(pool), f"{misfit}, but the pool has {wanted}", SYNC)
    elif gpus and gpus != pool.gpus_per_node:
        message = f"shows {gpus} of {pool.gpu.name}, not {pool.gpus_per_node}"
        cure = "correct `gpusPerNode`, or look for a GPU that has dropped off the bus"
        yield Finding("wrong-gpu-count", pool.source["gpusPerNode"].position, message, cure)


def _nvidia(shown: Identified, pool: Pool) -> tuple[int | None, str | None]:
    """Return the number of GPUs, if it can be told, and what is wrong with their layout, if anything."""
    if shown.shape == "INVALID":
        return None, "its MIG layout is invalid under strategy single"
    instances = {profile.label: count for profile, count in pool.mig.instances.items()} if pool.mig else {}
    if shown.shape:
        if list(instances) != [shown.shape.replace("+", ".")]:
            return None, f"its GPUs are cut into {shown.shape}"
        each, total = instances[shown.shape.replace("+", ".")] // pool.gpus_per_node, shown.count or 0
        return (total // each if pool.mig and pool.mig.uniform and total % each == 0 else None), None
    if shown.count == pool.gpus_per_node and shown.slices != instances:
        found = " + ".join(f"{count} x {name}" for name, count in shown.slices.items())
        return None, f"it has {found} in all" if found else "it has no MIG instances"
    return shown.count, None


def _amd(shown: Identified, pool: Pool) -> tuple[int | None, str | None]:
    devices = sum(shown.capacity.values())
    if not pool.modes:
        return shown.count or devices, None
    if shown.mode and shown.mode != pool.modes.uniform:
        return None, f"its GPUs are in {shown.mode}"
    if not (mode := pool.modes.uniform) or shown.named_modes.keys() - {mode}:
        return shown.count, None  # the resources name the modes
    each = mode.devices(pool.gpu.compute_dies)
    if (found := shown.devices_per_gpu(pool.gpu)) not in (None, each) and devices != each * pool.gpus_per_node:
        return None, f"each of its GPUs is cut into {found}" if found != 1 else "its GPUs are whole"
    return shown.count or (devices // each if devices % each == 0 else None), None


def _resources(node: Node, pool: Pool, dump: Observation, catalog: Catalog) -> Iterator[Finding]:
    if not evidence.is_exact(node, pool.resources, pool.vendor):
        offered = VENDORS[pool.vendor].read(node).resources
        position = pool.source[pool.sharing.method].key if pool.sharing else layout_key(pool)
        causes = diagnose(node, dump, catalog, pool.vendor)
        command = "nvidia-smi -L" if pool.vendor == "nvidia" else "amd-smi list"
        problem = causes[0].problem if causes else ""
        cure = causes[0].cure if causes else f"read its device plugin's log, and compare with `{command}`"
        message = f"offers {against(offered, pool.resources)}" + (f": {problem}" if problem else "")
        yield Finding("resource-drift", position, message, cure)


def machine_findings(cluster: Cluster, desired: Desired, dump: Observation, sync: NextSync) -> Iterator[Finding]:
    yield from _refused_sets(cluster, sync)
    yield from _sets_in_no_pool(cluster, desired, dump, sync)
    yield from _pinned_nodes(cluster, desired, dump, sync)


def _refused_sets(cluster: Cluster, sync: NextSync) -> Iterator[Finding]:
    for entry in (entry for pool in cluster.pools for entry in pool.source["machineSets"]):
        for reason in sync.refusals:
            if reason.subject == SETS._replace(name=entry.data) and reason.code != "ObjectMissing":
                yield _finding("machine-set-refused", entry.position, reason.message)


def _sets_in_no_pool(cluster: Cluster, desired: Desired, dump: Observation, sync: NextSync) -> Iterator[Finding]:
    """Report the sets that no pool names and whose templates depend on gpugen. The agent reads none of them."""
    if not (others := [each for each in dump.all(SETS.kind) if each.name not in desired.machine_sets]):
        return
    snapshot, position = Snapshot(nodes=dump.nodes, objects=sync.objects), cluster.source["pools"].key
    try:
        files = [Configs(vendor, file, desired, snapshot) for vendor in VENDORS.values() for file in vendor.files]
        to_restore = edits.edited(snapshot.objects.get(desired.state))
    except Refused:
        return  # reported as `unreadable-record`
    for each in others:
        ref, machine_set = SETS._replace(name=each.name), each.to_json()
        if ref.path in to_restore:
            continue
        if dig(machine_set, *TEMPLATE, *BORN):
            message = (
                f"{ref} is in no pool, so the agent takes the pool's labels and taints that its template has off each "
                "new node. If it is a copy of a pool's set, add it to that pool's `machineSets`; or else clear the "
                f"template of the annotation {BORN[-1]} and what that lists."
            )
            yield _finding("machine-set-in-no-pool", position, message)
        for reason in machinesets.orphaned_configs(desired, files, machine_set):
            yield _finding("machine-set-in-no-pool", position, f"{ref} {reason.message}")


def _finding(rule: str, position: Position, message: str) -> Finding:
    """Return a finding for a message of two sentences: the problem, and its cure."""
    problem, _, cure = printable(message).partition(". ")
    return Finding(rule, position, problem, cure[:1].lower() + cure[1:-1])


def _pinned_nodes(cluster: Cluster, desired: Desired, dump: Observation, sync: NextSync) -> Iterator[Finding]:
    """Report the pins in pools without `machineSets`. The agent may not read those Machines, and can miss some."""
    known = {each.name: each.to_json() for each in dump.all(MACHINES.kind)}
    cure = "give the pool `machineSets`; or take that out of the MachineSet's template, and replace the Machine"
    by_pool: dict[str, list[tuple[str, str]]] = {}
    for name, target in sync.targets.items():
        node = dump.nodes[name]
        is_due = node.machine and target.pool and not (target.pool.machine_sets or name in desired.out_of_service)
        if is_due and target.pool and (pins := machinesets.pins_against(known, node, target)):
            message = printable(f"its Machine writes {listing(pins, most=4)} back")
            by_pool.setdefault(target.pool.name, []).append((name, message))
    for pool in cluster.pools:
        pinned = by_pool.get(pool.name, ())
        yield from grouped(
            ((name, Finding("machine-pinned", pool.source.key, text, cure)) for name, text in pinned), pool
        )
