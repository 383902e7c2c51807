"""Compares each node with its pool."""

from __future__ import annotations

from collections.abc import Iterator

from ... import hosts
from ...core import names
from ...findings import Finding
from ...hardware.catalog import Catalog
from ...model import Cluster, Pool
from ...source import Position
from .. import signs
from ..snapshot import Node, Snapshot
from ..wording import against
from .drift import SYNC, Drift, Roster, grouped, layout_key

_PHASES = {
    "draining": "waiting for its GPU pods to leave",
    "applying": "being given its new layout",
    "settling": "waiting for its new resources",
    "deferred": "put off until the node is idle",
}
_OPERANDS = {"nvidia": "mig-manager", "amd": "device-config-manager"}


def findings(cluster: Cluster, snapshot: Snapshot, roster: Roster) -> Iterator[Finding]:
    pools_key = cluster.source["pools"].key
    if not snapshot.nodes and "Node" not in snapshot.searched:
        cure = "add `--from` with the output of `oc get nodes -o json`"
        yield Finding("not-checked", pools_key, "the nodes were not checked, as none were given", cure)
        return
    for pool in cluster.pools:
        yield from grouped(_missing(pool, snapshot), pool)
        if pool.selector and pool.expected_nodes != 0 and not roster.members[pool.name]:
            cure = "compare it with `oc get nodes --show-labels`; waive this rule for a pool that scales to zero"
            yield Finding(
                "empty-pool", pool.source["selector"].key, "this selector matches no node", cure, pool=pool.name
            )
        present = [snapshot.nodes[name] for name in roster.members[pool.name] if name in snapshot.nodes]
        drifts = ((node.name, drift) for node in present for drift in _drifts(node, pool, roster, cluster.catalog))
        yield from grouped(drifts, pool)
    outsiders = (node for name, node in snapshot.nodes.items() if name not in roster.pools)
    yield from grouped((node.name, drift) for node in outsiders for drift in _outside_the_pools(node, pools_key))


def _missing(pool: Pool, snapshot: Snapshot) -> Iterator[tuple[str, Drift]]:
    cure = "correct the name, as `oc get nodes` spells it, or remove it from the pool"
    domains = {host: domain for host, _, domain in (name.partition(".") for name in snapshot.nodes)}
    for entry in pool.source["nodes"]:
        for name in hosts.expand(entry.data):
            if name not in snapshot.nodes:
                advice = f"add the domain: .{domains[name]}" if name in domains else cure
                yield name, Drift("node-missing", entry.position, "not in the cluster", advice)


def _outside_the_pools(node: Node, position: Position) -> Iterator[Drift]:
    if pool := node.labels.get(names.POOL_LABEL):
        yield Drift("label-drift", position, f"in no pool, but still labelled {names.POOL_LABEL}={pool}", SYNC)
    elif signs.vendors(node):
        cure = "add it to a pool, which `gpugen import` can write; or waive this rule"
        yield Drift("unmanaged-node", position, "has GPUs, but is in no pool", cure)


def _drifts(node: Node, pool: Pool, roster: Roster, catalog: Catalog) -> Iterator[Drift]:
    """The first of these causes would only echo through the checks after it."""
    if cause := _in_two_pools(node, pool, roster) or _in_rollout(node, pool) or _wrong_model(node, pool, catalog):
        yield cause
        return
    for check in (_down, _labels, _taints, _state, _hardware, _resources):
        yield from check(node, pool)


def _in_two_pools(node: Node, pool: Pool, roster: Roster) -> Drift | None:
    if not (others := [other.name for other in roster.pools[node.name] if other is not pool]):
        return None
    position = pool.source["selector" if pool.selector else "nodes"].key
    return Drift("node-in-two-pools", position, f"also in pool {others[0]}", "make the pools' members differ")


def _in_rollout(node: Node, pool: Pool) -> Drift | None:
    if not node.rollout:
        return None
    phase, since = node.rollout
    if phase == "failed":
        cure = "`oc describe node` shows the agent's events; mend the node or revert the change"
        return Drift("rollout-failed", pool.source.key, "its rollout has failed, and it stays cordoned", cure)
    message = f"in a rollout, {_PHASES.get(phase, phase)}"
    if since and phase != "deferred":
        message += f" since {since}"
    return Drift("rollout-in-progress", pool.source.key, message, "verify again once the agent has finished")


def _wrong_model(node: Node, pool: Pool, catalog: Catalog) -> Drift | None:
    position, vendors = pool.source["gpu"].position, signs.vendors(node)
    cure = "correct `gpu`, or move the node; if the model is the same, add its label or id under `catalog`"
    if pool.vendor not in vendors:
        found = f"{vendors[0].upper()} GPUs" if vendors else "no sign of a GPU"
        return Drift("wrong-gpu", position, f"has {found}, not {pool.gpu.name}", "check the node and its GPU operator")
    shown = signs.of(node, pool.vendor)
    if shown.identity and pool.gpu not in (models := shown.models(catalog)):
        found = models[0].name if models else shown.identity
        return Drift("wrong-gpu", position, f"has {found}, not {pool.gpu.name}", cure)
    return None


def _down(node: Node, pool: Pool) -> Iterator[Drift]:
    if node.is_down:
        yield Drift(
            "node-not-ready", pool.source.key, "not Ready, so its resources may be stale", "look at its kubelet"
        )


