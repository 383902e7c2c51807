"""The objects other than Nodes: which of them a decision needs, and the edits that they get."""

import contextlib
import copy
from collections.abc import Callable, Iterator, Mapping

from .. import brakes
from ..context import Context
from ..desired import Desired
from ..kube import machines, names, patches, records
from ..kube.actions import EditObject
from ..kube.documents import Json, Ref, merge_patch
from ..kube.patches import Delivery
from ..kube.reasons import Reason, Refused, some
from ..nodes.configs import Configs, referenced
from ..rollout import canary
from ..vendors import DRIVERS, NVIDIA, SHARING
from ..vendors.nvidia import DAEMON_SETS, GPU_CLUSTER, as_policy
from ..vendors.switches import Operator
from . import machinesets, refusals, restarts

TASK_KIND = "Scheduler"
"""In the list of edited objects, the kind of one that a task has edited, and will undo."""
_EDITED = "edited.json"


def read_objects(
    desired: Desired, read: Callable[[Mapping[Ref, bool]], Mapping[Ref, Json | None]]
) -> tuple[dict[Ref, Json | None], set[Ref]]:
    """Return the objects that a decision needs, and the Refs of those that could not be read.

    `read` is given Refs, each with whether it must be readable, and leaves out those that it cannot tell of.
    """
    known: dict[Ref, Json | None] = {}
    asked: set[Ref] = set()
    with contextlib.suppress(Refused):  # a damaged record, which the decision reports
        while refs := {ref: must for ref, must in needed(desired, known).items() if ref not in asked}:
            for ref, obj in read(refs).items():
                known[ref] = as_policy(obj) if obj and ref.name and ref.kind == DAEMON_SETS.kind else obj
            asked |= refs.keys()
    return known, asked - known.keys()


def needed(desired: Desired, known: Mapping[Ref, Json | None]) -> dict[Ref, bool]:
    """Return the objects to read, each with whether it must be readable.

    Call it again with what was read, as one object can refer to more.
    """
    state = desired.state
    optional = [
        *desired.operators.values(),  # even without a pool, as a node that has left one may have a label to undo
        *_edited_by_patches(known.get(state)),
        desired.status,
    ]
    policy = known.get(desired.operators[NVIDIA], {})
    if policy is None and desired.pools_of(NVIDIA):
        optional.append(GPU_CLUSTER)
    if Operator(NVIDIA, policy).uses_driver_objects:
        optional.append(DRIVERS)
    if any(pool.taints and pool.machine_sets for pool in desired.pools):
        optional.append(DAEMON_SETS)
    if brakes.may_have_moved(desired, known.get(state)):
        optional.append(brakes.DEFAULT_STATE)
    refs = dict.fromkeys(optional, False) | dict.fromkeys([state, *desired.patches], True)
    if DRIVERS in refs and any(pool.driver for pool in desired.pools):
        refs[DRIVERS] = True
    refs |= machinesets.needed(desired, known.get(state))
    for configs in referenced(desired, known):
        if configs.is_in_use:
            refs[configs.ref] = True
        elif configs.foreign:
            refs[configs.foreign] = False
    return refs


def edited(state: Json | None) -> dict[str, str]:
    """Return the kind of each object that the agent has edited, by its path on the API server."""
    found = records.parse((state or {}).get("data", {}), _EDITED, names.STATE, lambda record: dict(record["objects"]))
    return found or {}


def note_edited(state: Json, objects: Mapping[str, str]) -> None:
    records.write(state.setdefault("data", {}), _EDITED, {"objects": objects})


def due(context: Context, *, are_nodes_still: bool) -> Iterator[EditObject]:
    """Yield the edits in a safe order: config entries, references to their files, MachineSets, and then Machines.

    Config files are cleaned up only while no node is about to change, as it may be given a name from them.
    """
    desired, state = context.desired, context.snapshot.objects.get(context.desired.state)
    are_nodes_still &= not context.going_back  # even while they wait, as no pool keeps the entries that they need
    refs = dict.fromkeys([*desired.patches, *_edited_by_patches(state)])
    found = {ref: _edit_of(context, ref, are_nodes_still) for ref in refs}
    for configs in context.configs.values():
        yield from configs.edits(context.now, may_remove=are_nodes_still)
    if state:  # first, so that a run that is killed in between forgets nothing
        after = copy.deepcopy(state)
        _note_patched(context, after, found)
        machinesets.note(context, after)
        canary.note(context, after)
        brakes.note_pause(desired, context.snapshot, after)
        if after != state:
            yield EditObject(desired.state, state, after)
    yield from sorted(filter(None, found.values()), key=lambda edit: edit.ref.kind == machines.SETS.kind)
    yield from machinesets.machine_edits(context)


