"""Cloud Pak for Data: runtime definitions that send a user's notebook to the right pool."""

from collections.abc import Iterator
from typing import Any

from ..agent.tasks import definitions
from ..core import names
from ..core.taints import tolerations_for
from ..findings import Finding
from ..model import Cluster, Pool, Runtime
from ..wording import listing, quoted, suggest
from .output import Output, Reader


def unknown_pools(cluster: Cluster) -> Iterator[Finding]:
    known = [pool.name for pool in cluster.pools]
    for runtime in cluster.runtimes:
        for name in runtime.source["pools"]:
            if name.data not in known and not cluster.doubts.about("pools", name.data):
                cure = suggest(name.data, known) if known else "add the pool"
                yield Finding("unknown-pool", name.position, f"there is no pool {quoted(name.data)}", cure)


def _placements(cluster: Cluster) -> Iterator[tuple[Runtime, Pool]]:
    """Each runtime with each of its pools whose resources are beyond doubt."""
    for runtime in cluster.runtimes:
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
        yield Finding("runtime-unschedulable", position, message, cure, pool=pool.name, runtime=runtime.name)


def multiple_mig_devices(cluster: Cluster) -> Iterator[Finding]:
    for runtime, pool in _placements(cluster):
        if pool.mig and pool.strategy == "single" and 1 < runtime.max_gpus <= pool.resources.get(names.NVIDIA_GPU, 0):
            yield Finding(
                "multiple-mig-devices",
                runtime.source["maxGpus"].position,
                f"{runtime.name} may take {runtime.max_gpus} MIG devices of pool {pool.name}, each isolated",
                "set `maxGpus: 1`, and offer a larger profile",
                pool=pool.name,
                runtime=runtime.name,
            )


def untainted_whole_gpus(cluster: Cluster) -> Iterator[Finding]:
    sliced = [pool.name for pool in cluster.pools if pool.mig and pool.strategy == "single"]
    if not cluster.cloud_pak or not sliced or cluster.doubts.about("nvidia"):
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
    named = {name for runtime in cluster.runtimes for name in runtime.pools}
    if not cluster.cloud_pak or cluster.doubts.about("cloudPak") or named - {pool.name for pool in cluster.pools}:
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
    for runtime in cluster.runtimes:
        if is_uploaded(cluster, runtime) or cluster.doubts.about("cloudPak"):
            continue
        file = f"runtimes/{runtime.name}.json"
        if runtime.base:
            message = f"without credentials, nobody uploads {runtime.name}"
            cure = (
                f"set `url` and `credentialsSecret`; or download {runtime.base}, add the nodeAffinity and tolerations "
                f"of {file}, and upload it as {runtime.name}"
            )
        elif cluster.cloud_pak and cluster.cloud_pak.credentials_secret:
            message = f"{runtime.name} has the file shape of 4.6 and earlier, which the agent cannot upload"
            cure = f"upload {file} by hand as {runtime.name}-server.json"
        else:
            continue
        yield Finding("manual-upload", runtime.source.key, message, cure, runtime=runtime.name)


CHECKS = (
    unknown_pools,
    unschedulable_runtimes,
    multiple_mig_devices,
    untainted_whole_gpus,
    unreachable_pools,
    manual_uploads,
)


def pools_of(cluster: Cluster, runtime: Runtime) -> list[Pool]:
    return [pool for pool in cluster.pools if pool.name in runtime.pools]


def is_uploaded(cluster: Cluster, runtime: Runtime) -> bool:
    """Whether the agent uploads it."""
    has_credentials = bool(cluster.cloud_pak and cluster.cloud_pak.credentials_secret)
    return has_credentials and (runtime.definition is None or definitions.is_api_shape(runtime.definition))


def definition(cluster: Cluster, runtime: Runtime) -> dict[str, Any]:
    """The whole definition if there is a `baseFile`; otherwise what to add to the base."""
    assert cluster.cloud_pak
    pools = pools_of(cluster, runtime)
    tolerations = tolerations_for(taint for pool in pools for taint in pool.taints)
    scheduling = definitions.scheduling(map(_affinity_labels, pools), tolerations)
    if runtime.definition is None:
        return scheduling
    return definitions.derive(
        runtime.definition, runtime.name, runtime.display_name, scheduling, cluster.cloud_pak.placement
    )


def _affinity_labels(pool: Pool) -> dict[str, str]:
    keys = [names.POOL_LABEL, names.MIG_LABEL] if pool.mig else [names.POOL_LABEL]
    return {key: pool.labels[key] for key in keys}


def outputs(cluster: Cluster) -> Iterator[Output]:
    for runtime in cluster.runtimes:
        reader = Reader.AGENT if is_uploaded(cluster, runtime) else Reader.PEOPLE
        context = {"definition": definition(cluster, runtime)}
        yield Output(f"runtimes/{runtime.name}.json", "cloudpak/runtime.json.j2", context, reader)
    if uploads := [runtime for runtime in cluster.runtimes if is_uploaded(cluster, runtime)]:
        settings = {"cloud_pak": cluster.cloud_pak, "runtimes": uploads}
        yield Output("cloudpak.json", "cloudpak/upload.json.j2", settings, Reader.AGENT)
