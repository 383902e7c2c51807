"""The agent's Job, rights and settings, and the kustomization that packs its plan."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from .. import limits
from ..core import names
from ..findings import Finding
from ..model import Cluster
from . import cloudpak, nodes, nvidia
from .output import Output, Reader

# The Job, the settings and the patches, generously.
_FIXED_BYTES = 20_000
# A taint's toleration goes into six fields of a DeviceConfig.
_COPIES_OF_A_TAINT = 12


def too_many_members(cluster: Cluster) -> Iterator[Finding]:
    if (parts := len(nodes.member_parts(cluster))) > limits.MEMBER_CONFIG_MAPS:
        yield Finding(
            "plan-too-large",
            cluster.source["pools"].key,
            f"the node names need {parts} ConfigMaps, and the plan may have {limits.MEMBER_CONFIG_MAPS} for them",
            "use a `selector` for the largest pools",
        )


CHECKS = (too_many_members,)


def plan_bytes_at_most(cluster: Cluster) -> int:
    """A bound on the plan's ConfigMap without rendering it: thrice its facts, for the keys and indents round them."""
    pools = [
        (p.name, p.labels, p.selector, p.resources, nodes.hardware(p), p.modes and p.modes.runs * 8)
        for p in cluster.pools
    ]
    taints = [pool.taints * _COPIES_OF_A_TAINT for pool in cluster.pools]
    runtimes = [
        (runtime.name, runtime.base, runtime.display_name, json.dumps(cloudpak.definition(cluster, runtime), indent=2))
        for runtime in cluster.runtimes
        if cloudpak.is_uploaded(cluster, runtime)
    ]
    facts = [pools, taints, runtimes, nvidia.mig_configs(cluster), nvidia.sharing_configs(cluster)]
    return _FIXED_BYTES + nodes.inline_bytes(cluster) + 3 * limits.applied_bytes(facts)


def outputs(cluster: Cluster) -> Iterator[Output]:
    uploads = any(cloudpak.is_uploaded(cluster, runtime) for runtime in cluster.runtimes)
    context: dict[str, Any] = {
        "members": nodes.member_digests(cluster),
        "credentials": cluster.cloud_pak.credentials_secret if cluster.cloud_pak and uploads else None,
        "config_maps": [names.MIG_CONFIG_MAP, names.SHARING_CONFIG_MAP, names.DCM_CONFIG_MAP],
    }
    yield Output("agent.json", "agent/settings.json.j2", context, Reader.AGENT)
    yield Output("agent.yaml", "agent/objects.yaml.j2", context, Reader.ARGO_CD)
    # A hook is no part of the sync status. As a key of the plan too, a changed Job starts a sync.
    yield Output("job.yaml", "agent/job.yaml.j2", context, Reader.ARGO_CD | Reader.AGENT)
    if cluster.agent.schedule:
        yield Output("cronjob.yaml", "agent/cronjob.yaml.j2", context, Reader.ARGO_CD)


def kustomization(files: Sequence[Output]) -> Output:
    config_maps: dict[str, list[str]] = {names.PLAN: []}
    for file in sorted(files, key=lambda file: file.path):
        if Reader.AGENT in file.reader:
            config_maps.setdefault(file.config_map or names.PLAN, []).append(
                f"{file.path.replace('/', '.')}={file.path}"
            )
    resources = sorted(file.path for file in files if Reader.ARGO_CD in file.reader)
    context = {"resources": resources, "config_maps": config_maps}
    return Output("kustomization.yaml", "agent/kustomization.yaml.j2", context, Reader.PEOPLE)
