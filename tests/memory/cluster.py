"""The API server's part: objects as JSON, conditional patches, evictions, and a clock that moves when told to."""

import itertools
import json
from collections import defaultdict
from datetime import UTC, datetime, timedelta

from ..harness import seed
from ..harness.objects import CLAIMS_GPU, dig, holds_gpu, identity, is_cordoned, manifest, name_of, taints_of, tolerates
from ..harness.simulators import machines
from .hosts import AmdHost, NvidiaHost
from .watcher import Watcher

AGENT = "gpugen"
START = datetime(2026, 1, 5, 12, tzinfo=UTC)
CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


class Conflict(Exception):
    """The object has gone, or has changed since the version that a write names."""


class Denied(Exception):
    """Raised by a webhook that refuses a write."""


def merged(obj, patch):
    """Return the object after a JSON merge patch. The object itself stays as it is."""
    if not isinstance(patch, dict):
        return patch
    result = dict(obj) if isinstance(obj, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result


def _fields(patch):
    return {f"f:{key}": _fields(value) if isinstance(value, dict) else {} for key, value in patch.items()}


class MemoryCluster:
    """Stored objects are replaced and never edited, so one that a test has read keeps showing that moment."""

    def __init__(self):
        self.now = START
        self.objects = {}  # all but Nodes and Pods, by (kind, name, namespace)
        self.nodes, self.hosts = {}, {}
        self.pods = defaultdict(dict)  # by node, then by name
        self.guarded = set()  # the names of pods whose disruption budget allows no eviction
        self.claims, self.slices = {}, []  # ResourceClaims by (namespace, name), and ResourceSlices
        self.webhooks = []  # each takes an object before and after the agent's patch, and returns what to store
        self.forbidden = set()  # the resources, such as `machines`, to which the agent has no right
        self.nfd_tolerations = [{"operator": "Exists"}]
        self.watcher = Watcher(self)
        self._owners_templates = {}
        self._joined = set()  # the nodes that have booted, and that a Machine may write to
        self._serial = itertools.count(1)
        for obj in (seed.plain_cluster_policy(), seed.console(), *seed.device_config()):
            self.create(obj)

    def advance(self, seconds=1):
        """Move the clock, and give each node's kubelet and operators one turn."""
        self.now += timedelta(seconds=seconds)
        for host in self.hosts.values():
            host.tick()

    def settle(self):
        """Let time pass until the operators have nothing left to do."""
        self.advance()
        while any(host.is_working for host in self.hosts.values()):
            self.advance(5)

    # Objects

    def create(self, obj):
        key = identity(obj)
        self.objects[key] = self._stamped(json.loads(json.dumps(obj)))

    def find(self, kind, name, namespace=None):
        return self.nodes.get(name) if kind == "Node" else self.objects.get((kind, name, namespace or None))

    def patch(self, kind, name, patch, namespace=None, *, manager="admin"):
        """Apply a merge patch, which may name the `resourceVersion` that it expects."""
        before = self.find(kind, name, namespace)
        if not before or dig(patch, "metadata", "resourceVersion") not in (None, before["metadata"]["resourceVersion"]):
            raise Conflict(f"{kind} {name}")
        after = merged(before, patch)
        if after == before:
            return before
        if kind != "Node":
            owner = {"manager": manager, "fieldsV1": _fields(patch)}
            others = dig(before, "metadata", "managedFields", default=[])
            if manager == AGENT and owner not in others and "managedFields" not in patch.get("metadata", {}):
                after = merged(after, {"metadata": {"managedFields": [*others, owner]}})
            self.objects[identity(after)] = after = self._stamped(after)
            return after
        if is_cordoned(after) != is_cordoned(before):
            owner = [{"manager": manager, "fieldsV1": {"f:spec": {"f:unschedulable": {}}}}]
            after = merged(after, {"metadata": {"managedFields": owner if is_cordoned(after) else None}})
        self.nodes[name] = after = self._stamped(after)
        self.watcher.step("MODIFIED", after, by_agent=manager == AGENT)
        self.hosts[name].notice(before, after)
        self._link(name)
        return after

    def _stamped(self, obj):
        return merged(obj, {"metadata": {"resourceVersion": str(next(self._serial))}})

    # Nodes

    def add_nvidia_node(self, name, model="A100-80GB", gpus=1, *, mig=None, **options):
        """`mig` is a stock config, which the node carries and has."""
        return self._add(NvidiaHost(self, name, model, gpus, mig), **options)

    def add_amd_node(self, name, model="MI300X", gpus=8, *, partition="SPX/NPS1", **options):
        return self._add(AmdHost(self, name, model, gpus, partition), **options)

    def _add(self, host, *, labels=None, taints=(), cordoned=False):
        node = manifest("Node", host.name, labels=merged(host.first_labels, labels or {}), spec={}, status={})
        self.nodes[host.name] = self._stamped(merged(node, {"metadata": {"uid": f"uid-{host.name}"}}))
        self.hosts[host.name] = host
        self.set_ready(host.name, True)
        host.boot()
        for text in taints:
            self.taint(host.name, text)
        self.cordon(host.name, cordoned)
        self._joined.add(host.name)
        self._link(host.name)
        return host

    def delete_node(self, name):
        self.watcher.step("DELETED", self.nodes.pop(name), by_agent=False)
        del self.hosts[name], self.pods[name]

    def add_machine_set(self, name, **template):
        self.create(machines.machine_set(name, **template))
        self._owners_templates[name] = self.template(name)

    def template(self, machine_set):
        return self.find("MachineSet", machine_set, machines.NAMESPACE)["spec"]["template"]["spec"]

    def add_machine(self, machine_set):
        """Make a Machine whose node has not joined yet, and return the name of both."""
        machine = machines.machine_of(self.find("MachineSet", machine_set, machines.NAMESPACE))
        name = f"{machine['metadata']['generateName'][:58]}{next(self._serial):05}"
        self.create(merged(machine, {"metadata": {"name": name}}))
        owners, now = self._owners_templates[machine_set], machine["spec"]
        labels = now["metadata"]["labels"].keys() - owners["metadata"]["labels"].keys()
        taints = [taint for taint in now.get("taints", ()) if taint not in owners.get("taints", ())]
        self.watcher.count_as_agents(name, {"metadata": {"labels": dict.fromkeys(labels)}, "spec": {"taints": taints}})
        return name

    def scale_up(self, machine_set, **hardware):
        self.add_nvidia_node(name := self.add_machine(machine_set), **hardware)
        self.settle()
        return name

    def machine(self, name):
        return self.find("Machine", name, machines.NAMESPACE)

    def _link(self, name):
        """The machine controller writes its values back at once, and the API server notes that they are its."""
        if (
            name in self._joined
            and (machine := self.machine(name))
            and (patch := machines.link(machine, self.nodes[name]))
        ):
            fields = {"labels": patch["metadata"]["labels"], "annotations": {machines.ANNOTATION: ""}}
            owner = {"manager": machines.NODELINK, "fieldsV1": _fields({"metadata": fields})}
            others = dig(self.nodes[name], "metadata", "managedFields", default=[])
            self.patch("Node", name, merged(patch, {"metadata": {"managedFields": [*others, owner]}}))

    def labels(self, name):
        return self.nodes[name]["metadata"]["labels"]

    def annotations(self, name):
        return dig(self.nodes[name], "metadata", "annotations", default={})

    def taints(self, name):
        """As `kubectl taint` writes them."""
        pairs = ((taint["key"], taint.get("value"), taint["effect"]) for taint in taints_of(self.nodes[name]))
        return [f"{key}={value}:{effect}" if value else f"{key}:{effect}" for key, value, effect in pairs]

    def is_cordoned(self, name):
        return is_cordoned(self.nodes[name])

    def resources(self, name):
        allocatable = self.nodes[name]["status"].get("allocatable", {})
        return {resource: int(count) for resource, count in allocatable.items() if count != "0"}

    def label(self, name, labels):
        """A value of None removes the label."""
        self.patch("Node", name, {"metadata": {"labels": labels}})

    def annotate(self, name, annotations):
        self.patch("Node", name, {"metadata": {"annotations": annotations}})

    def cordon(self, name, cordoned=True):
        self.patch("Node", name, {"spec": {"unschedulable": cordoned or None}})

    def taint(self, name, text):
        pair, effect = text.split(":")
        key, _, value = pair.partition("=")
        others = [taint for taint in taints_of(self.nodes[name]) if (taint["key"], taint["effect"]) != (key, effect)]
        taint = {"key": key, "effect": effect} | ({"value": value} if value else {})
        self.patch("Node", name, {"spec": {"taints": [*others, taint]}})

    def untaint(self, name, key):
        kept = [taint for taint in taints_of(self.nodes[name]) if taint["key"] != key]
        self.patch("Node", name, {"spec": {"taints": kept or None}})

    def set_ready(self, name, is_ready):
        condition = {"type": "Ready", "status": "True" if is_ready else "Unknown"}
        self.patch("Node", name, {"status": {"conditions": [condition]}})

    # Operators

    def cluster_policy(self):
        return self.find("ClusterPolicy", "gpu-cluster-policy")

    def device_config(self):
        return self.find("DeviceConfig", "default", seed.amd.NAMESPACE)

    def edit_cluster_policy(self, spec):
        self.patch("ClusterPolicy", "gpu-cluster-policy", {"spec": spec})

    def edit_device_config(self, spec):
        self.patch("DeviceConfig", "default", {"spec": spec}, seed.amd.NAMESPACE)

    # Pods

    def add_gpu_pod(self, name, node, **options):
        return self.add_pod(name, node, limits={self.hosts[node].resource: "1"}, **options)

    def add_pod(self, name, node, *, namespace="default", limits=None, metadata=None, **spec):
        """Start a pod on a node, without asking `admits`. `spec` is the pod's."""
        pod = manifest("Pod", name, namespace, status={"phase": "Running", "startTime": self.now.isoformat()})
        pod["metadata"] |= {"uid": f"uid-{next(self._serial)}", **(metadata or {})}
        pod["spec"] = {"nodeName": node, "containers": [{"resources": {"limits": limits or {}}}], **spec}
        pod["status"]["conditions"] = [{"type": "Ready", "status": "True"}]
        self.pods[node][name] = pod
        return pod

    def add_claim_pod(self, name, node, driver="gpu.nvidia.com", *, is_readable=True, **result):
        """Start a pod that has no limits, and a claim on a device of this DRA driver."""
        holds_gpu = driver.startswith("gpu.") and not result.get("adminAccess")
        if is_readable:
            results = [{"driver": driver, "device": "a-device", **result}]
            self.claims["default", name] = {"status": {"allocation": {"devices": {"results": results}}}}
        metadata = {"annotations": {CLAIMS_GPU: ""}} if holds_gpu else {}
        return self.add_pod(name, node, metadata=metadata, resourceClaims=[{"name": "a", "resourceClaimName": name}])

    def admits(self, name, tolerations):
        """Return whether the scheduler would put a pod with these tolerations on the node."""
        node = self.nodes[name]
        taints = [*taints_of(node), *([CORDON] if is_cordoned(node) else [])]
        return all(tolerates(tolerations, taint) for taint in taints if taint["effect"] != "PreferNoSchedule")

    def gpu_pods(self, node):
        return [name for name, pod in self.pods[node].items() if holds_gpu(pod)]

    def finish_pod(self, name):
        for pods in self.pods.values():
            pods.pop(name, None)

    def evict(self, node, name, uid, *, dry_run=False):
        """Ask a pod to leave, which it does at the next `advance`. Returns why not, or None."""
        pod = self.pods[node].get(name)
        if pod and pod["metadata"]["uid"] != uid:
            return "the pod has been replaced"
        if name in self.guarded:
            return "its disruption budget forbids it"
        if pod and not dry_run:
            self.pods[node][name_of(pod)] = merged(pod, {"metadata": {"deletionTimestamp": self.now.isoformat()}})
        return None
