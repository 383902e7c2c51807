"""An inventory's settings in words, compared key by key once defaults are filled in."""

from collections.abc import Container, Iterator, Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from ...analysis.state import State
from ...core.vendors import VENDORS
from ...inventory import schema
from ...model.cluster import DAYS, Canary, Cluster, Rollout, Window
from ...model.products import EVERY_KEY
from ...text.wording import capitalised, count, listing, pairs
from .changes import Change, Kind


class Opaque(NamedTuple):
    """A value that may change while its description stays the same."""

    words: str
    content: object = None

    def __str__(self) -> str:
        return self.words


Setting = str | int | Opaque | None
PRESENT = Opaque("")
"""The value of a setting that is only present or absent."""
_RISKS = {
    "rollout.allowDriverRestart": "A toleration that was refused so far is now added, and restarts the GPU drivers.",
    "argocd.server": "The overlay is synced to the new cluster, and nothing is undone on the old one.",
    "agent.namespace": (
        "Copy the data of ConfigMap gpugen-state, and any credentials Secret, to the new namespace. A pause moves by "
        "itself, once a run has seen it."
    ),
}


def changes(before: State, after: State) -> Iterator[Change]:
    """Yield a change for each setting that no other part of the plan describes."""
    if not (before.cluster and after.cluster):
        return
    old, new, stated = _of(before.cluster), _of(after.cluster), after.cluster.source
    optional = {"argocd", *(product.key for product in after.cluster.products)}
    added_or_removed = ({*map(_section, old)} ^ {*map(_section, new)}) & optional
    for section in sorted(added_or_removed):
        yield Change(Kind.OTHER, f"{'Add' if section in stated else 'Remove'} section {section}")
    for key in old | new:
        # Of such a section's keys, list only those that someone has just written.
        if _section(key) in added_or_removed and stated.at(tuple(key.split("."))).data is None:
            continue
        if phrase := difference(key, old.get(key), new.get(key)):
            risks = (_RISKS[key],) if key in _RISKS and key in old and new.get(key) else ()
            yield Change(Kind.ATTENTION if risks else Kind.OTHER, capitalised(phrase), risks)


def _section(key: str) -> str:
    return key.partition(".")[0]


def differences(before: Mapping[str, Setting], after: Mapping[str, Setting]) -> Iterator[str]:
    return filter(None, (difference(key, before.get(key), after.get(key)) for key in {**before, **after}))


def difference(key: str, old: Setting, new: Setting) -> str | None:
    """Return a phrase such as `set KEY to VALUE`, or None if the setting stays the same."""
    if old == new:
        return None
    if old is None:
        return f"set {key} to {_shown(new)}" if _shown(new) else f"add {key}"
    if new is None:
        return f"remove {key} (was {_shown(old)})" if _shown(old) else f"remove {key}"
    if str(old) == str(new):
        return f"change the details of {key}" + (f" ({new})" if str(new) else "")
    return f"change {key}: {_shown(old)} -> {_shown(new)}"


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_shown(inner)}" for key, inner in value.items()) + "}"
    if value == "":
        return '""'
    return str(value).lower() if isinstance(value, bool) else str(value)


def removed_files(before: State, after: State, folder: str) -> list[str]:
    """Return the names, without suffix, of the files that leave a folder of the overlay."""
    gone = sorted(before.files.keys() - after.files.keys())
    return [PurePosixPath(path).stem for path in gone if path.startswith(f"{folder}/")]


