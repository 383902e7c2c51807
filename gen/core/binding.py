"""Finds the node that the scheduler has chosen for a GPU pod, before the pod names it.

The scheduler chooses, waits for the pod's volumes and devices, and only then binds it. It does not look at the node
again, so a cordon that comes in between stops nothing.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from .desired import Desired
from .documents import Json, dig
from .pods import Claims, Pod, claim_names
from .refs import Ref

VOLUME_CLAIMS = Ref("v1", "PersistentVolumeClaim", "persistentvolumeclaims", "")
SELECTED_NODE = "volume.kubernetes.io/selected-node"
LONGEST_SECONDS = 900
"""The scheduler waits 10 minutes for a volume or a device by default, and at most 15 for the rest of a gang."""


class Volume(NamedTuple):
    """A PersistentVolumeClaim for which the scheduler has chosen a node."""

    node: str
    is_provisioned: bool


Volumes = Mapping[tuple[str, str], Volume]
"""By namespace and name."""


def volumes_of(volume_claims: Iterable[Json]) -> Volumes:
    volumes = {}
    for claim in volume_claims:
        metadata = claim["metadata"]
        if node := dig(metadata, "annotations", SELECTED_NODE):
            volumes[metadata["namespace"], metadata["name"]] = Volume(node, dig(claim, "status", "phase") == "Bound")
    return volumes


def arriving(obj: Json, desired: Desired, claims: Claims, read_volumes: Callable[[], Volumes]) -> Pod | None:
    """Return a GPU pod that has no node yet as a pod of the node chosen for it. Return None if there is no such node.

    `read_volumes` is called only if the answer depends on it.
    """
    pod = Pod.from_json(obj, desired, claims)
    if pod.is_terminating or not pod.gpu_vendors:
        return None
    node = (
        dig(obj, "status", "nominatedNodeName")
        or next(_nodes_of_devices(obj, claims), None)
        or next(_nodes_of_volumes(obj, read_volumes), None)
    )
    return pod._replace(node=node) if node else None


def _nodes_of_devices(pod: Json, claims: Claims) -> Iterator[str]:
    for key in sorted(claim_names(pod) & claims.keys()):
        users = [user.get("uid") for user in dig(claims[key], "status", "reservedFor") or ()]
        if pod["metadata"]["uid"] in users:
            for term in dig(claims[key], "status", "allocation", "nodeSelector", "nodeSelectorTerms") or ():
                for name_field in term.get("matchFields", ()):
                    yield from name_field.get("values", ())


def _nodes_of_volumes(pod: Json, read_volumes: Callable[[], Volumes]) -> Iterator[str]:
    """Yield the nodes chosen for the pod's volumes.

    A volume names its first node for good. So one that exists says nothing about a pod that was found unschedulable.
    """
    metadata, conditions = pod["metadata"], dig(pod, "status", "conditions") or ()
    is_unschedulable = any(each["type"] == "PodScheduled" and each["status"] == "False" for each in conditions)
    for entry in pod["spec"].get("volumes", ()):
        name = dig(entry, "persistentVolumeClaim", "claimName")
        if "ephemeral" in entry:
            name = f"{metadata['name']}-{entry.get('name')}"
        volume = read_volumes().get((metadata["namespace"], name)) if name else None
        if volume and not (volume.is_provisioned and is_unschedulable):
            yield volume.node
