"""Finds the fewest GPUs and nodes that provide a demand for MIG instances.

A mix with room for one more wanted instance is never better than the mix that has it. So it is enough to choose how
many GPUs get each full mix: an integer programme with a few dozen variables, however large the demand.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import highspy
from highspy.highs import highs_var

from .mig import Geometry, MigLayout, Mix, Profile

Demand = Mapping[Profile, int]

_OPTIONS: dict[str, bool | int | float] = {
    "output_flag": False,
    "threads": 1,
    "mip_rel_gap": 0.0,
    # These heuristics are for large problems. On a small one they cost more time than they save.
    "mip_pscost_minreliable": 0,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_root_reduced_cost": False,
}
# The bounds of the search for fewer distinct mixes. They never affect the number of GPUs.
_CANDIDATES = 16
_STEPS = 40


@dataclass(frozen=True, kw_only=True)
class Fit:
    demand: Demand
    gpus_per_node: int
    mixes: Mapping[Mix, int]
    """The fewest GPUs: how many hold each mix."""
    nodes: Mapping[MigLayout, int]
    """The fewest nodes: how many have each layout. Making nodes alike may slice more GPUs than `mixes` does."""

    @classmethod
    def of(cls, geometry: Geometry, demand: Demand, gpus_per_node: int) -> Self:
        demand = dict(sorted(demand.items()))
        full = geometry.full_mixes(list(demand))
        mixes = _simplified(_fewest_gpus(full, demand), full, demand)
        node_count = math.ceil(sum(mixes.values()) / gpus_per_node)
        alike = _alike(full, demand, node_count, gpus_per_node) if node_count > 1 else None
        nodes = min(
            _arrangements(alike or mixes, node_count, gpus_per_node),
            key=lambda layouts: (len(layouts), _needs_mixed(layouts)),
        )
        return cls(demand=demand, gpus_per_node=gpus_per_node, mixes=mixes, nodes=nodes)

    @property
    def gpus(self) -> int:
        return sum(self.mixes.values())

    @property
    def node_count(self) -> int:
        return sum(self.nodes.values())

    @property
    def needs_mixed(self) -> bool:
        return _needs_mixed(self.nodes)

    @property
    def spare_instances(self) -> dict[Profile, int]:
        """The instances that the nodes offer beyond the demand."""
        offered: Counter[Profile] = Counter()
        for layout, nodes in self.nodes.items():
            offered.update({profile: number * nodes for profile, number in layout.instances.items()})
        return dict(sorted((offered - Counter(self.demand)).items()))

    @property
    def spare_gpus(self) -> int:
        """The number of the nodes' GPUs that stay whole."""
        return sum(layout.whole_gpus * nodes for layout, nodes in self.nodes.items())


def _fewest_gpus(mixes: Sequence[Mix], demand: Demand) -> dict[Mix, int]:
    """Return how many GPUs hold each mix. Their total is a proven minimum."""
    solver, gpus = _programme(mixes, demand)
    solver.minimize(solver.qsum(gpus.values()))
    assert solver.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return _answer(solver, gpus)


def _simplified(answer: dict[Mix, int], mixes: Sequence[Mix], demand: Demand) -> dict[Mix, int]:
    """Return an answer with the same number of GPUs, and with fewer distinct mixes if a short search finds one.

    The search is bounded by size and steps, not by seconds, so that a slow machine gives the same answer.
    """
    if len(answer) == 1:
        return answer
    total = sum(answer.values())

    def usefulness(mix: Mix) -> tuple[bool, int]:
        return mix in answer, sum(min(number * total, demand[p]) * p.memory for p, number in mix.counts)

    solver, gpus = _programme(sorted(mixes, key=usefulness, reverse=True)[: max(_CANDIDATES, len(answer))], demand)
    solver.addConstr(solver.qsum(gpus.values()) == total)
    used = {mix: solver.addBinary() for mix in gpus}
    for mix in gpus:
        enough = max(math.ceil(demand[profile] / number) for profile, number in mix.counts)
        solver.addConstr(gpus[mix] <= min(enough, total) * used[mix])
    solver.addConstr(solver.qsum(used.values()) <= len(answer) - 1)
    solver.setOptionValue("mip_max_nodes", _STEPS)
    solver.minimize(solver.qsum(used.values()))
    return _answer(solver, gpus) if solver.getSolution().value_valid else answer


def _programme(mixes: Sequence[Mix], demand: Demand) -> tuple[highspy.Highs, dict[Mix, highs_var]]:
    """Return a solver with a variable for each mix's number of GPUs, constrained to meet the demand."""
    solver = highspy.Highs()  # type: ignore[no-untyped-call]
    for option, value in _OPTIONS.items():
        solver.setOptionValue(option, value)
    gpus = {mix: solver.addIntegral() for mix in mixes}
    for profile, wanted in demand.items():
        solver.addConstr(solver.qsum(mix.slices.get(profile.name, 0) * gpus[mix] for mix in mixes) >= wanted)
    return solver, gpus


def _answer(solver: highspy.Highs, gpus: Mapping[Mix, highs_var]) -> dict[Mix, int]:
    values = solver.getSolution().col_value
    counts = {mix: round(values[variable.index]) for mix, variable in gpus.items()}
    return {mix: counts[mix] for mix in sorted(counts, key=lambda mix: (-counts[mix], mix)) if counts[mix]}


def _alike(mixes: Sequence[Mix], demand: Demand, nodes: int, size: int) -> dict[Mix, int] | None:
    """Return an answer that divides evenly among the nodes, if they have room for one."""
    share = {profile: math.ceil(wanted / nodes) for profile, wanted in demand.items()}
    node = _fewest_gpus(mixes, share)
    if sum(node.values()) > size:
        return None
    return {mix: gpus * nodes for mix, gpus in _simplified(node, mixes, share).items()}


def _arrangements(mixes: Mapping[Mix, int], nodes: int, size: int) -> Iterator[dict[MigLayout, int]]:
    """Yield ways to place these GPUs in nodes: round-robin or node by node, with spare GPUs whole or sliced."""
    kinds = [*mixes, None]
    needed = [kind for kind, gpus in enumerate(mixes.values()) for _ in range(gpus)]
    rest = nodes * size - len(needed)
    for filler in reversed(range(len(kinds) if rest else 1)):
        row = sorted(needed + [filler] * rest)
        round_robin = Counter(tuple(row[node::nodes]) for node in range(nodes))
        stacked = Counter(tuple(row[node * size : (node + 1) * size]) for node in range(nodes))
        for counted in (round_robin, stacked):
            yield {MigLayout(tuple(kinds[kind] for kind in node)): number for node, number in counted.most_common()}


def _needs_mixed(nodes: Mapping[MigLayout, int]) -> bool:
    return any(layout.not_single for layout in nodes)
