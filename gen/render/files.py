"""Lists the files of a cluster's overlay: the products', the agent's own, and the kustomization that packs them."""

import itertools
from collections.abc import Iterator, Sequence

from ..core.kube import names
from ..core.kube.taints import HOLD_TAINT
from ..core.vendors import CONFIG_FILES
from ..model.cluster import Cluster, once_per_cluster
from ..model.part import Output, Reader, parts
from ..text.wording import qualified
from . import nodes, patches

_LISTED_CHARACTERS = 100_000
"""An object's annotations hold 256 KiB, and client-side apply stores a second copy of each among them."""


def of(cluster: Cluster) -> list[Output]:
    files = [*nodes.outputs(cluster), *of_products(cluster)]
    files += _agent(cluster, next((file.secret for file in files if file.secret), None))
    return [*files, _kustomization(files)]


@once_per_cluster
def of_products(cluster: Cluster) -> list[Output]:
    return [
        *(file for part in parts(cluster) for file in part.outputs(cluster)),
        *_rights(cluster),
        *patches.outputs(cluster),
    ]


def _rights(cluster: Cluster) -> Iterator[Output]:
    """Yield OpenShift GitOps' role for each product.

    A single role would lose its rights to a removed section's objects before they were pruned.
    """
    for name in cluster.sections if cluster.openshift else ():
        if kinds := cluster.products[name].managed:
            yield Output(
                f"rights/{name}.yaml", "argocd/rights.yaml.j2", {"product": name, "kinds": kinds}, Reader.ARGO_CD
            )


def _agent(cluster: Cluster, secret: str | None) -> Iterator[Output]:
    context = {
        "members": nodes.member_digests(cluster),
        "credentials": secret,
        "config_maps": [file.config_map for file in CONFIG_FILES],
        "patches": [patch for patch in patches.of(cluster).values() if not patch.ref.namespace],
    }
    yield Output("agent.json", "agent/settings.json.j2", context, Reader.AGENT)
    yield Output("agent.yaml", "agent/objects.yaml.j2", context, Reader.ARGO_CD)
    of_deployment = context | {
        "objects": _objects(cluster),
        "hold_taint": HOLD_TAINT.to_json(),
        "taint_keys": _taint_keys(cluster),
    }
    yield Output("deployment.yaml", "agent/deployment.yaml.j2", of_deployment, Reader.ARGO_CD)


def _taint_keys(cluster: Cluster) -> list[str]:
    """Return the keys of the taints that the agent sets or removes. Its pod must be able to start under either."""
    keys = {taint.key for pool in cluster.pools for taint in pool.taints}
    removed = {identity.rpartition(":")[0] for pool in cluster.pools for identity in pool.remove.taints}
    return sorted(keys | removed)


def _objects(cluster: Cluster) -> list[str]:
    """Return the products' objects, for `status`, which has no checkout. Of very many, the first must do."""
    refs = sorted((ref for file in of_products(cluster) for ref in file.objects), key=lambda ref: bool(ref.namespace))
    lines = [f"{ref.kind} {qualified(ref.namespace, ref.name)}" for ref in refs]
    sizes = itertools.accumulate(map(len, lines))
    return [line for line, size in zip(lines, sizes, strict=True) if size <= _LISTED_CHARACTERS]


def _kustomization(files: Sequence[Output]) -> Output:
    config_maps: dict[str, list[str]] = {names.PLAN: []}
    for file in sorted(files, key=lambda file: file.path):
        if Reader.AGENT in file.reader:
            key = file.path.replace("/", ".")
            config_maps.setdefault(file.config_map or names.PLAN, []).append(f"{key}={file.path}")
    resources = sorted(file.path for file in files if Reader.ARGO_CD in file.reader)
    context = {"resources": resources, "config_maps": config_maps}
    return Output("kustomization.yaml", "agent/kustomization.yaml.j2", context, Reader.PEOPLE)
