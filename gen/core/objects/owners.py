"""Objects whose owner sets gpugen's fields. Helm must, as its next upgrade would fail on an edit, or undo it."""

import copy
from collections.abc import Iterator

from ..context import Context
from ..kube import names
from ..kube.actions import EditObject
from ..kube.documents import Json, Ref, dig
from ..kube.patches import Delivery, Patch, is_from_chart
from ..kube.reasons import Reason, some
from ..nodes import strategy
from ..vendors import Vendor

_OUTRANKING = (
    "a later `-f` or `--set`, a HelmRelease's `values`, Argo CD's `values`, `valuesObject` or `parameters`, "
    "or Terraform's `set`"
)


def refusals(context: Context) -> Iterator[Reason]:
    """Yield a reason for each of Helm's objects in which the agent would have to set a field. Undoing is allowed."""
    for ref, patch in context.desired.patches.items():
        obj, vendor = context.snapshot.objects.get(ref), context.desired.vendor_of(ref)
        if patch.delivery is not Delivery.AGENT or not (obj and is_from_chart(obj)):
            continue
        fields = patch.missing(obj)
        if vendor and _continues_change_of_strategy(context, vendor, obj):
            fields = [field for field in fields if field.path != vendor.strategy_field]
        if fields:
            problem = f"Helm owns {ref}, and its next upgrade would fail on an edit of {some(fields)}, or undo it"
            yield Reason("HelmOwned", problem, leaving_to_helm(vendor), ref)


def leaving_to_helm(vendor: Vendor | None) -> str:
    """Return the cure for an inventory that has the agent edit Helm's object. Only an operator's has a known chart."""
    if not vendor:
        return "list it under ownedInGit, and make that edit in its chart"
    return f"set `{vendor}: {{helm: true}}`, and give the release the overlay's helm/{vendor}.yaml"


def _continues_change_of_strategy(context: Context, vendor: Vendor, operator: Json) -> bool:
    """Return whether an earlier release has set the strategy, or has begun to prepare nodes for it."""
    is_preparing = any(context.snapshot.nodes[name].rollout for name in context.ending_mps)
    return is_preparing or strategy.was_set_by_agent(vendor, operator)


def has_edits(obj: Json) -> bool:
    """Return whether the agent still has a record on the object, or owns one of its fields."""
    annotations = dig(obj, "metadata", "annotations") or {}
    managers = [entry.get("manager") for entry in dig(obj, "metadata", "managedFields") or ()]
    return names.OWNED_ANNOTATION in annotations or names.FIELD_MANAGER in managers


def handover(ref: Ref, obj: Json) -> EditObject:
    """Return the edit that gives up the agent's claim to the fields that it once set. Their values stay."""
    after = copy.deepcopy(obj)
    metadata = after["metadata"]
    metadata.get("annotations", {}).pop(names.OWNED_ANNOTATION, None)
    entries = metadata.get("managedFields", [])
    entries[:] = [entry for entry in entries if entry.get("manager") != names.FIELD_MANAGER]
    return EditObject(ref, obj, after, Reason("ObjectEdited", "handing the agent's fields over to Helm"))


def inclusion(vendor: Vendor | None, patch: Patch) -> str:
    """Return how the owner of an object gets its patch, and what may undo it."""
    if patch.delivery is Delivery.VALUES:
        return (
            f"upgrade the release with the overlay's helm/{vendor}.yaml as its last values. "
            f"If that has been done, take the key out of what outranks the file: {_OUTRANKING}"
        )
    return (
        f"list the overlay's components/{patch.name or patch.ref.kind.lower()}/transformers under `transformers` "
        "in its kustomization, and sync that Application. "
        "As a Component, it is undone by that kustomization's own patches"
    )
