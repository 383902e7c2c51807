"""The `hardwareProfiles` section as data."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ...placement import Offer
from ...source import Value
from ..kueue.model import Queue

ANNOTATIONS = "opendatahub.io/"

Count = int | str
DASHBOARDS = ("redhat-ods-applications", "opendatahub")
"""The namespaces whose profiles are offered in every project."""
LEAST: dict[str, Count] = {"cpu": 1, "memory": "1Gi", "gpus": 1}
"""The default for each `min`."""


class Range(NamedTuple):
    least: Count
    default: Count
    most: Count | None


@dataclass(frozen=True, kw_only=True)
class Profile:
    name: str
    namespace: str
    cpu: Range
    memory: Range
    gpus: Range
    is_enabled: bool
    source: Value = field(compare=False, repr=False)


class Profiles(tuple[Profile, ...]):
    """The section, by name."""


class Target(NamedTuple):
    """A profile with the pool's resource, and the queue, that its pods use."""

    profile: Profile
    offer: Offer
    queue: Queue | None
    queue_limit: int | None
    """The most of its devices that the queue admits. None without a queue, or with one that borrows."""

    @property
    def most_gpus(self) -> int:
        gpus, useful = self.profile.gpus, self.offer.most_useful
        usual = useful if self.queue_limit is None else min(useful, self.queue_limit)
        return int(gpus.most or max(int(gpus.default), usual))

    @property
    def display_name(self) -> str:
        device = self.offer.device
        usual = device[0].upper() + device[1:] + (f", queue {self.queue.name}" if self.queue else "")
        name: str = self.profile.source.get("displayName", usual)
        return name
