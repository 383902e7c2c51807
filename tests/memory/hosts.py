"""What runs on a node: the kubelet and a vendor's operands.

File formats, labels and resources come from the harness's simulators, which follow upstream's source.
"""

import contextlib
from datetime import timedelta

from ..harness.objects import daemon_set_of, dig, is_static, labels_of, name_of, taints_of, tolerates
from ..harness.simulators import amd, device_plugin, mig, nvidia
from ..harness.simulators.host import DaemonSet
from ..harness.simulators.kubelet import mounted_config_map
from ..harness.simulators.nvidia_gpus import MODELS

PARTITIONING = timedelta(seconds=30)
DISCOVERY = timedelta(seconds=10)
"""From the operator's verdict to the new resources."""
DEPLOY = "nvidia.com/gpu.deploy."


class Host:
    def __init__(self, cluster, name, layout):
        self.cluster, self.name, self.layout = cluster, name, layout
        self.fails = False
        """Whether the operator fails at every new layout."""
        self.missing_devices = 0
        self.is_stalled = False
        """Whether the operators do nothing here. The kubelet carries on."""
        self.lacks_discovery = False
        """Whether the labels that describe the GPUs are gone. The device plugin carries on."""
        self.lag = timedelta()
        """How long the kubelet goes on showing the old resources once a repartitioning has begun."""
        self._stale_until = cluster.now
        self._is_asked = False
        self._job = None  # the layout being made, and when it is done
        self._silent_until = cluster.now
        self._discovered = {}

    @property
    def is_working(self):
        is_busy = (self._is_asked and self._manager()) or self._job or self.cluster.now < self._silent_until
        return bool(is_busy) and not self.is_stalled

    @property
    def is_due_a_repartition(self):
        wanted = self._is_asked and self.meaning(labels_of(self._node).get(self.label))
        return bool(self._job or (wanted and wanted != self.layout))

    def boot(self):
        self._run_operands()
        self._is_asked = False
        self._discover()

    def notice(self, before, after):
        """The operator watches its label, so it misses no change however brief."""
        self._is_asked |= labels_of(before).get(self.label) != labels_of(after).get(self.label)

    def retry(self):
        """Delete the pod that applies layouts, as a reboot does."""
        self._pods.pop(f"{self.manager}-{self.name}", None)

    def meaning(self, config):
        """Return the layout that a config name asks of this node, or None if the operator would refuse it."""
        with contextlib.suppress(mig.Refused, amd.Refused):
            return self._resolve(config)

    def tick(self):
        evicting = [taint for taint in taints_of(self._node) if taint["effect"] == "NoExecute"]
        for name, pod in list(self._pods.items()):
            is_spared = is_static(pod) or all(tolerates(pod["spec"].get("tolerations", []), t) for t in evicting)
            if "deletionTimestamp" in pod["metadata"] or not is_spared:
                del self._pods[name]
        if not self.is_stalled:
            self._run_operands()
            self._partition()
            self._discover()

    @property
    def _node(self):
        return self.cluster.nodes[self.name]

    @property
    def _pods(self):
        return self.cluster.pods[self.name]

    def _manager(self):
        return self._pods.get(f"{self.manager}-{self.name}")

    def _files(self, pod):
        """Return what a pod has mounted. Edits show at once."""
        config_map = self.cluster.find("ConfigMap", mounted_config_map(pod), self.namespace)
        return dig(config_map, "data", default={})

    def _run_operands(self):
        """Start each DaemonSet's pod, and replace one that is out of date. The driver's is never replaced."""
        wanted = {"nfd-worker": (self.cluster.nfd_tolerations, None), **self._operands()}
        for app in self.stopped(labels_of(self._node)):
            wanted.pop(app, None)
            self._pods.pop(f"{app}-{self.name}", None)
        for name, pod in list(self._pods.items()):
            app, present = daemon_set_of(pod), (pod["spec"].get("tolerations"), mounted_config_map(pod))
            if app in wanted and app != nvidia.DRIVER and present != wanted[app]:
                del self._pods[name]
        for app, (tolerations, config_map) in wanted.items():
            daemon_set = DaemonSet(app, self.namespace, {}, tolerations)
            if f"{app}-{self.name}" not in self._pods and daemon_set.fits(self._node, "NoSchedule", "NoExecute"):
                pod = self.cluster.add_pod(
                    f"{app}-{self.name}",
                    self.name,
                    namespace="openshift-nfd" if app == "nfd-worker" else self.namespace,
                    metadata={"ownerReferences": [{"kind": "DaemonSet", "name": app}]},
                    tolerations=tolerations,
                    volumes=[{"configMap": {"name": config_map}}] if config_map else [],
                )
                self._is_asked |= name_of(pod).startswith(self.manager)

    def _partition(self):
        """Finish the layout under way before looking at the label again, and never try twice."""
        now, config = self.cluster.now, labels_of(self._node).get(self.label)
        if self._job and now >= self._job[1]:
            succeeds = not (self.fails or self.cluster.gpu_pods(self.name))
            self.layout = self._job[0] if succeeds else self.layout
            self._job, self._silent_until = None, now + DISCOVERY
            self._report("success" if succeeds else self.failure)
        elif self._is_asked and not self._job and self._manager():
            self._is_asked = False
            if not config:
                return
            if (wanted := self.meaning(config)) in (None, self.layout):
                self._report("success" if wanted else self.failure)
            else:
                self._job, self._stale_until = (wanted, now + PARTITIONING), now + self.lag
                self._report(self.pending)

    def _report(self, state):
        if state:
            self.cluster.label(self.name, {self.state_label: state})

    def _discover(self):
        if self.cluster.now < self._stale_until:
            return
        is_silent = self._job or self.cluster.now < self._silent_until
        resources, labels = ({}, None) if is_silent else self._discovery()
        labels = self._discovered if labels is None else labels
        labels = {} if self.lacks_discovery else labels
        allocatable = dict.fromkeys(self._node["status"].get("allocatable", ()), "0")
        allocatable |= {name: str(count - self.missing_devices) for name, count in resources.items()}
        patch = {"metadata": {"labels": dict.fromkeys(self._discovered) | labels}}
        self.cluster.patch("Node", self.name, patch | {"status": {"allocatable": allocatable}})
        self._discovered = labels


