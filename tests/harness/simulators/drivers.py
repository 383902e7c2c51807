"""NVIDIA's GPU operator 26.7 with NVIDIADrivers switched on. No driver is loaded, and nothing is ever upgraded.

It follows internal/nvidiadriver and manifests/state-driver of NVIDIA/gpu-operator (a22dbf67), and `uninstallDriver` of
NVIDIA/k8s-driver-manager (bd62ca7d).
"""

import time

from ..objects import dig, labels_of, manifest, name_of, taints_of, tolerates
from . import device_plugin
from .host import AUTOMATIC_TOLERATIONS
from .nvidia import DEFAULT_TOLERATIONS, DRIVER, MIG_MANAGER, PLUGIN, NvidiaHost

OWNER, VERSION = "nvidia.com/gpu-operator.driver.owner", "nvidia.com/cuda.driver-version.full"
PRESENT = {"nvidia.com/gpu.present": "true"}


def nvidia_driver(name="default", version="580.95.05", **spec):
    """An object of the user's. The one named `default` is as the Helm chart writes it."""
    chart = {
        "default": name == "default",
        "repository": "nvcr.io/nvidia",
        "image": "driver",
        "version": version,
        "kernelModuleType": "auto",
        "usePrecompiled": False,
        "driverType": "gpu",
        "manager": {"repository": "nvcr.io/nvidia/cloud-native", "image": "k8s-driver-manager", "version": "v0.12.0"},
        "rdma": {"enabled": False, "useHostMofed": False},
        "gdrcopy": {"enabled": False, "repository": "nvcr.io/nvidia/cloud-native", "image": "gdrdrv"},
    }
    spec = {key: value for key, value in (chart | spec).items() if value is not None}
    return {"apiVersion": "nvidia.com/v1alpha1", "kind": "NVIDIADriver", "metadata": {"name": name}, "spec": spec}


