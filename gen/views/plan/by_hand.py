"""What a team must do by hand: upgrade an operator's Helm release, do without the agent, or add or remove it."""

from collections.abc import Iterator

from ...analysis.simulate import Drain, OperatorEdit
from ...analysis.state import State
from ...core.desired import Pool
from ...core.kube import drivers, names
from ...core.kube.patches import Delivery
from ...core.vendors import SHARING, VENDORS, is_mps
from ...model.cluster import VENDOR_NAMES
from ...render import configs
from ...text.wording import capitalised, listing, pairs
from .changes import Change, Kind


def changes(before: State, after: State) -> Iterator[Change]:
    assert after.cluster
    yield from _dropped_from_values(before, after)
    for reason in configs.dropped(before.files, after.cluster):
        yield Change(Kind.DISRUPTIVE, capitalised(reason.problem), (f"{capitalised(reason.cure)}.",))
    if before.cluster and before.cluster.has_agent != after.cluster.has_agent:
        yield _adding_agent(before) if after.cluster.has_agent else _removing_agent(before)
    if not after.cluster.has_agent:
        yield from _node_groups(before, after)


def drain_steps(drain: Drain) -> Iterator[str]:
    """Yield how to change a node that no agent drains. The operators act on a label at once, whatever runs."""
    target = drain.target
    yield "No agent does this. Empty each node before you label it, or its GPUs change under running pods."
    if taint := target.repartition_taint:
        yield f"Taint it {taint} first, and take that off once {target.vendor.state_label} is success."
    if labels := {key: value for key, value in target.labels.items() if drain.node.labels.get(key) != value}:
        yield f"New labels: {', '.join(pairs(labels))}"
    version = target.change.driver
    if version is None:
        return
    verb, awaited = ("set", f"{drivers.VERSION_LABEL}={version}") if version else ("remove", "the operator's driver")
    yield "Begin only once `gpugen verify` reports no driver-refused, and try one node first."
    yield f"On the empty node, {verb} {drivers.LABEL} before any other label. Wait for {awaited} and for its GPUs."


def _node_groups(before: State, after: State) -> Iterator[Change]:
    """Yield, for each selector, the labels and taints to put on its nodes and those to take off."""
    olds, news = ({_group(pool): pool for pool in side.pools.values() if pool.selector} for side in (before, after))
    for group in {**news, **olds}:
        new = news.get(group)
        old = olds.get(group) or (before.pools.get(new.name) if new else None)
        if not new and any(old and old.name == pool.name for pool in news.values()):
            continue  # only the selector has changed
        was, wanted = _marks(old), _marks(new)
        steps = [f"Set {mark}" for key, mark in wanted.items() if was.get(key) != mark]
        steps += [f"Remove {mark}" for key, mark in was.items() if key not in wanted]
        if steps:
            yield Change(Kind.ATTENTION, f"After the sync, update the node group {group} yourself", tuple(steps))


def _group(pool: Pool) -> str:
    return ",".join(pairs(pool.selector))


def _marks(pool: Pool | None) -> dict[str, str]:
    """Return a phrase for each label and taint that a person has to see to, by its key."""
    if not pool:
        return {}
    labels = {key: f"label {key}={value}" for key, value in pool.labels.items() if key != names.POOL_LABEL}
    return labels | {taint.identity: f"taint {taint}" for taint in pool.taints}


def _removing_agent(before: State) -> Change:
    assert before.desired
    details = (
        "Merge this only while `gpugen status` says done, as nothing would finish a rollout.",
        "Nodes keep their labels and taints. Put those that `gpugen show` lists on the node groups, for new nodes.",
        f"Afterwards, delete ConfigMap {names.PLAN} in {before.desired.namespace}, and the Roles named {names.AGENT}*.",
    )
    return Change(Kind.ATTENTION, "Remove the agent, which drains nothing", details)


def _adding_agent(before: State) -> Change:
    """Return the change for a new agent. Argo CD and Flux leave a filled ConfigMap alone, but kubectl empties it."""
    assert before.desired
    details = ["It adopts the labels and taints that the nodes have."]
    for file in configs.entries(before.desired):
        where = f"configmap {file.config_map} -n {before.desired.namespaces[VENDORS[file.vendor]]}"
        details += [
            f"Under kubectl, first hand {file.config_map} over, or it is empty until the agent's first run:",
            f"kubectl annotate {where} kubectl.kubernetes.io/last-applied-configuration-",
            f"kubectl get {where} -o json | kubectl apply --server-side --field-manager={names.FIELD_MANAGER} -f -",
        ]
    return Change(Kind.ATTENTION, "Add the agent, which drains nothing", tuple(details))


def helm_upgrade(edit: OperatorEdit) -> Iterator[Change]:
    """Yield the upgrade that the nodes have to wait for, if there is one."""
    if edit.delivery is not Delivery.VALUES or not edit.fields:
        return
    details = list(edit.fields.values())
    if named := [file.config_map for file in edit.vendor.files if file.reference in edit.fields]:
        details.append(f"Sync the overlay first, and upgrade once there are entries in {listing(named)}.")
    summary = f"Upgrade the Helm release of {edit.ref} with helm/{edit.vendor}.yaml, before any node changes"
    yield Change(Kind.ATTENTION, summary, tuple(details))


def _dropped_from_values(before: State, after: State) -> Iterator[Change]:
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
