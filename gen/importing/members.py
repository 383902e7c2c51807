"""Says who is in a pool, by names, a selector or MachineSets, and which of their labels and taints are the pool's."""

import functools
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

from ..core.kube import machines, names
from ..core.kube.documents import dig
from ..core.kube.nodes import Node
from ..core.kube.taints import Taint
from ..core.objects import machinesets
from ..inventory.metadata import label_owner, taint_owner
from ..observe import platforms
from ..observe.cluster import Observation
from ..observe.dump import Object
from ..text.wording import listing
from .draft import Group, Notes

Selector = tuple[tuple[str, str], ...]
_OWN_ROLE = re.compile(r"node-role\.kubernetes\.io/(?!(master|control-plane|worker|etcd|agent|node)$).*")
_SYSTEM = re.compile(r"node-role\.kubernetes\.io/(master|control-plane|etcd)|CriticalAddonsOnly")


def selectors(nodes: Mapping[str, Node], kinds: Mapping[str, Hashable]) -> dict[str, Selector]:
    """Return a selector for each node that has one which picks nodes of its own kind only.

    `kinds` has the nodes that get a pool. A selector must pick none of the others, as it would set them up.
    """
    groups = {name: group for name, node in nodes.items() if (group := platforms.node_group(node))}
    found: dict[str, Selector] = {}
    for further in ((), (platforms.INSTANCE_TYPE,)):
        wanted = {name: (key, *further) for name, (key, _) in groups.items() if name in kinds and name not in found}
        for keys in set(wanted.values()):
            picked: dict[Selector, list[str]] = {}
            for name, node in nodes.items():
                if all(key in node.labels for key in keys):
                    picked.setdefault(tuple((key, node.labels[key]) for key in keys), []).append(name)
            for selector, members in picked.items():
                if all(wanted.get(name) == keys and kinds[name] == kinds.get(members[0]) for name in members):
                    found |= dict.fromkeys(members, selector)
    # A pool that gpugen manages stays one pool, even if that takes a list of names.
    managed: dict[str | None, set[Selector | None]] = {}
    for name in kinds:
        managed.setdefault(nodes[name].labels.get(names.POOL_LABEL), set()).add(found.get(name))
    split = {pool for pool, each in managed.items() if pool and len(each) > 1}
    return {name: each for name, each in found.items() if nodes[name].labels.get(names.POOL_LABEL) not in split}


def user_labels(node: Node) -> dict[str, str]:
    """Return the labels that a pool may take over. Whatever gpugen wrote counts, as leaving it out would remove it."""
    group, _ = platforms.node_group(node) or ("", "")
    keys = [key for key in _users_keys(tuple(node.labels)) if key != group]
    keys += filter(node.labels.__contains__, node.owned.labels)
    return {key: node.labels[key] for key in keys if not label_owner(key, node.labels[key])}


def peers(nodes: Mapping[str, Node], hardware: Mapping[str, Hashable]) -> dict[str, list[Node]]:
    """Return, for each node with `hardware`, all those that were started from the same template, itself included."""
    groups: dict[Hashable, list[Node]] = {}
    for name in hardware:
        node = nodes[name]
        # On bare metal, one MachineSet has all the workers.
        of_set = (machines.prefix_of(node), hardware[name]) if node.machine else None
        group = platforms.node_group(node) or of_set or name
        groups.setdefault((group, node.labels.get(names.POOL_LABEL)), []).append(node)
    return {node.name: group for group in groups.values() for node in group}


def without_passing_taints(peers: Mapping[str, list[Node]], seen: Observation, notes: Notes) -> dict[str, Node]:
    """Return the nodes without the taints that tell their present state. Whatever gpugen wrote stays."""
    groups = {group[0].name: group for group in peers.values()}.values()
    healthy = (node for group in groups for node in group if node.name not in seen.failing_conditions)
    of_healthy = {taint for node in healthy for taint in node.taints}
    settled = {}
    for group in groups:
        common = set(group[0].taints).intersection(*(node.taints for node in group))
        for node in group:
            passing = []
            for taint in (each for each in node.taints if each.identity not in node.owned.taints):
                if platforms.is_passing(taint):
                    why = "it tells the node's present state"
                elif taint not in common:
                    why = "only some nodes of its group have it"
                elif taint not in of_healthy and _is_quarantined(node, seen):
                    why = "only nodes with a GPU fault have it"
                else:
                    continue
                passing.append(taint)
                if taint.is_lasting and not taint_owner(taint.key):
                    notes.add(f"The taint {taint.identity} is no pool's, as {why}.", nodes=[node.name])
            kept = tuple(taint for taint in node.taints if taint not in passing)
            settled[node.name] = replace(node, taints=kept) if passing else node
    return settled


def _is_quarantined(node: Node, seen: Observation) -> bool:
    return node.is_cordoned and node.name in seen.failing_conditions


def user_taints(node: Node) -> tuple[Taint, ...]:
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


@functools.lru_cache
def _users_keys(keys: tuple[str, ...]) -> list[str]:
    """Return the label keys that no platform owns. A node has hundreds, and like nodes have the same."""
    theirs = platforms.ownership(keys).labels
    return [key for key in keys if _is_users(key, theirs)]


@functools.lru_cache(maxsize=10_000)
def _is_users(key: str, theirs: re.Pattern[str]) -> bool:
    return bool(_OWN_ROLE.fullmatch(key) or not theirs.fullmatch(key))


def autoscalers(seen: Observation, machine_set: str) -> list[Object]:
    return [each for each in seen.all("MachineAutoscaler") if each.setting("scaleTargetRef.name").text == machine_set]


