"""Chooses between a list of names and a selector. The nodes of a cloud's node group are replaced, and so are names."""

from collections.abc import Hashable, Mapping

from ...core import names
from ...core.nodes import Node
from .. import platforms

Selector = tuple[tuple[str, str], ...]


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
