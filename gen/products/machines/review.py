"""Says what happens to each MachineSet's template, and to its autoscaling."""

from collections.abc import Iterator, Sequence

from ...core.kube.machines import SETS
from ...core.kube.patches import Patch
from ...text.wording import listing
from ...views.part import Part
from ...views.plan.changes import Change, Kind, grouped
from ...views.plan.state import State
from . import PRODUCT, live


def changes(before: State, after: State) -> Iterator[Change]:
    yield from _templates(before, after)
    yield from _autoscaling(before, after)


def _templates(before: State, after: State) -> Iterator[Change]:
    old, new = _patches(before), _patches(after)
    if edited := [name for name in new if new[name] != old.get(name)]:
        who = "The owner's Application makes this edit. " if _is_in_git(after) else ""
        detail = f"{who}New nodes start with their pool's labels and taints. The edit changes no running node."
        yield Change(Kind.OTHER, f"Edit the template of {_named(edited)}", (detail,))
    if left := [name for name in old if name not in new]:
        detail = "No Machine is deleted."
        if _is_in_git(before):
            summary = f"Remove the Component of {_named(left)} from its owner's build"
            yield Change(Kind.ATTENTION, summary, (f"That build fails until you do. {detail}",))
        else:
            yield Change(Kind.OTHER, f"Restore the template of {_named(left)}", (detail,))


def _autoscaling(before: State, after: State) -> Iterator[Change]:
    old, new = _limits(before), _limits(after)
    edited = (name for name in old | new if old.get(name) != new.get(name))
    for (was, now), sets in grouped(edited, lambda name: (old.get(name), new.get(name))).items():
        if now:
            each, earlier = " each" * (len(sets) > 1), f" (was {was})" * bool(was)
            yield Change(Kind.OTHER, f"Autoscale {_named(sets)} between {now} nodes{each}{earlier}")
        else:
            detail = "The nodes that run now go on running, until you scale them down."
            yield Change(Kind.OTHER, f"Stop autoscaling {_named(sets)}", (detail,))


def _patches(state: State) -> dict[str, Patch | None]:
    """Return each set's patch as the agent reads it, since releases spell the same patch differently."""
    desired = state.desired
    return {name: desired.patches.get(SETS._replace(name=name)) for name in desired.machine_sets} if desired else {}


def _limits(state: State) -> dict[str, str]:
    pools = ((pool, pool.source.get("autoscale")) for pool in (state.cluster.pools if state.cluster else ()))
    return {name: "{min} and {max}".format(**limits) for pool, limits in pools if limits for name in pool.machine_sets}


def _is_in_git(state: State) -> bool:
    return bool(state.cluster and PRODUCT.key in state.cluster.owned_in_git)


def _named(sets: Sequence[str]) -> str:
    return f"MachineSet{'s' * (len(sets) > 1)} {listing(sets, most=6)}"


PART = Part(changes=changes, findings=live.findings, lasting=live.lasting)
