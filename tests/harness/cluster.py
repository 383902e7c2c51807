"""One test's view of the control plane: seeded, simulated and watched."""

import contextlib
import json
import tempfile
from pathlib import Path

from . import crds, seed
from .api import ignoring
from .argocd import ArgoCD
from .mirror import Mirror
from .objects import GPU_RESOURCES, dig, is_cordoned, labels_of, manifest, name_of, taints_of, version_of
from .proxy import Proxy
from .simulators import Simulators, machines
from .simulators.amd import AmdHost
from .simulators.drivers import DriverHost
from .simulators.host import Host
from .simulators.nvidia import NvidiaHost
from .waiting import wait_until
from .watcher import Watcher

CORDON_TAINT = "node.kubernetes.io/unschedulable"
# The node controller would otherwise add the older spelling, with a write to every node.
LINUX = {"kubernetes.io/os": "linux", "beta.kubernetes.io/os": "linux"}


class Cluster:
    """A context manager that begins by emptying the control plane. Taints are written as for `kubectl taint`."""

    def __init__(self, plane):
        self.plane, self.api, self.kubectl, self.kubeconfig = plane, plane.api, plane.kubectl, plane.kubeconfig

    def __enter__(self):
        self.plane.reset()
        self._proxies = []
        with contextlib.ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=self.plane.folder)))
            self.mirror = stack.enter_context(contextlib.closing(Mirror(self.api, self.plane.version())))
            for obj in seed.everything():
                self.api.create(obj)
            self.sim = stack.enter_context(contextlib.closing(Simulators(self.api, self.mirror)))
            self._cleanup = stack.pop_all()
        self.argo, self.watcher = ArgoCD(self), Watcher(self)
        return self

    def __exit__(self, *exception):
        self._cleanup.close()

    def on_close(self, callback):
        self._cleanup.callback(callback)

    def settle(self):
        """Wait until the simulators have nothing left to do, and the node controller has noticed every cordon."""
        self.sim.settle()
        wait_until(lambda: all(map(_cordon_is_noticed, self.mirror.all("Node"))), "the node controller", timeout=60)

    def restart_api_server(self):
        with self.sim.paused():
            self.plane.restart_api_server()

    # The agent's traffic

    def adopt(self, proxy):
        self._proxies.append(proxy)
        self.on_close(proxy.close)
        return proxy

    def as_agent(self, token=None):
        """A client whose writes the watcher holds against the agent; an administrator unless given a token."""
        api = self.api.with_token(token or self.api.token)
        api.port = self.adopt(Proxy(self.plane)).port
        return api

    @property
    def requests(self):
        return [request for proxy in self._proxies for request in proxy.requests]

    @property
    def writes(self):
        return [request for request in self.requests if request.is_write]

    # Nodes

    def add_nvidia_node(self, name, model="A100-80GB", gpus=1, *, mig=None, layout=None, **options):
        """`mig` is a config name, which the node carries; `layout` a mix made by hand, one dict for each GPU."""
        return self._add(NvidiaHost(self.sim, name, model, gpus, mig, layout), **options)

    def add_driver_node(self, operator, name, model, gpus=1, *, mig=None):
        """An NVIDIA node whose driver comes from an NVIDIADriver."""
        return self._add(DriverHost(self.sim, operator, name, model, gpus, mig))

    def add_amd_node(self, name, model="MI300X", gpus=8, *, partition="SPX/NPS1", **options):
        """`partition` is one mode for all GPUs, or a list with one for each."""
        return self._add(AmdHost(self.sim, name, model, gpus, partition), **options)

    def add_cpu_node(self, name, **options):
        return self._add(Host(self.sim, name), **({"operands": False} | options))

    def _add(self, host, *, labels=None, taints=(), cordoned=False, operands=True):
        """Without `operands` the node looks right but runs nothing and never changes, which suits big fleets."""
        resources, discovered = host.first_look()
        node = manifest(
            "Node",
            host.name,
            labels={"kubernetes.io/hostname": host.name, **LINUX, **discovered, **(labels or {})},
            spec={"taints": [_taint(text) for text in taints], "unschedulable": cordoned},
            status={
                "capacity": {"cpu": "64", "memory": "512Gi", "pods": "250", **_quantities(resources)},
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        )
        self.mirror.store(self.api.create(node))
        self.sim.add(host, operands=operands)
        return host

    def install_machine_api(self):
        crds.install(self.plane, ("MachineSet", "Machine", "MachineAutoscaler"))
        self.api.create(manifest("Namespace", machines.NAMESPACE))
        self.sim.nodelink = machines.Nodelink(self.sim, self.plane.version())

    def scale_up(self, machine_set, **hardware):
        """Make a Machine, and a node with whole GPUs that knows nothing of it yet. Returns the name of both."""
        machine = self.api.create(machines.machine_of(self.api.get("MachineSet", machine_set, machines.NAMESPACE)))
        self.add_nvidia_node(name_of(machine), **hardware)
        return name_of(machine)

    def node(self, name):
        return self.api.get("Node", name)

    def labels(self, name):
        return labels_of(self.node(name))

    def annotations(self, name):
        return dig(self.node(name), "metadata", "annotations", default={})

    def events(self, name):
        """The reasons of the agent's Events on a node, oldest first."""
        events = self.api.list("Event", fields=f"involvedObject.name={name},source=gpugen-agent")
        return [event["reason"] for event in sorted(events, key=version_of)]

    def taints(self, name):
        """All but the one that comes and goes with a cordon."""
        return [_taint_text(taint) for taint in taints_of(self.node(name)) if taint["key"] != CORDON_TAINT]

    def is_cordoned(self, name):
        return is_cordoned(self.node(name))

    def resources(self, name):
        """The GPU resources that a node offers; those left at 0 are omitted."""
        allocatable = self.node(name)["status"]["allocatable"]
        return {key: int(count) for key, count in allocatable.items() if key.startswith(GPU_RESOURCES) and count != "0"}

    def label(self, name, labels):
        """A value of None removes the label."""
        self.api.patch("Node", name, {"metadata": {"labels": labels}})

    def annotate(self, name, annotations):
        self.api.patch("Node", name, {"metadata": {"annotations": annotations}})

    def backdate_rollout(self, name):
        """Make the present wait of a node in mid-change older than any timeout, instead of sitting one out."""
        record = json.loads(self.annotations(name)["gpugen/rollout"]) | {"since": "2020-01-01T00:00:00+00:00"}
        self.annotate(name, {"gpugen/rollout": json.dumps(record)})

    def cordon(self, name, cordoned=True):
        self.api.patch("Node", name, {"spec": {"unschedulable": cordoned}})

    def taint(self, name, text):
        self._edit_taints(name, lambda taints: [*taints, _taint(text)])

    def untaint(self, name, key):
        self._edit_taints(name, lambda taints: [taint for taint in taints if taint["key"] != key])

    def _edit_taints(self, name, edit):
        def attempt():
            node = self.node(name)
            metadata = {"resourceVersion": node["metadata"]["resourceVersion"]}
            with ignoring(409):
                return self.api.patch("Node", name, {"metadata": metadata, "spec": {"taints": edit(taints_of(node))}})

        wait_until(attempt, f"a turn to edit the taints of {name}")

    # Operators

    def cluster_policy(self):
        return self.api.get("ClusterPolicy", "gpu-cluster-policy")["spec"]

    def add_nvidia_config(self, name, files):
        """A user's own ConfigMap in the operator's namespace."""
        self.api.apply(manifest("ConfigMap", name, seed.nvidia.NAMESPACE, data=files), "admin")

    def edit_cluster_policy(self, spec):
        self.api.patch("ClusterPolicy", "gpu-cluster-policy", {"spec": spec})

    def edit_device_config(self, spec):
        self.api.patch("DeviceConfig", "default", {"spec": spec}, seed.amd.NAMESPACE)

    # Workloads

    def add_gpu_pod(self, name, node=None, resource="nvidia.com/gpu", count=1, **options):
        return self.add_pod(name, node, limits={resource: count}, **options)

    def add_pod(self, name, node=None, *, namespace="default", labels=None, limits=None, metadata=None, **spec):
        """Return once it runs on `node`; with no node, at once, and the scheduler decides. `spec` is the pod's."""
        container = {"name": "main", "image": "registry.example.com/work", "resources": {"limits": _quantities(limits)}}
        spec = {"containers": [container], "nodeName": node, **spec}
        pod = manifest("Pod", name, namespace, labels={"app": name, **(labels or {})}, spec=spec)
        pod["metadata"] |= metadata or {}
        pod = self.api.create(pod)
        if node:
            self.sim.start_pod(pod)
        return pod

    def pod(self, name, namespace="default"):
        """The pod, or None once it is gone."""
        return self.api.find("Pod", name, namespace)

    def finish_pod(self, name, namespace="default"):
        self.api.patch_status("Pod", name, {"phase": "Succeeded"}, namespace)

    def placement(self, name, namespace="default"):
        return self.plane.placement(name, namespace)

    def add_pdb(self, name, selector, min_available=1, namespace="default"):
        """Return once the disruption controller has counted the pods."""
        spec = {"selector": {"matchLabels": selector}, "minAvailable": min_available}
        self.api.create(manifest("PodDisruptionBudget", name, namespace, spec=spec))
        wait_until(
            lambda: dig(self.api.get("PodDisruptionBudget", name, namespace), "status", "observedGeneration"),
            "the disruption controller",
            timeout=60,
        )


def _cordon_is_noticed(node):
    return is_cordoned(node) == any(taint["key"] == CORDON_TAINT for taint in taints_of(node))


def _quantities(resources):
    return {resource: str(count) for resource, count in (resources or {}).items()}


def _taint(text):
    pair, effect = text.split(":")
    key, _, value = pair.partition("=")
    return {"key": key, "value": value, "effect": effect}


def _taint_text(taint):
    return taint["key"] + (f"={taint['value']}" if taint.get("value") else "") + f":{taint['effect']}"
