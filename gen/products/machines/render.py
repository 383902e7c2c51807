"""Checks the pools of MachineSets against OpenShift's autoscaler, and renders each set's edits and autoscaler."""

from collections.abc import Iterator

from ...core.kube import machines, names
from ...core.kube.machines import LABELS, RECORD, TAINTS, TEMPLATE
from ...core.kube.patches import Field
from ...core.kube.records import Owned, Written
from ...model.cluster import Cluster, Pool
from ...model.part import Edit, Output, Part, Reader
from ...model.placement import layout_applied
from ...render import patches
from ...text.findings import Finding
from ...text.source import Position, Value
from ...text.wording import listing
from . import AUTOSCALER, PRODUCT, patch_name

_GPU_COUNT = ("metadata", "annotations", "capacity.cluster-autoscaler.kubernetes.io/gpu-count")
_EXPECTED_LABELS = ("metadata", "annotations", "capacity.cluster-autoscaler.kubernetes.io/labels")


def is_known_to_autoscaler(cluster: Cluster, pool: Pool) -> bool:
    """Return whether the autoscaler sees a GPU on the pool's nodes. If not, it waits for a labelled node for ever."""
    has_amd = names.AMD_GPU in pool.resources and (cluster.openshift or (0, 0)) >= (4, 22)
    return names.NVIDIA_GPU in pool.resources or has_amd


def _autoscaled(cluster: Cluster) -> Iterator[tuple[Pool, Value]]:
    """Yield each pool whose resources are known, with its `autoscale`."""
    for pool in cluster.pools:
        if pool.machine_sets and "autoscale" in pool.source and cluster.knows_devices_of(pool):
            yield pool, pool.source["autoscale"]


def misplaced_keys(cluster: Cluster) -> Iterator[Finding]:
    for pool in cluster.pools:
        sets, autoscale = pool.source["machineSets"], pool.source["autoscale"]
        if pool.machine_sets and not (cluster.openshift or cluster.doubts.about("openshift")):
            cure = "state the `openshift` release; on other platforms, use a `selector`"
            yield Finding("invalid-machine-set", sets.key, "only OpenShift has these MachineSets", cure)
        if autoscale.data and not (pool.machine_sets or cluster.doubts.about("pools", pool.name)):
            cure = "name the pool's `machineSets` in place of its nodes, or remove `autoscale`"
            yield Finding("invalid-machine-set", autoscale.key, "`autoscale` scales only MachineSets", cure)
        if "max" in autoscale and autoscale.get("min", 0) > autoscale.get("max"):
            message = f"min, {autoscale.get('min')}, is more than max, {autoscale.get('max')}"
            yield Finding("invalid-machine-set", autoscale["min"].position, message, "lower min, or raise max")


def repeated_sets(cluster: Cluster) -> Iterator[Finding]:
    seen: dict[str, tuple[Pool, Value]] = {}
    for pool in cluster.pools:
        for entry in pool.source["machineSets"]:
            other, first = seen.setdefault(machines.prefix(entry.data), (pool, entry))
            if first is not entry and first.data == entry.data:
                where = f"twice in pool {pool.name}" if other is pool else f"in pools {other.name} and {pool.name}"
                message, cure = f"MachineSet {entry.data} is listed {where}", "list each set once"
            elif other is not pool:
                message = f"the Machines of {first.data} and {entry.data} get the same names, cut at 58 characters"
                cure = "put both sets in one pool, or make one with a shorter name"
            else:
                continue
            yield Finding("invalid-machine-set", entry.position, message, cure, also=first.position)


def scale_from_zero(cluster: Cluster) -> Iterator[Finding]:
    for pool, autoscale in _autoscaled(cluster):
        if autoscale.get("min") != 0:
            continue
        position, others = autoscale["min"].position, [name for name in pool.resources if name != names.NVIDIA_GPU]
        if names.NVIDIA_GPU not in pool.resources:
            message = f"at zero nodes the autoscaler knows only {names.NVIDIA_GPU}, and pool {pool.name} offers "
            cure = "set min to 1" + ", or use strategy `single`" * bool(pool.mig and pool.strategy == "mixed")
            yield Finding("no-scale-from-zero", position, message + (listing(others, most=3) or "pods nothing"), cure)
        elif others:
            message = f"at zero nodes, a pod that asks for {listing(others, 'or', most=3)} starts none"
            yield Finding("poor-scale-from-zero", position, message, "set min to 1", pool=pool.name)
        elif pool.resources[names.NVIDIA_GPU] != pool.gpus_per_node and (cluster.openshift or (4, 19)) < (4, 19):
            message = (
                f"at zero nodes, OpenShift {cluster.release} expects {pool.gpus_per_node} {names.NVIDIA_GPU} of a "
                f"node that offers {pool.resources[names.NVIDIA_GPU]}, and starts too many"
            )
            yield Finding("poor-scale-from-zero", position, message, "set min to 1, or upgrade to 4.19", pool=pool.name)


