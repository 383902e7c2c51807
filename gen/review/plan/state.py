"""A cluster on one side of a plan.

What touches nodes is read from the overlay, as the agent reads it. A drain that comes from another release of gpugen
or from a template is therefore found in the same way as one that comes from the inventory.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from ...agent.configs import OPERATORS, is_mps
from ...agent.documents import dig
from ...agent.shared import STRATEGY_FIELDS
from ...core import names
from ...core.disruption import Setup
from ...core.taints import Taint
from ...model import Cluster, Pool
from .changes import Members


class Unreadable(Exception):
    """The overlay was edited, or is in a format that this gpugen does not know."""


@dataclass(frozen=True, kw_only=True, eq=False)
class PoolState:
    name: str
    members: Members
    selector: Mapping[str, str]
    vendor: str
    gpu: str
    gpus: int
    is_divisible: bool
    labels: Mapping[str, str]
    setup: Setup
    devices: Mapping[str, int]
    resources: Mapping[str, int]
    aliases: tuple[str, ...]
    layout: str
    sharing: str
    """Both in words."""


@dataclass(frozen=True, kw_only=True)
class State:
    """With no arguments, a cluster that gpugen has never touched."""

    cluster: Cluster | None = None
    """None if there is no inventory, or only one with errors."""
    files: Mapping[str, str] = field(default_factory=dict)
    pools: Mapping[str, PoolState] = field(default_factory=dict)
    strategies: Mapping[str, str] = field(default_factory=dict)
    """By vendor, where stated."""

    @classmethod
    def read(cls, cluster: Cluster | None, files: Mapping[str, str]) -> State:
        try:
            pools = _documents(files, "nodes")
            for part in _documents(files, "members").values():
                for name, nodes in part.items():
                    pools[name]["nodes"] += nodes
            patches = _documents(files, "patches")
            stated = {
                vendor: dig(patches.get(kind.lower()), f"spec.{STRATEGY_FIELDS[vendor]}")
                for vendor, kind in OPERATORS.items()
            }
            return cls(
                cluster=cluster,
                files=files,
                pools={
                    name: _pool(name, pool, cluster.pool(name) if cluster else None) for name, pool in pools.items()
                },
                strategies={vendor: str(strategy) for vendor, strategy in stated.items() if strategy},
            )
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise Unreadable(repr(error)) from None

    def pools_of(self, vendor: str) -> list[PoolState]:
        return [pool for pool in self.pools.values() if pool.vendor == vendor]

    def taints_of(self, vendor: str) -> set[Taint]:
        return {taint for pool in self.pools_of(vendor) for taint in pool.setup.taints}


def _documents(files: Mapping[str, str], folder: str) -> dict[str, Any]:
    paths = sorted(path for path in files if path.startswith(f"{folder}/"))
    return {PurePosixPath(path).stem: json.loads(files[path]) for path in paths}


def _pool(name: str, document: Any, model: Pool | None) -> PoolState:
    hardware, labels = document["hardware"], _texts(document["labels"])
    selector = _texts(document.get("selector", {}))
    expected = Members(number=model.expected_nodes if model else None)
    layout = None if hardware["whole"] else str(hardware["layout"])
    sharing = labels.get(names.SHARING_LABEL)
    taints = frozenset(Taint.from_json(_texts(taint)) for taint in document["taints"])
    nodes = () if selector else document["nodes"]
    if set("".join(nodes)) & set("[]"):
        raise ValueError("a node's name holds a range")
    return PoolState(
        name=name,
        members=expected if selector else Members.named(nodes),
        selector=selector,
        vendor=str(hardware["vendor"]),
        gpu=str(hardware["gpu"]),
        gpus=int(hardware["gpus"]),
        is_divisible=bool(hardware["layout"]),
        labels=labels,
        setup=Setup(layout, sharing if is_mps(sharing) else None, taints),
        devices=dict(hardware["devices"]),
        resources=dict(document["resources"]),
        aliases=tuple(map(str, hardware["aliases"])),
        layout=_layout_in_words(layout, model),
        sharing=_sharing_in_words(sharing, model),
    )


def _texts(mapping: Any) -> dict[str, str]:
    return {key: str(value) for key, value in mapping.items()}


def _layout_in_words(name: str | None, model: Pool | None) -> str:
    if name is None:
        return "whole GPUs"
    if not model or model.layout_name != name:
        return name
    if model.mig:
        return model.gpu.stock_name(model.mig.uniform) or f"{model.mig}{' on each GPU' if model.mig.uniform else ''}"
    return str(model.partition)


def _sharing_in_words(name: str | None, model: Pool | None) -> str:
    if not (model and model.sharing and model.sharing_name == name):
        return name or "not shared"
    return f"{model.sharing}, requested as RESOURCE.shared" if model.sharing.rename else str(model.sharing)
