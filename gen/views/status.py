"""A status on one screen, however large the cluster, or whole as JSON, with the next step for each node."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from .. import __version__
from ..analysis.status import PoolStatus, Status
from ..core.kube.reasons import Reason, by_number
from ..core.rollout.states import NodeStatus, State
from ..observe import cluster, deployed
from ..text import versions
from ..text.wording import count, listing, node_names, printable, span
from . import terminal
from .terminal import plain

_REPAIR = "list it under its pool's `outOfService`"
_OPERAND = "Check the GPU operator's log, and the node's kubelet."
_PODS = "Let the pods finish, or move them."
# A code is left out if there is nothing to do, or if its message gives the cure.
STEPS = {
    "BudgetTaken": "Wait for the unavailable nodes, list broken ones under `outOfService`, or raise `maxUnavailable`.",
    "DriverObjectMissing": "Sync the Application, and read its result.",
    "DriverStale": _OPERAND,
    "DriverUpgrade": "Let the GPU operator's driver upgrade finish, or fix it if it is stuck.",
    "EvictionRefused": "Add a replica, or relax the disruption budget.",
    "ForeignTaint": "Ask whoever set the taint.",
    "GpuRemediation": "Let AMD's remediation workflow finish, or resume it if it is waiting for you.",
    "Halted": "Deal with the failed node first.",
    "LayoutUnknown": "Fix the node's device plugin or GPU discovery.",
    "MachineConfigUpdate": "Let the update finish; see `oc get machineconfigpools`.",
    "NodeNotReady": f"Repair the node, or {_REPAIR}.",
    "OperandStale": _OPERAND,
    "OperandsPaused": _OPERAND,
    "OperandsStopping": _OPERAND,
    "OutOfService": "Once it is repaired, take it off the list.",
    "Paused": "Run `gpugen resume`.",
    "PodUnevictable": "Take the DaemonSet or the static pod off the node.",
    "PoolNotReady": f"Repair that node, {_REPAIR}, or revert the change.",
}
AFTER_FAILURE = {
    "DriverFailed": "Revert, correct `driver`, or mend the cause: the pod keeps trying.",
    "OperatorFailed": f"For the repair, {_REPAIR}. It is tried again when it returns.",
    "TimedOut": "Check its device plugin, and look for a dead GPU.",
}
_IGNORED_ALERTS = (
    "not loaded, as no Prometheus selects the PrometheusRule gpugen. Set monitoring.alerts.labels to fit your "
    "Prometheus' ruleSelector, and check its ruleNamespaceSelector."
)
_NO_POOL = "(no pool)"
_MOST_POOLS = 8
_MOST_ALIKE = 3
# The most pressing first.
_NODE_STYLES = {
    "failed": "red",
    "blocked": "red",
    "draining": "cyan",
    "applying": "cyan",
    "verifying": "cyan",
    "deferred": "yellow",
    "queued": "",
    "out-of-service": "dim",
}


def _refusals(status: Status, node: NodeStatus) -> dict[str, str]:
    """Return why pods in the way of a drain cannot be evicted, by uid. It has only pods that the agent would evict."""
    evictions = status.observation.snapshot.evictions
    answers = {pod.uid: evictions[pod.uid] for pod in node.pods if pod.uid in evictions}
    return {uid: answer.refusal for uid, answer in answers.items() if answer.refusal}


def _node_message(status: Status, node: NodeStatus) -> str:
    """Return the core's message. For a deferred node, add which budgets it is still waiting for."""
    if node.state is State.UP_TO_DATE:
        return ""
    if not node.reason:
        if node.state is State.UPDATING:
            has_pool = node.target and node.target.pool
            return "about to get its labels and taints" if has_pool else "about to lose gpugen's labels and taints"
        is_unknown = node.state.public == "draining" and cluster.PODS in status.unread
        return "its pods were not read" if is_unknown else "ready for the agent's next step"
    if node.reason.code != "Deferred":
        return node.reason.message
    refusals = set(_refusals(status, node).values())
    return "; ".join([node.reason.message, *sorted(refusals)])


def _next_step(status: Status, node: NodeStatus) -> str | None:
    code, pool = node.reason.code if node.reason else "", node.target.governed_by if node.target else None
    settings = (pool or status.desired).rollout
    if node.state is State.FAILED:
        return AFTER_FAILURE.get(code)
    if code in ("PodsRunning", "Deferred"):
        if _refusals(status, node):
            return STEPS["EvictionRefused"]
        return _PODS if settings.evicts else f"{_PODS} `rollout.busyNodes: evict` would evict them."
    if code == "Soaking" and settings.soak is None:
        return "Try the canary. Then run `gpugen resume`, or revert the change."
    return STEPS.get(code)


