"""Where a shared object lacks what an inventory wants of it.

The agent's `shared.shortfall` asks the same of the API server's JSON. In a dump, `true` may be text and any field may
have the wrong shape.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ..agent.configs import OPERATORS
from ..agent.shared import is_tolerations
from ..core import disruption
from ..core.taints import NVIDIA_TAINT, Taint
from ..features.patches import Patch
from ..model import Cluster
from .snapshot import Object

_VENDORS = {kind: vendor for vendor, kind in OPERATORS.items()}


class Shortfall(NamedTuple):
    path: str
    problem: str
    untolerated: tuple[Taint, ...] = ()


def of(live: Object, patch: Patch, cluster: Cluster) -> Iterator[Shortfall]:
    for path, wanted in patch.fields.items():
        setting = live.setting(path)
        if is_tolerations(path):
            vendor = _VENDORS[patch.kind]
            built_in = [NVIDIA_TAINT.toleration] if vendor == "nvidia" else []
            present = [{key: text for key, text in entry.texts.items() if text} for entry in setting] or built_in
            taints = (taint for pool in cluster.pools_of(vendor) for taint in pool.taints)
            if lacking := disruption.untolerated(taints, present):
                yield Shortfall(path, f"does not tolerate {', '.join(map(str, lacking))}", tuple(lacking))
        elif isinstance(wanted, list):
            if absent := sorted(set(wanted) - {entry.text for entry in setting}):
                yield Shortfall(path, f"lacks {', '.join(absent)}")
        elif wanted is True:
            if not setting.flag:
                yield Shortfall(path, "is not true")
        elif (setting.data is None or setting.text != wanted) and not (setting.text and path == "configManager.image"):
            yield Shortfall(path, f"is {setting.text or 'not set'} and should be {wanted or 'empty'}")
