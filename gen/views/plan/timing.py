"""Describes how and when a pool's nodes are drained: `maxUnavailable`, windows and canaries."""

from collections.abc import Iterator

from ...analysis.simulate import Drain
from ...model.cluster import DAYS, Canary, Cluster, Rollout, Window
from ...text.wording import count, listing, pairs


def duration(seconds: int) -> str:
    return f"{seconds}s" if seconds % 60 else f"{seconds // 60}m"


def rollout_of(cluster: Cluster, drain: Drain) -> Rollout:
    """Return the settings that apply to a drain, without a canary if it waits for none."""
    pool = cluster.pool(drain.target.governed_by.name) if drain.target.governed_by else None
    rollout = pool.rollout if pool and pool.rollout else cluster.rollout
    return rollout if drain.awaits_canary else rollout._replace(canary=None)


def brakes(rollout: Rollout, nodes: int | None) -> Iterator[str]:
    """Yield a sentence for each thing that decides when the drains of so many nodes begin."""
    if rollout.windows:
        yield f"Drains start only {open_times(rollout.windows)}."
    if rollout.canary and (nodes is None or nodes > rollout.canary.nodes):
        yield f"{_canary(rollout.canary)}."


def busy_nodes(rollout: Rollout) -> str:
    """Return a sentence on what happens to the pods in the way of a drain."""
    if rollout.busy_nodes != "evict":
        return f"A busy node is cordoned and gets {duration(rollout.timeout_seconds)} for its pods to finish."
    if rollout.wait_for:
        return f"Pods on busy nodes are evicted, but those with {_labels(rollout)} are waited for."
    return "Pods on busy nodes are evicted."


def described(rollout: Rollout) -> dict[str, str | int | None]:
    """Return the settings by their keys in the inventory, each in one spelling."""
    return {
        "maxUnavailable": rollout.max_unavailable,
        "busyNodes": rollout.busy_nodes,
        "timeout": duration(rollout.timeout_seconds),
        "allowDriverRestart": rollout.allow_driver_restart,
        "configDelay": duration(rollout.config_delay_seconds),
        "windows": open_times(rollout.windows) or None,
        "canary": rollout.canary and _canary(rollout.canary),
        "waitFor": _labels(rollout) or None,
        "stalledAfter": duration(rollout.stalled_after_seconds),
    }


def open_times(windows: tuple[Window, ...]) -> str:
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
