"""Reads the `cloudPak` section, and checks that each runtime's pods can run."""

from collections.abc import Iterator

from ... import shares
from ...core import names
from ...findings import Finding, Mistake
from ...inventory.sections import ClusterReader, Part
from ...model import Cluster, Pool
from ...source import Value
from ...wording import listing
from . import exports
from .model import CloudPak, Runtime, has_credentials, is_uploaded, pools_of, runtimes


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
            definition = exports.runtime_definition(*reader.base_file(value))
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
    untainted_whole_gpus,
    unreachable_pools,
    manual_uploads,
)
PART = Part(read, _CHECKS, guarded_pools)
