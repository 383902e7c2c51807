"""Compares the model and the number of a node's GPUs with what its pool says."""

import re

from ..desired import Pool
from ..kube.nodes import Node
from ..kube.reasons import Reason

_BRAND = re.compile(r"^(nvidia-|tesla-|amd-|instinct-)+")


def no_gpus(pool: Pool) -> Reason:
    """Return the reason for a node that shows no sign of its pool's vendor."""
    cure = "correct the pool's members; or, if it has them, see why Node Feature Discovery has not labelled it"
    return Reason("WrongHardware", f"it shows no sign of pool {pool.name}'s {pool.gpu} GPUs", cure, key=("gpu",))


def wrong_model(node: Node, pool: Pool) -> Reason | None:
    """Return a reason if the node's labels name another model than its pool's."""
    but = f"but pool {pool.name} says {pool.gpu}"
    if found := _other_model(node, pool):
        cure = "correct the pool's `gpu`; or, if that is the same model, add its label or id under `catalog`"
        return Reason("WrongHardware", f"it has {found}, {but}", cure, key=("gpu",))
    if pool.vendor.read(node).lacks_mig and not pool.whole:
        cure = "correct the pool's `gpu` or its members"
        return Reason("WrongHardware", f"its GPUs have no MIG, {but}", cure, key=("gpu",))
    return None


def wrong_count(node: Node, pool: Pool) -> Reason | None:
    """Return a reason if discovery counts more or fewer GPUs than the pool's."""
    gpus = pool.vendor.read(node)
    may_count_instances = gpus.is_divided or node.is_repartitioning
    if gpus.count in (None, pool.gpus) or may_count_instances:
        return None
    problem = f"it has {gpus.count} GPU{'' if gpus.count == 1 else 's'}, but pool {pool.name} says {pool.gpus}"
    return Reason("WrongHardware", problem, "correct `gpusPerNode`, or repair the node", key=("gpusPerNode",))


def _other_model(node: Node, pool: Pool) -> str | None:
    """Return what the node calls its GPUs, if the pool's model is known to go by another product label or id."""
    gpus = pool.vendor.read(node)
    if gpus.vm_workload == "vf-passthrough":  # the host is labelled after its virtual functions
        return None
    if gpus.device_id in pool.pci_ids or _spelled(gpus.product) in map(_spelled, (pool.gpu, *pool.products)):
        return None
    if gpus.product and pool.products:
        return gpus.product
    return f"device id {gpus.device_id}" if gpus.device_id and pool.pci_ids else None


def _spelled(product: str) -> str:
    """Return a product's name in one spelling, and without the brand, which old drivers omit."""
    return _BRAND.sub("", re.sub(r"[\s_-]+", "-", product.casefold()))
