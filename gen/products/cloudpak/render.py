"""Renders the runtime definitions, and the settings with which the agent uploads them."""

from collections.abc import Iterator, Sequence
from typing import Any

from ...agent.tasks import definitions
from ...core.kube.names import MIG_LABEL
from ...model.cluster import Cluster, Pool
from ...model.placement import node_selector, tolerations
from ...render.part import Output, Part, Reader
from .inventory import CloudPak, Runtime, is_uploaded, pools_of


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


PART = Part(outputs)
