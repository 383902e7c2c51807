"""Which operands an edit of an operator's object restarts, and which nodes that would harm, in a pool or not."""

import enum
from collections.abc import Iterable, Iterator, Sequence

from ..context import Context
from ..kube import names
from ..kube.documents import Json, Path, dig
from ..kube.nodes import Node
from ..kube.reasons import Reason, by_number, counted, named, some
from ..nodes import evidence, strategy
from ..nodes.configs import Configs
from ..vendors import AMD, MIG, NVIDIA, SHARING, VENDORS, Vendor, nvidia, switches
from ..vendors.switches import Operator


class Operand(enum.Enum):
    """The operands whose restart can do harm."""

    DRIVER = enum.auto()
    LAYOUT_MANAGER = enum.auto()
    """mig-manager or Device Config Manager. When it starts, it applies the layout that its node names."""
    MPS_DAEMON = enum.auto()
    """Its clients do not survive it."""


_RESTARTED_BY: dict[Path, set[Operand]] = {
    # A ClusterPolicy
    ("spec", "daemonsets"): set(Operand),
    MIG.reference: {Operand.LAYOUT_MANAGER},
    SHARING.reference: {Operand.MPS_DAEMON},
    NVIDIA.strategy_field: {Operand.MPS_DAEMON},
    # A DeviceConfig
    ("spec", "driver"): {Operand.DRIVER},
    ("spec", "configManager"): {Operand.LAYOUT_MANAGER},
}
"""The operands that restart on every node when a field at or under each path changes."""
_HARM = {
    Operand.DRIVER: ("DriverRestart", "the driver on every node, while GPU pods run"),
    Operand.MPS_DAEMON: ("MpsRestart", "the MPS daemon, while pods use it"),
}
"""The reason code and the words for each restart that may stop pods."""
_DCM_SWITCH = ("spec", "configManager", "enable")


def operands(vendor: Vendor, config: Json, paths: Iterable[Path]) -> set[Operand]:
    """Return the operands that restart when these fields of an operator's object change."""
    operator, found = Operator(vendor, config), set[Operand]()
    for path in paths:
        found.update(*(each for prefix, each in _RESTARTED_BY.items() if path[: len(prefix)] == prefix))
    if not _replaces_driver_pods(operator):
        found.discard(Operand.DRIVER)
    if operator.lacks_mig_manager:
        found.discard(Operand.LAYOUT_MANAGER)
    return found


def refusals(context: Context) -> Iterator[Reason]:
    """Yield the harm of the edits that are due. One that waits for a brake is judged when its time comes."""
    for vendor in VENDORS.values():
        patch, operator = context.desired.operator_patch(vendor), context.operator(vendor)
        if not operator:
            continue
        held = context.withheld[vendor].fields if vendor in context.withheld else []
        due = [field for field in patch.missing(operator) if field not in held]
        by_setting = operands(vendor, operator, (field.path for field in due if field.how != "tolerate"))
        by_toleration = operands(vendor, operator, (field.path for field in due if field.how == "tolerate"))
        is_accepted = context.desired.rollout.allow_driver_restart or patch.is_by_owner
        unaccepted = by_setting if is_accepted else by_setting | by_toleration
        cure = "wait until they finish"
        if Operand.MPS_DAEMON not in by_setting:
            cure += ", or set rollout.allowDriverRestart to accept that they may be stopped"
        for operand, (code, words) in _HARM.items():
            pods = _pods_relying_on(context, vendor, operand) if operand in unaccepted else []
            if pods:
                yield Reason(code, f"the edit of {some(due)} in {patch.ref} would restart {words}: {some(pods)}", cure)
        if Operand.LAYOUT_MANAGER in by_setting | by_toleration or _gets_new_entries(context, vendor):
            yield from _repartitioned_nodes(context, vendor)


def is_harmful(context: Context, vendor: Vendor, path: Path) -> bool:
    """Return whether a change of this field of the operator's object would harm any node now."""
    restarted = operands(vendor, context.operator(vendor) or {}, [path])
    if any(_pods_relying_on(context, vendor, operand) for operand in restarted):
        return True
    return Operand.LAYOUT_MANAGER in restarted and any(_repartitioned_nodes(context, vendor))