def _of(cluster: Cluster) -> dict[str, Setting]:
    """Return the settings under the inventory's own names."""
    found: dict[str, Setting] = {"openshift": cluster.release}
    for name, product in cluster.products.declared.items():
        if name in VENDORS:  # its defaults apply even without its section; `nodes` compares the strategy
            found |= _keys(cluster, (product.key,), [VENDORS[name].strategy_key.partition(".")[2], "helm"])
            helm = cluster.source[product.key]["helm"]  # `true` is short for a mapping, so defaults are not compared
            found[f"{product.key}.helm"] = None if helm.data in (None, False) else True
            found |= {f"{product.key}.helm.{key}": _setting(value.plain()) for key, value in helm.items()}
        elif name in cluster.sections:
            found |= _keys(cluster, (product.key,), product.described_keys) if product.schema else ()
            pool_keys = schema.at(schema.of(cluster.products), "pools", "*")["properties"].keys()
            others = pool_keys - product.pool_keys.keys() | {*product.described_keys}
            found |= [pair for pool in cluster.pools for pair in _keys(cluster, ("pools", pool.name), others)]
    found |= {f"rollout.{key}": value for key, value in _of_rollout(cluster.rollout).items()}
    for pool in cluster.pools:
        found |= {f"the toleration of {taint} in pool {pool.name}": PRESENT for taint in pool.tolerate}
        own = _of_rollout(pool.rollout) if pool.rollout else {}
        found |= {f"pools.{pool.name}.rollout.{key}": own[key] or "none" for key, _ in pool.source["rollout"].items()}
    found |= {  # their defaults depend on `helm`
        "nvidia.namespace": cluster.nvidia.namespace,
        "nvidia.clusterPolicy": cluster.nvidia.cluster_policy,
        "amd.namespace": cluster.amd.namespace,
    }
    found |= _keys(cluster, ("agent",))
    found["agent.schedule"] = cluster.agent.is_scheduled  # this and what follows have several spellings
    for side, amounts in cluster.agent.resources.items():
        found |= {f"agent.resources.{side}.{name}": amount for name, amount in amounts.items()}
    found |= {f"ownedInGit entry {name}": PRESENT for name in cluster.owned_in_git}
    found |= {f"catalog.{name}": Opaque("", entry) for name, entry in cluster.source.get("catalog", {}).items()}
    if argocd := cluster.argocd:
        keys = ("repoURL", "revision", "server", "namespace", "path")
        found |= {f"argocd.{key}": value for key, value in zip(keys, argocd, strict=True)}
    return found


def _keys(cluster: Cluster, path: tuple[str, ...], skip: Container[str] = ()) -> Iterator[tuple[str, Setting]]:
    """Yield each value in a section by its dotted path, with the defaults filled in."""
    section = cluster.source.at(path)
    keys = schema.at(schema.of(cluster.products), *path).get("properties", {})
    defaults = {key: inner.get("default") for key, inner in keys.items()}
    for key, value in (defaults | (section.plain() or {})).items():
        if key in skip or skip == EVERY_KEY:
            continue
        if isinstance(value, dict):
            yield from _keys(cluster, (*path, key))
        else:
            yield ".".join((*path, key)), _setting(value)


def _setting(value: list[object] | Setting) -> Setting:
    return listing(map(_shown, value), most=len(value)) if isinstance(value, list) else value


def _of_rollout(rollout: Rollout) -> dict[str, str | int | None]:
    """Return the settings by their keys in the inventory, each in one spelling."""
    return {
        "maxUnavailable": rollout.max_unavailable,
        "busyNodes": rollout.busy_nodes,
        "timeout": duration(rollout.timeout_seconds),
        "allowDriverRestart": rollout.allow_driver_restart,
        "configDelay": duration(rollout.config_delay_seconds),
        "windows": open_times(rollout.windows) or None,
        "canary": rollout.canary and canary_text(rollout.canary),
        "waitFor": ",".join(pairs(rollout.wait_for)) or None,
        "stalledAfter": duration(rollout.stalled_after_seconds),
    }


def open_times(windows: tuple[Window, ...]) -> str:
    return listing(map(_window, windows), "or", most=len(windows) + 1)


def _window(window: Window) -> str:
    days = "daily" if len(window.days) == len(DAYS) else f"on {listing(DAYS[day] for day in window.days)}"
    overnight = " the next day" * (window.end <= window.start)
    return f"{days} from {window.start} to {window.end}{overnight} ({window.time_zone})"


def canary_text(canary: Canary) -> str:
    wait = "`gpugen resume`" if canary.soak_seconds is None else duration(canary.soak_seconds)
    return f"{count(canary.nodes, 'node')} first, and the rest after {wait}"


def duration(seconds: int) -> str:
    return f"{seconds}s" if seconds % 60 else f"{seconds // 60}m"
