"""Pools of MachineSets: when a template may be edited, and what must leave a Machine before its node changes."""

import copy
from collections.abc import Iterable, Iterator, Mapping

from ..context import Context
from ..desired import Desired, Pool
from ..kube import machines, names
from ..kube.actions import EditObject
from ..kube.documents import Json, Ref, annotations_of, dig, put
from ..kube.machines import LABELS, RECORD, SETS, TAINTS, TEMPLATE
from ..kube.nodes import Node
from ..kube.patches import Patch
from ..kube.reasons import Reason, some
from ..kube.records import Owned
from ..kube.taints import Taint
from ..nodes.configs import Configs
from ..nodes.targets import Target
from ..rollout import drivers
from ..vendors import CONFIG_FILES, MIG


def needed(desired: Desired, state: Json | None) -> dict[Ref, bool]:
    """Return the Machines as an object to read, if a pool has a set or ever had one.

    A Machine that was made from gpugen's template may get its node after the pool has been removed.
    """
    is_due = desired.machine_sets or dig(state, "metadata", "annotations", names.MACHINES_ANNOTATION)
    return {machines.MACHINES: bool(desired.machine_sets)} if is_due else {}


def note(context: Context, state: Json) -> None:
    """Note in the ConfigMap `gpugen-state` which sets a pool has or has had."""
    if sets := machines.sets_ever_named(state, context.snapshot.objects):
        annotations_of(state)[names.MACHINES_ANNOTATION] = " ".join(sorted(sets))


def taken_by_other_autoscalers(context: Context) -> Iterator[Reason]:
    """Yield a reason for each set on which its pool's `autoscale` has no effect."""
    for name, pool in context.desired.machine_sets.items():
        ref = SETS._replace(name=name)
        owner = dig(context.snapshot.objects.get(ref), "metadata", "annotations", machines.AUTOSCALER_ANNOTATION)
        if pool.is_autoscaled and owner not in (None, f"{ref.namespace}/{machines.autoscaler_name(name)}"):
            problem = f"{ref} obeys the MachineAutoscaler {owner}, and not pool {pool.name}"
            yield Reason("AutoscalerTaken", problem, "delete that one, or remove `autoscale`", ref)


def refusals(context: Context) -> Iterator[Reason]:
    """Yield what speaks against editing the template of each pool's sets."""
    for name, pool in context.desired.machine_sets.items():
        ref = SETS._replace(name=name)
        if machine_set := context.snapshot.objects.get(ref):
            patch = context.desired.patches.get(ref, Patch(ref))
            for reason in _objections(context, pool, machine_set, patch):
                yield reason.prefixed(f"{ref} ")._replace(subject=ref)


def orphaned_configs(desired: Desired, files: Iterable[Configs], machine_set: Json) -> Iterator[Reason]:
    """Yield a reason for each config that the set's template names, and that gpugen's file lacks.

    A set at zero nodes has no node that would show this before the operator is given gpugen's file.
    """
    for configs in files:
        file, name = configs.file, dig(machine_set, *TEMPLATE, *LABELS, configs.file.label)
        is_read = desired.operator_patch(configs.vendor).value(file.reference) is not None
        is_known = configs.present or not configs.was_in_use  # a dump may lack the ConfigMap
        if name and is_read and is_known and not configs.will_have(name):
            yield Reason(
                "ConfigOrphaned",
                f"would make nodes that name the {file.name} config {name}, which gpugen's file lacks",
                f"take the label {file.label} out of its template, or copy your entry into ConfigMap {file.config_map}",
            )


def propagates(machine_set: Json, nodes: Iterable[Node]) -> bool:
    """Return whether an edit of the set's template could reach its running nodes."""
    return (
        dig(machine_set, "metadata", "labels", "hive.openshift.io/managed") == "true"
        or "ClusterAPI" in (dig(machine_set, part, "authoritativeAPI") for part in ("spec", "status"))
        or any(node.follows_template for node in nodes)
    )


def _objections(context: Context, pool: Pool, machine_set: Json, patch: Patch) -> Iterator[Reason]:
    if propagates(machine_set, context.members[pool]):
        yield Reason(
            "TemplatePropagates",
            "is run by Hive or Cluster API, so an edit of its template could reach running nodes undrained",
            f"give pool {pool.name} a `selector` instead",
        )
    gpus = dig(machine_set, "metadata", "annotations", machines.GPUS_ANNOTATION)
    if gpus not in (None, "0", str(pool.gpus)):
        problem = f"makes nodes with {gpus} GPUs, but pool {pool.name} says {pool.gpus}"
        yield Reason("WrongHardware", problem, "correct `gpusPerNode` or `machineSets`")
    present, added = machines.taints_of(dig(machine_set, *TEMPLATE)), machines.added_taints(machine_set)
    # In Git, another value may be the pool's last one, until the owner has synced.
    wanted = {taint.identity: taint for taint in pool.taints if taint in present or not patch.is_by_owner}
    for taint in present:
        if wanted.get(taint.identity, taint) != taint and taint not in added:
            problem = f"has the taint {taint}, and pool {pool.name} says {wanted[taint.identity]}"
            yield Reason("TemplateConflict", problem, "give both the same value")
    configs, layout = context.configs[MIG], pool.labels.get(MIG.label)
    if layout and configs.foreign_file_lacks(layout, pool.pci_ids):
        problem = f"would make nodes that name the config {layout}, which {configs.foreign} lacks for {pool.gpu}"
        yield Reason("LayoutUndefined", problem, "add it there")
    edited = patch.undone(patch.applied(machine_set, {}), held=())
    yield from orphaned_configs(context.desired, context.configs.values(), edited)


