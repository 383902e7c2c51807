"""Checks a cluster: the rules about pools, the agent and Argo CD, then those of each product in use."""

import itertools
import re
from collections.abc import Iterator

from ..core.kube import names
from ..core.vendors import VENDORS
from ..model import placement
from ..model.cluster import MANAGED_LABELS, Cluster, Pool
from ..model.part import parts
from ..text.findings import Finding
from ..text.source import Value
from ..text.wording import quoted
from . import helm

_REWRITTEN_BY_NVIDIA = r"nvidia\.com/(gpu\.(product|count|memory|replicas|sharing-strategy)|mig-.*|mps\.capable)"
_REWRITTEN_BY_AMD = r"(beta\.)?amd\.com/gpu\.(vram|cu-count|simd-count|compute-memory-partition).*"
_SET_BY_ROLLOUTS = (*MANAGED_LABELS, *(v.state_label for v in VENDORS.values()))
_BY_SELECTOR = "pick the nodes with a `selector`, by which pods then select them too"
_POOL_KEYS_OF_THE_AGENT = {
    "nodes": _BY_SELECTOR,
    "machineSets": _BY_SELECTOR,
    "rollout": "remove it",
    "remove": "take them off the node group yourself",
}
"""The keys of a pool that only the agent acts on, each with what to do instead."""


def overlapping_selectors(cluster: Cluster) -> Iterator[Finding]:
    sound = [pool for pool in cluster.pools if not cluster.doubts.about("pools", pool.name, "selector")]
    selectors = [(pool, pool.selector.items()) for pool in reversed(sound) if pool.selector]
    reported: set[str] = set()
    for (wide, fewer), (narrow, more) in itertools.permutations(selectors, 2):
        if fewer <= more and reported.isdisjoint((wide.name, narrow.name)):
            reported.add(wide.name)
            yield Finding(
                "overlapping-selectors",
                wide.source["selector"].key,
                f"pool {wide.name} also selects every node of pool {narrow.name}",
                "give both selectors a label whose values differ",
                also=narrow.source["selector"].key,
            )


def unstable_selectors(cluster: Cluster) -> Iterator[Finding]:
    for pool in cluster.pools:
        for key, value in (pool.selector or {}).items():
            if _changes_label(pool, key, value):
                yield Finding(
                    "unstable-selector",
                    pool.source["selector"][key].key,
                    f"setting a node up for pool {pool.name} changes its label {key}",
                    "select by something fixed, such as node.kubernetes.io/instance-type",
                )


def _changes_label(pool: Pool, key: str, value: str) -> bool:
    """Return whether a node may lose this label by being set up for the pool."""
    # Without the agent, the team sets the pool's label, or an earlier agent has left it.
    if not pool.has_agent and (pool.describe_only or key == names.POOL_LABEL):
        return False
    if key in _SET_BY_ROLLOUTS or pool.user_labels.get(key, value) != value:
        return True
    if re.fullmatch(_REWRITTEN_BY_NVIDIA, key):
        return bool(pool.sharing or (pool.mig and pool.strategy == "single"))
    return not pool.is_whole and bool(re.fullmatch(_REWRITTEN_BY_AMD, key))


def misleading_aliases(cluster: Cluster) -> Iterator[Finding]:
    meanings: dict[str, Pool] = {}
    for pool in cluster.pools:
        if cluster.doubts.about_setup(pool.name):
            continue
        stock = {names.MIG_DISABLED, *pool.gpu.mig.stock} if pool.gpu.mig else set()
        for alias in pool.source["configAliases"]:
            other = meanings.setdefault(alias.data, pool)
            if alias.data in stock - {pool.layout_name}:
                message = f"{alias.data} is NVIDIA's name for a different layout from this pool's"
            elif pool.layout_name != other.layout_name and (not pool.sharing or pool.sharing != other.sharing):
                message = f"{alias.data} already stands for the layout of pool {other.name}, which differs"
            else:
                continue
            yield Finding("invalid-alias", alias.position, message, "remove it; its nodes are then drained first")


def aliases_of_described_pools(cluster: Cluster) -> Iterator[Finding]:
    for pool in cluster.pools:
        if pool.describe_only and pool.config_aliases:
            message = f"pool {pool.name} is only described, so it has no config of gpugen's for an alias to stand for"
            yield Finding("invalid-alias", pool.source["configAliases"].key, message, "remove `configAliases`")


def keys_that_need_the_agent(cluster: Cluster) -> Iterator[Finding]:
    if cluster.has_agent:
        return
    for name, value, cure in _keys_of_the_agent(cluster):
        message = f"`{name}` needs the agent, which this cluster does without"
        cure += "; or remove `agent: false`"
        yield Finding("needs-agent", value.key, message, cure, also=cluster.source["agent"].key)


