"""The rules of NVIDIA's MIG strategy and AMD's resource naming. A change renames resources on every node at once."""

import re

from .desired import Desired, Pool
from .documents import Json, dig
from .nodes import Node
from .vendors import AMD, SHARING, Vendor, is_mps


def of(vendor: Vendor, operator: Json) -> str:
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
    present, pools = of(vendor, operator), desired.pools_of(vendor)
    # Under `none`, whole GPUs and MPS work as under `single`.
    matters = any(not pool.whole if present == "none" else matters_to(pool) for pool in pools)
    return present if matters and present != "single" else None


def requirement(strategy: str) -> str:
    """Return what a node must have in order to offer GPUs under the strategy."""
    return "no MPS" if strategy == "mixed" else "one kind of device"


def suits_pool(strategy: str, pool: Pool) -> bool:
    """Return whether nodes that are set up for this pool would offer GPUs under the strategy."""
    return _suits(strategy, len(pool.devices), is_mps(pool.sharing))


def suits_node(strategy: str, node: Node, vendor: Vendor) -> bool:
    """Return whether the node would offer GPUs under the strategy."""
    has_mps = bool(vendor.sharing and (node.runs_mps or is_mps(node.labels.get(SHARING.label))))
    is_valid = strategy == "mixed" or node.layout(vendor) != "all-enabled"
    return _suits(strategy, _kinds_of_device(node, vendor), has_mps) and is_valid


def _kinds_of_device(node: Node, vendor: Vendor) -> int:
    """Count the node's kinds of device. While it shows none, as when it is drained, go by the name of its layout."""
    if shown := {*node.devices(vendor), *(name for name in node.mig_resources if name.startswith(vendor.name))}:
        return len(shown)
    layout = node.layout(vendor) or ""
    return 2 if layout == "all-balanced" else len(set(re.findall(r"[a-z]px-nps\d|\d+g\.\d+gb", layout)))


def _suits(strategy: str, kinds_of_device: int, has_mps: bool) -> bool:
    return not has_mps if strategy == "mixed" else kinds_of_device <= 1
