"""NVIDIA's MIG strategy and AMD's resource naming. A change renames resources on every node at once.

If some nodes are not ready for the new strategy, they change first.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from ..desired import Desired, Pool
from ..kube import names
from ..kube.documents import Json, dig
from ..kube.nodes import Node
from ..kube.patches import Field, is_from_chart
from ..kube.records import Aspect, Change
from ..snapshot import Snapshot
from ..vendors import AMD, NVIDIA, SHARING, VENDORS, ConfigFile, Gpus, Vendor, is_mps
from .configs import Configs
from .targets import Target


def of(vendor: Vendor, operator: Json | None) -> str:
    """Return the strategy that is in force under the operator's object."""
    return str(dig(operator, *vendor.strategy_field) or vendor.default_strategy)


def changes(before: str | None, after: str | None) -> bool:
    """Return whether going from one strategy to the other renames resources. An unstated one is never written."""
    return after is not None and after != (before or "single")


def matters_to(pool: Pool) -> bool:
    """Return whether the pool's resources depend on the strategy."""
    return not pool.whole or is_mps(pool.sharing) or (pool.vendor is AMD and bool(pool.layout))


def unstated(desired: Desired, vendor: Vendor, operator: Json | None) -> str | None:
    """Return the operator's strategy, if the inventory states none and its pools rest on another: `single`."""
    if not operator or desired.operator_patch(vendor).value(vendor.strategy_field):
        return None
    present, pools = of(vendor, operator), desired.configured(vendor)
    # Under `none`, whole GPUs and MPS work as under `single`.
    matters = any(not pool.whole if present == "none" else matters_to(pool) for pool in pools)
    return present if matters and present != "single" else None


def was_set_by_agent(vendor: Vendor, operator: Json) -> bool:
    """Return whether the operator's `managedFields` name the agent as the writer of its strategy."""
    entries = dig(operator, "metadata", "managedFields") or ()
    owned = (entry.get("fieldsV1") for entry in entries if entry.get("manager") == names.FIELD_MANAGER)
    return any(dig(fields, *(f"f:{key}" for key in vendor.strategy_field)) is not None for fields in owned)


def requirement(strategy: str) -> str:
    """Return what a node must have in order to offer GPUs under the strategy."""
    return {"mixed": "no MPS", "none": "whole GPUs"}.get(strategy, "one kind of device")


def suits_node(strategy: str, node: Node, vendor: Vendor) -> bool:
    """Return whether the node would offer GPUs under the strategy."""
    gpus = vendor.read(node)
    if strategy == "mixed":
        return not (gpus.runs_mps or is_mps(gpus.sharing))
    if gpus.layout == "all-enabled" or (strategy == "none" and gpus.is_divided):
        return False
    return _kinds_of_device(gpus, vendor) <= 1


def _kinds_of_device(gpus: Gpus, vendor: Vendor) -> int:
    """Count the node's kinds of device. While it shows none, as when it is drained, go by the name of its layout."""
    if shown := {*gpus.devices, *(vendor.resource_name(profile, "mixed") for profile in gpus.slices)}:
        return len(shown)
    if gpus.layout == "all-balanced":
        return 2
    return len(set(re.findall(r"[a-z]px-nps\d|\d+g\.\d+gb", gpus.layout or "")))


def _in_service(desired: Desired, snapshot: Snapshot) -> list[Node]:
    """Return the nodes that a strategy has to suit. One under repair is brought up to date when it comes back."""
    return [node for node in snapshot.nodes.values() if node.name not in desired.out_of_service]


# From `mixed` to `single`: nodes with several kinds of device change first


def first_step(desired: Desired, snapshot: Snapshot) -> Desired:
    """Return the desired state to work towards now. A change to `single` keeps `mixed` until all nodes are ready."""
    for vendor in _becoming_single(desired, snapshot):
        operator = snapshot.objects[desired.operators[vendor]] or {}
        if _is_helms(vendor, operator) or _to_change_first(desired, snapshot, vendor):
            pools = [_under_mixed(pool) if pool.vendor is vendor else pool for pool in desired.pools]
            desired = replace(_stating(desired, vendor, "mixed"), pools=pools)
        else:
            desired = _stating(desired, vendor, "single")
    return desired


def going_back(
    desired: Desired, snapshot: Snapshot, configs: Mapping[ConfigFile, Configs], targets: Mapping[str, Target]
) -> dict[str, Target]:
    """Return a target for each node that has left its pool, and must get its earlier layout back before `single`."""
    return {
        node.name: _with_earlier_layout(node, targets[node.name], configs[vendor.layouts])
        for vendor in _becoming_single(desired, snapshot)
        for node in _to_change_first(desired, snapshot, vendor)
        if not (node.unreadable or desired.pool_of(node))
    }


def _becoming_single(desired: Desired, snapshot: Snapshot) -> list[Vendor]:
    """Return the vendors whose strategy the agent is to change from `mixed` to `single`."""
    return [vendor for vendor in VENDORS.values() if _is_becoming_single(desired, snapshot, vendor)]


