"""The `cloudPak` section as data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...agent.tasks import definitions
from ...model import Cluster, Pool
from ...source import Value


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
