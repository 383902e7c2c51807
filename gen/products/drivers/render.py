"""Renders one NVIDIADriver for each distinct driver."""

import json
from collections.abc import Iterator

from ...core.kube import drivers
from ...core.kube.documents import Json
from ...core.kube.drivers import Driver
from ...model.cluster import Cluster
from ...render.part import Output, Part, Reader
from . import NVIDIA_DRIVER

_NO_EVICTION = {"name": "ENABLE_GPU_POD_EVICTION", "value": "false"}
"""Without automatic upgrades, a starting driver pod would evict GPU pods and then lift anyone's cordon."""


def spec_of(driver: Driver) -> Json:
    manager = driver.settings.get("manager", {})
    return {
        "version": driver.version,
        **drivers.DEFAULTS,
        **dict(sorted(driver.settings.items())),
        "manager": manager | {"env": [*manager.get("env", ()), _NO_EVICTION]},
        "default": False,
        "nodeSelector": {drivers.LABEL: driver.digest},
        # The label alone decides where it runs, so no new taint can stop a driver or call for a new pod.
        "tolerations": [{"operator": "Exists"}],
        "upgradePolicy": {"autoUpgrade": False},
    }


def outputs(cluster: Cluster) -> Iterator[Output]:
    first_users = {pool.driver.version: pool for pool in reversed(cluster.pools) if pool.driver}
    for version, pool in sorted(first_users.items()):
        assert pool.driver
        context = {
            "name": pool.driver.name,
            "annotations": {drivers.SETTINGS_ANNOTATION: json.dumps(pool.driver.settings, sort_keys=True)},
            "spec": spec_of(pool.driver),
        }
        path, origin, refs = (
            f"drivers/{version}.yaml",
            pool.source["driver"].key,
            [NVIDIA_DRIVER.named(pool.driver.name)],
        )
        yield Output(path, "drivers/driver.yaml.j2", context, Reader.ARGO_CD, origin=origin, objects=refs)


PART = Part(outputs)
