"""Objects as a cluster holds them. Labels and resources come from the harness's operators, not from gpugen."""

import json

from tests.harness.simulators import amd, device_plugin, mig
from tests.harness.simulators.nvidia_gpus import MODELS


def node(name, labels=None, resources=None, *, taints=(), annotations=None, capacity=None, ready="True"):
    """A label of None is left out."""
    labels = {"kubernetes.io/hostname": name, "node-role.kubernetes.io/worker": "", **(labels or {})}
    allocatable = {"cpu": "64", **{key: str(count) for key, count in (resources or {}).items()}}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {key: value for key, value in labels.items() if value is not None},
            "annotations": {key: json.dumps(value) for key, value in (annotations or {}).items()},
        },
        "spec": {"taints": [taint if isinstance(taint, dict) else _taint(taint) for taint in taints]},
        "status": {
            "allocatable": allocatable,
            "capacity": allocatable | {key: str(count) for key, count in (capacity or {}).items()},
            "conditions": [{"type": "Ready", "status": ready}],
        },
    }


def nvidia_node(
    name, model="A100-80GB", layout=(None,), *, strategy="single", config=None, sharing=None, labels=None, **options
):
    """`layout` has a mix, or None, for each GPU."""
    instances = tuple(map(mig.instances, layout))
    resources, found = device_plugin.discover(MODELS[model], instances, strategy, sharing or {})
    found |= {mig.CONFIG: config, mig.STATE: config and "success"}
    return node(name, found | (labels or {}), resources | options.pop("resources", {}), **options)


def amd_node(name, modes=("SPX/NPS1",) * 8, *, naming="single", profile=None, mode_label=False, labels=None, **options):
    layout = tuple(tuple(mode.split("/")) for mode in modes)
    found = amd._labels(amd.MODELS["MI300X"], layout, ["compute-memory-partition"] * mode_label)
    found |= {amd.PRESENT: "true", amd.PROFILE: profile, amd.STATE: profile and "success"}
    return node(name, found | (labels or {}), amd._resources(layout, naming) | options.pop("resources", {}), **options)


def time_slicing(replicas, resource="nvidia.com/gpu", **options):
    return {"timeSlicing": {"resources": [{"name": resource, "replicas": replicas}], **options}}


def manifest(api_version, kind, name, namespace=None, **fields):
    metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def config_map(name, data, namespace="nvidia-gpu-operator"):
    texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in data.items()}
    return manifest("v1", "ConfigMap", name, namespace, data=texts)


def mig_file(configs, name="custom-mig"):
    """Each config is a list of (devices, mix or None)."""
    entries = {
        config: [{"devices": gpus, "mig-enabled": mix is not None, "mig-devices": mix or {}} for gpus, mix in rows]
        for config, rows in configs.items()
    }
    return config_map(name, {"config.yaml": {"version": "v1", "mig-configs": entries}})


def sharing_file(configs, name="plugin-config"):
    return config_map(name, {key: {"version": "v1", "sharing": sharing} for key, sharing in configs.items()})


def dcm_file(profiles, name="dcm-profiles"):
    """Each profile is a list of (mode, number of GPUs)."""
    keys = ("computePartition", "memoryPartition", "numGPUsAssigned")
    entries = {
        profile: {"profiles": [dict(zip(keys, (*mode.split("/"), gpus), strict=True)) for mode, gpus in runs]}
        for profile, runs in profiles.items()
    }
    return config_map(name, {"config.json": {"gpu-config-profiles": entries}}, amd.NAMESPACE)


def cluster_policy(strategy="single", name="gpu-cluster-policy", **spec):
    spec = {"mig": {"strategy": strategy}, "driver": {"upgradePolicy": {"autoUpgrade": True}}, **spec}
    status = {"namespace": "nvidia-gpu-operator"}
    return manifest("nvidia.com/v1", "ClusterPolicy", name, spec=spec, status=status)


def bare_plugin(name="nvidia-device-plugin", namespace="nvidia-device-plugin", config=None, **environment):
    """The DaemonSet of NVIDIA's device-plugin chart."""
    variables = [{"name": key, "value": value} for key, value in environment.items()]
    pod = {
        "containers": [{"name": "nvidia-device-plugin-ctr", "env": variables}],
        "volumes": [{"name": "available-configs", "configMap": {"name": config}}] if config else [],
        "tolerations": [
            {"key": "CriticalAddonsOnly", "operator": "Exists"},
            {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"},
        ],
    }
    daemon_set = manifest("apps/v1", "DaemonSet", name, namespace, spec={"template": {"spec": pod}})
    daemon_set["metadata"]["labels"] = {"helm.sh/chart": "nvidia-device-plugin-0.20.0"}
    return daemon_set


def device_config(name="default", **spec):
    return manifest("amd.com/v1alpha1", "DeviceConfig", name, amd.NAMESPACE, spec=spec)


def console(*plugins):
    return manifest("operator.openshift.io/v1", "Console", "cluster", spec={"plugins": list(plugins)})


def cluster_version(release):
    return manifest("config.openshift.io/v1", "ClusterVersion", "version", status={"desired": {"version": release}})


def dump(*objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": list(objects)}, indent=4) + "\n"


def _taint(text):
    pair, effect = text.split(":")
    return dict(zip(("key", "value"), pair.split("="), strict=False), effect=effect)