class NvidiaHost(Host):
    namespace, resource, manager = nvidia.NAMESPACE, "nvidia.com/gpu", nvidia.MIG_MANAGER
    label, state_label, pending, failure = mig.CONFIG, mig.STATE, "pending", "failed"

    def __init__(self, cluster, name, model, gpus, config):
        self.model, layout = MODELS[model], (None,) * gpus
        self.first_labels = {mig.CONFIG: config, mig.STATE: "success"} if config else {}
        self.folds_variants = False
        """Whether the device plugin is older than v0.20.0, and counts `1g.10gb+me` as `1g.10gb`."""
        self.has_own_driver = False
        """Whether the host has a driver that does not come from the operator."""
        self._driver_from = None  # the NVIDIADriver whose pod runs
        self._succeeded_in = None  # the uid of the mig-manager pod that last reported a success
        super().__init__(cluster, name, mig.resolve(mig.BUILT_INS, config, self.model, layout) if config else layout)

    def stopped(self, labels):
        """Return the operands that the operator keeps off a node with these labels."""
        apps = {"driver": nvidia.DRIVER, "device-plugin": nvidia.PLUGIN, "mig-manager": self.manager}
        is_sandboxed = dig(self.cluster.cluster_policy(), "spec", "sandboxWorkloads", "enabled")
        is_for_vms = is_sandboxed and labels.get("nvidia.com/gpu.workload.config", "").startswith("vm-")
        if is_for_vms or labels.get(DEPLOY + "operands") == "false":
            return set(apps.values())
        return {app for name, app in apps.items() if labels.get(DEPLOY + name) in ("false", "pre-installed")}

    def foundation(self, labels):
        """Return what running pods rely on under these labels. To change it under one is harm."""
        runs_cc_manager = dig(self.cluster.cluster_policy(), "spec", "ccManager", "enabled") is not False
        runs_vgpu_manager = labels.get("nvidia.com/gpu.workload.config") == "vm-vgpu"
        cc_mode = labels.get("nvidia.com/cc.mode") if runs_cc_manager else None
        modes = cc_mode, labels.get("nvidia.com/vgpu.config") if runs_vgpu_manager else None
        return self.stopped(labels) - {self.manager}, self._driver_object(labels), modes

    def _driver_object(self, labels):
        drivers = {name: obj["spec"] for (kind, name, _), obj in self.cluster.objects.items() if kind == "NVIDIADriver"}
        matching = [name for name, spec in drivers.items() if spec.get("nodeSelector", {}).items() <= labels.items()]
        return min(matching, key=lambda name: drivers[name].get("default", False), default=None)

    def _run_operands(self):
        """A node that passes to another NVIDIADriver loses its driver pod at once."""
        earlier, self._driver_from = self._driver_from, self._driver_object(labels_of(self._node))
        if earlier and earlier != self._driver_from:
            self._pods.pop(f"{nvidia.DRIVER}-{self.name}", None)
        super()._run_operands()

    def _operands(self):
        policy = dig(self.cluster.cluster_policy(), "spec")
        tolerations = dig(policy, "daemonsets", "tolerations") or nvidia.DEFAULT_TOLERATIONS
        operands = {
            nvidia.DRIVER: (tolerations, None),
            nvidia.PLUGIN: (tolerations, dig(policy, "devicePlugin", "config", "name") or None),
        }
        if self.model.profiles:
            operands[self.manager] = tolerations, dig(policy, "migManager", "config", "name") or None
        return operands

    def _report(self, state):
        """After one success, a mig-manager process unpauses the operands only at the end of a real change."""
        process, was = self._manager()["metadata"]["uid"], labels_of(self._node).get(self.state_label)
        if labels_of(self._node).get(mig.DEPLOY_PLUGIN) == "false":
            pass  # mig-manager never rewrites that value
        elif state == self.pending:
            self.cluster.label(self.name, {mig.DEPLOY_PLUGIN: mig.PAUSED})
        elif process != self._succeeded_in or (state, was) == ("success", self.pending):
            self.cluster.label(self.name, {mig.DEPLOY_PLUGIN: "true"})
        self._succeeded_in = process if state == "success" else self._succeeded_in
        super()._report(state)

    def _resolve(self, config):
        text = self._files(pod).get("config.yaml", mig.BUILT_INS) if (pod := self._manager()) else mig.BUILT_INS
        return mig.resolve(text, config, self.model, self.layout)

    def _discovery(self):
        policy, plugin = dig(self.cluster.cluster_policy(), "spec"), self._pods.get(f"{nvidia.PLUGIN}-{self.name}")
        is_paused = labels_of(self._node).get(mig.DEPLOY_PLUGIN, "true") != "true"
        is_off = is_paused or dig(policy, "devicePlugin", "enabled") is False
        is_preinstalled = labels_of(self._node).get(DEPLOY + "driver") == "pre-installed"
        has_driver = self.has_own_driver or is_preinstalled or f"{nvidia.DRIVER}-{self.name}" in self._pods
        if is_off or not (plugin and has_driver):
            return {}, None
        name = labels_of(self._node).get(device_plugin.CONFIG) or dig(policy, "devicePlugin", "config", "default")
        config = mig.parse(self._files(plugin).get(name, "")) if name and mounted_config_map(plugin) else {}
        if config is None:
            return {}, None
        strategy = dig(policy, "mig", "strategy", default="none")
        resources, labels = device_plugin.discover(self.model, self.layout, strategy, config.get("sharing") or {})
        for name in [name for name in resources if self.folds_variants and name.endswith(".me")]:
            resources[name.removesuffix(".me")] = resources.get(name.removesuffix(".me"), 0) + resources.pop(name)
        return resources, labels


