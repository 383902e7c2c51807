"""Shows a status on one screen, however large the cluster. Nodes with the same message share a line."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from .. import __version__, versions
from ..core.reasons import by_number
from ..core.states import NodeStatus, State
from ..live.wording import node_names, span
from ..review import terminal
from ..review.terminal import plain
from ..wording import count, listing, printable
from . import advice, deployed
from .status import PoolStatus, Status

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


def render(status: Status) -> str:
    style = "bold green" if status.state == "done" else "bold"
    if status.needs_a_person:
        style = "bold red"
    parts = [[Text(headline(status), style)], _problems(status), _pools(status.pools), _nodes(status), _runs(status)]
    return terminal.render([block for part in map(list, parts) if part for block in ("", *part)][1:])


def headline(status: Status) -> str:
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
    if not (name := min(status.decision.unfinished, key=lambda name: _urgency(nodes[name]), default=None)):
        return headline(status)
    return printable(f"{headline(status)} {name}: {advice.message(status, nodes[name])}")


def _problems(status: Status) -> Iterator[RenderableType]:
    for reason in status.problems:
        yield Padding.indent(plain(str(reason), "red"), 2)
    for reason in (each for each in status.decision.withheld if each not in status.problems):
        yield Padding.indent(plain(str(reason)), 2)


def _pools(pools: Sequence[PoolStatus]) -> Iterator[RenderableType]:
    ranked = sorted(pools, key=lambda pool: min(map(_urgency, pool.nodes.values()), default=len(_NODE_STYLES)))
    rest = ranked[_MOST_POOLS:] if len(pools) > _MOST_POOLS + 1 else []
    rows: list[tuple[str | Text, ...]] = []
    for pool in (pool for pool in pools if pool not in rest):
        lead = _progress(pool.name or "(no pool)", [pool])
        for name, usage in pool.resources.items():
            rows.append((*lead, name, *("?" if number is None else f"{number:,}" for number in usage)))
            lead = ("", "")
        rows += [lead] if not pool.resources else []
    rows += [_progress(f"{len(rest):,} more", rest)] if rest else []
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
            key = node.state.public, node.reason.code if node.reason else "", advice.next_step(status, node)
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
        by_message.setdefault(advice.message(status, nodes[name]), []).append(name)
    lines = list(by_message.items())
    for message, names in lines[:_MOST_ALIKE]:
        since = nodes[names[0]].since
        age = f", {by_number(names, 'for', 'for up to')} {span(status.now - since)}" if since else ""
        yield plain(f"{node_names(names)}{age}: {message.removeprefix(f'node {names[0]}: ')}")
    if rest := sum(len(names) for _, names in lines[_MOST_ALIKE:]):
        yield Text(f"and {rest:,} more, which `--format json` lists", "dim")


def _runs(status: Status) -> Iterator[RenderableType]:
    pause, opens, now = status.decision.pause, status.decision.opens_at, status.now
    next_run = f"none, as {status.no_schedule}. Sync to start one." if status.no_schedule else ""
    rows = {
        "Context": status.context,
        "Paused": pause and ": ".join([f"by {pause.by or 'someone'}", *filter(None, [pause.reason])]),
        "Window": opens and f"opens in {span(opens - now)}",
        "Agent": _agent(status.version),
        "Desired": _desired(status),
        "Last run": _last_run(status),
        "Next run": _moment(status.next_run, now) if status.next_run else next_run,
        "Not read": _unread(status),
    }
    yield terminal.fields((name, value or "") for name, value in rows.items())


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
    if status.is_first_release:
        return "unknown, as gpugen 0.1 reports no run. It ignores a pause too."
    if not (run := status.last_run):
        return "none yet" if status.knows_runs else ""
    if not (run.ended and run.result):
        return f"began {_moment(run.started, status.now)}; still running, or was stopped"
    is_shown_above = run.result.code in ("Done", "Unfinished", *(each.code for each in status.decision.problems))
    return f"ended {_moment(run.ended, status.now)} {f'[{run.result.code}]' if is_shown_above else run.result}"


def _unread(status: Status) -> str:
    if not status.unread:
        return ""
    if status.is_live:
        lack = f"You lack the right to {listing(map(deployed.right, status.unread))}."
    else:
        missing = (str(ref) if ref.name else ref.resource for ref in status.unread)
        lack = f"No dump has {listing(missing, 'or')}."
    return f"{lack} What is shown may be incomplete."


def _moment(moment: datetime, now: datetime) -> str:
    relative = f"in {span(moment - now)}" if moment > now else f"{span(now - moment)} ago"
    return f"{relative} ({moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC)"
