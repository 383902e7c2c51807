"""Reads the `cloudPak` section, checks that each runtime's pods can run, and renders the runtime definitions."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...agent.tasks import definitions
from ...core.kube import names
from ...inventory.sections import ClusterReader
from ...model import shares
from ...model.cluster import Cluster, Pool
from ...model.part import Output, Part, Reader
from ...model.placement import node_selector, tolerations
from ...text import limits
from ...text.findings import Finding, Mistake
from ...text.source import File, Position, Value
from ...text.wording import listing


@dataclass(frozen=True, kw_only=True)
class Runtime:
    name: str
    display_name: str
    pools: tuple[str, ...]
    max_gpus: int
    base: str | None
    """The name of a definition on the cluster."""
    definition: Mapping[str, Any] | None = field(repr=False)
    """The content of `baseFile`."""
    is_uploaded: bool
    """Whether the agent uploads it. Otherwise a person must."""
    source: Value = field(compare=False, repr=False)

    @property
    def path(self) -> str:
        return f"runtimes/{self.name}.json"

    @property
    def item(self) -> tuple[str, str]:
        return "runtime", self.name


class CloudPak(NamedTuple):
    url: str | None
    credentials_secret: str | None
    placement: str
    runtimes: tuple[Runtime, ...]


def runtimes(cluster: Cluster) -> tuple[Runtime, ...]:
    cloud_pak = cluster.section(CloudPak)
    return cloud_pak.runtimes if cloud_pak else ()


def pools_of(cluster: Cluster, runtime: Runtime) -> list[Pool]:
    return [pool for pool in cluster.pools if pool.name in runtime.pools]


def read(reader: ClusterReader) -> CloudPak:
    section = reader.document["cloudPak"]
    url, secret = section.get("url"), section.get("credentialsSecret")
    if secret and not (url or reader.report.doubts.about("cloudPak", "url")):
        cure = "add `url`, the address of the route `cpd`"
        finding = Finding("schema", section["credentialsSecret"].key, "`credentialsSecret` needs `url`", cure)
        reader.report.add(finding, "cloudPak", "url")
    entries = tuple(_runtime(reader, name, value) for name, value in reader.named_files(section["runtimes"]))
    return CloudPak(url and url.rstrip("/"), secret, reader.setting("cloudPak", "placement"), entries)


def _runtime(reader: ClusterReader, name: str, value: Value) -> Runtime:
    path = ("cloudPak", "runtimes", name)
    definition = None
    with reader.report.reading(*path, "base"):
        if ("base" in value) == ("baseFile" in value) and not reader.report.doubts.about(*path):
            cure = "name a definition on the cluster with `base`, or a downloaded one with `baseFile`"
            raise Mistake("schema", value.key, "a runtime needs exactly one of `base` and `baseFile`", cure)
        if value.get("base") == name:
            message = f"{name} would overwrite the definition that it is based on"
            raise Mistake("invalid-name", value.key, message, "give the runtime a name of its own")
        if "baseFile" in value:
            definition = _base_definition(*reader.base_file(value))
    has_credentials = bool(reader.document["cloudPak"].get("credentialsSecret"))
    return Runtime(
        name=name,
        display_name=value.get("displayName", name),
        pools=tuple(sorted(set(value.get("pools", ())))),
        max_gpus=reader.setting(*path, "maxGpus"),
        base=value.get("base"),
        definition=definition,
        is_uploaded=has_credentials and (definition is None or definitions.is_api_shape(definition)),
        source=value,
    )


def _base_definition(file: File, blame: Position) -> dict[str, Any]:
    cure = "save the reply to GET /v2/runtime_definitions/GUID?include=launch_configuration, or a NAME-server.json file"
    nesting = limits.INVENTORY_NESTING
    too_deep = Mistake("too-large", blame, f"values in {file.path} nest more than {nesting} deep", cure)
    try:
        definition = json.loads(file.content)
        json.dumps(definition, allow_nan=False, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        position = Position(file, error.lineno, error.colno)
        cure = f"JSON allows no comments or trailing commas. Correct the file, or {cure}"
        raise Mistake("invalid-base-file", position, f"this is not valid JSON: {error.msg}", cure) from None
    except ValueError as error:
        raise Mistake("invalid-base-file", blame, f"{file.path} is not valid JSON: {error}", cure) from None
    except RecursionError:
        raise too_deep from None
    if _depth(definition) > nesting:
        raise too_deep
    if problem := _definition_problem(definition):
        raise Mistake("invalid-base-file", blame, f"{file.path} {problem}", cure)
    return dict(definition)


def _definition_problem(definition: Any) -> str | None:
    entity = definition.get("entity", definition) if isinstance(definition, dict) else None
    if not isinstance(entity, dict) or not entity.keys() & {"image", "displayName", "name", "launch_configuration"}:
        return "is not one runtime definition"
    if definitions.is_api_shape(definition) and not isinstance(entity.get("launch_configuration"), dict):
        return "has no launch_configuration, so a runtime made from it could not start"
    for settings in (entity, entity.get("launch_configuration", {})):
        try:
            definitions.derive(settings, "", "", definitions.scheduling([{names.POOL_LABEL: ""}], []), "entity")
        except (AttributeError, KeyError, TypeError):
            return "has a nodeAffinity or tolerations that is not in the Kubernetes shape"
    return None


def _depth(data: Any) -> int:
    depth, level = 0, [data]
    while level := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [inner for item in level for inner in (item.values() if isinstance(item, dict) else item)]
    return depth


def unknown_pools(cluster: Cluster) -> Iterator[Finding]:
    for runtime in runtimes(cluster):
        for name in runtime.source["pools"]:
            yield from shares.unknown_pool(cluster, name.data, name.position)


def _placements(cluster: Cluster) -> Iterator[tuple[Runtime, Pool]]:
    """Yield each runtime with each of its pools, except those whose resources a mistake has left unknown."""
    for runtime in runtimes(cluster):
        for pool in filter(cluster.knows_devices_of, pools_of(cluster, runtime)):
            yield runtime, pool


def unschedulable_runtimes(cluster: Cluster) -> Iterator[Finding]:
    for runtime, pool in _placements(cluster):
        name, most, offered = runtime.name, runtime.max_gpus, pool.resources.get(names.NVIDIA_GPU, 0)
        position = runtime.source["maxGpus"].position
        cure = "lower `maxGpus`, or choose another pool"
        if not offered:
            position = next(each.position for each in runtime.source["pools"] if each.data == pool.name)
            others = listing(pool.resources) or "nothing"
            message = f"runtimes ask for {names.NVIDIA_GPU}, but pool {pool.name} offers {others}"
            cure = "choose a pool of whole NVIDIA GPUs, or of MIG slices under strategy single, without `rename`"
        elif most > offered:
            message = f"{name} may ask for {most} GPUs, but a node of pool {pool.name} offers {offered}"
        elif most > 1 and pool.sharing and pool.sharing.fail_requests_greater_than_one:
            message = f"pool {pool.name} fails any pod that asks for more than one shared GPU"
        else:
            continue
        yield Finding("runtime-unschedulable", position, message, cure, pool=pool.name, item=runtime.item)


def multiple_mig_devices(cluster: Cluster) -> Iterator[Finding]:
    for runtime, pool in _placements(cluster):
        if pool.mig and pool.strategy == "single" and 1 < runtime.max_gpus <= pool.resources.get(names.NVIDIA_GPU, 0):
            position = runtime.source["maxGpus"].position
            message = f"{runtime.name} may take {runtime.max_gpus} MIG devices of pool {pool.name}, each isolated"
            cure = "set `maxGpus: 1`, and offer a larger profile"
            yield Finding("multiple-mig-devices", position, message, cure, pool=pool.name, item=runtime.item)


def autoscaled_runtimes(cluster: Cluster) -> Iterator[Finding]:
    for runtime, pool in _placements(cluster):
        if pool.mig and pool.layout_name and "autoscale" in pool.source:
            yield Finding(
                "autoscaled-runtime",
                runtime.source["pools"].key,
                f"{runtime.name} selects the layout of pool {pool.name}, so a re-slice would mislead the autoscaler",
                "change the layout only by adding a pool with new MachineSets, and waive this rule",
                pool=pool.name,
                item=runtime.item,
            )


def untainted_whole_gpus(cluster: Cluster) -> Iterator[Finding]:
    sliced = listing((pool.name for pool in cluster.pools if pool.mig and pool.strategy == "single"), "or", most=4)
    for pool in filter(cluster.knows_devices_of, cluster.pools):
        if sliced and pool.is_whole and not pool.is_tainted and names.NVIDIA_GPU in pool.resources:
            message = f"a request for a slice of {sliced} may take a whole GPU of pool {pool.name}"
            cure = "add `taints: [whole-gpu:NoSchedule]`, and a runtime for this pool"
            yield Finding("whole-gpu-untainted", pool.source.key, message, cure, pool=pool.name)


def unreachable_pools(cluster: Cluster) -> Iterator[Finding]:
    named = _named_pools(cluster)
    if cluster.doubts.about("cloudPak") or named - {pool.name for pool in cluster.pools}:
        return
    for pool in cluster.pools:
        is_usable = names.NVIDIA_GPU in pool.resources and not cluster.doubts.about_setup(pool.name)
        if pool.is_tainted and is_usable and pool.name not in named:
            message = f"pool {pool.name} is tainted and no runtime names it, so Cloud Pak for Data cannot use it"
            cure = "add a runtime for it, or waive this rule if it serves other workloads"
            yield Finding("unreachable-pool", pool.source["taints"].key, message, cure, pool=pool.name)


def manual_uploads(cluster: Cluster) -> Iterator[Finding]:
    for runtime in runtimes(cluster):
        if runtime.is_uploaded or cluster.doubts.about("cloudPak"):
            continue
        if runtime.base:
            message = f"without credentials, nobody uploads {runtime.name}"
            cure = (
                f"set `url` and `credentialsSecret`; or download {runtime.base}, add the nodeAffinity and tolerations "
                f"of {runtime.path}, and upload it as {runtime.name}"
            )
        elif cluster.source["cloudPak"].get("credentialsSecret"):
            message = f"{runtime.name} has the file shape of 4.6 and earlier, which the agent cannot upload"
            cure = f"upload {runtime.path} by hand as {runtime.name}-server.json"
        else:
            continue
        yield Finding("manual-upload", runtime.source.key, message, cure, item=runtime.item)


def guarded_pools(cluster: Cluster) -> set[str]:
    """Return the pools that a runtime pins its users to, and those that `untainted_whole_gpus` reports."""
    return _named_pools(cluster) | {finding.pool for finding in untainted_whole_gpus(cluster) if finding.pool}


def _named_pools(cluster: Cluster) -> set[str]:
    return {name for runtime in runtimes(cluster) for name in runtime.pools}


def outputs(cluster: Cluster) -> Iterator[Output]:
    cloud_pak = cluster.section(CloudPak)
    assert cloud_pak
    for runtime in cloud_pak.runtimes:
        context = {"definition": _definition(runtime, pools_of(cluster, runtime), cloud_pak.placement)}
        reader = Reader.AGENT if runtime.is_uploaded else Reader.PEOPLE
        yield Output(runtime.path, "cloudpak/runtime.json.j2", context, reader)
    if uploads := [runtime for runtime in cloud_pak.runtimes if runtime.is_uploaded]:
        settings, secret = {"cloud_pak": cloud_pak, "runtimes": uploads}, cloud_pak.credentials_secret
        yield Output("cloudpak.json", "cloudpak/upload.json.j2", settings, Reader.AGENT, secret=secret)


def _definition(runtime: Runtime, pools: Sequence[Pool], placement: str) -> dict[str, Any]:
    """Return the whole definition if there is a `baseFile`; otherwise what to add to the `base` definition."""
    scheduling = definitions.scheduling(map(_selector, pools), tolerations(*pools, any_value=True))
    if runtime.definition is None:
        return scheduling
    return definitions.derive(runtime.definition, runtime.name, runtime.display_name, scheduling, placement)


def _selector(pool: Pool) -> dict[str, str]:
    """Return the pool's selector with its MIG config, on which IBM documents that a runtime selects."""
    return node_selector(pool) | ({names.MIG_LABEL: pool.layout_name} if pool.mig and pool.layout_name else {})


CHECKS = (
    unknown_pools,
    unschedulable_runtimes,
    multiple_mig_devices,
    autoscaled_runtimes,
    untainted_whole_gpus,
    unreachable_pools,
    manual_uploads,
)
PART = Part(read, CHECKS, outputs, guarded_pools=guarded_pools)
