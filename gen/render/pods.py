"""A Pod that runs in a pool, for its users to try and to copy from."""

import functools
from collections.abc import Mapping

from ..inventory.schema import as_dns_label
from ..model import placement
from ..model.cluster import Cluster
from .templates import Templates

# NVIDIA's container toolkit puts nvidia-smi into any image. AMD's device plugin only mounts the devices.
_COMMANDS = {"nvidia": ["nvidia-smi", "-L"], "amd": ["ls", "/dev/kfd", "/dev/dri"]}
# GKE has no toolkit, and mounts the driver outside an image's search paths.
_ANY_NVIDIA = ["sh", "-c", "PATH=$PATH:/usr/local/nvidia/bin LD_LIBRARY_PATH=/usr/local/nvidia/lib64 nvidia-smi -L"]
_templates = functools.cache(Templates)


def manifest(cluster: Cluster, offer: placement.Offer, labels: Mapping[str, str] = {}) -> str:
    may_lack_toolkit = offer.pool.describe_only and offer.pool.vendor == "nvidia"
    context = {
        "cluster": cluster,
        "prefix": f"{as_dns_label(offer.pool.name)[:50].rstrip('-')}-",
        "labels": labels,
        "resource": offer.resource,
        "selector": placement.node_selector(offer.pool),
        "tolerations": placement.tolerations(offer.pool),
        "command": _ANY_NVIDIA if may_lack_toolkit else _COMMANDS[offer.pool.vendor],
    }
    return _templates().render("review/pod.yaml.j2", context)
