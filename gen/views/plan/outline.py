"""Arranges a plan for text and Markdown: it merges identical changes across clusters, and cuts long lists."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ...render.folder import BASE
from ...text import hosts
from ...text.wording import count, listing
from . import capacity
from .changes import Change, Kind, Members, Plan, Remark, Shift

_MOST_CLUSTERS = 3
_MOST_NAME_LETTERS = 120


class Item(NamedTuple):
    summary: str
    places: tuple[str, ...] = ()
    """The clusters, and the nodes of each."""
    details: tuple[str, ...] = ()


class Table(NamedTuple):
    clusters: str
    shifts: tuple[Shift, ...]


class Section(NamedTuple):
    title: str
    kind: Kind | None
    entries: Sequence[Item | Table]


def headline(plan: Plan) -> str:
    if plan.live:
        return plan.live.headline
    if not plan.changes:
        return "No changes."
    changes = [change for _, change in plan.every_change]
    distinct = set(map(_likeness, changes))
    disruptive = sum(change.kind is Kind.DISRUPTIVE for change in distinct)
    if not disruptive:
        return f"{count(len(distinct), 'change')}, none disruptive."
    sentence = f"{count(len(distinct), 'change')}, {disruptive:,} disruptive."
    drains = [(name, change.members) for name, change in plan.every_change if change.drains and change.members]
    if not drains:
        return sentence
    # A set, because a node that a selector may match appears in two changes.
    named = {(name, node) for name, members in drains for node in members.names}
    selected = [members.number for _, members in drains if not members.names]
    total = _total([Members.named(node for _, node in named)] * bool(named) + [Members(number=n) for n in selected])
    return f"{sentence} Drains {total} in {count(len({name for name, _ in drains}), 'cluster')}."


def sections(plan: Plan, lines: int) -> list[Section]:
    """Return the plan's sections. A plan against a cluster is cut to about `lines`, as it grows with the pods."""
    alike: dict[Change, dict[str, list[Members]]] = {}
    for cluster, change in plan.every_change:
        places = alike.setdefault(_likeness(change), {})
        if cluster != BASE:  # the base overlay is part of every cluster
            places.setdefault(cluster, []).extend(filter(None, [change.members]))
    if plan.live:  # it has only one cluster, so the name alone adds nothing
        alike = {change: places if any(places.values()) else {} for change, places in alike.items()}

    def section(title: str, kind: Kind, topic: str = "") -> Section:
        chosen = ((change, places) for change, places in alike.items() if (change.kind, change.topic) == (kind, topic))
        return Section(title, kind, [Item(c.summary, tuple(_places(places)), c.details) for c, places in chosen])

    every = [
        section("Disruptive", Kind.DISRUPTIVE),
        *_remarks(plan.live.remarks if plan.live else ()),
        section("Needs attention", Kind.ATTENTION),
        Section("Capacity", None, _tables(plan.capacity)),
        *(section(topic.capitalize(), Kind.USERS, topic) for topic in sorted({c.topic for c in alike} - {""})),
        section("Nodes", Kind.NODES),
        section("Other changes", Kind.OTHER),
    ]
    every = [section for section in every if section.entries]
    return [*_remarks(plan.live.refusals), *_shortened(every, lines)] if plan.live else every


def _remarks(remarks: Sequence[Remark]) -> list[Section]:
    items: dict[tuple[str, Kind], list[Item]] = {}
    for remark in remarks:
        items.setdefault((remark.heading, remark.kind), []).append(Item(remark.summary))
    return [Section(*key, entries) for key, entries in items.items()]


def _shortened(every: list[Section], lines: int) -> list[Section]:
    """Keep as many entries of each section as fit, but at least one, and count the rest."""

    def cut(section: Section, most: int) -> Section:
        rest = len(section.entries) - most
        if rest <= 1:
            return section
        more = Item(f"and {rest:,} more, which --format json lists")
        return section._replace(entries=[*section.entries[:most], more])

    def height(entry: Item | Table) -> int:
        if isinstance(entry, Table):
            return 1 + len(entry.shifts)
        return sum(1 + len(line) // _MOST_NAME_LETTERS for line in (entry.summary, *entry.places, *entry.details))

    options = ([cut(section, most) for section in every] for most in range(lines, 1, -1))
    fitting = (each for each in options if sum(2 + sum(map(height, section.entries)) for section in each) <= lines)
    return next(fitting, [cut(section, 1) for section in every])


def extent(members: Sequence[Members]) -> str:
    """Return a phrase such as `4 nodes in 2 batches`."""
    batches = sum(group.batches or 0 for group in members)
    return _total(members) + (f" in {count(batches, 'batch', 'batches')}" if batches else "")


def figures(shift: Shift) -> tuple[str, str, str]:
    return f"{shift.before:,}", f"{shift.after:,}", f"{shift.after - shift.before:+,}"


def _likeness(change: Change) -> Change:
    return change._replace(members=None)


def _total(members: Sequence[Members]) -> str:
    known = sum(group.number or 0 for group in members)
    if any(group.number is None for group in members):
        return f"at least {count(known, 'node')}" if known else "an unknown number of nodes"
    is_estimate = known > sum(len(group.names) for group in members)
    return f"{'about ' * is_estimate}{count(known, 'node')}"


def _places(places: Mapping[str, list[Members]]) -> Iterator[str]:
    if not any(places.values()):
        yield from [_clusters(list(places))] if places else ()
        return
    for cluster, members in list(places.items())[:_MOST_CLUSTERS]:
        names = folded([name for group in members for name in group.names])
        yield ": ".join(filter(None, [cluster, extent(members) if members else "", names]))
    if rest := list(places)[_MOST_CLUSTERS:]:
        yield f"and {_total([group for cluster in rest for group in places[cluster]])} in {_clusters(rest)}"


def _clusters(names: list[str]) -> str:
    return listing(names) if len(names) <= _MOST_CLUSTERS else f"{len(names):,} clusters: {folded(names)}"


def folded(names: list[str]) -> str:
    """Return the names as ranges, cut to fit on a line or two."""
    shown: list[str] = []
    for pattern in hosts.fold(names):
        if len(", ".join([*shown, pattern])) > _MOST_NAME_LETTERS:
            shown = shown or hosts.expand(pattern)[:3]
            rest = len(names) - sum(map(hosts.size, shown))
            return ", ".join(shown) + (f" and {rest:,} more" if rest else "")
        shown.append(pattern)
    return ", ".join(shown)


def _tables(shifts: Mapping[str, tuple[Shift, ...]]) -> list[Table]:
    alike: dict[tuple[Shift, ...], list[str]] = {}
    for cluster, found in shifts.items():
        alike.setdefault(found, []).append(cluster)
    total = capacity.total(shifts.values())
    if total and len(shifts) > _MOST_CLUSTERS:
        return [Table(f"Sum of {len(shifts):,} clusters", total)]
    return [Table(f"{'Each of ' * (len(names) > 1)}{_clusters(names)}", found) for found, names in alike.items()]
