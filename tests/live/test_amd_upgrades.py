"""What `verify` says of a taint that keeps the reboot pod of AMD's driver upgrade off a pool."""

import pytest

from tests.live.manifests import amd_node, device_config

POOL = "version: 1\npools:\n  a:\n    gpu: MI300X\n    gpusPerNode: 8\n    nodes: [n1]\n    taints: [{}]\n"
UPGRADES = {"enable": True, "upgradePolicy": {"enable": True, "rebootRequired": True}}


@pytest.mark.parametrize(
    ("taint", "driver", "is_reported"),
    [
        ("amd.com/gpu:NoSchedule", UPGRADES, True),
        ("team=ml:NoExecute", UPGRADES, True),
        ("team=ml:NoSchedule", UPGRADES | {"upgradePolicy": {"enable": True}}, True),
        ("team=ml:NoSchedule", UPGRADES | {"upgradePolicy": {"rebootRequired": True}}, True),
        ("team=ml:NoSchedule", {"enable": True}, False),
        ("team=ml:PreferNoSchedule", UPGRADES, False),
        ("team=ml:NoSchedule", UPGRADES | {"enable": False}, False),
        ("team=ml:NoSchedule", UPGRADES | {"upgradePolicy": {"enable": False, "rebootRequired": True}}, False),
        ("team=ml:NoSchedule", UPGRADES | {"upgradePolicy": {"enable": True, "rebootRequired": False}}, False),
    ],
)
def test_a_taint_is_reported_where_upgrades_reboot(verify, taint, driver, is_reported):
    config = device_config()
    config["spec"]["driver"] = driver
    found = verify(POOL.format(taint), amd_node("n1"), config)
    warnings = [(line, taint in message) for rule, line, message in found if rule == "amd-reboot-taint"]
    assert warnings == [(7, True)] * is_reported
