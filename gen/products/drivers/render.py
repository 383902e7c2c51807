"""Checks each pool's driver against its GPUs, and renders one NVIDIADriver for each distinct driver."""

import json
from collections.abc import Iterator

from ...core.kube import drivers
from ...core.kube.documents import Json
from ...core.kube.drivers import Driver, Support
from ...core.vendors import switches
from ...core.vendors.nvidia import stopping
from ...model.charts import PLUGIN
from ...model.cluster import Cluster, Pool
from ...model.part import Output, Part, Reader
from ...text.findings import Finding
from . import NVIDIA_DRIVER

_MODULE_TYPE = "kernelModuleType"
_FAILING_ON_PARTIAL_MIG = ("570.124.06", "570.133.20", "570.148.08", "570.158.01")
"""By the GPU operator's release notes, pods stay Pending under these on a node with both MIG and whole GPUs."""
_FOR_3G_BESIDE_4G = Support(first=510)
_NO_EVICTION = {"name": "ENABLE_GPU_POD_EVICTION", "value": "false"}
"""Without automatic upgrades, a starting driver pod would evict GPU pods and then lift anyone's cordon."""


def pools_that_take_no_driver(cluster: Cluster) -> Iterator[Finding]:
    for pool in cluster.pools:
        if "driver" not in pool.source:
            continue
        cure = "remove `driver`"
        if pool.vendor != "nvidia":
            message = f"pool {pool.name} has AMD GPUs, whose operator has one driver for a whole DeviceConfig"
            cure += ", and set spec.driver.version there"
        elif pool.describe_only:
            message = f"pool {pool.name} is `describeOnly`, so gpugen sets no driver on it"
            cure += ", or `describeOnly`"
        elif cluster.nvidia.helm and cluster.nvidia.helm.chart is PLUGIN:
            message = f"the chart {PLUGIN.name} installs no driver"
            cure += ", or install the GPU operator"
        elif keys := stopping(pool.user_labels, *switches.FOR_DRIVER):
            message = f"with {keys[0]}={pool.user_labels[keys[0]]}, no pod would install the driver and report it"
            cure += ", or the label"
        else:
            continue
        yield Finding("invalid-driver", pool.source["driver"].key, message, cure)


def drivers_that_the_gpu_cannot_run(cluster: Cluster) -> Iterator[Finding]:
    for pool in cluster.pools:
        if not pool.driver or cluster.doubts.about("pools", pool.name, "gpu"):
            continue
        gpu, position, module_type = pool.gpu, pool.source["driver"].position, pool.driver.settings.get(_MODULE_TYPE)
        if not gpu.architecture:
            message = f"driver {pool.driver.version} was not checked, as {gpu.name} has no architecture"
            cure = f"set `architecture` under catalog.{gpu.name}"
            yield Finding("driver-unchecked", position, message, cure, pool=pool.name)
        if not gpu.drivers.has_branch(pool.driver.version):
            message = f"driver {pool.driver.version} cannot run {gpu.name} ({gpu.architecture})"
            yield Finding("driver-unsupported", position, message, f"use branch {gpu.drivers.branches}")
        if pool.driver.version in _FAILING_ON_PARTIAL_MIG and pool.mig and pool.mig.whole_gpus:
            message = f"under driver {pool.driver.version}, no pod starts on a node with both MIG and whole GPUs"
            yield Finding("driver-unsupported", position, message, "use 570.172.08 or later")
        if _has_3g_beside_4g(pool) and not _FOR_3G_BESIDE_4G.has_branch(pool.driver.version):
            message = f"driver {pool.driver.version} cannot put a 3g and a 4g slice on one GPU"
            yield Finding("driver-unsupported", position, message, f"use branch {_FOR_3G_BESIDE_4G.branches}")
        if not gpu.drivers.has_modules(module_type):
            yield Finding(
                "driver-unsupported",
                cluster.source["nvidia"]["driver"][_MODULE_TYPE].position,
                f"the {gpu.name} of pool {pool.name} needs {gpu.drivers.modules} kernel modules, not {module_type}",
                "use `auto`, which chooses for each node",
                also=position,
            )


def _has_3g_beside_4g(pool: Pool) -> bool:
    mixes = filter(None, pool.mig.groups if pool.mig else ())
    return any({3, 4} <= {profile.compute for profile, _ in mix.counts} for mix in mixes)


def _spec(driver: Driver) -> Json:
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
    first_users = {pool.driver.version: (pool.driver, pool) for pool in reversed(cluster.pools) if pool.driver}
    for version, (driver, pool) in sorted(first_users.items()):
        annotations = {drivers.SETTINGS_ANNOTATION: json.dumps(driver.settings, sort_keys=True)}
        context = {"name": driver.name, "annotations": annotations, "spec": _spec(driver)}
        path, origin, refs = f"drivers/{version}.yaml", pool.source["driver"].key, [NVIDIA_DRIVER.named(driver.name)]
        yield Output(path, "drivers/driver.yaml.j2", context, Reader.ARGO_CD, origin=origin, objects=refs)


PART = Part(checks=(pools_that_take_no_driver, drivers_that_the_gpu_cannot_run), outputs=outputs)
