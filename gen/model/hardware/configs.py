"""Sharing configs, and the names of all configs. Names follow from content, as operators react only to a new label."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

_LABEL_LENGTH = 63


def digest(content: str, length: int = 8) -> str:
    return hashlib.sha256(content.encode()).hexdigest()[:length]


def derived_name(summary: str, content: str) -> str:
    """Return a label value that starts with `summary` and ends with a digest of `content`."""
    suffix = "-" + digest(content)
    return summary[: _LABEL_LENGTH - len(suffix)].rstrip("-.") + suffix


class Sharing(NamedTuple):
    method: str
    """`timeSlicing` or `mps`, as the inventory and the plugin both spell it."""
    replicas: int
    rename: bool = False
    fail_requests_greater_than_one: bool = False

    def __str__(self) -> str:
        return f"{'MPS' if self.is_mps else 'time-sliced'} x {self.replicas}"

    @property
    def is_mps(self) -> bool:
        return self.method == "mps"

    def advertised(self, devices: Mapping[str, int]) -> dict[str, int]:
        suffix = ".shared" if self.rename else ""
        return {name + suffix: count * self.replicas for name, count in devices.items()}

    def config(self, resources: Iterable[str]) -> dict[str, Any]:
        """Return the device plugin's config file."""
        settings = {
            "renameByDefault": self.rename,
            "failRequestsGreaterThanOne": self.fail_requests_greater_than_one,
            "resources": [{"name": name, "replicas": self.replicas} for name in sorted(resources)],
        }
        return {"version": "v1", "sharing": {self.method: settings}}

    def derived_name(self, resources: Iterable[str]) -> str:
        """Return the name of its config. The agent recognises an MPS config by the prefix `mps-`."""
        content = ",".join(map(str, (*self, *sorted(resources))))
        return derived_name(f"{'mps' if self.is_mps else 'time-sliced'}-{self.replicas}", content)
