"""The rest of an inventory, compared key by key once defaults are filled in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ...model import Cluster
from .changes import Change, Kind
from .state import State


class Opaque(NamedTuple):
    """A value that may change while its description stays the same."""

    words: str
    content: object = None

    def __str__(self) -> str:
        return self.words


Setting = str | int | Opaque | None
PRESENT = Opaque("")
"""For a key that says it all."""
_RISKS = {
    "rollout.allowDriverRestart": "A toleration that was refused so far is now added, and restarts the GPU drivers.",
    "argocd.server": "The plan goes to that cluster, and nothing is undone on the earlier one.",
    "agent.namespace": "Copy the data of ConfigMap gpugen-state, and any credentials Secret, to the new namespace.",
}


def changes(before: State, after: State) -> Iterator[Change]:
    if before.cluster and after.cluster:
        old, new = _of(before.cluster), _of(after.cluster)
        for key in {**old, **new}:
            for phrase in differences({key: old.get(key)}, {key: new.get(key)}):
                summary = phrase[0].upper() + phrase[1:]
                if key in _RISKS and key in old and new.get(key):
                    yield Change(Kind.ATTENTION, summary, details=(_RISKS[key],))
                else:
                    yield Change(Kind.OTHER, summary)


def differences(before: Mapping[str, Setting], after: Mapping[str, Setting]) -> Iterator[str]:
    for key in {**before, **after}:
        old, new = before.get(key), after.get(key)
        if old == new:
            continue
        if old is None:
            yield f"add {key}" if _is_wordless(new) else f"set {key} to {_shown(new)}"
        elif new is None:
            yield f"remove {key}" if _is_wordless(old) else f"remove {key} (was {_shown(old)})"
        elif str(old) == str(new):
            yield f"change the details of {key}" + (f" ({new})" if str(new) else "")
        else:
            yield f"change {key}: {_shown(old)} -> {_shown(new)}"


def duration(seconds: int) -> str:
    return f"{seconds}s" if seconds % 60 else f"{seconds // 60}m"


def _is_wordless(value: Setting) -> bool:
    return isinstance(value, Opaque) and not value.words


def _shown(value: Setting) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value) or '""'


def _of(cluster: Cluster) -> dict[str, Setting]:
    """Under the inventory's own names."""
    rollout = cluster.rollout
    found: dict[str, Setting] = {
        "openshift": cluster.release,
        "nvidia.namespace": cluster.nvidia.namespace,
        "nvidia.clusterPolicy": cluster.nvidia.cluster_policy,
        "amd.namespace": cluster.amd.namespace,
        "amd.deviceConfig": cluster.amd.device_config,
        "amd.configManagerImage": cluster.amd.config_manager_image,
        "rollout.maxUnavailable": rollout.max_unavailable,
        "rollout.busyNodes": rollout.busy_nodes,
        "rollout.timeout": duration(rollout.timeout_seconds),
        "rollout.allowDriverRestart": rollout.allow_driver_restart,
        "rollout.configDelay": duration(rollout.config_delay_seconds),
        "agent.namespace": cluster.agent.namespace,
        "agent.image": cluster.agent.image,
        "agent.schedule": cluster.agent.schedule or False,
        **{f"ownedInGit entry {name}": PRESENT for name in cluster.owned_in_git},
        **{f"catalog.{name}": Opaque("", entry) for name, entry in cluster.source.get("catalog", {}).items()},
    }
    if cloud_pak := cluster.cloud_pak:
        found["cloudPak.url"] = cloud_pak.url
        found["cloudPak.credentialsSecret"] = cloud_pak.credentials_secret
        found["cloudPak.placement"] = cloud_pak.placement
    if monitoring := cluster.monitoring:
        found["the console's GPU dashboard"] = PRESENT if monitoring.dashboard else None
        found |= {f"metric {metric.name}": Opaque("", metric) for metric in monitoring.metrics}
    if argocd := cluster.argocd:
        keys = ("repoURL", "revision", "server", "namespace", "path")
        found |= {f"argocd.{key}": value for key, value in zip(keys, argocd, strict=True)}
    return found
