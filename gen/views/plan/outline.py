"""Arranges a plan for text and Markdown: it merges identical changes across clusters, and cuts long lists."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from ...model.capacity import Shift, summed
from ...render.folder import BASE
from ...text.wording import count, listing, node_names
from .changes import Change, Item, Kind, Members, Plan, Section, Table, grouped

_MOST_CLUSTERS = 3
_LINE_LETTERS = 120


def tally(changes: Collection[Change]) -> str:
    disruptive = sum(change.kind is Kind.DISRUPTIVE for change in changes)
    return f"{count(len(changes), 'change')}, {disruptive or 'none'} disruptive." if changes else "No changes."


def headline(plan: Plan) -> str:
    if plan.live:
        return plan.live.headline
    sentence = tally({change._replace(members=None) for _, change in plan.every_change})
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
        places = alike.setdefault(change._replace(members=None), {})
        if cluster != BASE:  # the base overlay is part of every cluster
            places.setdefault(cluster, []).extend(filter(None, [change.members]))
    if plan.live:  # it has only one cluster, so the name alone adds nothing
        alike = {change: places if any(places.values()) else {} for change, places in alike.items()}

    def section(title: str, kind: Kind, topic: str = "") -> Section:
        chosen = ((change, places) for change, places in alike.items() if (change.kind, change.topic) == (kind, topic))
        return Section(title, kind, [Item(c.summary, tuple(_places(places)), c.details) for c, places in chosen])

    every = [
        section("Disruptive", Kind.DISRUPTIVE),
        *(plan.live.sections if plan.live else ()),
        section("Needs attention", Kind.ATTENTION),
        Section("Capacity", Kind.OTHER, _tables(plan.capacity)),
        *(section(topic.capitalize(), Kind.USERS, topic) for topic in sorted({c.topic for c in alike} - {""})),
        section("Nodes", Kind.NODES),
        section("Other changes", Kind.OTHER),
    ]
    every = [section for section in every if section.entries]
    if not plan.live:
        return every
    refused = [Section("Refused", Kind.DISRUPTIVE, plan.live.refusals)] if plan.live.refusals else []
    return [*refused, *_shortened(every, lines)]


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
        return sum(1 + len(line) // _LINE_LETTERS for line in (entry.summary, *entry.places, *entry.details))

    options = ([cut(section, most) for section in every] for most in range(lines, 1, -1))
    fitting = (each for each in options if sum(2 + sum(map(height, section.entries)) for section in each) <= lines)
    return next(fitting, [cut(section, 1) for section in every])


def extent(members: Sequence[Members]) -> str:
    """Return a phrase such as `4 nodes in 2 batches`."""
    batches = sum(group.batches or 0 for group in members)
    return _total(members) + (f" in {count(batches, 'batch', 'batches')}" if batches else "")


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
        names = node_names([name for group in members for name in group.names])
        yield ": ".join(filter(None, [cluster, extent(members) if members else "", names]))
    if rest := list(places)[_MOST_CLUSTERS:]:
        yield f"and {_total([group for cluster in rest for group in places[cluster]])} in {_clusters(rest)}"


def _clusters(names: list[str]) -> str:
    return listing(names) if len(names) <= _MOST_CLUSTERS else f"{len(names):,} clusters: {node_names(names)}"


def _tables(shifts: Mapping[str, tuple[Shift, ...]]) -> list[Table]:
    total = summed(shift for found in shifts.values() for shift in found)
    if total and len(shifts) > _MOST_CLUSTERS:
        return [Table(f"Sum of {len(shifts):,} clusters", total)]
    alike = grouped(shifts, lambda cluster: shifts[cluster])
    return [Table(f"{'Each of ' * (len(names) > 1)}{_clusters(names)}", found) for found, names in alike.items()]
