"""Node lists too long for the plan's ConfigMap travel in ConfigMaps of their own, tied to the plan by a digest."""

import hashlib
import json
from collections.abc import Mapping, Sequence


def members_digest(nodes_by_pool: Mapping[str, Sequence[str]]) -> str:
    return hashlib.sha256(json.dumps(nodes_by_pool, sort_keys=True).encode()).hexdigest()[:16]
