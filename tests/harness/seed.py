"""What a cluster holds before gpugen arrives."""

import json

from . import tools
from .objects import load_all, manifest
from .simulators import amd, mig, nvidia

SCHEDULER_NAMESPACE = "ibm-cpd-scheduler"
SCHEDULER = "ibm-cpd-scheduler-scheduler"
NAMESPACES = (nvidia.NAMESPACE, amd.NAMESPACE, SCHEDULER_NAMESPACE, "openshift-gitops", "argocd", "openshift-nfd")
NAMESPACES += ("openshift-monitoring",)
CONSOLE_PLUGINS = ["monitoring-plugin", "networking-console-plugin"]
SCHEDULER_SETTINGS = """\
# Tuned by the platform team.
logLevel: info
nodePreference: LessCPURequest
preemption:
  enabled: true
"""


def everything():
    return [
        *(manifest("Namespace", name) for name in NAMESPACES),
        manifest("ConfigMap", mig.DEFAULT_CONFIG_MAP, nvidia.NAMESPACE, data={"config.yaml": mig.BUILT_INS}),
        cluster_policy(),
        console(),
        *device_config(),
        *scheduler(),
    ]


def cluster_policy():
    if path := tools.find_upstream("field/clusterpolicy-openshift.yaml"):
        return load_all(path.read_text())[0]
    return plain_cluster_policy()


def plain_cluster_policy():
    spec = {name: {} for name in ("daemonsets", "dcgm", "gfd", "nodeStatusExporter", "operator", "toolkit")}
    spec |= {
        "driver": {"upgradePolicy": {"autoUpgrade": True}},
        "mig": {"strategy": "single"},
        "migManager": {"enabled": True, "config": {"name": mig.DEFAULT_CONFIG_MAP}},
        "devicePlugin": {"config": {"name": "", "default": ""}},
        "dcgmExporter": {"config": {"name": ""}, "serviceMonitor": {"enabled": True}},
    }
    return manifest("ClusterPolicy", "gpu-cluster-policy", spec=spec)


def console():
    return manifest("Console", "cluster", spec={"managementState": "Managed", "plugins": CONSOLE_PLUGINS})


def device_config():
    """As the operator is installed: the config manager has an image, and is off."""
    spec = {
        "selector": {amd.PRESENT: "true"},
        "driver": {"enable": True},
        "devicePlugin": {"enableNodeLabeller": True},
        "configManager": {"image": "registry.example.com/device-config-manager:v1.5.1"},
    }
    profiles = {"default": {"profiles": [{"computePartition": "SPX", "memoryPartition": "NPS1"}]}}
    data = {"config.json": json.dumps({"gpu-config-profiles": profiles})}
    return [
        manifest("ConfigMap", amd.DEFAULT_CONFIG_MAP, amd.NAMESPACE, data=data),
        manifest("DeviceConfig", "default", amd.NAMESPACE, spec=spec),
    ]


def scheduler(namespace=SCHEDULER_NAMESPACE):
    labels = {"app": SCHEDULER}
    containers = [{"name": "scheduler", "image": "registry.example.com/scheduler"}]
    template = {"metadata": {"labels": labels}, "spec": {"containers": containers}}
    return [
        manifest("ConfigMap", SCHEDULER, namespace, data={"scheduler.yaml": SCHEDULER_SETTINGS}),
        manifest("Deployment", SCHEDULER, namespace, spec={"selector": {"matchLabels": labels}, "template": template}),
    ]