class AmdHost(Host):
    namespace, resource, manager = amd.NAMESPACE, "amd.com/gpu", "device-config-manager"
    label, state_label, pending, failure = amd.PROFILE, amd.STATE, None, "failure"

    def __init__(self, cluster, name, model, gpus, partition):
        self.model, self.first_labels = amd.MODELS[model], {amd.PRESENT: "true"}
        super().__init__(cluster, name, (tuple(partition.split("/")),) * gpus)

    def stopped(self, labels):
        selector = dig(self.cluster.device_config(), "spec", "selector", default={})
        return set() if selector.items() <= labels.items() else {"device-plugin", self.manager}

    foundation = stopped

    def _operands(self):
        config = dig(self.cluster.device_config(), "spec")
        operands = {"device-plugin": (dig(config, "devicePlugin", "devicePluginTolerations", default=[]), None)}
        if dig(config, "configManager", "enable"):
            tolerations = [amd.DCM_TOLERATION, *dig(config, "configManager", "configManagerTolerations", default=[])]
            config_map = dig(config, "configManager", "config", "name") or amd.DEFAULT_CONFIG_MAP
            operands[self.manager] = tolerations, config_map
        return operands

    def _resolve(self, config):
        text = self._files(pod).get("config.json", "") if (pod := self._manager()) else ""
        return amd.resolve(text, config, self.model, self.layout)

    def _discovery(self):
        if f"device-plugin-{self.name}" not in self._pods:
            return {}, None
        return amd.discover(self.model, self.layout, self.cluster.device_config())
