"""Says what happens to each MachineSet's template."""

from collections.abc import Iterator

from ...review.part import Part
from ...review.plan.changes import Change, Kind
from ...review.plan.state import State
from ...wording import listing
from . import PRODUCT, patch_name


def changes(before: State, after: State) -> Iterator[Change]:
    old, new = (_patches(side) for side in (before, after))
    if edited := [name for name in new if new[name] != old.get(name)]:
        who = "Its owner's Application makes the edit. " if _is_in_git(after) else ""
        detail = f"{who}New nodes are born with their pool's labels and taints. The edit reaches no running node."
        yield Change(Kind.OTHER, f"Edit the template of MachineSet {listing(edited, most=6)}", (detail,))
    if left := [name for name in old if name not in new]:
        detail = "Its Machines stay, and so does its number of replicas."
        if _is_in_git(before):
            summary = f"Take the Component of MachineSet {listing(left, most=6)} out of its owner's kustomization"
            yield Change(Kind.ATTENTION, summary, ("That build fails until you do.", detail))
        else:
            yield Change(Kind.OTHER, f"Restore the template of MachineSet {listing(left, most=6)}", (detail,))


def _patches(state: State) -> dict[str, str | None]:
    sets = (name for pool in state.pools.values() for name in pool.machine_sets)
    return {name: state.files.get(f"patches/{patch_name(name)}.json") for name in sets}


def _is_in_git(state: State) -> bool:
    return bool(state.cluster and PRODUCT.key in state.cluster.owned_in_git)


PART = Part(changes, worded=("machineSets",))