def _note_patched(context: Context, state: Json, edits: Mapping[Ref, EditObject | None]) -> None:
    """List in `gpugen-state` the objects that may have something to undo. One that could not be read stays listed."""
    objects, listed = context.snapshot.objects, edited(state)
    for ref, edit in edits.items():
        patch, obj = context.desired.patch_of(ref), objects.get(ref)
        if patch.is_by_owner:
            listed.pop(ref.path, None)
        elif edit or (obj and records.on(obj)):
            listed[ref.path] = ref.kind
        elif ref in objects and not (obj and patch.fields):
            listed.pop(ref.path, None)
    if listed != edited(state):
        note_edited(state, listed)


def withheld(context: Context) -> Iterator[Reason]:
    """Yield a reason for each edit of an operator's object that has to wait."""
    for vendor, (fields, reason) in context.withheld.items():
        ref = context.desired.operators[vendor]
        yield reason.prefixed(f"{ref}: the edit of {some(fields)} would disturb running pods; ")._replace(subject=ref)


def faults(context: Context) -> Iterator[Reason]:
    """Yield what keeps the cluster from matching the desired state, though there is nothing that the agent can do."""
    objects, sharing = context.snapshot.objects, context.configs[SHARING]
    yield from (reason for reason in withheld(context) if reason.code == brakes.NO_COMMON_WINDOW.code)
    yield from machinesets.taken_by_other_autoscalers(context)
    for ref in _edited_by_patches(objects.get(context.desired.state)):
        if ref in context.snapshot.forbidden:
            yield undo_forbidden(ref)
    if sharing.was_in_use and objects.get(sharing.ref) and sharing.default and not sharing.will_have(sharing.default):
        yield refusals.orphaned(context, sharing, sharing.default, ())


def undo_forbidden(ref: Ref) -> Reason:
    return Reason(
        "UndoForbidden",
        f"the agent may no longer edit {ref}, so what it wrote there stays",
        "put that section back for one sync, and remove it again; "
        f"or undo the edit by hand, and take the object out of ConfigMap {names.STATE}",
        ref,
    )


def _edited_by_patches(state: Json | None) -> list[Ref]:
    return [Ref.from_path(path, kind) for path, kind in edited(state).items() if kind != TASK_KIND]


def _edit_of(context: Context, ref: Ref, are_nodes_still: bool) -> EditObject | None:
    """Return the edit that sets what the object lacks and undoes what has left its patch, if any is due."""
    patch, obj = context.desired.patch_of(ref), context.snapshot.objects.get(ref)
    if obj and patch.delivery is Delivery.VALUES:
        return _handover(ref, obj)
    if not obj or patch.is_by_owner or machinesets.must_wait(context, patch):
        return None
    waiting = [field for held in context.withheld.values() for field in held.fields]
    patch = patch._replace(fields=[field for field in patch.fields if field not in waiting])
    recorded, notes, held = patches.recorded_fields(obj), {}, []
    for configs in context.configs.values():
        path = configs.file.reference
        if patch.value(path) is not None:  # its record notes the names that the earlier file is known to have
            notes[path] = {"names": sorted(configs.nodes_naming)}
        elif path in recorded and not (are_nodes_still and _can_leave(context, configs, recorded[path])):
            held.append(path)
    after = patch.undone(patch.applied(obj, notes), held)
    if ref.kind == machines.SETS.kind:
        after = machines.with_template_record(after)
    if not merge_patch(obj, after):
        return None
    reason = Reason("ObjectEdited", patch.described(obj) or "undoing edits that the inventory no longer asks for")
    return EditObject(ref, obj, after, reason)


def _can_leave(context: Context, configs: Configs, record: Json) -> bool:
    """Return whether the operator can go back from gpugen's file to the one in the record. Its readers then restart."""
    return not (configs.is_needed(record) or restarts.is_harmful(context, configs.vendor, configs.file.reference))


def _handover(ref: Ref, obj: Json) -> EditObject | None:
    """Return the edit that gives up the agent's claim to the fields that it once set, if any. Their values stay."""
    after = copy.deepcopy(obj)
    annotations, entries = after["metadata"].get("annotations") or {}, after["metadata"].get("managedFields") or []
    annotations.pop(names.OWNED_ANNOTATION, None)
    entries[:] = [entry for entry in entries if entry.get("manager") != names.FIELD_MANAGER]
    if after == obj:
        return None
    return EditObject(ref, obj, after, Reason("ObjectEdited", "handing the agent's fields over to Helm"))
