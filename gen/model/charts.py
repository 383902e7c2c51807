"""The vendors' Helm charts: under which key each takes a field of its operator's object, and its defaults."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..core.kube.documents import Path
from ..core.kube.taints import NVIDIA_TAINT, Toleration


class Chart(NamedTuple):
    name: str
    namespace: str
    """Where the vendor's instructions install it."""
    object_name: str
    """That of its ClusterPolicy, DeviceConfig or DaemonSet."""
    prefix: str | None
    """What a field's key has in place of `spec.`. None if the chart takes only the fields under `renamed`."""
    renamed: Mapping[str, str]
    """The keys that do not follow from the prefix, by the field's path without `spec`."""
    companions: Mapping[str, Mapping[str, object]]
    """The further values that a key, or any key that starts with it, needs in order to take effect."""
    tolerations: Sequence[Toleration]
    nfd_key: str
    """The key for the tolerations of Node Feature Discovery's workers."""
    nfd_tolerations: Sequence[Toleration]

    def key(self, path: Path) -> str:
        """Return the key for a field. It is empty if the chart has none."""
        dotted = ".".join(path[1:])
        return self.renamed.get(dotted, "" if self.prefix is None else self.prefix + dotted)


class Helm(NamedTuple):
    """A vendor's `helm` setting."""

    chart: Chart
    tolerations: Sequence[Toleration] = ()
    nfd_tolerations: Sequence[Toleration] = ()
    """The team's own, for the operator's pods and for Node Feature Discovery."""
    values_namespace: str | None = None
    has_default_tolerations: bool = True
    """Whether the release has the chart's own too. The team's values may have replaced them."""
    operand_tolerations: Sequence[Toleration] = ()
    """For the pods other than the driver's, where each has a list of its own. If empty, they get the driver's."""

    @property
    def kept(self) -> list[Toleration]:
        """The tolerations that a list in the values must repeat, as it replaces every other."""
        return _merged(self.chart.tolerations if self.has_default_tolerations else (), self.tolerations)

    @property
    def kept_for_nfd(self) -> list[Toleration]:
        return _merged(self.chart.nfd_tolerations, self.nfd_tolerations or self.tolerations)


def _merged(defaults: Sequence[Toleration], own: Sequence[Toleration]) -> list[Toleration]:
    """Return the team's list after the defaults that it lacks. Its order stays, as a new one would restart pods."""
    return [*(default for default in defaults if not any(_covers(each, default) for each in own)), *own]


def _covers(wide: Toleration, narrow: Toleration) -> bool:
    """Return whether one toleration matches every taint that the other does."""
    if wide.get("operator") != "Exists" or "tolerationSeconds" in wide:
        return wide == narrow
    return all(wide.get(part) in (None, "", narrow.get(part)) for part in ("key", "effect"))


def _equal(key: str, value: str = "", effect: str = "NoSchedule") -> Toleration:
    return {"key": key, "operator": "Equal", "value": value, "effect": effect}


_MASTER = _equal("node-role.kubernetes.io/master")

OPERATOR = Chart(  # NVIDIA/gpu-operator, deployments/gpu-operator, 24.9 to 26.7
    name="gpu-operator",
    namespace="gpu-operator",
    object_name="cluster-policy",
    prefix="",
    renamed={},
    # With a team's `create: true`, Helm would claim gpugen's ConfigMap, and fail.
    companions={
        "migManager.config.name": {"migManager.config.create": False, "migManager.config.default": ""},
        "devicePlugin.config.name": {"devicePlugin.config.create": False},
        "dcgmExporter.config.name": {"dcgmExporter.config.create": False},
    },
    tolerations=[NVIDIA_TAINT.toleration],
    nfd_key="node-feature-discovery.worker.tolerations",
    nfd_tolerations=[_MASTER, _equal("node-role.kubernetes.io/control-plane"), NVIDIA_TAINT.toleration],
)
PLUGIN = Chart(  # NVIDIA/k8s-device-plugin, deployments/helm/nvidia-device-plugin, 0.20
    name="nvidia-device-plugin",
    namespace="nvidia-device-plugin",
    object_name="nvidia-device-plugin",
    prefix=None,
    renamed={
        "daemonsets.tolerations": "tolerations",
        "mig.strategy": "migStrategy",
        "devicePlugin.config.name": "config.name",
    },
    # The chart refuses a map beside a name. By default, a node without the label would take the file's only entry.
    companions={"config.name": {"config.map": None, "config.fallbackStrategies": ["empty"]}},
    tolerations=[{"key": "CriticalAddonsOnly", "operator": "Exists"}, NVIDIA_TAINT.toleration],
    nfd_key="nfd.worker.tolerations",
    nfd_tolerations=[_MASTER, _equal(NVIDIA_TAINT.key, "present")],
)
AMD_OPERATOR = Chart(  # ROCm/gpu-operator, helm-charts-k8s, 1.5.1
    name="gpu-operator-charts",
    namespace="kube-amd-gpu",
    object_name="default",
    prefix="deviceConfig.spec.",
    renamed={},
    # Without it, an upgrade leaves the DeviceConfig as it is, and reports success.
    companions={"deviceConfig.": {"crds.defaultCR.upgrade": True}},
    tolerations=[],
    nfd_key="node-feature-discovery.worker.tolerations",
    nfd_tolerations=[
        _equal("amd-dcm", "up", "NoExecute"),
        {"key": "amd-gpu-unhealthy", "operator": "Exists", "effect": "NoSchedule"},
    ],
)
CHARTS = {"nvidia": (OPERATOR, PLUGIN), "amd": (AMD_OPERATOR,)}
"""By vendor. The first is the default."""
