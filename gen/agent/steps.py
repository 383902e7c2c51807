"""The edits that take a node through a disruptive change. Each is one write, which also records the step."""

from dataclasses import replace

from ..core import names
from ..core.taints import DCM_TAINT
from .nodes import Node
from .pods import Pod
from .progress import Phase, Progress
from .targets import Target


def cordon(node: Node, target: Target) -> None:
    whole = f"spx-nps1-{target.pool.gpus}" if target.pool and target.vendor == "amd" else names.MIG_DISABLED
    previous = node.layout(target.vendor) or whole
    node.note(Progress(phase=Phase.DRAINING, vendor=target.vendor, previous=previous, cordoned=node.is_cordoned))
    node.set_cordon(True)


def cordon_again(node: Node) -> None:
    """Someone has lifted the cordon, so the new one is the agent's even if the first was not."""
    node.note(replace(node.flight, cordoned=False))
    node.set_cordon(True)


def drain_again(node: Node) -> None:
    node.note(node.flight.entering(Phase.DRAINING))


def mark_driver(node: Node, driver: Pod) -> None:
    node.note(replace(node.flight.entering(Phase.DRAINING), driver=driver.uid))


def taint_for_dcm(node: Node) -> None:
    node.set_taint(DCM_TAINT.identity, DCM_TAINT)
    node.note(replace(node.flight.entering(Phase.DRAINING), tainted=True))


def relabel(node: Node, target: Target) -> None:
    target.apply(node)
    progress = node.flight.entering(Phase.APPLYING)
    if target.disruption.repartition:
        node.labels.pop(names.STATE_LABELS[target.vendor], None)  # it would still say `success` of the last layout
        progress = replace(progress, repartitioning=True)
    if target.disruption.mps:
        progress = replace(progress, resharing=True)
    node.note(progress)


def untaint_for_dcm(node: Node) -> None:
    """The device plugin comes back, and finds the new devices."""
    node.set_taint(DCM_TAINT.identity, None)
    node.note(replace(node.flight.entering(Phase.SETTLING), tainted=False))


def catch_up(node: Node, target: Target) -> None:
    """Make the harmless edits of a newer plan, as the resources to come may depend on them."""
    target.apply(node)
    node.note(node.flight.entering(Phase.SETTLING))


def fail(node: Node) -> None:
    node.note(replace(node.flight, phase=Phase.FAILED))


def give_back(node: Node) -> None:
    if node.flight.tainted:
        node.set_taint(DCM_TAINT.identity, None)
    if not (node.flight.cordoned or node.is_cordoned_by_others):
        node.set_cordon(False)
    node.note(None)


def defer(node: Node, target: Target) -> None:
    give_back(node)
    node.note(Progress(phase=Phase.DEFERRED, awaiting=str(target)))
