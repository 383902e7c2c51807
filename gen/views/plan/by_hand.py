"""What a team must do by hand: on a cluster without the agent, and when it adds or removes the agent."""

from collections.abc import Iterator

from ...analysis.simulate import Drain
from ...core.desired import Pool
from ...core.kube import drivers, names
from ...core.vendors import VENDORS
from ...render import configs
from ...text.wording import pairs
from .changes import Change, Kind, Members
from .state import State


def changes(before: State, after: State) -> Iterator[Change]:
    assert after.cluster
    for reason in configs.dropped(before.files, after.cluster):
        yield Change(Kind.DISRUPTIVE, _capitalised(reason.problem), (f"{_capitalised(reason.cure)}.",))
    if before.cluster and before.cluster.has_agent != after.cluster.has_agent:
        yield _adding_agent(before) if after.cluster.has_agent else _removing_agent(before)
    if not after.cluster.has_agent:
        yield from _node_groups(before, after)


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]


def drain(subject: str, cause: str, first: Drain, members: Members) -> Change:
    """Return the change for nodes that no agent drains. The operators act on a label at once, whatever runs."""
    target = first.target
    steps = ["No agent does this. Empty each node before you label it, or its GPUs change under running pods."]
    if taint := target.repartition_taint:
        steps.append(f"Taint it {taint} first, and take that off once {target.vendor.state_label} is success.")
    if labels := {key: value for key, value in target.labels.items() if first.node.labels.get(key) != value}:
        steps.append(f"New labels: {', '.join(pairs(labels))}")
    if target.change.driver is not None:
        steps += _driver_steps(target.change.driver)
    return Change(Kind.DISRUPTIVE, f"Drain {subject}: {cause}", tuple(steps), members, drains=True)


def _driver_steps(version: str) -> list[str]:
    """Return how to give a node this version, or the operator's own driver if it is empty."""
    verb, awaited = ("set", f"{drivers.VERSION_LABEL}={version}") if version else ("remove", "the operator's driver")
    return [
        "Begin only once `gpugen verify` reports no driver-refused, and try one node first.",
        f"On the empty node, {verb} {drivers.LABEL} before any other label. Wait for {awaited} and for its GPUs.",
    ]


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
