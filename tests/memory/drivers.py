"""A node in memory whose driver comes from an NVIDIADriver. The operator's decisions are the harness's."""

from datetime import timedelta

from ..harness.objects import name_of
from ..harness.simulators import drivers, nvidia
from ..harness.simulators.drivers import OWNER
from .hosts import NvidiaHost

BUILD = timedelta(minutes=5)


class DriverHost(NvidiaHost):
    def __init__(self, cluster, operator, name, model, gpus=1, config=None):
        super().__init__(cluster, name, model, gpus, config)
        self.operator, self.version, self.has_own_driver = operator, None, True
        self.first_labels |= drivers.PRESENT
        self.build, self._built_at = BUILD, None

    @property
    def driver_pod(self):
        return next((pod for pod in self._pods.values() if OWNER in pod["spec"].get("nodeSelector", ())), None)

    def _run_operands(self):
        cluster, pod = self.cluster, self.driver_pod
        settings = cluster.cluster_policy()["spec"]["driver"]
        if not settings.get("useNvidiaDriverCRD"):  # the ClusterPolicy's driver takes over, and loads at once
            self._pods.pop(pod and name_of(pod), None)
            self.version, self.has_own_driver = settings["version"], False
            super()._run_operands()
            return
        objects = [obj for obj in cluster.objects.values() if obj["kind"] == "NVIDIADriver"]
        driver = self.operator.owner(objects, cluster.nodes.values(), self._node)
        cluster.label(self.name, {OWNER: driver and name_of(driver)})
        if pod and pod["spec"]["nodeSelector"][OWNER] != (driver and name_of(driver)):
            del self._pods[name_of(pod)]
            self.version, self.layout, self._job = None, drivers.without_instances(self.layout), None
        elif driver and (pod := pod or self._start(driver)):
            status = self.operator.status(driver, self.model, is_built=cluster.now >= self._built_at)
            self._pods[name_of(pod)] = pod = pod | {"status": pod["status"] | status}
            self.version = driver["spec"]["version"] if drivers.is_ready(pod) else None
        super()._run_operands()

    def _start(self, driver):
        pod = self.operator.pod(driver, self._node, self.namespace)
        if not pod:
            return None
        self._built_at = self.cluster.now + self.build if self._built_at else self.cluster.now
        if self.operator.lifts_cordon(driver):
            self.cluster.cordon(self.name, cordoned=False)
        spec = {key: pod["spec"][key] for key in ("nodeSelector", "tolerations")}
        return self.cluster.add_pod(name_of(pod), self.name, namespace=self.namespace, metadata=pod["metadata"], **spec)

    def stopped(self, labels):
        if not self.has_own_driver:
            return super().stopped(labels)
        return super().stopped(labels) | {nvidia.DRIVER, *(() if self.version else (nvidia.PLUGIN, self.manager))}

    def foundation(self, labels):
        return self._driver_object(labels)

    def _discovery(self):
        resources, labels = super()._discovery()
        return resources, labels and labels | {drivers.VERSION: self.version}
