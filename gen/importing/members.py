"""Says who is in a pool, by names, a selector or MachineSets, and which of their labels and taints are the pool's."""

import functools
import re
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from ..core.kube import drivers, machines, names
from ..core.kube.documents import dig
from ..core.kube.nodes import Node
from ..core.kube.taints import Taint
from ..core.objects import machinesets
from ..inventory.metadata import label_owner, taint_owner
from ..observe import platforms
from ..observe.cluster import Observation
from ..observe.dump import Object
from ..text.wording import grouped, listing
from .draft import Group, Hardware, Notes, Reading

Label = tuple[str, str]
Selector = tuple[Label, ...]
_OWN_ROLE = re.compile(r"node-role\.kubernetes\.io/(?!(master|control-plane|worker|etcd|agent|node)$).*")
_SYSTEM = re.compile(r"node-role\.kubernetes\.io/(master|control-plane|etcd)|CriticalAddonsOnly")


class Likeness(NamedTuple):
    """What the nodes of a pool have in common."""

    pool: str
    """The name that gpugen has given the node already, if any."""
    hardware: Hardware
    taints: tuple[Taint, ...]
    driver: str | None
    """The label of the driver that gpugen has given the node, if any."""
    selector: Selector = ()
    has_machine_sets: bool = False


class Member(NamedTuple):
    """A node that gets a pool."""

    node: Node
    """Without the taints that tell its present state."""
    reading: Reading
    likeness: Likeness
    labels: Mapping[str, str]
    """Those that a pool may take over."""
    node_group: Label | None
    template: Hashable
    """The same for all the nodes that were started as it was, which are its peers."""


def of(nodes: Mapping[str, Node], readings: Mapping[str, Reading], seen: Observation, notes: Notes) -> list[Member]:
    """Return the nodes that have a reading."""
    node_groups = {name: platforms.node_group(nodes[name]) for name in readings}
    templates = {name: _template(nodes[name], node_groups[name], readings[name].hardware) for name in readings}
    peers = grouped((nodes[name] for name in readings), lambda node: templates[node.name])
    settled = {node.name: node for node in _without_passing_taints(list(peers.values()), seen, notes)}
    members = []
    for name, reading in readings.items():
        node = settled[name]
        pool, driver = node.labels.get(names.POOL_LABEL, ""), node.labels.get(drivers.LABEL)
        likeness = Likeness(pool, reading.hardware, _user_taints(node), driver)
        labels = _user_labels(node, node_groups[name])
        members.append(Member(node, reading, likeness, labels, node_groups[name], templates[name]))
    return members


def _template(node: Node, node_group: Label | None, hardware: Hardware) -> Hashable:
    # On bare metal, one MachineSet has all the workers.
    of_set = (machines.prefix_of(node), hardware) if node.machine else None
    return node_group or of_set or node.name, node.labels.get(names.POOL_LABEL)


def _without_passing_taints(groups: Sequence[Sequence[Node]], seen: Observation, notes: Notes) -> Iterator[Node]:
    """Yield the nodes of each group of peers, without the taints that tell their state. Whatever gpugen wrote stays."""
    healthy = (node for group in groups for node in group if node.name not in seen.failing_conditions)
    of_healthy = {taint for node in healthy for taint in node.taints}

    def why_passing(taint: Taint, node: Node, common: Set[Taint]) -> str | None:
        if taint.identity in node.owned.taints:
            return None
        if platforms.is_passing(taint):
            return "it tells the node's present state"
        if taint not in common:
            return "only some nodes of its group have it"
        is_quarantined = node.is_cordoned and node.name in seen.failing_conditions
        return "only nodes with a GPU fault have it" if is_quarantined and taint not in of_healthy else None

    for group in groups:
        common = common_taints(group)
        for node in group:
            passing = {taint: why for taint in node.taints if (why := why_passing(taint, node, common))}
            for taint, why in passing.items():
                if taint.is_lasting and not taint_owner(taint.key):
                    notes.add(f"The taint {taint.identity} is no pool's, as {why}.", nodes=[node.name])
            kept = tuple(taint for taint in node.taints if taint not in passing)
            yield replace(node, taints=kept) if passing else node


def common_taints(nodes: Sequence[Node]) -> set[Taint]:
    return set(nodes[0].taints).intersection(*(node.taints for node in nodes))


def _user_taints(node: Node) -> tuple[Taint, ...]:
    """Return the taints that a pool may take over, of a node that is without its passing ones."""
    if not node.taints:
        return ()
    theirs = platforms.ownership(tuple(node.labels)).taints
    kept = (taint for taint in node.taints if taint.identity in node.owned.taints or _is_users(taint.key, theirs))
    return tuple(sorted(taint for taint in kept if taint.is_lasting and not taint_owner(taint.key)))


