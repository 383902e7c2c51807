"""Writes a draft as the YAML that a person would type."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..model.cluster import Pool
from ..model.hardware.configs import Sharing
from ..model.hardware.mig import MigLayout
from ..render.templates import to_json
from ..text import hosts
from .draft import Draft, Group

_WIDTH = 110
# Text that every YAML version reads as text, inside brackets too.
_BARE = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)\Z)([A-Za-z]|[0-9]g\.)[A-Za-z0-9_./+-]*")
_BARE_RANGE = re.compile(r"[a-z][a-z0-9.-]*\[[0-9,-]+\][a-z0-9.-]*")


def inventory(draft: Draft) -> str:
    sections = dict(draft.sections)
    head = ["version: 1", *([f"openshift: {sections.pop('openshift')}"] if "openshift" in sections else [])]
    head += [] if all(group.pool.has_agent for group in draft.groups) else ["agent: false"]
    pools = ["pools:" if draft.groups else "pools: {}"]
    for group in draft.groups:
        pools += _comments(draft.notes.about(group.pool.name), "  ")
        pools += _entry(group.pool.name, _pool(group), "  ")
    rest = (list(_entry(key, section, "")) for key, section in sections.items())
    paragraphs = [list(_comments(draft.notes.about(), "")), head, pools, *rest]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"


def _pool(group: Group) -> dict[str, Any]:
    pool = group.pool
    keys: dict[str, Any] = {"gpu": pool.gpu.name, "gpusPerNode": pool.gpus_per_node}
    keys |= {"nodes": hosts.fold(pool.nodes), "selector": pool.selector, "machineSets": list(pool.machine_sets)}
    keys |= {"expectedNodes": pool.expected_nodes, "autoscale": group.autoscale, "describeOnly": pool.describe_only}
    if pool.mig:
        keys["mig"] = _mig(pool, pool.mig)
    if partition := pool.partition:
        runs = [{"count": count, "mode": str(mode)} for mode, count in partition.runs]
        keys["partition"] = str(partition.uniform) if partition.uniform else runs
    if pool.sharing:
        keys[pool.sharing.method] = _sharing(pool.sharing)
    keys["driver"] = pool.driver and pool.driver.version
    keys |= {"configAliases": list(pool.config_aliases), "labels": pool.user_labels}
    keys |= {"taints": list(map(str, pool.taints)), "tolerate": list(map(str, pool.tolerate))}
    return {key: value for key, value in keys.items() if value}


def _mig(pool: Pool, layout: MigLayout) -> Any:
    if mix := layout.uniform:
        stock = pool.gpu.mig.stock if pool.gpu.mig else {}
        return next((name for name in stock if stock[name] == mix), mix.slices)
    return [{"devices": gpus, "slices": mix.slices} for mix, gpus in layout.groups.items() if mix]


def _sharing(sharing: Sharing) -> int | dict[str, Any]:
    options: dict[str, bool] = {"rename": True} if sharing.rename else {}
    if sharing.fail_requests_greater_than_one != sharing.is_mps:
        options["failRequestsGreaterThanOne"] = sharing.fail_requests_greater_than_one
    return {"replicas": sharing.replicas, **options} if options else sharing.replicas


def _comments(notes: Iterable[str], indent: str) -> Iterator[str]:
    wrapper = textwrap.TextWrapper(
        _WIDTH, f"{indent}# ", f"{indent}#   ", break_long_words=False, break_on_hyphens=False
    )
    for note in notes:
        yield from wrapper.wrap(note)


def _entry(key: str, value: Any, indent: str) -> Iterator[str]:
    """Yield a key's lines: one if the value is short and simple, or else one for each item."""
    start, inner = f"{indent}{_inline(key)}:", indent + "  "
    line = f"{start} {_inline(value)}"
    if not isinstance(value, Mapping | list):
        yield line
        return
    items = value.values() if isinstance(value, Mapping) else value
    is_simple = indent and not any(isinstance(item, Mapping | list) or _is_range(item) for item in items)
    if is_simple and len(line) <= _WIDTH:
        yield line
    elif isinstance(value, Mapping):
        yield start
        for name, item in value.items():
            yield from _entry(name, item, inner)
    else:
        yield start
        yield from (f"{inner}- {item if _is_range(item) else _inline(item)}" for item in items)


def _is_range(value: Any) -> bool:
    return isinstance(value, str) and bool(_BARE_RANGE.fullmatch(value))


def _inline(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_inline(key)}: {_inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return value if isinstance(value, str) and _BARE.fullmatch(value) else to_json(value)
