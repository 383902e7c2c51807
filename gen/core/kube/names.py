"""The names by which gpugen, its agent and the vendors' operators know things on a cluster."""

import functools
import re

FIELD_MANAGER = "gpugen"
POOL_LABEL = "gpugen/pool"
PART_LABEL = "gpugen/part"
OWNED_ANNOTATION = "gpugen/owned"
ROLLOUT_ANNOTATION = "gpugen/rollout"
RESTART_ANNOTATION = "gpugen/restart"
CANARY_ANNOTATION = "gpugen/canary"
TEMPLATE_ANNOTATION = "gpugen/born"
MACHINES_ANNOTATION = "gpugen/machines"
PAUSED_ANNOTATION = "gpugen/paused"
PAUSED_BY_ANNOTATION = "gpugen/paused-by"
PAUSE_COPY_ANNOTATION = "gpugen/pause"
NAMESPACE_ANNOTATION = "gpugen/namespace"
RESUMED_ANNOTATION = "gpugen/resumed"
LAST_RUN_ANNOTATION = "gpugen/last-run"
HISTORY_ANNOTATION = "gpugen/history"
KEEP_CORDONED_ANNOTATION = "gpugen/keep-cordoned"

DEFAULT_NAMESPACE = "gpugen"
AGENT = "gpugen-agent"
"""The Deployment, the ServiceAccount, the Lease and the ConfigMap that holds the program."""
PLAN = "gpugen-plan"
MEMBERS = "gpugen-members"
STATE = "gpugen-state"
STATUS = "gpugen-status"
"""The Lease on which the agent reports."""
MIG_CONFIG_MAP = "gpugen-mig-config"
SHARING_CONFIG_MAP = "gpugen-sharing-config"
DCM_CONFIG_MAP = "gpugen-dcm-config"

MACHINE_NAMESPACE = "openshift-machine-api"
ACCELERATOR_LABEL = "cluster-api/accelerator"
"""Makes OpenShift's autoscaler wait for a new node's GPUs, instead of starting more nodes."""

NVIDIA_GPU = "nvidia.com/gpu"
MIG_LABEL = "nvidia.com/mig.config"
MIG_STATE_LABEL = "nvidia.com/mig.config.state"
MIG_DISABLED = "all-disabled"
SHARING_LABEL = "nvidia.com/device-plugin.config"
UNSHARED = "unshared"
PLUGIN_LABEL = "nvidia.com/gpu.deploy.device-plugin"
PRODUCT_LABEL = "nvidia.com/gpu.product"
STRATEGY_LABEL = "nvidia.com/mig.strategy"
DEPLOY_PREFIX = "nvidia.com/gpu.deploy."
WORKLOAD_LABEL = "nvidia.com/gpu.workload.config"
VM_WORKLOADS = ("vm-passthrough", "vm-vgpu")

AMD_GPU = "amd.com/gpu"
DCM_LABEL = "dcm.amd.com/gpu-config-profile"
DCM_STATE_LABEL = "dcm.amd.com/gpu-config-profile-state"
AMD_MODE_LABEL = "amd.com/gpu.compute-memory-partition"

DRA_API = "resource.k8s.io/v1"
DRA_DRIVERS = {"gpu.nvidia.com": "nvidia", "gpu.amd.com": "amd"}
"""The vendor of each driver that offers GPUs through dynamic resource allocation (DRA)."""

LONGEST_REST_SECONDS = 15 * 60
"""The most time between two runs of the agent."""
SILENT_SECONDS = LONGEST_REST_SECONDS + 5 * 60
"""An agent that has not reported for so long is not running."""

GPU_RESOURCE = re.compile(r"(nvidia)\.com/(?:gpu|mig-.*)(?:\.shared)?|(amd)\.com/(?:gpu|[a-z]px_nps\d)")
_VM_RESOURCE = re.compile(r"(nvidia)\.com/(?:[A-Z].*|pgpu)|(amd)\.com/gpu_[pv]f")


@functools.lru_cache
def vendor_of(resource: str) -> str | None:
    """Return whose GPU a resource is, or None if it is no GPU. Network cards, for one, use `nvidia.com` too."""
    match = GPU_RESOURCE.fullmatch(resource)
    return (match[1] or match[2]) if match else None


@functools.lru_cache
def vendor_of_vm_device(resource: str) -> str | None:
    """Return whose GPU a virtual machine gets by this resource, if any. NVIDIA's are named after the model."""
    match = _VM_RESOURCE.fullmatch(resource)
    return (match[1] or match[2]) if match else None