def as_text(status: Status) -> str:
    style = "bold green" if status.state == "done" else "bold"
    if status.needs_a_person:
        style = "bold red"
    blocks: list[RenderableType] = [Text(_headline(status), style)]
    if status.is_old_dump:
        blocks.append(Text(f"As of about {status.now.astimezone(UTC):%Y-%m-%d %H:%M} UTC, when the dump was saved."))
    for part in (_problems(status), _pools(status.pools), _nodes(status), [_facts(status)]):
        if paragraph := list(part):
            blocks += ["", *paragraph]
    return terminal.render(blocks)


def _headline(status: Status) -> str:
    done, total = sum(pool.up_to_date for pool in status.pools), sum(pool.in_service for pool in status.pools)
    if not status.decision.nodes and status.decision.refusals:
        return "Refused: nothing is applied."
    state = status.state.capitalize()
    if status.state == "stalled":
        state += f" for {span(timedelta(seconds=status.decision.history.stuck))}"
    return f"{state}: {done:,} of {count(total, 'node')} up to date." if total else f"{state}: no pool has a node."


def progress(status: Status) -> str:
    """Return one line for a pipeline's log: the headline, and what the most pressing unfinished node waits for."""
    nodes = status.decision.nodes
    if not status.decision.unfinished:
        lack = f" The cluster lacks {listing(status.missing, most=2)}." if status.missing else ""
        return printable(_headline(status) + lack)
    name = min(status.decision.unfinished, key=lambda name: _urgency(nodes[name]))
    return printable(f"{_headline(status)} {name}: {_node_message(status, nodes[name])}")


def _problems(status: Status) -> Iterator[RenderableType]:
    for reason in status.problems:
        yield Padding.indent(plain(str(reason), "red"), 2)
    for reason in (each for each in status.decision.withheld if each not in status.problems):
        yield Padding.indent(plain(str(reason)), 2)


def _pools(pools: Sequence[PoolStatus]) -> Iterator[RenderableType]:
    ranked = sorted(pools, key=lambda pool: min(map(_urgency, pool.nodes.values()), default=len(_NODE_STYLES)))
    rest = ranked[_MOST_POOLS:] if len(pools) > _MOST_POOLS + 1 else []
    rows: list[tuple[terminal.Cell, ...]] = []
    for pool in (pool for pool in pools if pool not in rest):
        lead = _progress(pool.name or _NO_POOL, [pool])
        for name, usage in pool.resources.items():
            rows.append((*lead, name, *("?" if number is None else number for number in usage)))
            lead = ("", "")
        if not pool.resources:
            rows.append(lead)
    if rest:
        rows.append(_progress(f"{len(rest):,} more", rest))
    if rows:
        yield terminal.table(("Pool", "Up to date", "Resource", ">Offered", ">Used", ">Waiting"), rows)


def _urgency(node: NodeStatus) -> int:
    return [*_NODE_STYLES, "up-to-date"].index(node.state.public)


def _progress(name: str, pools: Sequence[PoolStatus]) -> tuple[str, str | Text]:
    done, total = sum(pool.up_to_date for pool in pools), sum(pool.in_service for pool in pools)
    return name, Text(f"{done:,} of {total:,}", "green" if done == total else "")


def _nodes(status: Status) -> Iterator[RenderableType]:
    """Yield a paragraph for each state and reason, which ends with the next step."""
    groups: dict[tuple[str, str, str | None], dict[str, NodeStatus]] = {}
    for name, node in (pair for pool in status.pools for pair in pool.nodes.items()):
        if node.state is not State.UP_TO_DATE:
            key = node.state.public, node.reason.code if node.reason else "", _next_step(status, node)
            groups.setdefault(key, {})[name] = node
    for (state, code, step), nodes in sorted(groups.items(), key=lambda pair: list(_NODE_STYLES).index(pair[0][0])):
        title = Text(state, f"bold {_NODE_STYLES[state]}")
        yield Text.assemble("  ", title, f": {count(len(nodes), 'node')}", (f" [{code}]" if code else "", "dim"))
        yield from (Padding.indent(line, 4) for line in _alike(status, nodes))
        if step:
            yield Padding.indent(Text.assemble(("Next: ", "bold"), step), 4)


def _alike(status: Status, nodes: dict[str, NodeStatus]) -> Iterator[Text]:
    """Yield a line for the nodes that have the same message, those that have waited longest first."""
    by_message: dict[str, list[str]] = {}
    for name in sorted(nodes, key=lambda name: nodes[name].since or status.now):
        by_message.setdefault(_node_message(status, nodes[name]), []).append(name)
    lines = list(by_message.items())
    for message, names in lines[:_MOST_ALIKE]:
        since, reason = nodes[names[0]].since, nodes[names[0]].reason
        age = f", {by_number(names, 'for', 'for up to')} {span(status.now - since)}" if since else ""
        names_its_node = reason and reason.code in ("RecordDamaged", "RecordTooNew")
        yield plain(message if names_its_node else f"{node_names(names)}{age}: {message}")
    if rest := sum(len(names) for _, names in lines[_MOST_ALIKE:]):
        yield Text(f"and {rest:,} more, which `--format json` lists", "dim")


