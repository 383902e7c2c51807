"""NVIDIA's device plugin, installed by its own Helm chart and without the operator.

Its DaemonSet is read as the ClusterPolicy that would give the same plugin, so nothing else has to tell the two apart.
"""

from ..kube.documents import Json, Ref, dig, put
from .nvidia import NVIDIA, SHARING

DAEMON_SETS = Ref("apps/v1", "DaemonSet", "daemonsets", "")
_ABSENT = ("driver", "toolkit", "migManager", "ccManager")


def is_plugin(daemon_set: Json) -> bool:
    """Return whether this is the plugin's own DaemonSet. The chart has others, for discovery and for MPS."""
    containers = dig(daemon_set, "spec", "template", "spec", "containers") or ()
    is_of_chart = "helm.sh/chart" in (dig(daemon_set, "metadata", "labels") or ())
    return is_of_chart and any(container.get("name") == "nvidia-device-plugin-ctr" for container in containers)


def as_policy(daemon_set: Json) -> Json:
    """Return the DaemonSet's metadata, with the ClusterPolicy's fields for its settings."""
    pod = dig(daemon_set, "spec", "template", "spec") or {}
    variables = [each for container in pod.get("containers", ()) for each in container.get("env", ())]
    environment = {each.get("name"): each.get("value") for each in variables}
    mounted = {volume.get("name"): dig(volume, "configMap", "name") for volume in pod.get("volumes", ())}
    policy: Json = {
        "metadata": daemon_set["metadata"],
        "spec": {component: {"enabled": False} for component in _ABSENT},
    }
    put(policy, NVIDIA.toleration_fields[0], pod.get("tolerations"))
    put(policy, NVIDIA.strategy_field, environment.get("MIG_STRATEGY"))
    put(policy, SHARING.reference, mounted.get("available-configs"))
    put(policy, SHARING.default, environment.get("DEFAULT_CONFIG") or None)
    return policy