def unborn(seen: Observation) -> dict[str, Node]:
    """Return, by name, the node that each MachineSet without one would start, unless its pool has other nodes."""
    running, pools = _members(seen.nodes.values()), {node.labels.get(names.POOL_LABEL) for node in seen.nodes.values()}
    empty = (each for each in seen.all("MachineSet") if machines.prefix(each.name) not in running)
    usable = (each for each in empty if _pool_of(each) not in pools and not machinesets.propagates(each.to_json(), ()))
    return {node.name: node for node in map(platforms.new_node, usable)}


def of_nodes(
    seen: Observation, nodes_by_name: Mapping[str, Node], kinds: Mapping[str, Hashable], notes: Notes
) -> dict[str, list[str]]:
    """Return the sets that each node's pool can name. `kinds` has the nodes that get a pool."""
    sets, members = _by_prefix(seen), _members(nodes_by_name.values())
    found: dict[str, list[str]] = {}
    for prefix, nodes in members.items():
        pooled = [node.name for node in nodes if node.name in kinds]
        if not pooled:
            continue
        if prefix not in sets:
            if not sets and "MachineSet" not in seen.searched:
                notes.add("If a MachineSet made it, its name will not last. Import with the MachineSets.", nodes=pooled)
        elif any(machinesets.propagates(each.to_json(), nodes) for each in sets[prefix]):
            text = "Its name will not last, and Hive or Cluster API runs its MachineSet. Write a `selector`."
            notes.add(text, nodes=pooled)
        elif len({kinds.get(node.name) for node in nodes if node.name in kinds or not _is_starting(node)}) > 1:
            text = f"Its name may not last, but the nodes of MachineSet {sets[prefix][0].name} are not all alike."
            notes.add(text, nodes=pooled)
        else:
            found |= {name: [each.name for each in sets[prefix]] for name in pooled}
    # A pool that gpugen manages stays one pool, even if that takes a list of names.
    pools = {name: nodes_by_name[name].labels.get(names.POOL_LABEL) for name in kinds}
    split = {pool for name, pool in pools.items() if pool and name not in found}
    return {name: each for name, each in found.items() if pools[name] not in split}


def completed(
    groups: Sequence[Group], sets: Mapping[str, list[str]], seen: Observation, notes: Notes
) -> tuple[Group, ...]:
    """Return the groups with `machineSets` in place of `nodes`, and with the `autoscale` that gpugen has rendered."""
    members = _members(seen.nodes.values())
    empty = [each for each in seen.all("MachineSet") if machines.prefix(each.name) not in members]
    result = tuple(_completed(g, sets, empty, seen, notes) if g.members[0].name in sets else g for g in groups)
    named = {name for group in result for name in group.pool.machine_sets}
    for each in (each for each in empty if each.name not in named):
        has_gpus = each.manifest.at("metadata.annotations")[machines.GPUS_ANNOTATION].text not in ("", "0")
        if pool := _pool_of(each):
            notes.add(f"MachineSet {each.name} is in pool {pool}, and has no node to describe. Keep that pool.")
        elif has_gpus and not notes.mention(platforms.new_node(each).name):
            notes.add(f"MachineSet {each.name} has GPUs, and no node to describe. Add it to a pool's `machineSets`.")
    return result


def _completed(
    group: Group, by_node: Mapping[str, list[str]], empty: Sequence[Object], seen: Observation, notes: Notes
) -> Group:
    pool = group.pool
    running = (name for node in group.members for name in by_node[node.name])
    sets = tuple(sorted({*running, *(each.name for each in empty if _pool_of(each) == pool.name)}))
    # The agent sees to the autoscaler's label, and keeps the owner's value.
    labels = {key: value for key, value in pool.user_labels.items() if key != names.ACCELERATOR_LABEL}
    templates = (dig(each.to_json(), *machines.TEMPLATE) for each in seen.all("MachineSet") if each.name in sets)
    of_new_nodes = [taint for template in templates for taint in machines.taints_of(template)]
    pool = replace(
        pool,
        nodes=(),
        machine_sets=sets,
        expected_nodes=sum(node.name in seen.nodes for node in group.members) or None,
        user_labels=labels,
        tolerate=to_tolerate([*pool.tolerate, *of_new_nodes], pool.taints),
    )
    if any(_pool_of(each) != pool.name for each in seen.all("MachineSet") if each.name in sets):
        notes.add("A sync adds the pool's labels and taints to the template of each of its sets.", pool=pool.name)
    scalers = [each for name in sets for each in autoscalers(seen, name)]
    own = [each for each in scalers if each.is_rendered]
    if others := [each.name for each in scalers if each not in own]:
        text = f"MachineAutoscaler {listing(others, most=4)} is left to you. To have `autoscale` instead, delete it."
        notes.add(text, pool=pool.name)
    if not own:
        return group._replace(pool=pool)
    limits = {key: own[0].setting(f"{key}Replicas").count for key in ("min", "max")}
    return group._replace(pool=replace(pool, expected_nodes=None), further_keys={"autoscale": limits})


def _is_starting(node: Node) -> bool:
    """Return whether the node's GPUs have not been found yet, so that it says nothing about its set."""
    return not (node.resources or node.labels.keys() & {names.PRODUCT_LABEL, names.AMD_MODE_LABEL})


def _by_prefix(seen: Observation) -> dict[str, list[Object]]:
    found: dict[str, list[Object]] = {}
    for each in seen.all("MachineSet"):
        found.setdefault(machines.prefix(each.name), []).append(each)
    return found


def _members(nodes: Iterable[Node]) -> dict[str, list[Node]]:
    found: dict[str, list[Node]] = {}
    for node in (node for node in nodes if node.machine):
        found.setdefault(machines.prefix_of(node), []).append(node)
    return found


def _pool_of(machine_set: Object) -> str:
    return machine_set.setting("template.spec.metadata.labels")[names.POOL_LABEL].text
