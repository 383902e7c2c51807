"""Compares the shared objects, gpugen's ConfigMaps and the scheduler with what the inventory wants of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ...agent.shared import STRATEGY_FIELDS, is_tolerations
from ...agent.tasks import preference
from ...core import names
from ...features import amd, monitoring, nvidia
from ...features.patches import Patch
from ...findings import Finding
from ...model import STRATEGY_KEYS, Cluster, Pool
from ...source import Position, Value
from ...wording import listing
from .. import configs, shortfall
from ..documents import BadInput
from ..snapshot import Object, Snapshot
from .drift import SYNC


def findings(cluster: Cluster, snapshot: Snapshot) -> Iterator[Finding]:
    yield from _shared_object(cluster, snapshot, nvidia.cluster_policy(cluster), "nvidia")
    yield from _shared_object(cluster, snapshot, amd.device_config(cluster), "amd")
    yield from _shared_object(cluster, snapshot, monitoring.console(cluster), "monitoring")
    yield from _config_maps(cluster, snapshot)
    yield from _scheduler(cluster, snapshot)


def _shared_object(cluster: Cluster, snapshot: Snapshot, patch: Patch, section: str) -> Iterator[Finding]:
    # An absent strategy is never written, but the pools' resources rest on it.
    relies_on_single = any(_depends_on_strategy(pool) for pool in cluster.pools_of(section))
    if not (patch.fields or relies_on_single):
        return
    name, namespace = patch.metadata["name"], patch.metadata.get("namespace", "")
    position = _key(cluster, cluster.source[section])
    if not (live := snapshot.find(patch.kind, name, namespace)):
        if others := [_qualified(other.namespace, other.name) for other in snapshot.all(patch.kind)]:
            message = f"there is no {patch.kind} {_qualified(namespace, name)}, only {listing(others)}"
            yield Finding("object-missing", position, message, f"correct its name or namespace under `{section}`")
        else:
            yield _absent(snapshot, patch.kind, name, position, "install the operator that it belongs to")
        return
    is_in_git = patch.key in cluster.owned_in_git
    cure = f"include the overlay's components/{patch.kind.lower()} where the object is kept" if is_in_git else SYNC
    for path, problem, _ in shortfall.of(live, patch, cluster):
        yield Finding(
            "setting-drift", _origin(cluster, section, path), f"{patch.kind} {name}: spec.{path} {problem}", cure
        )
    is_assumed = relies_on_single and STRATEGY_FIELDS[section] not in patch.fields
    if is_assumed and (strategy := live.setting(STRATEGY_FIELDS[section]).text) not in ("", "single"):
        message = f"{patch.kind} {name} has strategy {strategy}, and the inventory assumes single"
        yield Finding("setting-drift", position, message, f"state `{section}.{STRATEGY_KEYS[section]}`")


def _qualified(namespace: str, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name


def _depends_on_strategy(pool: Pool) -> bool:
    return bool(pool.mig or pool.modes or (pool.sharing and pool.sharing.is_mps))


def _origin(cluster: Cluster, section: str, path: str) -> Position:
    """The line that asks for a field."""
    if path in STRATEGY_FIELDS.values():
        return cluster.source[section][STRATEGY_KEYS[section]].key
    if path == "plugins" or path.startswith("dcgmExporter"):
        return cluster.source["monitoring"].key
    keys = {"migManager": ["mig"], "configManager": ["partition"], "devicePlugin": ["timeSlicing", "mps"]}
    wanted = ["taints"] if is_tolerations(path) else keys[path.partition(".")[0]]
    values = (pool.source[key] for pool in cluster.pools_of(section) for key in wanted if key in pool.source)
    return next(values, cluster.source["pools"]).key


def _key(cluster: Cluster, section: Value) -> Position:
    return (cluster.source["pools"] if section.data is None else section).key


def _absent(snapshot: Snapshot, kind: str, name: str, position: Position, cure: str, rule: str = "") -> Finding:
    if kind in snapshot.searched:
        return Finding(rule or "object-missing", position, f"the cluster has no {kind} {name}", cure)
    if snapshot.searched:
        reason, cure = "you may not list them", f"ask for the right to list every {kind}, or verify a dump"
    else:
        reason, cure = "it was not given", "add a dump of it with `--from`"
    return Finding("not-checked", position, f"{kind} {name} was not checked: {reason}", cure)


def _config_maps(cluster: Cluster, snapshot: Snapshot) -> Iterator[Finding]:
    """A label is only as good as the entry that it names."""
    files: list[tuple[str, str, Position, Callable[[Cluster, Object], list[str]]]] = []
    if nvidia.needs_own_mig_file(cluster):
        files.append((names.MIG_CONFIG_MAP, "nvidia", _origin(cluster, "nvidia", "migManager"), _wrong_layouts))
    if any(pool.sharing for pool in cluster.pools):
        files.append((names.SHARING_CONFIG_MAP, "nvidia", _origin(cluster, "nvidia", "devicePlugin"), _wrong_sharing))
    if any(pool.partition for pool in cluster.pools):
        files.append((names.DCM_CONFIG_MAP, "amd", _origin(cluster, "amd", "configManager"), _wrong_profiles))
    if cluster.monitoring:
        position = cluster.source["monitoring"].key
        files.append((monitoring.config_map_name(cluster.monitoring), "nvidia", position, _wrong_metrics))
    for name, vendor, position, wrong_entries in files:
        namespace = cluster.amd.namespace if vendor == "amd" else cluster.nvidia.namespace
        if not (live := snapshot.find("ConfigMap", name, namespace)):
            yield _absent(snapshot, "ConfigMap", name, position, SYNC)
            continue
        cure = "undo the edit; the agent does not rewrite an entry that a node names"
        try:
            if wrong := wrong_entries(cluster, live):
                message = f"ConfigMap {name} lacks or misstates {listing(sorted(set(wrong)), most=6)}"
                yield Finding("config-drift", position, message, f"sync the Application, or {cure}")
        except BadInput as error:
            yield Finding("config-drift", position, str(error), cure)


def _wrong_layouts(cluster: Cluster, live: Object) -> list[str]:
    found = configs.mig_configs(live)

    def is_right(pool: Pool, name: str) -> bool:
        wanted = dict(enumerate(pool.mig.gpus if pool.mig else [None] * pool.gpus_per_node))
        return name in found and found[name].mixes(pool.gpu, pool.gpus_per_node) == wanted

    return [name for pool in cluster.pools_of("nvidia") if (name := pool.layout_name) and not is_right(pool, name)]


def _wrong_sharing(cluster: Cluster, live: Object) -> list[str]:
    found = configs.sharing_configs(live)
    shared = [(name, pool) for pool in cluster.pools if (name := pool.sharing_name)]
    return [name for name, pool in shared if name not in found or found[name].sharing(pool.devices) != {pool.sharing}]


def _wrong_profiles(cluster: Cluster, live: Object) -> list[str]:
    found = configs.dcm_profiles(live)
    wanted = {pool.partition.derived_name: pool.partition.gpus for pool in cluster.pools if pool.partition}
    return [n for n, gpus in wanted.items() if n not in found or found[n].modes(len(gpus)) != dict(enumerate(gpus))]


def _wrong_metrics(cluster: Cluster, live: Object) -> list[str]:
    found = {name: metric.type for name, metric in configs.metrics(live).items()}
    wanted = monitoring.metrics(cluster.monitoring) if cluster.monitoring else []
    return [metric.name for metric in wanted if found.get(metric.name) != metric.type]


def _scheduler(cluster: Cluster, snapshot: Snapshot) -> Iterator[Finding]:
    if not (scheduler := cluster.scheduler):
        return
    section = cluster.source["scheduler"]
    cure = "install IBM's scheduling service, or set `scheduler.namespace` to what `oc get scheduling -A` shows"
    where = f"{names.SCHEDULER} in namespace {scheduler.namespace}"
    if not (live := snapshot.find("ConfigMap", names.SCHEDULER, scheduler.namespace)):
        yield _absent(snapshot, "ConfigMap", where, section.key, cure, "scheduler-missing")
        return
    if not snapshot.find("Deployment", names.SCHEDULER, scheduler.namespace):
        yield _absent(snapshot, "Deployment", where, section.key, cure, "scheduler-missing")
    try:
        current = preference.current(live.data.get(names.SCHEDULER_KEY, "")) or "not set"
    except preference.Ambiguous as reason:
        current = f"unclear ({reason})"
    if current != scheduler.node_preference:
        message = f"the scheduler's nodePreference is {current} and should be {scheduler.node_preference}"
        yield Finding("setting-drift", section["nodePreference"].key, message, SYNC)