def to_tolerate(found: Iterable[Taint], own: Sequence[Taint]) -> tuple[Taint, ...]:
    """Return those of a pool's taints that others set for good, except any that reserve a node for the system."""
    identities = {taint.identity for taint in own}
    others = (taint for taint in found if taint.repels and taint.identity not in identities)
    kept = {each.identity: each for each in others if not (platforms.is_passing(each) or _SYSTEM.fullmatch(each.key))}
    return tuple(sorted(kept.values()))


def _user_labels(node: Node, node_group: Label | None) -> dict[str, str]:
    """Return the labels that a pool may take over. Whatever gpugen wrote counts, as leaving it out would remove it."""
    group_key = node_group[0] if node_group else None
    keys = [key for key in _users_keys(tuple(node.labels)) if key != group_key]
    keys += [key for key in node.owned.labels if key in node.labels]
    return {key: node.labels[key] for key in keys if not label_owner(key, node.labels[key])}


@functools.lru_cache
def _users_keys(keys: tuple[str, ...]) -> list[str]:
    """Return the label keys that no platform owns. A node has hundreds, and like nodes have the same."""
    theirs = platforms.ownership(keys).labels
    return [key for key in keys if _is_users(key, theirs)]


@functools.lru_cache(maxsize=10_000)
def _is_users(key: str, theirs: re.Pattern[str]) -> bool:
    return bool(_OWN_ROLE.fullmatch(key) or not theirs.fullmatch(key))


def by_pool(
    members: Sequence[Member], nodes: Mapping[str, Node], in_sets: Container[str], seen: Observation
) -> dict[Likeness, list[Member]]:
    """Return the members of each pool. They are alike, and are all in it by MachineSets, one selector or name."""
    selectors = _selectors(members, nodes)
    pools: dict[Likeness, list[Member]] = {}
    for member in members:
        name = member.node.name
        if name in in_sets:
            pools.setdefault(member.likeness._replace(has_machine_sets=True), []).append(member)
        elif name in seen.nodes:  # one that is yet to be started can be in a pool only through its set
            pools.setdefault(member.likeness._replace(selector=selectors.get(name, ())), []).append(member)
    return pools


def _selectors(members: Sequence[Member], nodes: Mapping[str, Node]) -> dict[str, Selector]:
    """Return a selector for each member that has one: its group's label, and its instance type if that takes more."""
    found: dict[str, Selector] = {}
    for further in ((), (platforms.INSTANCE_TYPE,)):
        by_keys: dict[tuple[str, ...], dict[str, Likeness]] = {}
        for member in members:
            if member.node_group and member.node.name not in found:
                by_keys.setdefault((member.node_group[0], *further), {})[member.node.name] = member.likeness
        for keys, likenesses in by_keys.items():
            found |= _selectors_by(keys, likenesses, nodes.values())
    split = _in_split_pools(members, found.get)
    return {name: selector for name, selector in found.items() if name not in split}


def _selectors_by(
    keys: Sequence[str], likenesses: Mapping[str, Likeness], nodes: Iterable[Node]
) -> Iterator[tuple[str, Selector]]:
    """Yield each of these members whose values for the keys pick only like ones. A sync would set any other up too."""
    labelled = (node for node in nodes if all(key in node.labels for key in keys))
    for selector, picked in grouped(labelled, lambda node: tuple((key, node.labels[key]) for key in keys)).items():
        kinds = {likenesses.get(node.name) for node in picked}
        if len(kinds) == 1 and None not in kinds:
            yield from ((node.name, selector) for node in picked)


def _in_split_pools(members: Iterable[Member], way_in: Callable[[str], Hashable]) -> set[str]:
    """Return the nodes of each pool of gpugen's that `way_in` would split. It stays whole, as a list of names."""
    split: set[str] = set()
    for pool, in_pool in grouped(members, lambda member: member.likeness.pool).items():
        node_names = [member.node.name for member in in_pool]
        if pool and len(set(map(way_in, node_names))) > 1:
            split.update(node_names)
    return split


def unborn(seen: Observation) -> dict[str, Node]:
    """Return, by name, the node that each MachineSet without one would start, unless its pool has other nodes."""
    pools = {node.labels.get(names.POOL_LABEL) for node in seen.nodes.values()}
    unknown = (each for each in _empty_sets(seen) if _pool_of(each) not in pools)
    usable = (each for each in unknown if not machinesets.propagates(each.to_json(), ()))
    return {node.name: node for node in map(platforms.new_node, usable)}