def _keys_of_the_agent(cluster: Cluster) -> Iterator[tuple[str, Value, str]]:
    """Yield the name and value of each setting that only the agent acts on, with what to do instead."""
    for pool in cluster.pools:
        for key, value in pool.source.items():
            if key in _POOL_KEYS_OF_THE_AGENT:
                yield key, value, _POOL_KEYS_OF_THE_AGENT[key]
    for key, value in cluster.source["rollout"].items():
        if key != "allowDriverRestart":  # it also permits the restart when the operator's owner applies a toleration
            yield f"rollout.{key}", value, "remove it"
    for product in cluster.products:
        for path in product.agent_keys:
            value = cluster.source.at(path)
            if value.data not in (None, False):
                yield ".".join(path), value, "remove it"


def noexecute_taints(cluster: Cluster) -> Iterator[Finding]:
    for pool in cluster.pools:
        if evicting := [str(taint) for taint in pool.taints if taint.evicts]:
            yield Finding(
                "noexecute-taint",
                pool.source["taints"].key,
                f"{', '.join(evicting)} evicts Node Feature Discovery and other DaemonSets unless they tolerate it",
                "use NoSchedule; or add the toleration to NFD, storage, logging and DNS, and waive this rule",
                pool=pool.name,
            )


def foreign_nodes_out_of_service(cluster: Cluster) -> Iterator[Finding]:
    """Find an `outOfService` node that another pool lists. A list wins over a selector."""
    for pool in cluster.pools:
        if pool.is_listed or not pool.out_of_service:
            continue
        for other in cluster.pools:
            if listed := sorted(set(pool.out_of_service).intersection(other.nodes)):
                message = f"{listed[0]} belongs to pool {other.name}, which lists it"
                cure = "move it to that pool's `outOfService`"
                yield Finding("not-in-pool", pool.source["outOfService"].key, message, cure)


def ignored_schedule(cluster: Cluster) -> Iterator[Finding]:
    schedule = cluster.source["agent"]["schedule"]
    if isinstance(schedule.data, str) and not cluster.doubts.about("agent", "schedule"):
        message = f"the agent runs all the time, so the schedule {quoted(schedule.data)} is ignored"
        cure = "remove it; to drain only at certain hours, set `rollout.windows`"
        yield Finding("schedule-ignored", schedule.position, message, cure)


def unmet_windows(cluster: Cluster) -> Iterator[Finding]:
    """Find the windows that would never be used, as the agent runs only after a merge."""
    if cluster.agent.is_scheduled:
        return
    for section in (cluster.source, *(pool.source for pool in cluster.pools)):
        for window in section["rollout"]["windows"]:
            message = "with `agent.schedule: false`, nothing starts a run when this window opens"
            yield Finding("window-never-met", window.position, message, "remove `schedule: false`")


def unlike_devices(cluster: Cluster) -> Iterator[Finding]:
    """Find a resource name that can give a pod without a selector different portions of a GPU."""
    guarded = {name for part in parts(cluster) for name in part.guarded_pools(cluster)}
    unguarded = [pool for pool in cluster.pools if not pool.is_tainted and pool.name not in guarded]
    open_pools = [pool for pool in unguarded if cluster.knows_devices_of(pool) and (pool.nodes or pool.node_count != 0)]
    for offers in placement.by_resource(offer for pool in open_pools for offer in placement.offers(pool)).values():
        if placement.are_unlike(offers):
            largest = min(offers, key=lambda offer: offer.per_node / offer.pool.gpus_per_node).pool
            yield Finding(
                "unlike-devices",
                largest.source.key,
                f"a pod that asks for {offers[0].resource} may get {placement.alternatives(offers)}",
                f"taint pool {largest.name}, as in `taints: [{largest.name}:NoSchedule]`; "
                f"`gpugen pod {largest.name}` then shows its users the toleration",
                pool=largest.name,
            )


def invalid_application_name(cluster: Cluster) -> Iterator[Finding]:
    """Check that the cluster's name suits an Application. Argo CD also puts that name in a label."""
    if cluster.argocd and (len(cluster.name) > 56 or re.search(r"[A-Z_]|[.-]\.|\.-", cluster.name)):
        message = f"gpugen-{cluster.name} is not a valid name for an Application"
        cure = "rename the file, using at most 56 lower-case letters, digits and '-'"
        yield Finding("invalid-name", cluster.source["argocd"].key, message, cure)


_CHECKS = (
    overlapping_selectors,
    unstable_selectors,
    misleading_aliases,
    aliases_of_described_pools,
    keys_that_need_the_agent,
    noexecute_taints,
    foreign_nodes_out_of_service,
    ignored_schedule,
    unmet_windows,
    helm.second_owners,
    helm.invalid_settings,
    helm.taints_that_restart_the_driver,
    helm.defaults_that_restart_the_driver,
    unlike_devices,
    invalid_application_name,
)


def findings(cluster: Cluster) -> Iterator[Finding]:
    of_products = (check for part in parts(cluster) for check in part.checks)
    for check in (*_CHECKS, *of_products):
        yield from check(cluster)
