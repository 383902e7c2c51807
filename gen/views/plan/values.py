"""What a change asks of the team that upgrades an operator's Helm release."""

from collections.abc import Iterator

from ...analysis.simulate import OperatorEdit
from ...core.kube.patches import Delivery
from ...core.vendors import SHARING, VENDORS, is_mps
from ...model.cluster import VENDOR_NAMES
from ...text.wording import listing
from .changes import Change, Kind
from .state import State


def upgrade(edit: OperatorEdit) -> Iterator[Change]:
    """Yield the upgrade that the nodes have to wait for, if there is one."""
    if edit.delivery is not Delivery.VALUES or not edit.fields:
        return
    details = list(edit.fields.values())
    if named := [file.config_map for file in edit.vendor.files if file.reference in edit.fields]:
        details.append(f"Sync the overlay first, and upgrade once there are entries in {listing(named)}.")
    summary = f"Upgrade the Helm release of {edit.ref} with helm/{edit.vendor}.yaml, before any node changes"
    yield Change(Kind.ATTENTION, summary, tuple(details))


def dropped_files(before: State, after: State) -> Iterator[Change]:
    """Yield each ConfigMap that the values no longer name. Unlike the agent, Helm does not wait for the nodes."""
    if not (before.desired and after.desired):
        return
    for vendor in VENDORS.values():
        old, new = before.desired.operator_patch(vendor), after.desired.operator_patch(vendor)
        for file in vendor.files if new.delivery is Delivery.VALUES else ():
            if not old.value(file.reference) or new.value(file.reference):
                continue
            summary = f"{VENDOR_NAMES[vendor.name]}'s Helm values stop naming {file.config_map}"
            details = (
                "Upgrade the release only once the nodes have changed. If it upgrades by itself, keep the old layout "
                "under the pool's `earlierLayouts` until then.",
            )
            if file is SHARING and any(is_mps(pool.sharing) for pool in before.pools.values()):
                yield Change(Kind.DISRUPTIVE, f"{summary}, which stops the MPS daemon without a drain", details)
            else:
                yield Change(Kind.ATTENTION, summary, details)