class DriverOperator:
    """What the operator and a driver pod decide, apart from how a cluster stores it."""

    def __init__(self):
        self.missing_images, self.broken_builds = set(), set()
        """Versions whose image the registry lacks, and whose module does not compile."""

    def owner(self, drivers, nodes, node):
        """Return the NVIDIADriver that runs a pod on the node. A conflict anywhere freezes every node's owner."""
        defaults = [driver for driver in drivers if driver["spec"].get("default")]
        others = [driver for driver in drivers if driver not in defaults]
        matches = {name_of(each): [driver for driver in others if _selects(driver, each)] for each in nodes}
        if len(defaults) > 1 or any(len(found) > 1 for found in matches.values()):
            kept = (driver for driver in drivers if name_of(driver) == labels_of(node).get(OWNER))
            return next((driver for driver in kept if _selects(driver, node)), None)
        return next(iter(matches[name_of(node)] or defaults), None)

    def pod(self, driver, node, namespace):
        """Return the driver's pod for the node, or None if a taint keeps it off."""
        tolerations = [*DEFAULT_TOLERATIONS, *driver["spec"].get("tolerations", ()), *AUTOMATIC_TOLERATIONS]
        if not all(tolerates(tolerations, t) for t in taints_of(node) if t["effect"] != "PreferNoSchedule"):
            return None
        app = f"nvidia-gpu-driver-{name_of(driver)}"
        spec = {
            "nodeName": name_of(node),
            "nodeSelector": {**driver["spec"].get("nodeSelector", {}), OWNER: name_of(driver)},
            "tolerations": tolerations,
            "containers": [{"name": "nvidia-driver-ctr", "image": _image(driver)}],
        }
        labels = {"app": app, "app.kubernetes.io/component": "nvidia-driver"}
        pod = manifest("Pod", f"{app}-{name_of(node)}", namespace, labels=labels, spec=spec)
        pod["metadata"]["ownerReferences"] = [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": app, "uid": app}]
        return pod

    def status(self, driver, model, *, is_built):
        """Return the status of the driver's pod. The kubelet gives up on nothing, so a fault ends with its cause."""
        version, state, restarts = driver["spec"]["version"], {"running": {}}, 0
        is_dropped = model.family == "volta" and int(version[:3]) > 580
        if version in self.missing_images:
            state = {"waiting": {"reason": "ImagePullBackOff"}}
        elif is_built and (version in self.broken_builds or is_dropped):
            state, restarts = {"waiting": {"reason": "CrashLoopBackOff"}}, 3
        is_ready = is_built and "running" in state
        container = {"name": "nvidia-driver-ctr", "image": _image(driver), "imageID": "", "ready": is_ready}
        return {
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": str(is_ready)}],
            "containerStatuses": [container | {"state": state, "restartCount": restarts}],
        }

    def lifts_cordon(self, driver):
        """Return whether a starting pod uncordons its node, as it does once it has evicted pods by itself."""
        variables = {each["name"]: each["value"] for each in dig(driver, "spec", "manager", "env", default=[])}
        is_upgraded = dig(driver, "spec", "upgradePolicy", "autoUpgrade") is not False
        return not is_upgraded and variables.get("ENABLE_GPU_POD_EVICTION") != "false"


def _selects(driver, node):
    return driver["spec"].get("nodeSelector", {}).items() <= labels_of(node).items()


def _image(driver):
    return "{repository}/{image}:{version}-ubuntu24.04".format(**driver["spec"])


def is_ready(pod):
    return dig(pod, "status", "conditions", default=[{}])[0].get("status") == "True"


def without_instances(layout):
    """MIG mode outlasts a driver, and the instances do not."""
    return tuple(None if gpu is None else () for gpu in layout)


class DriverHost(NvidiaHost):
    """A node on the real API server, whose driver comes from an NVIDIADriver."""

    BUILD_SECONDS = 0.3

    def __init__(self, sim, operator, name, model, gpus, config=None):
        super().__init__(sim, name, model, gpus, config, None)
        self.operator, self.version, self._built_at, self._status = operator, None, 0, None

    def tick(self, node, pods):
        self.node, sim = node, self.sim
        driver = self.operator.owner(sim.mirror.all("NVIDIADriver"), sim.mirror.all("Node"), node)
        self.set_labels({OWNER: driver and name_of(driver)})
        pod = next((pod for pod in pods if OWNER in pod["spec"].get("nodeSelector", ())), None)
        if pod and pod["spec"]["nodeSelector"][OWNER] != self.label(OWNER):
            self._stop(pod)
        elif driver and (pod := pod or self._start(driver)):
            is_built = time.monotonic() >= self._built_at
            status = self.operator.status(driver, self.model, is_built=is_built)
            if status != self._status:
                self._status, path = status, f"{name_of(pod)}/status"
                pod = sim.wrote(sim.api.patch("Pod", path, {"status": status}, sim.nvidia_namespace))
            self.version = driver["spec"]["version"] if is_ready(pod) else None
            if not is_built:
                sim.keep_ticking()
        super().tick(self.node, pods)

    def _stop(self, pod):
        self.sim.kubelet.remove(pod)
        self.version, self.layout = None, without_instances(self.layout)
        if busy := self.gpu_pods():
            self.report("driver-stopped-under-gpu-pod", ", ".join(busy))

    def _start(self, driver):
        pod = self.operator.pod(driver, self.node, self.sim.nvidia_namespace)
        self._built_at, self._status = 0 if self.booting else time.monotonic() + self.BUILD_SECONDS, None
        if pod and self.operator.lifts_cordon(driver):
            self.node = self.sim.wrote(self.sim.api.patch("Node", self.name, {"spec": {"unschedulable": None}}))
        return pod and self.sim.wrote(self.sim.api.create(pod))

    def daemon_sets(self):
        stopped = [DRIVER] if self.version else [DRIVER, MIG_MANAGER, PLUGIN]
        return [each for each in super().daemon_sets() if each.name not in stopped]

    def discovery(self):
        """Without a driver, the labels stay as they were."""
        if not (self.version and PLUGIN in self.running and self.plugin_settings):
            return {}, None
        resources, labels = device_plugin.discover(self.model, self.layout, *self.plugin_settings)
        return resources, labels | {VERSION: self.version}
