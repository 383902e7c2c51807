"""The plan: the overlay's JSON files, as the agent finds them in its mounted ConfigMap."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..core import names
from ..core.taints import Taint
from .documents import Json, leaves
from .members import members_digest
from .stops import GaveWay, Refused

VERSION = 1


@dataclass(frozen=True, kw_only=True, eq=False)
class Pool:
    name: str
    nodes: Sequence[str]
    selector: Mapping[str, str] | None
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    resources: Mapping[str, int]
    """What a node advertises once it is set up."""
    vendor: str
    gpu: str
    gpus: int
    products: Sequence[str]
    layout: str | None
    """The MIG config or AMD profile, even for whole GPUs. None if the model cannot be divided."""
    whole: bool
    devices: Mapping[str, int]
    """`resources` before sharing."""
    shape: str | None
    """The one MIG profile or AMD mode, where the resource's name would not show it."""
    evident: bool
    """Whether `devices` leaves no other layout."""
    aliases: Sequence[str]

    @property
    def sharing(self) -> str | None:
        return self.labels.get(names.SHARING_LABEL)


class Rollout(NamedTuple):
    max_unavailable: int | str
    evicts: bool
    timeout: float
    allow_driver_restart: bool
    config_delay: float


class Patch(NamedTuple):
    """What an object that others own should hold."""

    kind: str
    path: str
    """On the API server."""
    fields: Json
    """By dotted path under `spec`. A list stands for entries to add."""
    owned_in_git: bool

    def __str__(self) -> str:
        return f"{self.kind} {self.path.rpartition('/')[2]}"


class Scheduler(NamedTuple):
    namespace: str
    preference: str
    rendered_whole: str | None
    """The ConfigMap's digest, if Argo CD applies all of it."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    files: Mapping[str, str]
    namespace: str
    scheduled: bool
    rollout: Rollout
    pools: Sequence[Pool]
    operator_namespaces: Mapping[str, str]
    """By vendor."""
    patches: Mapping[str, Patch]
    """By kind. One that the plan does not ask for has no fields."""
    configs: Mapping[str, Json]
    """`mig`, `sharing` and `dcm`, where planned."""
    scheduler: Scheduler | None
    cloud_pak: Json | None
    runtimes: Mapping[str, Json]

    def pools_of(self, vendor: str) -> list[Pool]:
        return [pool for pool in self.pools if pool.vendor == vendor]


def mounted(folder: Path) -> dict[str, str]:
    """A ConfigMap's data. The kubelet swaps `..data` for a new folder in one step, so that is resolved once."""
    folder = (folder / "..data").resolve() if (folder / "..data").exists() else folder
    return {path.name: path.read_bytes().decode() for path in folder.iterdir() if path.is_file()}


def load(folder: Path, member_folders: Sequence[Path]) -> Plan:
    files = mounted(folder)
    parts = [text for folder in member_folders for text in mounted(folder).values()]
    try:
        return _parse(files, [json.loads(text) for text in parts])
    except (ValueError, KeyError, TypeError) as error:
        raise Refused(
            f"the plan cannot be read ({error!r}). Run `gpugen render` again, and check any templates of yours."
        ) from None


def _parse(files: Mapping[str, str], member_parts: Sequence[Json]) -> Plan:
    def folder(prefix: str) -> dict[str, Json]:
        keys = sorted(key for key in files if key.startswith(prefix + "."))
        return {key[len(prefix) + 1 :].removesuffix(".json"): json.loads(files[key]) for key in keys}

    settings = json.loads(files["agent.json"])
    if settings["version"] != VERSION:
        raise Refused("the plan and the agent are from different releases of gpugen. Render all clusters again.")
    if sorted(map(members_digest, member_parts)) != sorted(settings["members"].values()):
        raise GaveWay("the plan's ConfigMaps are not all up to date yet")
    nvidia, amd, rollout, patches = settings["nvidia"], settings["amd"], settings["rollout"], folder("patches")
    paths = {
        "ClusterPolicy": f"/apis/nvidia.com/v1/clusterpolicies/{nvidia['name']}",
        "DeviceConfig": f"/apis/amd.com/v1alpha1/namespaces/{amd['namespace']}/deviceconfigs/{amd['name']}",
        "Console": "/apis/operator.openshift.io/v1/consoles/cluster",
    }
    in_git = {key.lower() for key in settings["ownedInGit"]}
    return Plan(
        files=files,
        namespace=settings["namespace"],
        scheduled=settings["scheduled"],
        rollout=Rollout(
            rollout["maxUnavailable"],
            rollout["busyNodes"] == "evict",
            rollout["timeoutSeconds"],
            rollout["allowDriverRestart"],
            rollout["configDelaySeconds"],
        ),
        pools=[_pool(name, pool, member_parts) for name, pool in folder("nodes").items()],
        operator_namespaces={"nvidia": nvidia["namespace"], "amd": amd["namespace"]},
        patches={
            kind: Patch(kind, path, leaves(patches.get(kind.lower(), {}).get("spec", {})), kind.lower() in in_git)
            for kind, path in paths.items()
        },
        configs=folder("configs"),
        scheduler=_scheduler(patches["scheduler"]) if "scheduler" in patches else None,
        cloud_pak=json.loads(files["cloudpak.json"]) if "cloudpak.json" in files else None,
        runtimes=folder("runtimes"),
    )


def _pool(name: str, pool: Json, member_parts: Sequence[Json]) -> Pool:
    return Pool(
        name=name,
        nodes=[*pool.get("nodes", ()), *(node for part in member_parts for node in part.get(name, ()))],
        selector=pool.get("selector"),
        labels=pool["labels"],
        taints=tuple(map(Taint.from_json, pool["taints"])),
        resources=pool["resources"],
        **pool["hardware"],
    )


def _scheduler(patch: Json) -> Scheduler:
    preference = patch["data"][names.SCHEDULER_KEY]["nodePreference"]
    return Scheduler(patch["metadata"]["namespace"], preference, patch.get("renderedWhole"))
