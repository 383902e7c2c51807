"""Renders the edits of each MachineSet's template, the agent's rights on it, and its MachineAutoscaler."""

from collections.abc import Iterator

from ...core.kube import machines, names
from ...core.kube.machines import LABELS, RECORD, TAINTS, TEMPLATE
from ...core.kube.patches import Field
from ...core.kube.records import Owned, Written
from ...model.cluster import Cluster, Pool
from ...model.part import Edit, Output, Part, Reader
from ...model.placement import layout_applied
from ...render import patches
from . import AUTOSCALER, PRODUCT, patch_name
from .inventory import CHECKS, is_known_to_autoscaler

_GPU_COUNT = ("metadata", "annotations", "capacity.cluster-autoscaler.kubernetes.io/gpu-count")
_EXPECTED_LABELS = ("metadata", "annotations", "capacity.cluster-autoscaler.kubernetes.io/labels")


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


PART = Part(checks=CHECKS, outputs=outputs, edits=edits)