def _labels(node: Node, pool: Pool) -> Iterator[Drift]:
    positions = {
        names.LAYOUT_LABELS[pool.vendor]: layout_key(pool),
        names.SHARING_LABEL: pool.source[pool.sharing.method].key if pool.sharing else pool.source.key,
        names.POOL_LABEL: pool.source.key,
    }
    for key, wanted in pool.labels.items():
        if (found := node.labels.get(key)) != wanted:
            message = f"lacks the label {key}={wanted}" if found is None else f"has {key}={found}, not {wanted}"
            yield Drift("label-drift", positions.get(key) or pool.source["labels"][key].key, message, SYNC)
    # The agent also steers nodes back to whole and unshared GPUs, with labels that no pool lists.
    for key in sorted(node.owned_labels & node.labels.keys() - pool.labels.keys() - positions.keys()):
        yield Drift("label-drift", pool.source["labels"].key, f"still has gpugen's label {key}", SYNC)


def _taints(node: Node, pool: Pool) -> Iterator[Drift]:
    position = pool.source["taints"].key
    present = {taint.identity: taint for taint in node.taints}
    for taint in pool.taints:
        if (found := present.pop(taint.identity, None)) != taint:
            message = f"has the taint {found}, not {taint}" if found else f"lacks the taint {taint}"
            yield Drift("taint-drift", position, message, SYNC)
    for identity in sorted(node.owned_taints & present.keys()):
        yield Drift("taint-drift", position, f"still has gpugen's taint {present[identity]}", SYNC)


def _state(node: Node, pool: Pool) -> Iterator[Drift]:
    label = names.STATE_LABELS[pool.vendor]
    state = node.labels.get(label)
    # A node that has always been whole may never have met the operand.
    if names.LAYOUT_LABELS[pool.vendor] in pool.labels and state != "success" and (state or not pool.is_whole):
        message = f"has {label}={state}, not success" if state else f"has no label {label}"
        yield Drift("layout-state", layout_key(pool), message, f"read the log of its {_OPERANDS[pool.vendor]} pod")


def _hardware(node: Node, pool: Pool) -> Iterator[Drift]:
    shown = signs.of(node, pool.vendor)
    if not shown.identity:
        cure = "start GPU Feature Discovery" if pool.vendor == "nvidia" else "turn the node labeller on"
        yield Drift("not-checked", pool.source["gpu"].position, "its model was not checked: no label names it", cure)
        return
    gpus, misfit = _nvidia(shown, pool) if isinstance(shown, signs.NvidiaSigns) else _amd(shown, pool)
    if misfit:
        wanted = pool.mig or pool.partition or "whole GPUs"
        yield Drift("layout-drift", layout_key(pool), f"{misfit}, but the pool has {wanted}", SYNC)
    elif gpus and gpus != pool.gpus_per_node:
        message = f"shows {gpus} of {pool.gpu.name}, not {pool.gpus_per_node}"
        cure = "correct `gpusPerNode`, or look for a GPU that has dropped off the bus"
        yield Drift("wrong-gpu-count", pool.source["gpusPerNode"].position, message, cure)


def _nvidia(shown: signs.NvidiaSigns, pool: Pool) -> tuple[int | None, str | None]:
    """The number of GPUs, if it can be told, and what is amiss with their layout."""
    if shown.profile == "INVALID":
        return None, "its MIG layout is invalid under strategy single"
    instances = {profile.label: count for profile, count in pool.mig.instances.items()} if pool.mig else {}
    if shown.profile:
        if list(instances) != [shown.profile.replace("+", ".")]:
            return None, f"its GPUs are cut into {shown.profile}"
        each, total = instances[shown.profile.replace("+", ".")] // pool.gpus_per_node, shown.devices or 0
        return (total // each if pool.mig and pool.mig.uniform and total % each == 0 else None), None
    if shown.devices == pool.gpus_per_node and dict(shown.slices) != instances:
        found = " + ".join(f"{count} x {name}" for name, count in shown.slices)
        return None, f"it has {found} in all" if found else "it has no MIG instances"
    return shown.devices, None


def _amd(shown: signs.AmdSigns, pool: Pool) -> tuple[int | None, str | None]:
    devices = sum(count for _, count in shown.capacity)
    if not pool.modes:
        return devices, None
    if shown.mode and shown.mode != pool.modes.uniform:
        return None, f"its GPUs are in {shown.mode}"
    if not (mode := pool.modes.uniform) or shown.named_modes.keys() - {mode}:
        return None, None  # the resources name the modes
    each = mode.devices(pool.gpu.compute_dies)
    if (found := shown.devices_per_gpu(pool.gpu)) not in (None, each) and devices != each * pool.gpus_per_node:
        return None, f"each of its GPUs is cut into {found}" if found != 1 else "its GPUs are whole"
    return (devices // each if devices % each == 0 else None), None


def _resources(node: Node, pool: Pool) -> Iterator[Drift]:
    if (offered := node.resources_of(pool.vendor)) != pool.resources:
        position = pool.source[pool.sharing.method].key if pool.sharing else layout_key(pool)
        message = f"offers {against(offered, pool.resources)}"
        tool = "nvidia-smi -L" if pool.vendor == "nvidia" else "amd-smi list"
        yield Drift("resource-drift", position, message, f"read its device plugin's log, and compare with `{tool}`")
