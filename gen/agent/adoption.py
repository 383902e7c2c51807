"""Taking over nodes that name configs from before gpugen: what their aliases mean, and when it would do harm."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..core import names
from . import evidence
from .configs import DCM, MIG, SHARING, Configs, is_mps
from .documents import Json
from .nodes import Node
from .plan import Plan, Pool
from .survey import Survey


class Adoption:
    def __init__(self, plan: Plan, survey: Survey, configs: Configs) -> None:
        self._survey, self._configs, self._kind = survey, configs, configs.kind
        self._pools = plan.pools_of(configs.kind.vendor)

    def aliased(self) -> Json:
        """An entry for each alias in use, as long as its nodes bear out that it means their pool's layout."""
        meanings = {name: self._meaning(name, nodes) for name, nodes in self._configs.carriers().items()}
        return {name: entry for name, entry in meanings.items() if entry}

    def objections(self) -> Iterator[str]:
        """Why the operator must not be given gpugen's file."""
        configs, kind = self._configs, self._kind
        if not configs.is_in_use:
            return
        if not configs.exists:
            yield f"ConfigMap {kind.config_map} is missing from the operator's namespace. Sync the whole overlay."
            return
        to_add = configs.planned | self.aliased()
        reruns = kind is DCM and not all(map(configs.has, to_add))  # on every node, whatever the edit
        for name, nodes in configs.carriers().items():
            if configs.was_in_use and configs.has(name) and not reruns:
                continue  # nothing changes for these nodes
            if name in to_add or configs.has(name):
                yield from self._retries_under_pods(name, nodes)
            elif not (configs.was_in_use or self._can_wait_for_drain(name, nodes)):
                who = f"node {nodes[0].name}" if nodes else "the ClusterPolicy's default"
                yield (
                    f"{who} names the {kind.name} config {name}, which gpugen's file lacks. If it means a "
                    "pool's layout, add it to that pool's configAliases; `gpugen import` does that for a whole cluster."
                )

    def _meaning(self, alias: str, nodes: Sequence[Node]) -> Json | None:
        vouching = [pool for pool in self._pools if alias in pool.aliases]
        if not vouching:
            return None
        homes = [self._survey.pool_of(node) for node in nodes]
        first = next((pool for pool in vouching if pool in homes), vouching[0])
        for node, home in zip(nodes, homes, strict=True):
            pool = home if home and home in vouching else first
            # One entry cannot be two layouts. Sharing entries may differ, in the resources that they list.
            if not self._bears_out(node, pool) or (self._kind is not SHARING and pool.layout != first.layout):
                return None
        name = first.sharing or names.UNSHARED if self._kind is SHARING else first.layout
        return self._configs.planned.get(name) if name else None

    def _bears_out(self, node: Node, pool: Pool) -> bool:
        return bool(node.runs_mps) == is_mps(pool.sharing) if self._kind is SHARING else evidence.agrees(node, pool)

    def _can_wait_for_drain(self, name: str, nodes: Sequence[Node]) -> bool:
        """A wrong alias gets no entry. An unknown layout leaves the GPUs alone; an unknown sharing config does not."""
        homes = map(self._survey.pool_of, nodes)
        return self._kind is not SHARING and all(home and name in home.aliases for home in homes)

    def _retries_under_pods(self, name: str, nodes: Sequence[Node]) -> Iterator[str]:
        if self._kind is SHARING:
            return
        for node in nodes:
            if self._is_unapplied(node, name) and (busy := self._survey.gpu_pods_on(node.name, self._kind.vendor)):
                yield (
                    f"node {node.name} names {name} but does not have that layout, and its operator would try "
                    f"again under pod {busy[0]}. Empty the node, or label it with the layout that it has."
                )

    def _is_unapplied(self, node: Node, name: str) -> bool:
        pool, state = self._survey.pool_of(node), node.state(self._kind.vendor)
        is_own = pool is not None and pool.layout == name
        # mig-manager also says `failed` of a name that it could not find, and leaves the GPUs as they were.
        if self._kind is MIG and state == "failed":
            if name == names.MIG_DISABLED:
                return not node.resources or bool(node.mig_resources or node.shape("nvidia"))
            return not (pool and is_own and pool.evident and evidence.agrees(node, pool))
        return state == "failed" or (state != "success" and bool(pool and is_own and not evidence.agrees(node, pool)))
