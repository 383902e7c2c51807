"""The names by which gpugen, its agent and the vendors' operators know things on a cluster."""

FIELD_MANAGER = "gpugen"
POOL_LABEL = "gpugen/pool"
OWNED_ANNOTATION = "gpugen/owned"
ROLLOUT_ANNOTATION = "gpugen/rollout"
RESTART_ANNOTATION = "gpugen/restart"
KEEP_CORDONED_ANNOTATION = "gpugen/keep-cordoned"

AGENT = "gpugen-agent"
"""The ServiceAccount, the Lease and the ConfigMap that holds the program."""
PLAN = "gpugen-plan"
MEMBERS = "gpugen-members"
STATE = "gpugen-state"
MIG_CONFIG_MAP = "gpugen-mig-config"
SHARING_CONFIG_MAP = "gpugen-sharing-config"
DCM_CONFIG_MAP = "gpugen-dcm-config"

NVIDIA_GPU = "nvidia.com/gpu"
MIG_LABEL = "nvidia.com/mig.config"
MIG_STATE_LABEL = "nvidia.com/mig.config.state"
MIG_DISABLED = "all-disabled"
SHARING_LABEL = "nvidia.com/device-plugin.config"
UNSHARED = "unshared"
PRODUCT_LABEL = "nvidia.com/gpu.product"

AMD_GPU = "amd.com/gpu"
DCM_LABEL = "dcm.amd.com/gpu-config-profile"
DCM_STATE_LABEL = "dcm.amd.com/gpu-config-profile-state"
AMD_MODE_LABEL = "amd.com/gpu.compute-memory-partition"

LAYOUT_LABELS = {"nvidia": MIG_LABEL, "amd": DCM_LABEL}
STATE_LABELS = {"nvidia": MIG_STATE_LABEL, "amd": DCM_STATE_LABEL}
