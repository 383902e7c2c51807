"""A node under NVIDIA's GPU operator."""

import contextlib

from ..api import ignoring
from ..objects import dig
from . import device_plugin, mig
from .host import DaemonSet, Host
from .nvidia_gpus import MODELS

NAMESPACE = "nvidia-gpu-operator"
DRIVER, MIG_MANAGER, PLUGIN = "nvidia-driver-daemonset", "nvidia-mig-manager", "nvidia-device-plugin-daemonset"
DEFAULT_TOLERATIONS = [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}]


class NvidiaHost(Host):
    def __init__(self, sim, name, model, gpus, config, layout):
        self.model, self.plugin_settings, self._first_config = MODELS[model], None, config
        self._first_policy = next((policy["spec"] for policy in sim.api.list("ClusterPolicy")), {})
        layout = tuple(map(mig.instances, layout or [None] * gpus))
        if config:
            config_map = dig(self._first_policy, "migManager", "config", "name")
            text = mig.BUILT_INS
            if config_map:
                text = sim.api.get("ConfigMap", config_map, sim.nvidia_namespace)["data"]["config.yaml"]
            layout = mig.resolve(text, config, self.model, layout)
        super().__init__(sim, name, layout)

    def first_look(self):
        strategy = dig(self._first_policy, "mig", "strategy", default="none")
        resources, labels = device_plugin.discover(self.model, self.layout, strategy, {})
        labels |= {"feature.node.kubernetes.io/pci-10de.present": "true", "nvidia.com/gpu.present": "true"}
        labels |= {"nvidia.com/gpu.deploy.driver": "true", mig.DEPLOY_PLUGIN: "true"}
        if self.model.profiles:
            labels["nvidia.com/gpu.deploy.mig-manager"] = "true"
            if config := self._first_config or dig(self._first_policy, "migManager", "config", "default"):
                labels |= {mig.CONFIG: config, mig.STATE: "success"}
        return resources, labels

    def tick(self, node, pods):
        self.node = node
        self._policy = next((policy["spec"] for policy in self.sim.mirror.all("ClusterPolicy")), None)
        default = dig(self._policy, "migManager", "config", "default")
        if default and self.model.profiles and not self.label(mig.CONFIG):
            self._label_by_default(default)
        had_driver = DRIVER in self.running
        super().tick(self.node, pods)
        if had_driver and DRIVER not in self.running and (busy := self.gpu_pods()):
            self.report("driver-stopped-under-gpu-pod", ", ".join(busy))

    def _label_by_default(self, default):
        metadata = {"resourceVersion": self.node["metadata"]["resourceVersion"], "labels": {mig.CONFIG: default}}
        self.sim.keep_ticking()
        with ignoring(409):
            self.node = self.sim.wrote(self.sim.api.patch("Node", self.name, {"metadata": metadata}))

    def daemon_sets(self):
        daemon_sets, policy = super().daemon_sets(), self._policy
        if policy is None:
            return daemon_sets
        # A list in the ClusterPolicy replaces the default.
        tolerations = dig(policy, "daemonsets", "tolerations") or DEFAULT_TOLERATIONS

        def operand(name, component=None, **options):
            labels = {"app": name, "app.kubernetes.io/managed-by": "gpu-operator"}
            labels |= {"app.kubernetes.io/component": component} if component else {}
            daemon_sets.append(DaemonSet(name, self.sim.nvidia_namespace, labels, tolerations, **options))

        operand(DRIVER, "nvidia-driver", rolls=False)
        if self.model.profiles and dig(policy, "migManager", "enabled", default=True):
            operand(MIG_MANAGER, config_map=dig(policy, "migManager", "config", "name"), program=mig.manager)
        if self.label(mig.DEPLOY_PLUGIN) == "true":
            config = dig(policy, "devicePlugin", "config", default={})
            env = {
                "MIG_STRATEGY": dig(policy, "mig", "strategy", default=""),
                "DEFAULT_CONFIG": config.get("default", ""),
            }
            operand(PLUGIN, config_map=config.get("name"), env=env, program=device_plugin.plugin)
        return daemon_sets

    def discovery(self):
        if {DRIVER, PLUGIN} <= self.running and self.plugin_settings:
            return device_plugin.discover(self.model, self.layout, *self.plugin_settings)
        return {}, None

    def meanings(self, config, files, current):
        layouts = set()
        for text in [mig.BUILT_INS, *(data["config.yaml"] for data in files if "config.yaml" in data)]:
            with contextlib.suppress(mig.Refused):
                layouts.add(mig.resolve(text, config, self.model, current))
        return layouts
