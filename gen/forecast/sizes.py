"""Finds the pods that will get a smaller device under the same resource name."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from ..core.desired import Pool
from ..core.nodes import Node
from ..live.observing.room import Nodes, Room
from ..live.observing.workloads import Workload
from .devices import Catalogue, Device


class Shrinking(NamedTuple):
    before: Device
    after: Device
    is_certain: bool
    """False if some of the pod's places have a device as large as before."""


class Offers:
    """The devices behind each resource name, before or after the rollout."""

    def __init__(
        self, nodes: Mapping[str, Node], pools: Mapping[str, Pool | None], room: Room, catalogue: Catalogue
    ) -> None:
        self.room = room
        self._nodes = defaultdict[str, dict[Device, Nodes]](lambda: defaultdict(int))
        for node in nodes.values():
            for resource in node.resources:
                device = catalogue.device(node, resource, pools[node.name])
                self._nodes[resource][device] |= room.only(node.name)

    @cached_property
    def idle(self) -> Room:
        return self.room.idle()

    def devices(self, resource: str, among: Nodes) -> list[Device]:
        return [device for device, nodes in self._nodes[resource].items() if nodes & among]


def shrinking(
    workload: Workload, places: Nodes, before: Offers, after: Offers, *, is_drained: bool
) -> Shrinking | None:
    """Return the smaller device that the pod can get in one of these places.

    A pod that is drained, or whose own node shrinks, is compared with the device that it has. Any other is compared
    with every device that it could get today, so that only what the change brings about is reported.
    """
    home = before.room.only(workload.node) if workload.node else 0
    for resource in workload.requests:
        had, options = before.devices(resource, home), after.devices(resource, places)
        if not (is_drained or _smaller(after.devices(resource, home), had)):
            had += before.devices(resource, before.idle.places(workload._replace(requests={})))
        if smaller := _smaller(options, had):
            return Shrinking(had[0], smaller[0], is_certain=smaller == options)
    return None


def _smaller(devices: list[Device], than: list[Device]) -> list[Device]:
    return [device for device in devices if than and all(map(device.is_smaller_than, than))]
