"""Pools of MachineSets: when a template may be edited, and what must leave a Machine before its node changes."""

import copy
from collections.abc import Collection, Iterable, Iterator

from ..context import Context
from ..desired import Desired, Pool
from ..kube import machines, names
from ..kube.actions import EditObject
from ..kube.documents import Json, Ref, annotations_of, dig, put
from ..kube.machines import LABELS, RECORD, SETS, TAINTS, TEMPLATE
from ..kube.nodes import Node
from ..kube.patches import Patch
from ..kube.reasons import Reason, some
from ..kube.taints import Taint
from ..nodes.configs import Configs
from ..rollout import drivers
from ..vendors import CONFIG_FILES, MIG

_TAKEN_CURE = (
    "delete that one if it targets this set. If the set is a copy of another, remove its annotation "
    f"{machines.AUTOSCALER_ANNOTATION} instead"
)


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
            yield Reason("AutoscalerTaken", problem, _TAKEN_CURE, ref)


def refusals(context: Context) -> Iterator[Reason]:
    """Yield what speaks against editing the template of each pool's sets."""
    for name, pool in context.desired.machine_sets.items():
        ref = SETS._replace(name=name)
        if machine_set := context.snapshot.objects.get(ref):
            for reason in _objections(context, pool, machine_set, context.desired.patch_of(ref)):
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
    if pool.vendor in context.withheld or drivers.missing_object(context, pool):
        return True
    for file in CONFIG_FILES:  # on the way to strategy `single`, the pool goes without its MPS config for a while
        if patch.value((*TEMPLATE, *LABELS, file.label)) not in (None, pool.labels.get(file.label)):
            return True
    return context.desired.operator_patch(pool.vendor).awaits_owner(context.operator(pool.vendor))


def machine_edits(context: Context) -> Iterator[EditObject]:
    """Yield an edit for the Machine of each node that has to change, so that it does not write old values back.

    The labels and taints that gpugen gave it always go. The owner's go only in a pool of MachineSets, and only where
    the pool contradicts them.
    """
    desired = context.desired
    for node in context.in_service:
        machine, target = context.machines.get(node.machine), context.targets[node.name]
        if not machine or target.is_met_by_template(node) or node.name in context.snapshot.denials:
            continue
        own = machines.set_by_gpugen(machine)
        labels, taints = set(own.labels), set(own.taints)
        if desired.pool_by_machine(node) and not desired.is_misnamed(node, machine):
            after = target.applied_to(node)
            labels.update(machines.labels_written_back(machine, node, after))
            taints.update(machines.taints_written_back(machine, node, after))
        if labels or taints or dig(machine, *RECORD):
            yield _removal(machine, labels, taints)._replace(for_node=node.name)


def _removal(machine: Json, labels: Collection[str], identities: Collection[str]) -> EditObject:
    """Return the edit that takes these labels and taints, and gpugen's record, off the Machine."""
    taints = [taint for taint in machines.taints_of(machine) if taint.identity in identities]
    after = copy.deepcopy(machine)
    for path in (RECORD, *((*LABELS, key) for key in labels)):
        put(after, path, None)
    put(after, TAINTS, [each for each in dig(machine, *TAINTS) or () if Taint.from_json(each) not in taints] or None)
    reason = Reason("MachineUnpinned", f"no longer writing {some([*sorted(labels), *taints])} onto the node")
    return EditObject(machines.MACHINES._replace(name=machine["metadata"]["name"]), machine, after, reason)
