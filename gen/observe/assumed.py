"""The cluster that a plan assumes when it reads none: one on which the agent has finished with an earlier commit.

Its operators are installed with their defaults and run the driver. No pod runs. A node that was in no pool has whole
GPUs. One stand-in node takes the place of all those that have the same pool before, and the same pool after.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ..core.desired import Desired, Pool
from ..core.kube import drivers, names
from ..core.kube.documents import Json, Ref, dig, put
from ..core.kube.nodes import Node
from ..core.kube.patches import Delivery, Field, Patch
from ..core.nodes import ownership, strategy
from ..core.snapshot import Snapshot
from ..core.vendors import AMD, NVIDIA, Vendor, is_mps, plugin
from ..core.vendors.nvidia import MIG_CAPABLE
from ..core.vendors.switches import Operator
from .cluster import Observation

StandIns = Mapping[str, tuple[Pool | None, Pool | None]]
"""The pool before and the pool after, by the name of the node."""


def assume(before: Desired | None, after: Desired, stand_ins: StandIns) -> tuple[Desired, Observation]:
    """Return `after` for the stand-ins, and the cluster that `before` has left. Without one, it is untouched."""
    nodes = {name: _node(name, *pools) for name, pools in stand_ins.items()}
    objects: dict[Ref, Json | None] = {after.state: {"metadata": {"name": after.state.name}}}
    for vendor, ref in after.operators.items():
        objects[ref] = _operator(vendor, before, after, nodes)
        for file in vendor.files:
            config_map: Json = {"metadata": {"name": file.config_map}}
            if document := before and before.documents.get(f"configs.{file.name}.json"):
                file.format.write(config_map, file.format.wanted(document), document)
            objects[Ref.config_map(file.config_map, after.namespaces[vendor])] = config_map
    if any(pool.driver for desired in filter(None, (before, after)) for pool in desired.pools):
        put(objects[after.operators[NVIDIA]] or {}, ("spec", "driver", "useNvidiaDriverCRD"), True)
    snapshot = Snapshot(nodes=nodes, objects=objects, pods=dict.fromkeys(nodes, ()))
    seen = Observation(snapshot=snapshot, workloads={}, budgets={}, unread=())
    return _for_stand_ins(before, after, stand_ins, objects), seen


def _for_stand_ins(
    before: Desired | None, desired: Desired, stand_ins: StandIns, objects: Mapping[Ref, Json | None]
) -> Desired:
    """Return the part of the desired state that is about nodes and operators, with the stand-ins and no windows."""
    pools = [
        replace(
            pool,
            nodes=[name for name, (_, new) in stand_ins.items() if new is pool],
            selector={},
            machine_sets=(),
            out_of_service=frozenset(),
            rollout=pool.rollout._replace(windows=()),
        )
        for pool in desired.pools
    ]
    patches = {}
    for vendor, ref in desired.operators.items():
        patch = desired.operator_patch(vendor)
        if patch.is_by_owner and strategy.unstated(desired, vendor, objects[ref]):  # its owner's build loses `mixed`
            patch = patch._replace(fields=[*patch.fields, Field(vendor.strategy_field, "single")])
        if before and patch.delivery is Delivery.VALUES:
            patch = patch._replace(fields=[*patch.fields, *_restored_lists(before.operator_patch(vendor), patch)])
        patches[ref] = patch
    return replace(desired, pools=pools, patches=patches, rollout=desired.rollout._replace(windows=()))


def _restored_lists(before: Patch, after: Patch) -> Iterator[Field]:
    """Yield a field for each list of tolerations that leaves Helm's values, and goes back to the team's own."""
    for field in before.fields:
        if field.how == "tolerate" and after.value(field.path) is None:
            yield field._replace(value={"kept": field.value["builtIn"]} | field.value | {"taints": []})


def _operator(vendor: Vendor, before: Desired | None, after: Desired, nodes: Mapping[str, Node]) -> Json:
    """Return the operator's object with the earlier patch, and with the agent as the writer of its strategy."""
    ref, written = after.operators[vendor], Json()
    put(written, tuple(f"f:{key}" for key in vendor.strategy_field), {})
    driver = {"enable": True} if vendor is AMD else {"upgradePolicy": {"autoUpgrade": True}}
    operator: Json = {
        "metadata": {"name": ref.name, "managedFields": [{"manager": names.FIELD_MANAGER, "fieldsV1": written}]},
        "spec": {"driver": driver},
    }
    if ref.kind == plugin.DAEMON_SETS.kind:
        operator = plugin.as_policy(operator)
    put(operator, vendor.strategy_field, "single")
    # AMD's operator has no file of its own, so a node from another inventory can have its layout only from gpugen's.
    if vendor is AMD and any(AMD.layouts.label in node.labels for node in nodes.values()):
        put(operator, AMD.layouts.reference, AMD.layouts.config_map)
    if before:
        patch = before.operator_patch(vendor)
        operator = patch.delivered(operator) if patch.is_by_owner else patch.applied(operator, {})
    for field in after.operator_patch(vendor).fields:
        if field.listed and not dig(operator, *field.path):  # `helm.tolerations` says what the release has
            put(operator, field.path, field.value["kept"] or None)
    return operator


def _node(name: str, old: Pool | None, new: Pool | None) -> Node:
    """Return a node that is set up for its old pool. Where the pools differ in hardware, the new one is right."""
    hardware = new or old
    assert hardware
    if old and old.vendor is hardware.vendor:
        resources = {resource: count * hardware.gpus // old.gpus for resource, count in old.resources.items()}
        labels = _discovered(hardware, old.shape) | _replicas(old)
    else:
        resources = {f"{hardware.vendor}.com/gpu": hardware.gpus}
        labels = _discovered(hardware, "spx_nps1" if hardware.vendor is AMD else None)
    # A label that is to be taken off is assumed to be there, with a value that the operator acts on.
    known = (*old.labels, *old.removed_labels) if old else ()
    removed = [key for key in new.removed_labels if key not in known] if new else []
    labels |= dict.fromkeys(filter(Operator(hardware.vendor).acts_on, removed), "false")
    if old and old.driver:
        labels[drivers.VERSION_LABEL] = old.driver.version
    node = Node(name=name, labels=labels, resources=resources, capacity=resources)
    return ownership.marked(node, old.labels, old.taints) if old else node


def _discovered(hardware: Pool, shape: str | None) -> dict[str, str]:
    """Return the labels by which the operator describes the GPUs, given their one MIG profile or AMD mode."""
    if hardware.vendor is AMD:
        return {"feature.node.kubernetes.io/amd-gpu": "true"} | ({names.AMD_MODE_LABEL: shape} if shape else {})
    product = next(iter(hardware.products), hardware.gpu)
    return {
        names.PRODUCT_LABEL: f"{product}-MIG-{shape}" if shape else product,
        "nvidia.com/gpu.count": str(hardware.gpus),
        MIG_CAPABLE: "true" if shape or hardware.layout else "false",
    }


def _replicas(pool: Pool) -> dict[str, str]:
    """Return the labels by which the operator describes the pool's sharing."""
    labels = {"nvidia.com/mps.capable": "true"} if is_mps(pool.sharing) else {}
    for resource, count in pool.resources.items():
        device = resource.removesuffix(".shared")
        if pool.sharing and device in pool.devices:
            labels[f"{device}.replicas"] = str(count // pool.devices[device])
    return labels