def unknown_accelerators(cluster: Cluster) -> Iterator[Finding]:
    for pool in filter(cluster.knows_devices_of, cluster.pools):
        is_labelled = pool.machine_sets and names.ACCELERATOR_LABEL in pool.user_labels
        if is_labelled and not is_known_to_autoscaler(cluster, pool):
            yield unknown_accelerator(pool, pool.source["labels"][names.ACCELERATOR_LABEL].key, "remove the label")


def unknown_accelerator(pool: Pool, position: Position, cure: str) -> Finding:
    message = (
        f"with the label {names.ACCELERATOR_LABEL}, the autoscaler waits for ever for a node that offers "
        f"{listing(pool.resources, most=3) or 'pods nothing'}"
    )
    return Finding("unknown-accelerator", position, message, cure, pool=pool.name)


def risky_pools(cluster: Cluster) -> Iterator[Finding]:
    for pool, autoscale in _autoscaled(cluster):
        may_be_taken = pool.partition or names.NVIDIA_GPU in pool.devices
        if may_be_taken and not (pool.is_whole or pool.pods_await_layout):
            key, divided = ("mig", "sliced") if pool.mig else ("partition", "partitioned")
            message = f"a waiting pod can take a whole GPU of a new node of pool {pool.name} before it is {divided}"
            cure = "add nodes ahead of the pods" if pool.describe_only else "set min to 1"
            yield Finding("whole-at-birth", pool.source[key].key, message, cure, pool=pool.name)
        if not pool.is_tainted:
            message = f"pods without GPUs can land on the nodes of pool {pool.name}, and keep them running"
            cure = f'add `taints: ["{pool.vendor}.com/gpu:NoSchedule"]`'
            yield Finding("untainted-autoscaling", autoscale.key, message, cure, pool=pool.name)


def edits(cluster: Cluster) -> Iterator[Edit]:
    for pool in cluster.pools:
        origin = pool.source["machineSets"].key
        for name in pool.machine_sets:
            yield from (Edit(patch_name(name), field, origin) for field in _fields(cluster, pool))


def _fields(cluster: Cluster, pool: Pool) -> Iterator[Field]:
    # AMD's partition is left to the agent, as Device Config Manager needs its taint first.
    labels = {key: value for key, value in pool.labels.items() if key != names.DCM_LABEL}
    yield from (Field((*TEMPLATE, *LABELS, key), value) for key, value in labels.items())
    if is_known_to_autoscaler(cluster, pool) and names.ACCELERATOR_LABEL not in labels:
        yield Field((*TEMPLATE, *LABELS, names.ACCELERATOR_LABEL), pool.name, "default")
    if pool.taints:
        yield Field((*TEMPLATE, *TAINTS), [taint.to_json() for taint in pool.taints], "taint")
    if count := pool.resources.get(names.NVIDIA_GPU):
        yield Field(_GPU_COUNT, str(count))
    if PRODUCT.key in cluster.owned_in_git:
        # The pool's `labels` and `taints` are not recorded as gpugen's, as the owner may have had them already.
        own = {key: Written(value, None) for key, value in labels.items() if key not in pool.user_labels}
        yield Field((*TEMPLATE, *RECORD), machines.template_record(Owned(own)))
    elif names.MIG_LABEL in labels:
        # Also for whole GPUs, as a workload from before may still select the label. No real node gets it from here.
        yield Field(_EXPECTED_LABELS, [f"{key}={value}" for key, value in layout_applied(pool).items()], "join")


def outputs(cluster: Cluster) -> Iterator[Output]:
    by_name = patches.of(cluster)
    for pool in cluster.pools:
        autoscale = pool.source["autoscale"]
        for name in pool.machine_sets:
            patch = by_name[patch_name(name)]
            scaler = AUTOSCALER.named(machines.autoscaler_name(name), machines.NAMESPACE)
            context = {"ref": patch.ref, "patches": [patch], "scaler": scaler, "kind": AUTOSCALER}
            context["autoscale"] = autoscale.plain()
            path, refs = f"machines/{name}.yaml", [scaler] if autoscale.data else []
            yield Output(path, "machines/set.yaml.j2", context, Reader.ARGO_CD, origin=autoscale.key, objects=refs)


CHECKS = (misplaced_keys, repeated_sets, scale_from_zero, unknown_accelerators, risky_pools)
PART = Part(checks=CHECKS, outputs=outputs, edits=edits)