def _facts(status: Status) -> RenderableType:
    pause, opens, now = status.decision.pause, status.decision.opens_at, status.now
    rows: dict[str, terminal.Cell | None] = {
        "Context": status.source.context,
        "Drivers": _drivers(status),
        "Paused": pause and ": ".join([f"by {pause.by or 'someone'}", *filter(None, [pause.reason])]),
        "Window": f"opens in {span(opens - now)}" if opens else "",
        "Agent": _agent(status.version),
        "Desired": _desired(status),
        "Last run": _last_run(status),
        "Next run": _next_run(status),
        "Missing": f"{listing(status.missing, most=4)}. See the result of the last sync." if status.missing else "",
        "Alerts": _IGNORED_ALERTS if status.are_alerts_ignored else "",
        "Not read": _unread(status),
    }
    return terminal.fields(rows)


def _drivers(status: Status) -> list[str]:
    """Return a line for the pools that run the same drivers."""
    pools: dict[str, list[str]] = {}
    for pool in status.pools:
        counted = (f"{version} on {count(nodes, 'node')}" for version, nodes in pool.drivers.items())
        if running := ", ".join(counted if len(pool.drivers) > 1 else pool.drivers):
            pools.setdefault(running, []).append(pool.name or _NO_POOL)
    return [f"{listing(names, most=4)}: {running}" for running, names in pools.items()]


def _desired(status: Status) -> str:
    if status.has_run:
        return f"{status.desired.digest}, as in the last run"
    return status.desired.digest + (", which the agent has not run yet" if status.knows_runs else "")


def _agent(version: str | None) -> str:
    if not version:
        return "version unknown: it is read from the ConfigMap gpugen-agent"
    agent = f"gpugen {versions.short(version)}"
    if versions.is_newer(version):
        return f"{agent}. This is {versions.short()}, which may misjudge the rollout: upgrade it."
    return agent if version == __version__ else f"{agent}. To upgrade it to {versions.short()}, render and merge."


def _last_run(status: Status) -> str:
    run = status.last_run
    if not run:
        return "none yet" if status.knows_runs else ""
    if not (run.ended and run.result):
        return f"began {_moment(run.started, status.now)}, and has not ended"
    is_shown_above = run.result.code in ("Done", "Unfinished", *(each.code for each in status.decision.problems))
    return f"ended {_moment(run.ended, status.now)} {f'[{run.result.code}]' if is_shown_above else run.result}"


def _next_run(status: Status) -> str:
    if status.stopped:
        return f"none, as {status.stopped}"
    return f"due {_moment(status.next_run, status.now)}" if status.next_run else ""


def _unread(status: Status) -> str:
    if not status.unread:
        return ""
    if status.source.is_live:
        lack = f"You lack the right to {listing(map(deployed.right, status.unread))}."
    else:
        missing = (str(ref) if ref.name else ref.resource for ref in status.unread)
        lack = f"No dump has {listing(missing, 'or')}."
    return f"{lack} What is shown may be incomplete."


def _moment(moment: datetime, now: datetime) -> str:
    relative = f"in {span(moment - now)}" if moment > now else f"{span(now - moment)} ago"
    return f"{relative} ({moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC)"


def as_json(status: Status, indent: int | None = 2) -> str:
    decision, run = status.decision, status.last_run
    document = {
        "state": status.state,
        "context": status.source.context,
        "agentVersion": status.version,
        "digest": status.desired.digest,
        "problems": list(map(_reason, status.problems)),
        "withheld": list(map(_reason, decision.withheld)),
        "pause": decision.pause and {"by": decision.pause.by, "reason": decision.pause.reason},
        "windowOpensAt": decision.opens_at,
        "lastRun": run and {"digest": run.digest, "started": run.started, "ended": run.ended, **_reason(run.result)},
        "nextRun": status.next_run,
        "missing": status.missing,
        "unread": list(map(deployed.right, status.unread)),
        "pools": [
            {
                "name": pool.name,
                "resources": {name: usage._asdict() for name, usage in pool.resources.items()},
                "drivers": pool.drivers,
                "nodes": [_node(status, name, node) for name, node in pool.nodes.items()],
            }
            for pool in status.pools
        ],
    }
    return json.dumps(document, indent=indent, default=datetime.isoformat) + "\n"


def _reason(reason: Reason | None) -> dict[str, str | None]:
    return {"reason": reason.code if reason else None, "message": reason.message if reason else None}


def _node(status: Status, name: str, node: NodeStatus) -> dict[str, object]:
    workloads, refusals = status.observation.workloads, _refusals(status, node)
    return {
        "name": name,
        "state": node.state.public,
        "reason": node.reason.code if node.reason else None,
        "message": _node_message(status, node) or None,
        "since": node.since,
        "nextStep": _next_step(status, node),
        "pods": [
            {
                "namespace": pod.namespace,
                "name": pod.name,
                "owner": workloads[pod.uid].owner or None,
                "refusal": refusals.get(pod.uid),
            }
            for pod in node.pods
        ],
    }
