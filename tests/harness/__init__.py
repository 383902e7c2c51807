"""A real control plane with everything around it played: Argo CD, kubelets, GPU operators, Cloud Pak for Data.

Nothing here imports from `gen`, so that a wrong belief in the product cannot confirm itself.

    with ControlPlane() as plane, Cluster(plane) as cluster:
        cluster.add_nvidia_node("gpu-1", "A100-80GB", gpus=4)
        outcome = cluster.argo.sync("overlays/lab")
"""

from .api import ApiError
from .cloudpak import CloudPak
from .cluster import Cluster
from .control_plane import ControlPlane
from .proxy import Fault
from .waiting import wait_until

__all__ = ["ApiError", "CloudPak", "Cluster", "ControlPlane", "Fault", "wait_until"]
