"""Reads the `cloudPak` section and the definitions that it names, and checks that each runtime's pods can run."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...agent.tasks import definitions
from ...core.kube import names
from ...core.kube.names import MIG_LABEL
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
    source: Value = field(compare=False, repr=False)


class CloudPak(NamedTuple):
    url: str | None
    credentials_secret: str | None
    placement: str
    runtimes: tuple[Runtime, ...]


def runtimes(cluster: Cluster) -> tuple[Runtime, ...]:
    cloud_pak = cluster.section(CloudPak)
    return cloud_pak.runtimes if cloud_pak else ()


def has_credentials(cluster: Cluster) -> bool:
    cloud_pak = cluster.section(CloudPak)
    return bool(cloud_pak and cloud_pak.credentials_secret)


def pools_of(cluster: Cluster, runtime: Runtime) -> list[Pool]:
    return [pool for pool in cluster.pools if pool.name in runtime.pools]


def is_uploaded(cluster: Cluster, runtime: Runtime) -> bool:
    """Return whether the agent uploads it. Otherwise a person must."""
    return has_credentials(cluster) and (runtime.definition is None or definitions.is_api_shape(runtime.definition))


def runtime_definition(file: File, blame: Position) -> dict[str, Any]:
    cure = "save the reply to GET /v2/runtime_definitions/GUID?include=launch_configuration, or a NAME-server.json file"
    too_deep = Mistake(
        "too-large", blame, f"values in {file.path} nest more than {limits.INVENTORY_NESTING} deep", cure
    )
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
    if _depth(definition) > limits.INVENTORY_NESTING:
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


def read(reader: ClusterReader) -> CloudPak:
    section = reader.document["cloudPak"]
    if "credentialsSecret" in section and "url" not in section and not reader.report.doubts.about("cloudPak", "url"):
        cure = "add `url`, the address of the route `cpd`"
        finding = Finding("schema", section["credentialsSecret"].key, "`credentialsSecret` needs `url`", cure)
        reader.report.add(finding, "cloudPak", "url")
    url = section.get("url")
    entries = (_runtime(reader, name, value) for name, value in reader.named_files(section["runtimes"]))
    return CloudPak(
        url and url.rstrip("/"),
        section.get("credentialsSecret"),
        reader.setting("cloudPak", "placement"),
        tuple(entries),
    )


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
            definition = runtime_definition(*reader.base_file(value))
    return Runtime(
        name=name,
        display_name=value.get("displayName", name),
        pools=tuple(sorted(set(value.get("pools", ())))),
        max_gpus=reader.setting(*path, "maxGpus"),
        base=value.get("base"),
        definition=definition,
        source=value,
    )


def unknown_pools(cluster: Cluster) -> Iterator[Finding]:
    for runtime in runtimes(cluster):
        for name in runtime.source["pools"]:
            yield from shares.unknown_pool(cluster, name.data, name.position)


def _placements(cluster: Cluster) -> Iterator[tuple[Runtime, Pool]]:
    """Yield each runtime with each of its pools, except those whose resources a mistake has left unknown."""
    for runtime in runtimes(cluster):
        for pool in pools_of(cluster, runtime):
            if not (cluster.doubts.about_setup(pool.name) or cluster.doubts.about("nvidia")):
                yield runtime, pool


def unschedulable_runtimes(cluster: Cluster) -> Iterator[Finding]:
    for runtime, pool in _placements(cluster):
        offered = pool.resources.get(names.NVIDIA_GPU, 0)
        position = runtime.source["maxGpus"].position
        cure = "lower `maxGpus`, or choose another pool"
        if not offered:
            position = next(name.position for name in runtime.source["pools"] if name.data == pool.name)
            others = listing(pool.resources) or "nothing"
            message = f"runtimes ask for {names.NVIDIA_GPU}, but pool {pool.name} offers {others}"
            cure = "choose a pool of whole NVIDIA GPUs, or of MIG slices under strategy single, without `rename`"
        elif runtime.max_gpus > offered:
            message = (
                f"{runtime.name} may ask for {runtime.max_gpus} GPUs, but a node of pool {pool.name} offers {offered}"
            )
        elif runtime.max_gpus > 1 and pool.sharing and pool.sharing.fail_requests_greater_than_one:
            message = f"pool {pool.name} fails any pod that asks for more than one shared GPU"
        else:
            continue
        yield Finding("runtime-unschedulable", position, message, cure, pool=pool.name, item=("runtime", runtime.name))


def multiple_mig_devices(cluster: Cluster) -> Iterator[Finding]:
    for runtime, pool in _placements(cluster):
        if pool.mig and pool.strategy == "single" and 1 < runtime.max_gpus <= pool.resources.get(names.NVIDIA_GPU, 0):
            yield Finding(
                "multiple-mig-devices",
                runtime.source["maxGpus"].position,
                f"{runtime.name} may take {runtime.max_gpus} MIG devices of pool {pool.name}, each isolated",
                "set `maxGpus: 1`, and offer a larger profile",
                pool=pool.name,
                item=("runtime", runtime.name),
            )


def autoscaled_runtimes(cluster: Cluster) -> Iterator[Finding]:
    for runtime, pool in _placements(cluster):
        if pool.mig and pool.layout_name and "autoscale" in pool.source:
            yield Finding(
                "autoscaled-runtime",
                runtime.source["pools"].key,
                f"{runtime.name} selects the layout of pool {pool.name}, so a re-slice would mislead the autoscaler",
                "change the layout only by adding a pool with new MachineSets, and waive this rule",
                pool=pool.name,
                item=("runtime", runtime.name),
            )


def untainted_whole_gpus(cluster: Cluster) -> Iterator[Finding]:
    sliced = [pool.name for pool in cluster.pools if pool.mig and pool.strategy == "single"]
    if not sliced or cluster.doubts.about("nvidia"):
        return
    for pool in cluster.pools_of("nvidia"):
        exposed = pool.is_whole and not pool.is_tainted and names.NVIDIA_GPU in pool.resources
        if exposed and not cluster.doubts.about_setup(pool.name):
            yield Finding(
                "whole-gpu-untainted",
                pool.source.key,
                f"a request for a slice of {listing(sliced, 'or', 4)} may take a whole GPU of pool {pool.name}",
                "add `taints: [whole-gpu:NoSchedule]`, and a runtime for this pool",
                pool=pool.name,
            )


def unreachable_pools(cluster: Cluster) -> Iterator[Finding]:
    named = {name for runtime in runtimes(cluster) for name in runtime.pools}
    if cluster.doubts.about("cloudPak") or named - {pool.name for pool in cluster.pools}:
        return
    for pool in cluster.pools:
        usable = names.NVIDIA_GPU in pool.resources and not cluster.doubts.about_setup(pool.name)
        if pool.is_tainted and usable and pool.name not in named:
            yield Finding(
                "unreachable-pool",
                pool.source["taints"].key,
                f"pool {pool.name} is tainted and no runtime names it, so Cloud Pak for Data cannot use it",
                "add a runtime for it, or waive this rule if it serves other workloads",
                pool=pool.name,
            )


def manual_uploads(cluster: Cluster) -> Iterator[Finding]:
    for runtime in runtimes(cluster):
        if is_uploaded(cluster, runtime) or cluster.doubts.about("cloudPak"):
            continue
        file = f"runtimes/{runtime.name}.json"
        if runtime.base:
            message = f"without credentials, nobody uploads {runtime.name}"
            cure = (
                f"set `url` and `credentialsSecret`; or download {runtime.base}, add the nodeAffinity and tolerations "
                f"of {file}, and upload it as {runtime.name}"
            )
        elif has_credentials(cluster):
            message = f"{runtime.name} has the file shape of 4.6 and earlier, which the agent cannot upload"
            cure = f"upload {file} by hand as {runtime.name}-server.json"
        else:
            continue
        yield Finding("manual-upload", runtime.source.key, message, cure, item=("runtime", runtime.name))


def guarded_pools(cluster: Cluster) -> set[str]:
    """Return the pools that a runtime pins its users to, and those that `untainted_whole_gpus` reports."""
    pinned = {name for runtime in runtimes(cluster) for name in runtime.pools}
    return pinned | {finding.pool for finding in untainted_whole_gpus(cluster) if finding.pool}


_CHECKS = (
    unknown_pools,
    unschedulable_runtimes,
    multiple_mig_devices,
    autoscaled_runtimes,
    untainted_whole_gpus,
    unreachable_pools,
    manual_uploads,
)


def outputs(cluster: Cluster) -> Iterator[Output]:
    cloud_pak = cluster.section(CloudPak)
    assert cloud_pak
    uploads = [runtime for runtime in cloud_pak.runtimes if is_uploaded(cluster, runtime)]
    for runtime in cloud_pak.runtimes:
        reader = Reader.AGENT if runtime in uploads else Reader.PEOPLE
        context = {"definition": _definition(runtime, pools_of(cluster, runtime), cloud_pak.placement)}
        yield Output(f"runtimes/{runtime.name}.json", "cloudpak/runtime.json.j2", context, reader)
    if uploads:
        settings = {"cloud_pak": cloud_pak, "runtimes": uploads}
        secret = cloud_pak.credentials_secret
        yield Output("cloudpak.json", "cloudpak/upload.json.j2", settings, Reader.AGENT, secret=secret)


def _definition(runtime: Runtime, pools: Sequence[Pool], placement: str) -> dict[str, Any]:
    """Return the whole definition if there is a `baseFile`; otherwise what to add to the `base` definition."""
    scheduling = definitions.scheduling(map(_selector, pools), tolerations(*pools, any_value=True))
    if runtime.definition is None:
        return scheduling
    return definitions.derive(runtime.definition, runtime.name, runtime.display_name, scheduling, placement)


def _selector(pool: Pool) -> dict[str, str]:
    """Return the pool's selector with its MIG config, on which IBM documents that a runtime selects."""
    return node_selector(pool) | ({MIG_LABEL: pool.layout_name} if pool.mig and pool.layout_name else {})


PART = Part(read, _CHECKS, outputs, guarded_pools=guarded_pools)