def must_wait(context: Context, patch: Patch) -> bool:
    """Return whether this is a template whose new nodes would need an edit or a driver that is not there yet."""
    pool = context.desired.machine_sets.get(patch.ref.name)
    if not pool or patch.ref.kind != SETS.kind:
        return False
    of_operator, operator = context.desired.operator_patch(pool.vendor), context.operator(pool.vendor)
    is_unsynced = of_operator.awaits_owner(operator)
    # On the way to strategy `single`, the pool goes without its MPS config for a while.
    named = ((patch.value((*TEMPLATE, *LABELS, file.label)), pool.labels.get(file.label)) for file in CONFIG_FILES)
    is_early = any(name not in (None, for_now) for name, for_now in named)
    return bool(pool.vendor in context.withheld or is_unsynced or is_early or drivers.missing_object(context, pool))


def machine_edits(context: Context) -> Iterator[EditObject]:
    """Yield an edit for the Machine of each node that has to change, so that it does not write old values back.

    The labels and taints that gpugen gave it always go. The owner's go only in a pool of MachineSets, and only where
    the pool contradicts them.
    """
    for node in context.in_service if context.machines else ():
        target = context.targets[node.name]
        is_due = not (target.is_met_by_template(node) or node.name in context.snapshot.denials)
        machine = context.machines.get(node.machine)
        if is_due and machine:
            unwanted = [machines.set_by_gpugen(machine)]
            if _is_of_a_set(context, node) and not _of_another_set(context, node):
                unwanted.append(machines.written_back(machine, node, target.applied_to(node)))
            yield from (edit._replace(for_node=node.name) for edit in _removal(machine, unwanted))


def _removal(machine: Json, unwanted: list[Owned]) -> Iterator[EditObject]:
    """Yield the edit that takes these labels and taints, and gpugen's record, off the Machine, if it has any."""
    labels = sorted({key for each in unwanted for key in each.labels} & set(dig(machine, *LABELS) or ()))
    taints = [taint for taint in machines.taints_of(machine) if any(taint.identity in each.taints for each in unwanted)]
    if not (labels or taints or dig(machine, *RECORD)):
        return
    after = copy.deepcopy(machine)
    for path in (RECORD, *((*LABELS, key) for key in labels)):
        put(after, path, None)
    put(after, TAINTS, [each for each in dig(machine, *TAINTS) or () if Taint.from_json(each) not in taints] or None)
    reason = Reason("MachineUnpinned", f"no longer writing {some([*labels, *taints])} onto the node")
    yield EditObject(machines.MACHINES._replace(name=machine["metadata"]["name"]), machine, after, reason)


def obstacle(context: Context, node: Node, target: Target) -> Reason | None:
    """Return why the node's Machine keeps it from its target. Outside a pool's sets, the owner's values stay."""
    if reason := _of_another_set(context, node):
        return reason
    if not node.machine or _is_of_a_set(context, node):
        return None
    values = undone_by_machine(context.machines, node, target)
    if not values:
        return None
    return Reason(
        "MachinePinned",
        f"its Machine writes {some(values)} back",
        "name its MachineSet under a pool's `machineSets`; or take that out of the MachineSet's template, "
        "and replace the Machine",
    )


def undone_by_machine(known: Mapping[str, Json], node: Node, target: Target) -> list[str]:
    """Return the owner's labels and taints on the node's Machine that would undo the node's change.

    Where the Machine cannot be read, a label counts as its own if the API server names the Machine's controller as its
    last writer. That shows no taint, and no label that the kubelet had set to the same value.
    """
    after = target.applied_to(node)
    if machine := known.get(node.machine):
        written, own = machines.written_back(machine, node, after), machines.set_by_gpugen(machine)
        labels = [f"{key}={each.value}" for key, each in written.labels.items() if key not in own.labels]
        return [*labels, *(identity for identity in written.taints if identity not in own.taints)]
    ours = {key for key, each in node.owned.labels.items() if node.labels.get(key) == each.value != each.before}
    keys = sorted((node.labels.keys() & node.labels_from_machine) - ours)
    return [f"{key}={node.labels[key]}" for key in keys if after.labels.get(key) != node.labels[key]]


def _is_of_a_set(context: Context, node: Node) -> bool:
    return node.name not in context.desired.listed and bool(context.desired.pool_by_machine(node))


def _of_another_set(context: Context, node: Node) -> Reason | None:
    """Return a reason if the Machine is named after one pool's set and owned by another, as if made by hand."""
    machine = context.machines.get(node.machine)
    if not machine or node.name in context.desired.listed:
        return None
    if context.desired.machine_sets.get(machines.set_of(machine) or "") is context.desired.pool_by_machine(node):
        return None
    problem = "its Machine's name and its owner point to different MachineSets"
    return Reason("MachineMisnamed", problem, "list the node under a pool's `nodes`, or replace the Machine")
