"""The agent's Job, rights and settings, and the kustomization that packs its plan."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from .. import limits
from ..agent import names
from ..findings import Finding
from ..model import Cluster
from . import cloudpak, nodes, nvidia
from .output import Output, Reader

# The Job, the settings, the patches and the stock MIG names of a few models, generously.
_FIXED_BYTES = 20_000


def oversized_plan(cluster: Cluster) -> Iterator[Finding]:
    position = cluster.source["pools"].key
    if (parts := len(nodes.member_parts(cluster))) > limits.MEMBER_CONFIG_MAPS:
        message = f"the node names need {parts} ConfigMaps, and the plan may have {limits.MEMBER_CONFIG_MAPS} for them"
        yield Finding("plan-too-large", position, message, "use a `selector` for the largest pools")
    elif not cluster.doubts and (size := _plan_bytes(cluster)) > limits.CONFIG_MAP_BYTES:
        message = f"the plan would take about {size:,} bytes, and its ConfigMap holds {limits.CONFIG_MAP_BYTES:,}"
        yield Finding("plan-too-large", position, message, "merge like pools, and use `base` in place of `baseFile`")


def _plan_bytes(cluster: Cluster) -> int:
    """An upper estimate that needs no rendering, so that `check` refuses what `render` could not pack."""
    pools = [(p.name, p.labels, p.selector, p.resources, nodes.hardware(p), p.taints * 8) for p in cluster.pools]
    runtimes = [cloudpak.definition(cluster, r) for r in cluster.runtimes if cloudpak.is_uploaded(cluster, r)]
    one_line = json.dumps([pools, nvidia.mig_configs(cluster), nvidia.sharing_configs(cluster)])
    indented = json.dumps(json.dumps(runtimes, indent=2))
    return _FIXED_BYTES + nodes.inline_bytes(cluster) + 2 * len(one_line) + len(indented)


CHECKS = (oversized_plan,)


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
