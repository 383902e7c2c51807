"""Works out what the alerts' expressions compare, in kube-state-metrics' spelling."""

import json
import re
from collections.abc import Iterable
from typing import Any

from ... import schedule
from ...core import names
from ...model import MANAGED_LABELS, Cluster, Pool
from .inventory import Alerts, unwatched_pools


def context(cluster: Cluster, alerts: Alerts) -> dict[str, Any]:
    unwatched = {pool.name for pool in unwatched_pools(cluster, alerts)}
    pools = [pool for pool in cluster.pools if pool.name not in unwatched and (pool.nodes or not pool.is_listed)]
    return {
        "alerts": alerts,
        "silence": _longest_silence(cluster.agent.schedule),
        "pools": [(pool, _members(pool, alerts), _offers(pool)) for pool in pools if pool.resources],
    }


def _longest_silence(cron: str | None) -> int | None:
    """Return the longest time in seconds between the ends of two healthy runs, or None without a schedule."""
    if not cron or not (gaps := schedule.gaps(cron)):
        return None
    return max(gaps) + schedule.run_seconds(cron) + schedule.WIND_UP_SECONDS


def _members(pool: Pool, alerts: Alerts) -> str:
    """Return a selector of the pool's nodes in service. One by labels skips nodes that await their layout."""
    if not alerts.node_labels:
        return f"kube_node_info{{node=~{_any_of(sorted(set(pool.nodes).difference(pool.out_of_service)))}}}"
    matchers = [f"label_{_spelt(key)}={json.dumps(pool.labels[key])}" for key in MANAGED_LABELS if key in pool.labels]
    if pool.vendor == "nvidia" and not pool.sharing:
        matchers.append(f'label_{_spelt(names.SHARING_LABEL)}!~"mps-.*"')
    matchers += [f"node!~{_any_of(pool.out_of_service)}"] if pool.out_of_service else []
    return f"kube_node_labels{{{', '.join(matchers)}}}"


def _offers(pool: Pool) -> list[str]:
    return [f'kube_node_status_allocatable{{resource="{_spelt(name)}"}} >= {n}' for name, n in pool.resources.items()]


def _any_of(nodes: Iterable[str]) -> str:
    return json.dumps("|".join(nodes).replace(".", "[.]"))


def _spelt(name: str) -> str:
    return re.sub(r"\W", "_", name)