def machine_sets(
    members: Sequence[Member], nodes: Mapping[str, Node], seen: Observation, notes: Notes
) -> dict[str, list[Object]]:
    """Return the sets that each member's pool can name in place of it, and note why the others cannot."""
    likenesses = {member.node.name: member.likeness for member in members}
    sets = grouped(seen.all("MachineSet"), lambda each: machines.prefix(each.name))
    found: dict[str, list[Object]] = {}
    for prefix, of_set in grouped((node for node in nodes.values() if node.machine), machines.prefix_of).items():
        pooled = [node.name for node in of_set if node.name in likenesses]
        if not pooled:
            continue
        kinds = {likenesses.get(node.name) for node in of_set if node.name in likenesses or _shows_gpus(node)}
        if prefix not in sets:
            if not sets and "MachineSet" not in seen.searched:
                notes.add("If a MachineSet made it, its name will not last. Import with the MachineSets.", nodes=pooled)
        elif any(machinesets.propagates(each.to_json(), of_set) for each in sets[prefix]):
            text = "Its name will not last, and Hive or Cluster API runs its MachineSet. Write a `selector`."
            notes.add(text, nodes=pooled)
        elif len(kinds) > 1:
            text = f"Its name may not last, but the nodes of MachineSet {sets[prefix][0].name} are not all alike."
            notes.add(text, nodes=pooled)
        else:
            found |= dict.fromkeys(pooled, sets[prefix])
    split = _in_split_pools(members, lambda name: name in found)
    return {name: each for name, each in found.items() if name not in split}


def _shows_gpus(node: Node) -> bool:
    """Return whether the node's GPUs have been found. Until then it says nothing about its set."""
    return bool(node.resources or names.PRODUCT_LABEL in node.labels or names.AMD_MODE_LABEL in node.labels)


def with_machine_sets(group: Group, by_node: Mapping[str, list[Object]], seen: Observation, notes: Notes) -> Group:
    """Return the group with `machineSets` in place of `nodes`, and with the `autoscale` that gpugen has rendered."""
    pool = group.pool
    sets = {each.name: each for node in group.members for each in by_node[node.name]}
    sets |= {each.name: each for each in _empty_sets(seen) if _pool_of(each) == pool.name}
    if any(_pool_of(each) != pool.name for each in sets.values()):
        notes.add("A sync adds the pool's labels and taints to the template of each of its sets.", pool=pool.name)
    templates = (dig(sets[name].to_json(), *machines.TEMPLATE) for name in sorted(sets))
    of_new_nodes = [taint for template in templates for taint in machines.taints_of(template)]
    autoscale = _autoscale(pool.name, sets.keys(), seen, notes)
    running = sum(node.name in seen.nodes for node in group.members)
    pool = replace(
        pool,
        nodes=(),
        machine_sets=tuple(sorted(sets)),
        expected_nodes=running if running and not autoscale else None,
        # The agent sees to the autoscaler's label, and keeps the owner's value.
        user_labels={key: value for key, value in pool.user_labels.items() if key != names.ACCELERATOR_LABEL},
        tolerate=to_tolerate([*pool.tolerate, *of_new_nodes], pool.taints),
    )
    return group._replace(pool=pool, autoscale=autoscale)


def _autoscale(pool: str, sets: Set[str], seen: Observation, notes: Notes) -> dict[str, int] | None:
    """Return the limits in gpugen's own autoscalers of these sets, and note any others."""
    scalers = [each for each in seen.all("MachineAutoscaler") if each.setting("scaleTargetRef.name").text in sets]
    if others := [each.name for each in scalers if not each.is_rendered]:
        text = f"Scaling is left to MachineAutoscaler {listing(others, most=4)}. Delete each to use `autoscale`."
        notes.add(text, pool=pool)
    own = next((each for each in scalers if each.is_rendered), None)
    return {key: own.setting(f"{key}Replicas").count for key in ("min", "max")} if own else None


def note_other_sets(groups: Iterable[Group], seen: Observation, notes: Notes) -> None:
    """Note the MachineSets for GPUs that have no node, and that no pool names."""
    named = {name for group in groups for name in group.pool.machine_sets}
    for each in (each for each in _empty_sets(seen) if each.name not in named):
        has_gpus = each.manifest.at("metadata.annotations")[machines.GPUS_ANNOTATION].text not in ("", "0")
        if pool := _pool_of(each):
            notes.add(f"MachineSet {each.name} is in pool {pool}, and has no node to describe. Keep that pool.")
        elif has_gpus and not notes.mention(platforms.new_node(each).name):
            notes.add(f"MachineSet {each.name} has GPUs, and no node to describe. Add it to a pool's `machineSets`.")


def _empty_sets(seen: Observation) -> list[Object]:
    running = {machines.prefix_of(node) for node in seen.nodes.values()}
    return [each for each in seen.all("MachineSet") if machines.prefix(each.name) not in running]


def _pool_of(machine_set: Object) -> str:
    return machine_set.setting("template.spec.metadata.labels")[names.POOL_LABEL].text