def _is_becoming_single(desired: Desired, snapshot: Snapshot, vendor: Vendor) -> bool:
    patch, operator = desired.operator_patch(vendor), snapshot.objects.get(desired.operators[vendor])
    if not operator or of(vendor, operator) != "mixed":
        return False
    if patch.is_by_owner:
        return False
    # An inventory that states no strategy means `single` if the agent itself set `mixed`, so that a revert works.
    is_reverted = unstated(desired, vendor, operator) and was_set_by_agent(vendor, operator)
    is_stated = patch.value(vendor.strategy_field) == "single"
    if not (is_stated or is_reverted):
        return False
    if _is_helms(vendor, operator):  # the edit will be refused, but the nodes that have begun finish first
        return any(node.rollout for node in snapshot.nodes.values())
    return True


def _stating(desired: Desired, vendor: Vendor, strategy: str) -> Desired:
    """Return the desired state with this strategy in the operator's patch."""
    patch = desired.operator_patch(vendor)
    others = [field for field in patch.fields if field.path != vendor.strategy_field]
    patch = patch._replace(fields=[*others, Field(vendor.strategy_field, strategy, undo=False)])
    return replace(desired, patches={**desired.patches, patch.ref: patch})


def _is_helms(vendor: Vendor, operator: Json) -> bool:
    """Return whether Helm has set the operator's strategy, so that the agent must leave it."""
    return is_from_chart(operator) and not was_set_by_agent(vendor, operator)


def _to_change_first(desired: Desired, snapshot: Snapshot, vendor: Vendor) -> list[Node]:
    """Return the nodes that `single` has to wait for. There are none if the agent may not change them all."""
    found = []
    for node in _in_service(desired, snapshot):
        pool, written = desired.pool_of(node), node.owned.labels.get(vendor.layouts.label)
        is_leaving = not pool and written and written.value == vendor.read(node).layout
        if is_leaving and node.is_repartitioning:  # its devices do not show yet what it will have
            found.append(node)
        elif not suits_node("single", node, vendor):
            can_go_back = is_leaving and written and written.value != written.before
            if not (pool or can_go_back):
                return []
            found.append(node)
    return found


def _with_earlier_layout(node: Node, target: Target, layouts: Configs) -> Target:
    """Return the node's target with the layout that it named before its pool, or whole GPUs if that name has gone."""
    vendor = layouts.vendor
    name = node.owned.labels[vendor.layouts.label].before
    if not name or (layouts.is_in_use and not layouts.will_have(name)):
        rows = layouts.present.get(AMD.read(node).layout or "", {}).get("profiles", ()) if vendor is AMD else ()
        name = vendor.whole_layout.format(gpus=sum(row.get("numGPUsAssigned", 0) for row in rows))
    return target._replace(
        vendor=vendor,
        labels={**target.labels, vendor.layouts.label: name},
        change=target.change._replace(layout=None if name == vendor.read(node).layout else name),
    )


def _under_mixed(pool: Pool) -> Pool:
    """Return the pool with the resources that it offers while the strategy is still `mixed`, which allows no MPS."""
    if is_mps(pool.sharing):
        labels = {key: value for key, value in pool.labels.items() if key != SHARING.label}
        return replace(pool, labels=labels, resources=pool.devices)
    if not pool.shape:
        return pool
    # The pool's sharing config lists only the resource of `single`, so it has no effect yet.
    devices = {pool.vendor.resource_name(pool.shape, "mixed"): sum(pool.devices.values())}
    return replace(pool, devices=devices, resources=devices)


# To `mixed`: nodes end MPS first


def ending_mps(desired: Desired, snapshot: Snapshot) -> dict[str, Target]:
    """Return a first target for each node whose MPS must end before the strategy can become `mixed`."""
    patch, operator = desired.operator_patch(NVIDIA), snapshot.objects.get(desired.operators[NVIDIA])
    if not operator or patch.is_by_owner or patch.value(NVIDIA.strategy_field) != "mixed":
        return {}
    if of(NVIDIA, operator) == "mixed" or dig(operator, *SHARING.reference) != SHARING.config_map:
        return {}
    nodes = [node for node in _in_service(desired, snapshot) if _has_mps_to_end(node)]
    if not all(map(desired.pool_of, nodes)):  # the agent may not change them all, so the strategy is refused
        return {}
    return {node.name: _unshared(node, desired.pool_of(node)) for node in nodes}


def _has_mps_to_end(node: Node) -> bool:
    """Return whether the node runs MPS, or its rollout to end MPS is not over."""
    is_applied = node.rollout and Aspect.MPS in node.rollout.applied
    is_ending = is_applied and node.labels.get(SHARING.label) == names.UNSHARED
    return bool(is_ending) or not suits_node("mixed", node, NVIDIA)


def _unshared(node: Node, pool: Pool | None) -> Target:
    """Return a target that ends the node's sharing, and leaves all else as it is, even what someone has changed."""
    labels = {key: node.labels[key] for key in node.owned.labels if key in node.labels}
    labels[SHARING.label] = names.UNSHARED
    taints = [taint for taint in node.taints if taint.identity in node.owned.taints]
    has_ended = node.labels.get(SHARING.label) == names.UNSHARED
    return Target(None, NVIDIA, labels, taints, Change(mps=None if has_ended else ""), governed_by=pool)
