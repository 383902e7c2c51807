"""The `hardwareProfiles` section as data."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ...placement import Offer
from ...source import Value
from ..kueue.model import Queue

ANNOTATIONS = "opendatahub.io/"

Count = int | str
LEAST: dict[str, Count] = {"cpu": 1, "memory": "1Gi", "gpus": 1}
"""The least that a user may pick, unless the profile says."""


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
    """A profile, and where it leads."""

    profile: Profile
    offer: Offer
    queue: Queue | None

    @property
    def most_gpus(self) -> int:
        gpus = self.profile.gpus
        return int(gpus.most or max(int(gpus.default), self.offer.most_useful))

    @property
    def display_name(self) -> str:
        device = self.offer.device
        usual = device[0].upper() + device[1:] + (f", queue {self.queue.name}" if self.queue else "")
        name: str = self.profile.source.get("displayName", usual)
        return name
