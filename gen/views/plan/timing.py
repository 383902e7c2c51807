"""Describes how and when a pool's nodes are drained: `maxUnavailable`, windows and canaries."""

import math
from collections.abc import Iterator

from ...core.kube.disruption import batch_size
from ...model.cluster import DAYS, Canary, Cluster, Rollout, Window
from ...text.wording import count, listing, pairs


def duration(seconds: int) -> str:
    return f"{seconds}s" if seconds % 60 else f"{seconds // 60}m"


def rollout_of(cluster: Cluster, pool: str | None, *, is_set_up: bool = False) -> Rollout:
    """Return the settings that apply to a pool's nodes, or for nodes that are in none.

    Only a pool's new setup is tried on a canary, so nodes that join a pool that `is_set_up` have none.
    """
    found = cluster.pool(pool) if pool else None
    rollout = found.rollout if found and found.rollout else cluster.rollout
    return rollout if pool and not is_set_up else rollout._replace(canary=None)


def batches(cluster: Cluster, pool: str | None, nodes: int, *, is_set_up: bool = False) -> int:
    """Return in how many batches these nodes of a pool are drained. Canaries go in separate batches."""
    rollout = rollout_of(cluster, pool, is_set_up=is_set_up)
    shared = [each for each in cluster.pools if not (each.rollout and each.rollout.has_own_budget)]
    budgeted = [each for each in cluster.pools if each.name == pool] if rollout.has_own_budget else shared
    size = batch_size(rollout.max_unavailable, sum(each.node_count or 0 for each in budgeted))
    first = min(nodes, rollout.canary.nodes) if rollout.canary else 0
    return math.ceil(first / size) + math.ceil((nodes - first) / size)


def details(rollout: Rollout, nodes: int | None) -> Iterator[str]:
    """Yield a sentence for each thing that decides when a drain begins and ends."""
    if rollout.windows:
        yield f"Drains start only {_windows(rollout.windows)}."
    if rollout.canary and (nodes is None or nodes > rollout.canary.nodes):
        yield f"{_canary(rollout.canary)}."
    if rollout.busy_nodes != "evict":
        yield f"A busy node is cordoned and gets {duration(rollout.timeout_seconds)} for its pods to finish."
    elif rollout.wait_for:
        yield f"Pods on busy nodes are evicted, but those with {_labels(rollout)} are waited for."
    else:
        yield "Pods on busy nodes are evicted."


def restart_details(cluster: Cluster) -> list[str]:
    """Return a sentence on when an operator's pods may restart, if windows limit that."""
    windows = cluster.rollout.windows
    return [f"It happens only {_windows(windows)}."] if windows else []


def described(rollout: Rollout) -> dict[str, str | int | None]:
    """Return the settings by their keys in the inventory, each in one spelling."""
    return {
        "maxUnavailable": rollout.max_unavailable,
        "busyNodes": rollout.busy_nodes,
        "timeout": duration(rollout.timeout_seconds),
        "allowDriverRestart": rollout.allow_driver_restart,
        "configDelay": duration(rollout.config_delay_seconds),
        "windows": _windows(rollout.windows) or None,
        "canary": rollout.canary and _canary(rollout.canary),
        "waitFor": _labels(rollout) or None,
        "stalledAfter": duration(rollout.stalled_after_seconds),
    }


def _windows(windows: tuple[Window, ...]) -> str:
    return listing(map(_window, windows), "or", most=len(windows) + 1)


def _window(window: Window) -> str:
    days = "daily" if len(window.days) == len(DAYS) else f"on {listing(DAYS[day] for day in window.days)}"
    overnight = " the next day" * (window.end <= window.start)
    return f"{days} from {window.start} to {window.end}{overnight} ({window.time_zone})"


def _canary(canary: Canary) -> str:
    wait = "`gpugen resume`" if canary.soak_seconds is None else duration(canary.soak_seconds)
    return f"{count(canary.nodes, 'node')} first, and the rest after {wait}"


def _labels(rollout: Rollout) -> str:
    return ",".join(pairs(rollout.wait_for))
