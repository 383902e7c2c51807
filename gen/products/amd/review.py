"""Verifies that gpugen's file of profiles holds what the pools' labels name, and that drivers can be upgraded."""

from collections.abc import Iterator

from ...core.vendors import DCM
from ...model.cluster import Cluster
from ...observe import configs
from ...observe.cluster import Observation
from ...observe.dump import Object
from ...text.findings import Finding
from ...text.wording import listing
from ...views.part import Part


def _wrong_profiles(cluster: Cluster, live: Object) -> list[str]:
    found = configs.dcm_profiles(live)
    wanted = {pool.partition.derived_name: pool.partition.gpus for pool in cluster.configured("amd") if pool.partition}
    return [n for n, gpus in wanted.items() if n not in found or found[n].modes(len(gpus)) != dict(enumerate(gpus))]


def taints_that_stall_driver_upgrades(cluster: Cluster, seen: Observation) -> Iterator[Finding]:
    """Find a taint that keeps off the pod with which the operator reboots a node. Its tolerations are fixed."""
    config = seen.find("DeviceConfig", cluster.amd.device_config, cluster.amd.namespace)
    if not (config and _reboots_for_upgrades(config)):
        return
    for pool in cluster.pools_of("amd"):
        if taints := [str(taint) for taint in pool.taints if taint.repels]:
            yield Finding(
                "amd-reboot-taint",
                pool.source["taints"].key,
                f"a driver upgrade would stall here, as the operator's reboot pod does not tolerate {listing(taints)}",
                "take the taint off for the upgrade, or set driver.upgradePolicy.rebootRequired to false in the "
                "DeviceConfig and reboot the nodes yourself",
                pool=pool.name,
            )


def _reboots_for_upgrades(config: Object) -> bool:
    driver = config.setting("driver")
    policy = driver["upgradePolicy"]
    if not (driver["enable"].flag and policy):
        return False
    return all(policy[switch].text != "false" for switch in ("enable", "rebootRequired"))  # each is on by default


PART = Part(config_maps={DCM.reference: _wrong_profiles}, findings=taints_that_stall_driver_upgrades)