def _replaces_driver_pods(operator: Operator) -> bool:
    """Return whether the operator restarts the driver when its settings change. NVIDIA's does so only as an upgrade."""
    if operator.vendor is AMD:
        return bool(dig(operator.config, "spec", "driver", "enable"))
    return operator.runs_driver({}) and operator.upgrades_driver


def _gets_new_entries(context: Context, vendor: Vendor) -> bool:
    """Return whether an entry is about to be added that the layout manager may act on, with no edit of the operator."""
    configs = context.configs[vendor.layouts]
    if not (configs.was_in_use and context.snapshot.objects.get(configs.ref)):
        return False
    added = configs.wanted.keys() - configs.present.keys()
    return bool(added if configs.file.is_reapplied else added & configs.nodes_naming.keys())


# The driver and the MPS daemon


def _pods_relying_on(context: Context, vendor: Vendor, operand: Operand) -> list[str]:
    """Return the pods that a restart of the operand may stop, each with its node."""
    nodes = []
    if operand is Operand.DRIVER:
        nodes = [node for node in context.nodes if _runs(vendor, node, switches.DRIVER)]
    elif operand is Operand.MPS_DAEMON:
        nodes = list(filter(context.configs[SHARING].may_run_mps, context.nodes))
    return [f"{pod} on {node.name}" for node in nodes for pod in context.gpu_pods_on(node, vendor)]


def _runs(vendor: Vendor, node: Node, switch: str) -> bool:
    """Return whether the node's labels let an operand run. AMD's operator heeds none of NVIDIA's."""
    return vendor is AMD or nvidia.runs(node.labels, switch)


# The layout manager


def _repartitioned_nodes(context: Context, vendor: Vendor) -> Iterator[Reason]:
    """Yield a reason for the nodes that a starting layout manager would repartition without a drain.

    It may try again on an idle node, but not undo a layout that someone has made since it succeeded.
    """
    configs = context.configs[vendor.layouts]
    is_turned_on = context.desired.operator_patch(AMD).value(_DCM_SWITCH) or dig(context.operator(AMD), *_DCM_SWITCH)
    if vendor is AMD and not is_turned_on:
        return
    in_force = strategy.of(vendor, context.operator(vendor))
    for name, nodes in configs.nodes_naming.items():
        if configs.is_in_use and not configs.will_have(name):
            continue  # a name that it cannot find leaves the GPUs as they are
        changed = []
        for node in nodes:
            if not _runs(vendor, node, switches.MIG_MANAGER):
                continue
            has_another = evidence.contradicts(node, vendor, configs.meaning_of(name), in_force)
            if has_another and vendor.read(node).verdict == "success" and not node.is_repartitioning:
                changed.append(node)
            elif has_another or not evidence.seems_applied(node, vendor, context.desired.pool_of(node)):
                yield from _retry_under_pod(context, vendor, node, name)
        if changed:
            yield _redefined(context, configs, name, changed)


def _retry_under_pod(context: Context, vendor: Vendor, node: Node, name: str) -> Iterator[Reason]:
    if busy := context.gpu_pods_on(node, vendor):
        yield Reason(
            "RetryUnderPod",
            f"node {node.name} names {name} but is not seen to have that layout, and its operator would try "
            f"again under pod {busy[0]}",
            "empty the node, or label it with the layout that it has",
        )


def _redefined(context: Context, configs: Configs, name: str, changed: Sequence[Node]) -> Reason:
    reader, nodes = configs.file.reader, [node.name for node in changed]
    gpus = configs.vendor.read(changed[0])
    shown = f"all-{gpus.shape}" if gpus.shape and configs.file is MIG else gpus.shape or counted(gpus.resources)
    cure = f"set {configs.file.label} to the layout that is there ({nodes[0]} shows {shown})"
    cure += f"; or empty the node and delete its {reader} pod"
    if configs.file is MIG and not any(map(context.desired.pool_of, changed)):  # a pool's node needs its mig-manager
        cure += f"; or keep the slices with the label {names.DEPLOY_PREFIX}{reader}=false"
    if configs.replaces_users_file:
        cure += (
            f". If {name} is another layout in your file than in gpugen's, copy your entry to a name of its own, "
            "relabel each node with that, and list the node in a pool that has the new name under configAliases"
        )
    return Reason(
        "ConfigRedefined",
        f"{named('node', nodes)} {by_number(nodes, 'has', 'have')} another layout than {name}, which {reader} would "
        "apply after this sync, without a drain",
        cure,
    )
