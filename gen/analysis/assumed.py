"""The cluster that a plan assumes when it reads none: one on which the agent has finished with an earlier commit.

Its operators are installed with their defaults and run the driver. No pod runs. A node that was in no pool has whole
GPUs. One stand-in node takes the place of all those that have the same pool before, and the same pool after.
"""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from ..core.desired import Desired, Pool
from ..core.kube import drivers, names
from ..core.kube.documents import Json, Ref, dig, put
from ..core.kube.nodes import Node
from ..core.kube.patches import Delivery, Field, Patch
from ..core.nodes import ownership, strategy
from ..core.snapshot import Snapshot
from ..core.vendors import AMD, NVIDIA, Vendor, plugin
from ..core.vendors.nvidia import MIG_CAPABLE
from ..core.vendors.switches import Operator
from ..model.cluster import Cluster
from . import offers
from .simulate import Forecast, simulate, without_windows

FOREIGN_MPS = "mps-of-others"
"""Stands for the name of an MPS config that someone else has written."""
_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)
"""Nothing on the assumed cluster depends on the time."""


class StandIn(NamedTuple):
    old: Pool | None
    new: Pool | None
    number: int
    """How many nodes it takes the place of."""
    has_foreign_mps: bool = False
    """Whether the old pool only describes it as running MPS."""


def forecast(cluster: Cluster, before: Desired | None, after: Desired, stand_ins: Mapping[str, StandIn]) -> Forecast:
    """Return what `after` does to the cluster that `before` has left. Without one, the cluster is untouched."""
    nodes = {name: _node(name, each) for name, each in stand_ins.items()}
    objects = _objects(before, after, nodes)
    pools = []
    for pool in after.pools:
        members = [name for name, each in stand_ins.items() if each.new is pool]
        pools.append(replace(pool, nodes=members, selector={}, machine_sets=(), out_of_service=frozenset()))
    patches = {ref: _patch(vendor, before, after, objects[ref]) for vendor, ref in after.operators.items()}
    desired = without_windows(replace(after, pools=pools, patches=patches))
    counts = {name: each.number for name, each in stand_ins.items()}
    return simulate(cluster, desired, Snapshot(nodes=nodes, objects=objects), _ANY_TIME, counts)


def _objects(before: Desired | None, after: Desired, nodes: Mapping[str, Node]) -> dict[Ref, Json | None]:
    """Return the agent's state, and the operators' objects and config files."""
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
    return objects


def _patch(vendor: Vendor, before: Desired | None, after: Desired, operator: Json | None) -> Patch:
    """Return the operator's patch, with the fields that its owner puts back once gpugen no longer states them."""
    patch = after.operator_patch(vendor)
    fields = list(patch.fields)
    if patch.is_by_owner and strategy.unstated(after, vendor, operator):
        fields.append(Field(vendor.strategy_field, "single"))
    if before and patch.delivery is Delivery.VALUES:
        for field in before.operator_patch(vendor).fields:
            if field.how == "tolerate" and patch.value(field.path) is None:  # the list is the team's own again
                fields.append(field._replace(value={"kept": field.value["builtIn"]} | field.value | {"taints": []}))
    return patch._replace(fields=fields)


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


def _node(name: str, stand_in: StandIn) -> Node:
    """Return a node that is set up for its old pool. Where the pools differ in hardware, the new one is right."""
    old, new = stand_in.old, stand_in.new
    hardware = new or old
    assert hardware
    if hardware.vendor is AMD:
        labels = {"feature.node.kubernetes.io/amd-gpu": "true", names.AMD_MODE_LABEL: "spx_nps1"}
    else:
        labels = {MIG_CAPABLE: "true" if hardware.layout or (old and old.shape) else "false"}
    # A label that is to be taken off is assumed to be there, with a value that the operator acts on.
    known = (*old.labels, *old.removed_labels) if old else ()
    removed = [key for key in new.removed_labels if key not in known] if new else []
    labels |= dict.fromkeys(filter(Operator(hardware.vendor).acts_on, removed), "false")
    if stand_in.has_foreign_mps:
        labels[names.SHARING_LABEL] = FOREIGN_MPS
    if old and old.driver:
        labels[drivers.VERSION_LABEL] = old.driver.version
    node = Node(name=name, labels=labels)
    return offers.set_up(ownership.marked(node, old.labels, old.taints) if old else node, _as_before(hardware, old))


def _as_before(hardware: Pool, old: Pool | None) -> Pool:
    """Return a pool with this hardware, on which each GPU is divided and shared as in the old pool, or else whole."""
    if not old or old.vendor is not hardware.vendor:
        whole = {f"{hardware.vendor}.com/gpu": hardware.gpus}
        return replace(hardware, devices=whole, resources=whole, shape=None)
    devices = {name: count * hardware.gpus // old.gpus for name, count in old.devices.items()}
    resources = {name: count * hardware.gpus // old.gpus for name, count in old.resources.items()}
    return replace(hardware, devices=devices, resources=resources, shape=old.shape)
