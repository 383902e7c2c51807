"""A version of NVIDIA's driver, the GPUs that it runs, and the NVIDIADriver object that installs it.

Each distinct driver has an object of its own, which a node chooses by a label. To edit an object in place would leave
the pace of the change to the operator.
"""

from __future__ import annotations

import hashlib
import json
import re
from typing import NamedTuple

from .documents import Json, Path, dig, leaves

LABEL = "gpugen/driver"
SETTINGS_ANNOTATION = "gpugen/driver-settings"
OWNER_LABEL = "nvidia.com/gpu-operator.driver.owner"
"""Where the operator notes which NVIDIADriver a node is meant to have, from 26.7."""
VERSION_LABEL = "nvidia.com/cuda.driver-version.full"
"""Where GPU Feature Discovery reports the driver that it found when it last ran."""
VERSION = r"[1-9][0-9]{2}\.[0-9]{2,3}(\.[0-9]{2,3})?"
"""NVIDIA pads each part to two digits, so there is no image of 580.105.8."""
LOAD_SECONDS = 1800
"""How long a node may take to pull, build and load a driver. The pod's own probe allows the build 21 minutes."""
DEFAULTS = {"repository": "nvcr.io/nvidia", "image": "driver", "driverType": "gpu", "kernelModuleType": "auto"}

_SIGNIFICANT = (
    *DEFAULTS,
    *("args", "certConfig", "env", "gdrcopy", "gds", "hostNetwork", "imagePullSecrets", "kernelModuleConfig", "rdma"),
    *("repoConfig", "secretEnv", "usePrecompiled"),
)
"""The fields of a spec that decide whether the driver installs, and what it can do."""
_CRD_IMAGE = "nvcr.io/nvidia/driver"
"""What the API server fills in for `image`."""


class Driver(NamedTuple):
    version: str
    settings: Json
    """The fields of an NVIDIADriver's spec that the inventory states."""

    @property
    def digest(self) -> str:
        """The value of the nodes' label. It must be the same in every release, as a new one drains them."""
        return hashlib.sha256(json.dumps(self._asdict(), sort_keys=True).encode()).hexdigest()[:10]

    @property
    def name(self) -> str:
        return object_name(self.digest)

    def dropped_from(self, spec: Json) -> list[str]:
        """Return the settings that are in effect in another NVIDIADriver's spec, and that this one does not state."""
        in_effect = {key: spec[key] for key in _SIGNIFICANT if key in spec and not _is_turned_off(spec[key])}
        return [
            ".".join(path)
            for path, value in leaves(in_effect).items()
            if value and value not in (DEFAULTS.get(path[0]), _CRD_IMAGE) and not self._states(path)
        ]

    def _states(self, path: Path) -> bool:
        return dig(self.settings, *path) is not None or _is_turned_off(self.settings.get(path[0]))


class Support(NamedTuple):
    """The drivers that run one architecture of GPU."""

    first: int | None = None
    last: int | None = None
    """The oldest and the newest branch, where there is one."""
    modules: str | None = None
    """`open` or `proprietary`, if the other kind of kernel module does not work."""

    @property
    def branches(self) -> str:
        if self.first and self.last:
            return f"{self.first} to {self.last}"
        if self.last:
            return f"{self.last} or earlier"
        return f"{self.first} or later" if self.first else "any"

    def has_branch(self, version: str) -> bool:
        branch = int(version.partition(".")[0])
        return (self.first or branch) <= branch <= (self.last or branch)

    def has_modules(self, module_type: str | None) -> bool:
        return module_type in (None, "auto") or self.modules in (None, module_type)


def object_name(digest: str) -> str:
    return f"gpugen-{digest}"


def name_of(obj: Json) -> str:
    return str(obj["metadata"]["name"])


def is_gpugens(obj: Json) -> bool:
    return name_of(obj) == object_name(dig(obj, "spec", "nodeSelector", LABEL) or "")


def version_in(text: object) -> str | None:
    """Return the text if it is a version. An image's digest, for one, tells none."""
    return text if isinstance(text, str) and re.fullmatch(VERSION, text) else None


def branch_in(spec: Json) -> str | None:
    """Return a spec's version, or the bare branch by which it names a precompiled driver."""
    version = str(spec.get("version", ""))
    return version if re.fullmatch("[1-9][0-9]{2}", version) else version_in(version)


def _is_turned_off(setting: object) -> bool:
    return isinstance(setting, dict) and setting.get("enabled") is False
